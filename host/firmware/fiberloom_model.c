/* SPDX-License-Identifier: Apache-2.0 */
#include "fiberloom_model.h"

static void *in_image(const struct fiberloom_model *model, uint64_t offset)
{
    return (uint8_t *)model->image->memory.data + (size_t)offset;
}

static enum fiberloom_result start_chain(const struct fiberloom_model *model, uint64_t offset)
{
    const struct fiberloom_memory *memory = &model->image->memory;
    return fiberloom_start(model->image->engine, memory->address + offset, memory);
}

enum fiberloom_result fiberloom_model_open(struct fiberloom_model *model,
                                           struct fiberloom_image *image)
{
    if (image->header->contents != FIBERLOOM_CONTENTS_MODEL)
        return FIBERLOOM_NO_MODEL;
    model->image = image;
    model->network = in_image(model, image->header->table);
    model->candidates = in_image(model, model->network->candidates);
    model->position = model->count = model->given = 0;
    return FIBERLOOM_OK;
}

static enum fiberloom_result start_tile(struct fiberloom_model *model)
{
    const struct fiberloom_port *port = model->image->engine->port;
    const struct fiberloom_network *network = model->network;
    const uint32_t left = model->count - model->given;
    const uint32_t tokens = left < network->tile ? left : network->tile;

    port->write(port->context, FIBERLOOM_REG_POSITION, model->position + model->given);
    port->write(port->context, FIBERLOOM_REG_LAST_TOKEN, tokens - 1u);
    for (uint32_t slot = 0; slot < tokens; slot++)
        port->write(port->context, FIBERLOOM_REG_TOKEN_IDS + 4u * slot, model->ids[model->given++]);
    if (model->phase == FIBERLOOM_PHASE_DECODE)
        return start_chain(model, network->decode);
    return start_chain(model, tokens < left ? network->prefill : network->prefill_last);
}

enum fiberloom_result fiberloom_model_start(struct fiberloom_model *model, const uint32_t *ids,
                                            uint32_t count, uint32_t phase)
{
    if (phase == FIBERLOOM_PHASE_DECODE ? count != 1u : phase != FIBERLOOM_PHASE_PREFILL || !count)
        return FIBERLOOM_BAD_ARGUMENT;
    if (fiberloom_poll(model->image->engine) == FIBERLOOM_BUSY)
        return FIBERLOOM_BUSY;
    model->ids = ids;
    model->count = count;
    model->given = 0;
    model->phase = phase;
    return start_tile(model);
}

/* Goes on from a chain that has ended in `result`. */
static enum fiberloom_result proceed(struct fiberloom_model *model, enum fiberloom_result result)
{
    if (result == FIBERLOOM_OK && model->given < model->count &&
        (result = start_tile(model)) == FIBERLOOM_OK)
        return FIBERLOOM_BUSY;
    if (result == FIBERLOOM_OK) {
        model->position += model->count;
        fiberloom_invalidate(model->image->engine, in_image(model, model->network->candidates),
                             model->network->candidate_count * sizeof *model->candidates);
    }
    model->count = model->given = 0;
    return result;
}

enum fiberloom_result fiberloom_model_poll(struct fiberloom_model *model)
{
    enum fiberloom_result result = fiberloom_poll(model->image->engine);
    return result == FIBERLOOM_BUSY ? result : proceed(model, result);
}

enum fiberloom_result fiberloom_run(struct fiberloom_model *model, const uint32_t *ids,
                                    uint32_t count, uint32_t phase)
{
    enum fiberloom_result result = fiberloom_model_start(model, ids, count, phase);
    if (result != FIBERLOOM_OK)
        return result;
    do
        result = proceed(model, fiberloom_wait(model->image->engine));
    while (result == FIBERLOOM_BUSY);
    return result;
}

enum fiberloom_result fiberloom_logits(struct fiberloom_model *model, const float **logits)
{
    struct fiberloom_engine *engine = model->image->engine;
    float *values = in_image(model, model->network->logits);
    enum fiberloom_result result = start_chain(model, model->network->all_logits);

    if (result == FIBERLOOM_OK)
        result = fiberloom_wait(engine);
    fiberloom_invalidate(engine, values, model->network->vocabulary * sizeof *values);
    *logits = values;
    return result;
}

enum fiberloom_result fiberloom_model_check(struct fiberloom_model *model)
{
    const struct fiberloom_network *network = model->network;
    const size_t bytes = network->candidate_count * sizeof *model->candidates;
    uint8_t *answer = in_image(model, network->candidates);
    enum fiberloom_result result;

    if (fiberloom_poll(model->image->engine) == FIBERLOOM_BUSY)
        return FIBERLOOM_BUSY;
    /* An earlier answer must not pass for this one. */
    for (size_t index = 0; index < bytes; index++)
        answer[index] = 0xA5;
    fiberloom_clean(model->image->engine, answer, bytes);
    model->position = 0;
    result = fiberloom_run(model, &network->sample_token, 1, FIBERLOOM_PHASE_PREFILL);
    model->position = 0;
    if (result == FIBERLOOM_OK && fiberloom_crc(0, answer, bytes) != network->sample_crc)
        return FIBERLOOM_MISMATCH;
    return result;
}

/* The CRC's polynomial divides y^300 + y^155 + y^117 + y^89 + 1, where y is a shift by one word. So
 * a word may be dropped if it is added to the four that lie 145, 183, 211 and 300 words after it,
 * which takes no table and no shift. S. Russell describes this in "Chorba" (2024). */
#define SPAN 300

uint32_t fiberloom_crc_words(uint32_t crc, const uint32_t *words, size_t count)
{
    /* The last SPAN words that were dropped. */
    uint32_t ring[SPAN], *at;

    if (count < 2u * SPAN)
        return fiberloom_crc(crc, words, count * sizeof *words);
    for (int index = 0; index < SPAN; index++)
        ring[index] = index ? 0u : ~crc;
    for (; count >= 2u * SPAN; count -= SPAN) {
        for (at = ring; at < ring + 145; at++)
            *at ^= *words++ ^ at[155] ^ at[117] ^ at[89];
        for (; at < ring + 183; at++)
            *at ^= *words++ ^ at[-145] ^ at[117] ^ at[89];
        for (; at < ring + 211; at++)
            *at ^= *words++ ^ at[-145] ^ at[-183] ^ at[89];
        for (; at < ring + SPAN; at++)
            *at ^= *words++ ^ at[-145] ^ at[-183] ^ at[-211];
    }
    for (int index = 0; index < SPAN; index++)
        ring[index] ^= *words++ ^ (index < 145 ? ring[index + 155] : 0u) ^
                       (index < 183 ? ring[index + 117] : 0u) ^
                       (index < 211 ? ring[index + 89] : 0u);
    crc = fiberloom_crc(UINT32_MAX, ring, sizeof ring);
    return fiberloom_crc(crc, words, (count - SPAN) * sizeof *words);
}
