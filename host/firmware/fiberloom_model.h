/* Runs the whole model that `fiberloom pack --offload all` wrote.
 * SPDX-License-Identifier: Apache-2.0
 *
 * A token takes one start of the engine, and a prompt one for each tile of tokens. These functions
 * see to the cache, and use no floating point.
 */
#ifndef FIBERLOOM_MODEL_H
#define FIBERLOOM_MODEL_H

#include "fiberloom_image.h"

#ifdef __cplusplus
extern "C" {
#endif

struct fiberloom_candidate {
    union {
        float value;
        uint32_t bits;
    } logit;
    uint32_t id;
};

struct fiberloom_model {
    struct fiberloom_image *image;
    const struct fiberloom_network *network;
    /* Tokens in the key-value cache. Only a run that succeeds adds to it. Lower it to forget the
     * last ones, or to 0 to begin anew. */
    uint32_t position;
    /* The network->candidate_count best next tokens of the last run, the best first. */
    const struct fiberloom_candidate *candidates;
    /* The run under way, and how many of its tokens the engine has been given. */
    const uint32_t *ids;
    uint32_t count, given, phase;
};

/* Takes up the model in an image that fiberloom_open has accepted. */
enum fiberloom_result fiberloom_model_open(struct fiberloom_model *model,
                                           struct fiberloom_image *image);

/* Runs a prompt of any length (FIBERLOOM_PHASE_PREFILL), or one token that the model chose
 * (FIBERLOOM_PHASE_DECODE), and leaves the candidates. A full context and an id out of range end in
 * FIBERLOOM_FAULTED, with FIBERLOOM_FAULT_CONTEXT or FIBERLOOM_FAULT_TOKEN. */
enum fiberloom_result fiberloom_run(struct fiberloom_model *model, const uint32_t *ids,
                                    uint32_t count, uint32_t phase);

/* The same with the processor free meanwhile: start, then poll until it is not FIBERLOOM_BUSY.
 * `ids` must last that long. To give up, call fiberloom_abort and poll no more. */
enum fiberloom_result fiberloom_model_start(struct fiberloom_model *model, const uint32_t *ids,
                                            uint32_t count, uint32_t phase);
enum fiberloom_result fiberloom_model_poll(struct fiberloom_model *model);

/* Has the engine write every logit of the last run, and points at them. */
enum fiberloom_result fiberloom_logits(struct fiberloom_model *model, const float **logits);

/* Runs the image's sample token, and compares the candidates with the golden model's, by their
 * CRC. It empties the cache. */
enum fiberloom_result fiberloom_model_check(struct fiberloom_model *model);

/* fiberloom_crc for long runs of words. It is several times as fast, and takes 1.2 KB of stack. */
uint32_t fiberloom_crc_words(uint32_t crc, const uint32_t *words, size_t count);

#ifdef __cplusplus
}
#endif

#endif
