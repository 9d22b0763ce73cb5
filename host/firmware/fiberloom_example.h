/* SPDX-License-Identifier: Apache-2.0 */
#ifndef FIBERLOOM_EXAMPLE_H
#define FIBERLOOM_EXAMPLE_H

#include "fiberloom_model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A board's start-up code calls this. `memory` starts with image.bin, and `scratch` is for the
 * self-test. It prints a line for each step, and stops at the first that fails. */
enum fiberloom_result fiberloom_example(const struct fiberloom_port *port,
                                        const struct fiberloom_memory *memory,
                                        const struct fiberloom_memory *scratch,
                                        void (*print)(const char *));

#ifdef __cplusplus
}
#endif

#endif
