/* Opens images under the sanitizers, and uses all that each offers, on an engine that does nothing.
 * Input is a stream of images, each a 32-bit length and its bytes. Output is a line for each: what
 * fiberloom_open said, what fiberloom_verify said, and the file's CRC by fiberloom_crc_words.
 * An access past the work area, or a write to the file's own bytes, ends the program. */
#define _POSIX_C_SOURCE 200809L
#include <assert.h>
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fiberloom_model.h"

#define BASE 0x80100000u
#define ROOM 0x10000u

static uint32_t read_register(void *context, uint32_t offset)
{
    (void)context, (void)offset;
    return 0;
}

static void write_register(void *context, uint32_t offset, uint32_t value)
{
    (void)context, (void)offset, (void)value;
}

static uint32_t now(void *context)
{
    (void)context;
    return 0;
}

static void invalidate(void *context, void *data, size_t bytes)
{
    (void)context;
    memset(data, 0, bytes);
}

/* X and Y have allocations of their exact sizes, so that an access past either is found. */
static void multiply(struct fiberloom_image *image, const struct fiberloom_layer *layer)
{
    const uint32_t TOKENS = 2;
    float *x = malloc(TOKENS * layer->inputs * sizeof *x);
    float *y = malloc(TOKENS * layer->outputs * sizeof *y);

    for (uint32_t at = 0; at < TOKENS * layer->inputs; at++)
        x[at] = (float)(at * at % 7u) * (float)at - 9.5f;
    fiberloom_linear(image, layer, x, TOKENS, y);
    free(x);
    free(y);
}

static void use(struct fiberloom_image *image)
{
    static uint8_t tables[ROOM];
    static const uint32_t IDS[40];
    const struct fiberloom_layer *layer;
    struct fiberloom_model model;
    const float *logits;

    fiberloom_find(image, "a name that is longer than any layer's, which ends within 64 bytes", 3);
    for (uint32_t index = 0; (layer = fiberloom_layer_at(image, index)) != NULL; index++) {
        fiberloom_check(image, layer);
        multiply(image, layer);
    }
    if (fiberloom_model_open(&model, image) == FIBERLOOM_OK) {
        fiberloom_model_check(&model);
        fiberloom_run(&model, IDS, 40, FIBERLOOM_PHASE_PREFILL);
        fiberloom_logits(&model, &logits);
        memcpy(tables, fiberloom_data(image, model.network->tokenizer),
               model.network->tokenizer_bytes);
    }
}

static void use_in_bounds(struct fiberloom_image *image)
{
    static uint8_t before[ROOM];
    uint8_t *start = image->memory.data;
    const size_t file_bytes = image->header->file_bytes;

    memcpy(before, start, file_bytes);
    ASAN_POISON_MEMORY_REGION(start + image->memory.bytes, ROOM - image->memory.bytes);
    use(image);
    ASAN_UNPOISON_MEMORY_REGION(start, ROOM);
    assert(!memcmp(before, start, file_bytes));
}

int main(void)
{
    const struct fiberloom_port port = {
        NULL, 1, read_register, write_register, now, NULL, NULL, invalidate,
    };
    struct fiberloom_engine engine = {&port, 0, 0};
    struct fiberloom_memory memory = {NULL, BASE, ROOM};
    struct fiberloom_image image;
    uint32_t size;

    if (posix_memalign(&memory.data, FIBERLOOM_PAGE_BYTES, ROOM))
        return 1;
    while (fread(&size, sizeof size, 1, stdin) == 1) {
        enum fiberloom_result result;
        if (fread(memset(memory.data, 0, ROOM), 1, size, stdin) != size)
            return 1;
        result = fiberloom_open(&image, &engine, &memory);
        printf("%s|%s|%u\n", fiberloom_describe(result),
               result ? "" : fiberloom_describe(fiberloom_verify(&image)),
               fiberloom_crc_words(size, memory.data, size / 4u));
        if (result == FIBERLOOM_OK)
            use_in_bounds(&image);
    }
    return 0;
}
