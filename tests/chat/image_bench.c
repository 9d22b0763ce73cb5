/* Opens images under the sanitizers, and uses all that each offers, on an engine that does nothing.
 * Input is a stream of images, each a 32-bit length and its bytes. Output is a line for each: what
 * fiberloom_open said, what fiberloom_verify said, and the file's CRC by fiberloom_crc_words. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fiberloom_model.h"

#define BASE 0x1000u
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

static void use(struct fiberloom_image *image)
{
    static float x[ROOM], y[ROOM];
    static const uint32_t IDS[40];
    const struct fiberloom_layer *layer;
    struct fiberloom_model model;
    const float *logits;

    fiberloom_find(image, "a name that is longer than any layer's, which ends within 64 bytes", 3);
    for (uint32_t index = 0; (layer = fiberloom_layer_at(image, index)) != NULL; index++) {
        fiberloom_check(image, layer);
        /* An order and a share lead into the data, which is trusted once it has been verified. */
        if (!layer->order && !layer->twice_kept)
            fiberloom_linear(image, layer, x, 1, y);
    }
    if (fiberloom_model_open(&model, image) == FIBERLOOM_OK) {
        fiberloom_model_check(&model);
        fiberloom_run(&model, IDS, 40, FIBERLOOM_PHASE_PREFILL);
        fiberloom_logits(&model, &logits);
        memcpy(x, fiberloom_data(image, model.network->tokenizer), model.network->tokenizer_bytes);
    }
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
            use(&image);
    }
    return 0;
}
