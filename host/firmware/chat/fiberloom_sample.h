/* Chooses the next token, with integer instructions. SPDX-License-Identifier: Apache-2.0 */
#ifndef FIBERLOOM_SAMPLE_H
#define FIBERLOOM_SAMPLE_H

#include "fiberloom_model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Later candidates are never chosen. */
#define FIBERLOOM_MOST_CANDIDATES 64u

struct fiberloom_sampling {
    /* In thousandths. 0 takes the best candidate. */
    uint32_t temperature;
    /* How many of the best candidates take part. 0 is all of them. */
    uint32_t top_k;
    uint32_t seed;
};

/* Draws an id with a probability in proportion to exp(logit / temperature), from at least one
 * candidate, the best first. The same seed and position give the same draw. */
uint32_t fiberloom_sample(const struct fiberloom_candidate *candidates, uint32_t count,
                          const struct fiberloom_sampling *sampling, uint32_t position);

#ifdef __cplusplus
}
#endif

#endif
