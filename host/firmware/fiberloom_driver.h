/* A freestanding C99 driver for the fiberloom engine. SPDX-License-Identifier: Apache-2.0
 *
 * It has no heap, no global state and no call into libc, and every wait has a time-out. It takes
 * no lock: one thread at a time may use an engine. The processor must be little-endian.
 */
#ifndef FIBERLOOM_DRIVER_H
#define FIBERLOOM_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "fiberloom.h"
#include "fiberloom_format.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the fiberloom driver needs a little-endian processor"
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum fiberloom_result {
    FIBERLOOM_OK,
    /* A chain is running. */
    FIBERLOOM_BUSY,
    /* The identity register is wrong. */
    FIBERLOOM_NO_ENGINE,
    /* The engine or the image is not of the build in fiberloom.h. */
    FIBERLOOM_WRONG_BUILD,
    /* The chain ended in `fault`, at `fault_address`. The engine is ready for the next. */
    FIBERLOOM_FAULTED,
    /* The chain took too long and was aborted. The engine is ready for the next. */
    FIBERLOOM_TIMED_OUT,
    /* An abort has not ended in time. The engine may still touch its memory: abort again. */
    FIBERLOOM_STUCK,
    FIBERLOOM_BAD_ARGUMENT,
    /* The memory holds no image of a known version, or a damaged one. */
    FIBERLOOM_BAD_IMAGE,
    /* The image was packed for another address, or needs more memory than was given. */
    FIBERLOOM_MISPLACED,
    /* The engine gave a wrong answer. */
    FIBERLOOM_MISMATCH,
    /* The image holds layers, and the call needs a whole model. */
    FIBERLOOM_NO_MODEL
};

/* What a board provides. Each hook gets `context`. The last three may be NULL. */
struct fiberloom_port {
    void *context;
    /* Ticks of `now` that any one wait may take. */
    uint32_t timeout;
    /* Access the register at this byte offset, in program order with all other accesses to
     * registers and to memory. */
    uint32_t (*read)(void *context, uint32_t offset);
    void (*write)(void *context, uint32_t offset, uint32_t value);
    /* A count that rises with time, in any unit, and wraps at 2^32. */
    uint32_t (*now)(void *context);
    /* Returns once the engine's interrupt has come, before the call or during it, or after
     * `ticks`. Returning early is harmless. With NULL the driver polls, and the pin stays low. */
    void (*sleep)(void *context, uint32_t ticks);
    /* Writes the cache's dirty lines in this range to memory. */
    void (*clean)(void *context, const void *data, size_t bytes);
    /* Discards the cache's lines in this range. It starts a line, and may be rounded up to whole
     * lines of at most FIBERLOOM_ALIGNMENT bytes. */
    void (*invalidate)(void *context, void *data, size_t bytes);
};

/* Memory that both sides reach: the processor at `data`, and the engine at `address`. */
struct fiberloom_memory {
    void *data;
    uint64_t address;
    size_t bytes;
};

struct fiberloom_engine {
    const struct fiberloom_port *port;
    /* How the last chain ended: a FIBERLOOM_FAULT_ value, and the address that goes with it. */
    uint32_t fault;
    uint64_t fault_address;
};

/* Checks the engine's build, and aborts whatever it was left running. `port` must outlive it. */
enum fiberloom_result fiberloom_init(struct fiberloom_engine *engine,
                                     const struct fiberloom_port *port);

/* Starts the chain at the engine's address `descriptor`, confined to the pages that `window`
 * touches. The caller sees to the cache. */
enum fiberloom_result fiberloom_start(struct fiberloom_engine *engine, uint64_t descriptor,
                                      const struct fiberloom_memory *window);

/* FIBERLOOM_BUSY, or how the last chain ended. It does not wait. */
enum fiberloom_result fiberloom_poll(struct fiberloom_engine *engine);

/* Waits for the chain's end. Past the time-out it aborts, and waits that long once more. */
enum fiberloom_result fiberloom_wait(struct fiberloom_engine *engine);

/* Ends the chain, if one is running, and waits until the engine has let go of the bus. */
enum fiberloom_result fiberloom_abort(struct fiberloom_engine *engine);

/* For an interrupt handler. If this engine's chain has ended, lowers the pin and returns true:
 * wake the sleeper then. */
bool fiberloom_interrupt(const struct fiberloom_engine *engine);

/* A counter of the last chain, by its low word: FIBERLOOM_REG_CYCLES_LO, for one. */
uint64_t fiberloom_counter(const struct fiberloom_engine *engine, uint32_t offset);

/* A few words for a log. */
const char *fiberloom_describe(enum fiberloom_result result);

/* The port's cache hooks, where it has them. */
void fiberloom_clean(const struct fiberloom_engine *engine, const void *data, size_t bytes);
void fiberloom_invalidate(const struct fiberloom_engine *engine, void *data, size_t bytes);

#define FIBERLOOM_ROUND_UP(value, step) (((value) + (step) - 1u) / (step) * (step))

#define FIBERLOOM_SELF_TEST_CHANNELS 16u
#define FIBERLOOM_SELF_TEST_W_STRIDE \
    FIBERLOOM_ROUND_UP(FIBERLOOM_BUILD_ROW_BYTES, FIBERLOOM_BUILD_BEAT_BYTES)
#define FIBERLOOM_SELF_TEST_BYTES                                                       \
    (2u * FIBERLOOM_ALIGNMENT +                                                         \
     FIBERLOOM_ROUND_UP(FIBERLOOM_SELF_TEST_CHANNELS * FIBERLOOM_SELF_TEST_W_STRIDE,    \
                        FIBERLOOM_ALIGNMENT) +                                          \
     FIBERLOOM_ROUND_UP(2u * FIBERLOOM_BUILD_PES * FIBERLOOM_BUILD_SUM_BYTES,           \
                        FIBERLOOM_ALIGNMENT))

/* Runs a dense job and a 2:4 one on every lane, and compares them with known answers. It
 * overwrites FIBERLOOM_SELF_TEST_BYTES of `scratch`, which starts at a multiple of
 * FIBERLOOM_ALIGNMENT. */
enum fiberloom_result fiberloom_self_test(struct fiberloom_engine *engine,
                                          const struct fiberloom_memory *scratch);

#ifdef __cplusplus
}
#endif

#endif
