/* Opens an image that `fiberloom pack` wrote, and runs its layers.
 * SPDX-License-Identifier: Apache-2.0
 *
 * All layers share one work area for X and Y, so a result lasts until the next run. These
 * functions see to the cache, and write nothing outside the work area.
 */
#ifndef FIBERLOOM_IMAGE_H
#define FIBERLOOM_IMAGE_H

#include "fiberloom_driver.h"

#ifdef __cplusplus
extern "C" {
#endif

struct fiberloom_image {
    struct fiberloom_engine *engine;
    const struct fiberloom_header *header;
    /* The image with its work area: all that the engine may touch. */
    struct fiberloom_memory memory;
    /* Bytes of Y that the last run writes. */
    size_t y_bytes;
};

/* Takes up the image that has been loaded at the start of `memory`. Checks its version, build,
 * address, size and table, but not its weights. Damage that it misses gives wrong results, and
 * never an access out of bounds. */
enum fiberloom_result fiberloom_open(struct fiberloom_image *image, struct fiberloom_engine *engine,
                                     const struct fiberloom_memory *memory);

/* Checks the CRC of the weights and all else. It reads the whole file. */
enum fiberloom_result fiberloom_verify(const struct fiberloom_image *image);

/* The layer at this place in the table, or NULL past its end. */
const struct fiberloom_layer *fiberloom_layer_at(const struct fiberloom_image *image,
                                                 uint32_t index);

/* The layer of this name for FIBERLOOM_PHASE_PREFILL or FIBERLOOM_PHASE_DECODE, or NULL. */
const struct fiberloom_layer *fiberloom_find(const struct fiberloom_image *image, const char *name,
                                             uint32_t phase);

/* Runs the layer's sample, and compares Y with the golden model's, by its CRC. */
enum fiberloom_result fiberloom_check(struct fiberloom_image *image,
                                      const struct fiberloom_layer *layer);

/* Floats in, floats out: x is [tokens][inputs] and y is [tokens][outputs], in the model's own
 * order, in any memory, for any number of tokens. They must not overlap. Refuses NaN and infinity.
 * Under a graded recipe, a prefill layer takes x[0] to begin a sequence, and reads every plane for
 * it. This one is in fiberloom_float.c. */
enum fiberloom_result fiberloom_linear(struct fiberloom_image *image,
                                       const struct fiberloom_layer *layer, const float *x,
                                       uint32_t tokens, float *y);

/* Integers in, exact sums out, with the processor free meanwhile: fill each token's X, submit
 * from 1 to layer->tokens of them, collect, and read each token's Y. A layer with a shift needs
 * each token's gain as well. */
fiberloom_activation *fiberloom_x(const struct fiberloom_image *image,
                                  const struct fiberloom_layer *layer, uint32_t token);
uint16_t *fiberloom_gain(const struct fiberloom_image *image, uint32_t token);
enum fiberloom_result fiberloom_submit(struct fiberloom_image *image,
                                       const struct fiberloom_layer *layer, uint32_t tokens);
/* The same for the later tokens of a prompt, none of which begins its sequence. */
enum fiberloom_result fiberloom_submit_more(struct fiberloom_image *image,
                                            const struct fiberloom_layer *layer, uint32_t tokens);
/* Either of the two, with this threshold for the scores in place of the sample's. */
enum fiberloom_result fiberloom_submit_above(struct fiberloom_image *image,
                                             const struct fiberloom_layer *layer, uint32_t tokens,
                                             bool begins, uint32_t threshold);
enum fiberloom_result fiberloom_collect(struct fiberloom_image *image);
const fiberloom_sum *fiberloom_y(const struct fiberloom_image *image,
                                 const struct fiberloom_layer *layer, uint32_t token);

/* What lies at an offset that a layer gives, or NULL for 0. */
const void *fiberloom_data(const struct fiberloom_image *image, uint64_t offset);

/* Continues zlib's CRC-32, which starts from 0. */
uint32_t fiberloom_crc(uint32_t crc, const void *data, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
