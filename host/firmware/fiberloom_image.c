/* SPDX-License-Identifier: Apache-2.0
 *
 * A layer's stored chain runs its sample. To run anything, the chain is copied to the work area
 * and given its operands and its count of tokens there, so the image itself never changes.
 */
#include "fiberloom_image.h"

static void *at(const struct fiberloom_image *image, uint64_t offset)
{
    return (uint8_t *)image->memory.data + (size_t)offset;
}

static void copy(void *to, const void *from, size_t bytes)
{
    for (size_t index = 0; index < bytes; index++)
        ((uint8_t *)to)[index] = ((const uint8_t *)from)[index];
}

/* Four bits at a time. */
uint32_t fiberloom_crc(uint32_t crc, const void *data, size_t bytes)
{
    static const uint32_t STEPS[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4,
        0x4DB26158, 0x5005713C, 0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
        0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
    };
    crc = ~crc;
    for (size_t index = 0; index < bytes; index++) {
        crc ^= ((const uint8_t *)data)[index];
        crc = crc >> 4 ^ STEPS[crc & 15u];
        crc = crc >> 4 ^ STEPS[crc & 15u];
    }
    return ~crc;
}

static struct fiberloom_record *record(const struct fiberloom_image *image, uint64_t table,
                                       uint32_t token)
{
    return at(image, table + (size_t)token * FIBERLOOM_RECORD_STRIDE);
}

static const void *stored_at(const struct fiberloom_header *header, uint64_t offset)
{
    return (const uint8_t *)header + (size_t)offset;
}

/* Whether `count` items lie between the header and the table. */
static bool is_stored(const struct fiberloom_header *header, uint64_t offset, uint32_t count,
                      uint32_t size)
{
    return offset % FIBERLOOM_ALIGNMENT == 0u && offset && offset <= header->table &&
           (uint64_t)count * size <= header->table - offset;
}

static bool is_in_work_area(const struct fiberloom_header *header, uint64_t offset, uint32_t count,
                            uint32_t size)
{
    return offset % FIBERLOOM_ALIGNMENT == 0u && offset >= header->file_bytes &&
           offset <= header->memory_bytes &&
           (uint64_t)count * size <= header->memory_bytes - offset;
}

static bool is_optional(const struct fiberloom_header *header, uint64_t offset, uint32_t count,
                        uint32_t size)
{
    return !offset || is_stored(header, offset, count, size);
}

static bool is_layer(const struct fiberloom_header *header, const struct fiberloom_layer *layer)
{
    const uint32_t tokens = layer->tokens, inputs = layer->inputs, outputs = layer->outputs;
    return !layer->name[sizeof layer->name - 1u] && tokens && inputs && layer->jobs &&
           layer->growth < 8u &&
           layer->x_stride % sizeof(fiberloom_activation) == 0u &&
           layer->x_stride / sizeof(fiberloom_activation) >= inputs &&
           layer->y_stride % sizeof(fiberloom_sum) == 0u &&
           layer->y_stride / sizeof(fiberloom_sum) >= outputs &&
           is_stored(header, layer->chain, layer->jobs, FIBERLOOM_DESCRIPTOR_BYTES) &&
           is_in_work_area(header, header->chain, layer->jobs, FIBERLOOM_DESCRIPTOR_BYTES) &&
           is_in_work_area(header, header->x, tokens, layer->x_stride) &&
           is_in_work_area(header, header->y, tokens, layer->y_stride) &&
           (!(layer->records | layer->shift) ||
            (is_stored(header, layer->records, tokens, FIBERLOOM_RECORD_STRIDE) &&
             is_in_work_area(header, header->records, tokens, FIBERLOOM_RECORD_STRIDE))) &&
           is_optional(header, layer->order, inputs, sizeof(uint16_t)) &&
           is_optional(header, layer->shift, inputs, sizeof(float)) &&
           is_stored(header, layer->w_scale, outputs, sizeof(float)) &&
           is_optional(header, layer->shift_bias, outputs, sizeof(float)) &&
           is_optional(header, layer->bias, outputs, sizeof(float)) &&
           (!layer->output_scale ||
            (is_stored(header, layer->output_scale, outputs, sizeof(float)) &&
             is_stored(header, layer->output_bias, outputs, sizeof(float))));
}

/* Whether the two things in a layer's data that the driver follows stay in bounds: the order of its
 * channels, and the address of the factors from which a token's own threshold is found. */
static bool is_safe_to_follow(const struct fiberloom_header *header,
                              const struct fiberloom_layer *layer)
{
    const uint16_t *order = stored_at(header, layer->order);
    const struct fiberloom_descriptor *job = stored_at(header, layer->chain);

    for (uint32_t k = 0; layer->order && k < layer->inputs; k++)
        if (order[k] >= layer->inputs)
            return false;
    job += layer->jobs - 1u;
    return !layer->twice_kept || !(job->corrections & FIBERLOOM_CORRECTIONS_CHANNELS) ||
           is_stored(header, job->channel_address - header->base, layer->inputs, sizeof(uint32_t));
}

static bool is_network(const struct fiberloom_header *header, const struct fiberloom_network *net)
{
    return !net->name[sizeof net->name - 1u] && net->tile - 1u < FIBERLOOM_TOKEN_SLOTS &&
           net->candidate_count && net->tokenizer_bytes <= UINT32_MAX &&
           is_in_work_area(header, net->candidates, net->candidate_count, 2u * sizeof(uint32_t)) &&
           is_in_work_area(header, net->logits, net->vocabulary, sizeof(float)) &&
           is_stored(header, net->tokenizer, (uint32_t)net->tokenizer_bytes, 1);
}

/* Whether the table is whole, and all that the driver follows from it lies in the image. The table
 * ends the file, so this also finds a file that was cut short. */
static bool has_table(const struct fiberloom_header *header)
{
    const bool is_model = header->contents == FIBERLOOM_CONTENTS_MODEL;
    const uint64_t bytes = is_model ? sizeof(struct fiberloom_network)
                                    : (uint64_t)header->layers * sizeof(struct fiberloom_layer);
    const struct fiberloom_layer *layers;

    if (header->contents > FIBERLOOM_CONTENTS_MODEL || header->file_bytes > header->memory_bytes ||
        header->table > header->file_bytes || header->file_bytes - header->table != bytes ||
        !is_stored(header, header->table, 0, 0))
        return false;
    layers = stored_at(header, header->table);
    if (header->table_crc != fiberloom_crc(0, layers, (size_t)bytes))
        return false;
    if (is_model)
        return !header->layers && is_network(header, stored_at(header, header->table));
    for (uint32_t index = 0; index < header->layers; index++)
        if (!is_layer(header, &layers[index]) || !is_safe_to_follow(header, &layers[index]))
            return false;
    return true;
}

enum fiberloom_result fiberloom_open(struct fiberloom_image *image, struct fiberloom_engine *engine,
                                     const struct fiberloom_memory *memory)
{
    const struct fiberloom_header *header = memory->data;
    const size_t covered = offsetof(struct fiberloom_header, build_hash);
    uint8_t *start = memory->data;

    if (memory->bytes < sizeof *header || (uintptr_t)start % FIBERLOOM_ALIGNMENT)
        return FIBERLOOM_BAD_ARGUMENT;
    /* Every version from 1 to the header's is known. Version 0 wraps, and is refused. */
    if (header->magic != FIBERLOOM_IMAGE_MAGIC || header->version - 1u >= FIBERLOOM_IMAGE_VERSION ||
        header->header_crc != fiberloom_crc(0, start + covered, sizeof *header - covered))
        return FIBERLOOM_BAD_IMAGE;
    if (header->build_hash != FIBERLOOM_REG_BUILD_HASH_VALUE)
        return FIBERLOOM_WRONG_BUILD;
    if (header->base != memory->address || header->memory_bytes > memory->bytes)
        return FIBERLOOM_MISPLACED;
    if (!has_table(header))
        return FIBERLOOM_BAD_IMAGE;

    image->engine = engine;
    image->header = header;
    image->memory.data = start;
    image->memory.address = header->base;
    image->memory.bytes = (size_t)header->memory_bytes;
    image->y_bytes = 0;
    fiberloom_clean(engine, start, image->memory.bytes);
    return FIBERLOOM_OK;
}

enum fiberloom_result fiberloom_verify(const struct fiberloom_image *image)
{
    const struct fiberloom_header *header = image->header;
    uint32_t crc = fiberloom_crc(0, header + 1, (size_t)header->table - sizeof *header);
    return crc == header->data_crc ? FIBERLOOM_OK : FIBERLOOM_BAD_IMAGE;
}

const struct fiberloom_layer *fiberloom_layer_at(const struct fiberloom_image *image,
                                                 uint32_t index)
{
    const struct fiberloom_layer *table = at(image, image->header->table);
    return index < image->header->layers ? &table[index] : NULL;
}

const struct fiberloom_layer *fiberloom_find(const struct fiberloom_image *image, const char *name,
                                             uint32_t phase)
{
    const struct fiberloom_layer *layer;
    for (uint32_t index = 0; (layer = fiberloom_layer_at(image, index)) != NULL; index++) {
        size_t same = 0;
        while (name[same] && name[same] == layer->name[same])
            same++;
        if (name[same] == layer->name[same] && layer->phases & phase)
            return layer;
    }
    return NULL;
}

const void *fiberloom_data(const struct fiberloom_image *image, uint64_t offset)
{
    return offset ? at(image, offset) : NULL;
}

fiberloom_activation *fiberloom_x(const struct fiberloom_image *image,
                                  const struct fiberloom_layer *layer, uint32_t token)
{
    return at(image, image->header->x + (size_t)token * layer->x_stride);
}

uint16_t *fiberloom_gain(const struct fiberloom_image *image, uint32_t token)
{
    return &record(image, image->header->records, token)->gain;
}

const fiberloom_sum *fiberloom_y(const struct fiberloom_image *image,
                                 const struct fiberloom_layer *layer, uint32_t token)
{
    return at(image, image->header->y + (size_t)token * layer->y_stride);
}

/* Points a copy of a stored job at the work area, and cuts it to `tokens`. */
static void adapt(struct fiberloom_descriptor *job, const struct fiberloom_header *header,
                  uint32_t index, uint32_t tokens)
{
    uint32_t tile_tokens = job->last_token + 1u;
    job->last_tile = (uint16_t)((tokens - 1u) / tile_tokens);
    job->tail_last_token = (uint16_t)((tokens - 1u) % tile_tokens);
    job->x_address = header->base + header->x;
    if (job->chained)
        job->next = header->base + header->chain + (index + 1u) * FIBERLOOM_DESCRIPTOR_BYTES;
    /* A mean job subtracts the shift that it reads, so it goes on reading the stored records,
     * whose shifts are zero, and it writes the work area's. */
    if (job->corrections & FIBERLOOM_CORRECTIONS_TOKENS &&
        job->operation != FIBERLOOM_OPERATION_MEAN)
        job->token_address = header->base + header->records;
    if (job->operation == FIBERLOOM_OPERATION_VARIANCE)
        job->y_address = job->token_address;
}

static enum fiberloom_result submit(struct fiberloom_image *image,
                                    const struct fiberloom_layer *layer, uint32_t tokens,
                                    bool begins, const uint32_t *threshold)
{
    struct fiberloom_engine *engine = image->engine;
    const struct fiberloom_header *header = image->header;
    struct fiberloom_descriptor *jobs = at(image, header->chain);

    if (!layer || !tokens || tokens > layer->tokens)
        return FIBERLOOM_BAD_ARGUMENT;
    if (fiberloom_poll(engine) == FIBERLOOM_BUSY)
        return FIBERLOOM_BUSY;

    copy(jobs, at(image, layer->chain), layer->jobs * sizeof *jobs);
    for (uint32_t index = 0; index < layer->jobs; index++) {
        adapt(&jobs[index], header, index, tokens);
        if (threshold && jobs[index].rule == FIBERLOOM_RULE_THRESHOLD)
            jobs[index].threshold = *threshold;
    }
    fiberloom_clean(engine, jobs, layer->jobs * sizeof *jobs);
    if (layer->records) {
        for (uint32_t token = 0; token < tokens; token++) {
            struct fiberloom_record *entry = record(image, header->records, token);
            entry->shift = 0;
            entry->scale = FIBERLOOM_SCALE_ONE;
            /* The sample's first token says whether a sequence's first reads every plane. */
            entry->whole = begins && !token && record(image, layer->records, 0)->whole;
            if (!layer->shift)
                entry->gain = 0;
        }
        fiberloom_clean(engine, at(image, header->records), tokens * FIBERLOOM_RECORD_STRIDE);
    }
    fiberloom_clean(engine, at(image, header->x), (size_t)tokens * layer->x_stride);
    image->y_bytes = (size_t)tokens * layer->y_stride;
    return fiberloom_start(engine, header->base + header->chain, &image->memory);
}

enum fiberloom_result fiberloom_submit(struct fiberloom_image *image,
                                       const struct fiberloom_layer *layer, uint32_t tokens)
{
    return submit(image, layer, tokens, true, NULL);
}

enum fiberloom_result fiberloom_submit_more(struct fiberloom_image *image,
                                            const struct fiberloom_layer *layer, uint32_t tokens)
{
    return submit(image, layer, tokens, false, NULL);
}

enum fiberloom_result fiberloom_submit_above(struct fiberloom_image *image,
                                             const struct fiberloom_layer *layer, uint32_t tokens,
                                             bool begins, uint32_t threshold)
{
    return submit(image, layer, tokens, begins, &threshold);
}

enum fiberloom_result fiberloom_collect(struct fiberloom_image *image)
{
    enum fiberloom_result result = fiberloom_wait(image->engine);
    fiberloom_invalidate(image->engine, at(image, image->header->y), image->y_bytes);
    return result;
}

enum fiberloom_result fiberloom_check(struct fiberloom_image *image,
                                      const struct fiberloom_layer *layer)
{
    const struct fiberloom_header *header = image->header;
    const struct fiberloom_descriptor *stored;
    uint8_t *y = at(image, header->y);
    size_t y_bytes;
    enum fiberloom_result result;

    if (!layer)
        return FIBERLOOM_BAD_ARGUMENT;
    if (fiberloom_poll(image->engine) == FIBERLOOM_BUSY)
        return FIBERLOOM_BUSY;

    stored = at(image, layer->chain);
    if (!is_stored(header, stored->x_address - header->base, layer->tokens, layer->x_stride))
        return FIBERLOOM_BAD_IMAGE;
    copy(at(image, header->x), at(image, stored->x_address - header->base),
         (size_t)layer->tokens * layer->x_stride);
    for (uint32_t token = 0; layer->shift && token < layer->tokens; token++)
        *fiberloom_gain(image, token) = record(image, layer->records, token)->gain;
    /* An earlier answer must not pass for this one. */
    y_bytes = (size_t)layer->tokens * layer->y_stride;
    for (size_t index = 0; index < y_bytes; index++)
        y[index] = 0xA5;
    fiberloom_clean(image->engine, y, y_bytes);

    result = fiberloom_submit(image, layer, layer->tokens);
    if (result == FIBERLOOM_OK)
        result = fiberloom_collect(image);
    if (result == FIBERLOOM_OK && fiberloom_crc(0, y, y_bytes) != layer->y_crc)
        return FIBERLOOM_MISMATCH;
    return result;
}
