/* The engine's registers: start a chain, wait for it, abort it. SPDX-License-Identifier: Apache-2.0
 *
 * Whether a chain runs is always read from the engine. An interrupt only ends a sleep, so the
 * handler shares no variable with the code that it interrupts.
 */
#include "fiberloom_driver.h"

static uint32_t get(const struct fiberloom_engine *engine, uint32_t offset)
{
    return engine->port->read(engine->port->context, offset);
}

static void put(const struct fiberloom_engine *engine, uint32_t offset, uint32_t value)
{
    engine->port->write(engine->port->context, offset, value);
}

static uint64_t get_wide(const struct fiberloom_engine *engine, uint32_t offset)
{
    uint32_t low = get(engine, offset);
    return (uint64_t)get(engine, offset + 4u) << 32 | low;
}

static void put_wide(const struct fiberloom_engine *engine, uint32_t offset, uint64_t value)
{
    put(engine, offset, (uint32_t)value);
    put(engine, offset + 4u, (uint32_t)(value >> 32));
}

/* Polls until the engine is idle, or gives FIBERLOOM_BUSY at the time-out. The clock is read
 * before the status, so that a thread that was preempted does not time out on a finished chain. */
static enum fiberloom_result settle(struct fiberloom_engine *engine, bool may_sleep)
{
    const struct fiberloom_port *port = engine->port;
    uint32_t left = port->timeout, then = port->now(port->context);
    for (;;) {
        uint32_t now = port->now(port->context);
        enum fiberloom_result result = fiberloom_poll(engine);
        if (result != FIBERLOOM_BUSY || now - then >= left)
            return result;
        left -= now - then;
        then = now;
        if (may_sleep && port->sleep)
            port->sleep(port->context, left);
    }
}

/* An engine that is clearing itself after reset raises no interrupt, so this never sleeps. */
static enum fiberloom_result stop(struct fiberloom_engine *engine)
{
    enum fiberloom_result result;
    put(engine, FIBERLOOM_REG_IRQ_ENABLE, 0);
    put(engine, FIBERLOOM_REG_CONTROL, FIBERLOOM_REG_CONTROL_ABORT_MASK);
    result = settle(engine, false);
    return result == FIBERLOOM_BUSY ? FIBERLOOM_STUCK : result;
}

enum fiberloom_result fiberloom_init(struct fiberloom_engine *engine,
                                     const struct fiberloom_port *port)
{
    engine->port = port;
    engine->fault = FIBERLOOM_FAULT_NONE;
    engine->fault_address = 0;
    if (!port || !port->read || !port->write || !port->now || !port->timeout)
        return FIBERLOOM_BAD_ARGUMENT;
    if (get(engine, FIBERLOOM_REG_IDENTITY) != FIBERLOOM_REG_IDENTITY_VALUE)
        return FIBERLOOM_NO_ENGINE;
    /* Every version from 1 to the header's is known. Version 0 wraps, and is refused. */
    if (get(engine, FIBERLOOM_REG_VERSION) - 1u >= FIBERLOOM_REG_VERSION_VALUE ||
        get(engine, FIBERLOOM_REG_BUILD_HASH) != FIBERLOOM_REG_BUILD_HASH_VALUE)
        return FIBERLOOM_WRONG_BUILD;
    return fiberloom_abort(engine);
}

enum fiberloom_result fiberloom_start(struct fiberloom_engine *engine, uint64_t descriptor,
                                      const struct fiberloom_memory *window)
{
    uint64_t last = window->address + window->bytes - 1u;
    /* The engine would drop the address bits that it lacks, and run somewhere else. */
    if (descriptor % FIBERLOOM_DESCRIPTOR_BYTES || descriptor < window->address ||
        descriptor > last || !window->bytes || last >> (FIBERLOOM_BUILD_ADDR_BITS - 1u) > 1u)
        return FIBERLOOM_BAD_ARGUMENT;
    if (fiberloom_poll(engine) == FIBERLOOM_BUSY)
        return FIBERLOOM_BUSY;
    put_wide(engine, FIBERLOOM_REG_WINDOW_FIRST_LO, window->address);
    put_wide(engine, FIBERLOOM_REG_WINDOW_LAST_LO, last);
    put_wide(engine, FIBERLOOM_REG_DESCRIPTOR_LO, descriptor);
    put(engine, FIBERLOOM_REG_IRQ_ENABLE,
        engine->port->sleep ? FIBERLOOM_REG_IRQ_ENABLE_DONE_MASK : 0u);
    put(engine, FIBERLOOM_REG_CONTROL, FIBERLOOM_REG_CONTROL_START_MASK);
    return FIBERLOOM_OK;
}

enum fiberloom_result fiberloom_poll(struct fiberloom_engine *engine)
{
    uint32_t status = get(engine, FIBERLOOM_REG_STATUS);
    if (status & FIBERLOOM_REG_STATUS_BUSY_MASK)
        return FIBERLOOM_BUSY;
    put(engine, FIBERLOOM_REG_IRQ_STATUS, FIBERLOOM_REG_IRQ_STATUS_DONE_MASK);
    engine->fault = (status & FIBERLOOM_REG_STATUS_FAULT_MASK) >> FIBERLOOM_REG_STATUS_FAULT_SHIFT;
    engine->fault_address = engine->fault ? get_wide(engine, FIBERLOOM_REG_FAULT_ADDRESS_LO) : 0u;
    return engine->fault ? FIBERLOOM_FAULTED : FIBERLOOM_OK;
}

enum fiberloom_result fiberloom_wait(struct fiberloom_engine *engine)
{
    enum fiberloom_result result = settle(engine, true);
    if (result != FIBERLOOM_BUSY)
        return result;
    /* The chain may still end by itself before the abort reaches it. */
    result = stop(engine);
    if (result == FIBERLOOM_FAULTED && engine->fault == FIBERLOOM_FAULT_ABORTED)
        return FIBERLOOM_TIMED_OUT;
    return result;
}

enum fiberloom_result fiberloom_abort(struct fiberloom_engine *engine)
{
    return stop(engine) == FIBERLOOM_STUCK ? FIBERLOOM_STUCK : FIBERLOOM_OK;
}

bool fiberloom_interrupt(const struct fiberloom_engine *engine)
{
    if (!(get(engine, FIBERLOOM_REG_IRQ_STATUS) & FIBERLOOM_REG_IRQ_STATUS_DONE_MASK))
        return false;
    put(engine, FIBERLOOM_REG_IRQ_STATUS, FIBERLOOM_REG_IRQ_STATUS_DONE_MASK);
    return true;
}

uint64_t fiberloom_counter(const struct fiberloom_engine *engine, uint32_t offset)
{
    return get_wide(engine, offset);
}

const char *fiberloom_describe(enum fiberloom_result result)
{
    switch (result) {
    case FIBERLOOM_OK: return "ok";
    case FIBERLOOM_BUSY: return "busy";
    case FIBERLOOM_NO_ENGINE: return "no engine answers";
    case FIBERLOOM_WRONG_BUILD: return "another build";
    case FIBERLOOM_FAULTED: return "fault";
    case FIBERLOOM_TIMED_OUT: return "timed out";
    case FIBERLOOM_STUCK: return "the engine does not stop";
    case FIBERLOOM_BAD_ARGUMENT: return "bad argument";
    case FIBERLOOM_BAD_IMAGE: return "no image, or a damaged one";
    case FIBERLOOM_MISPLACED: return "the image needs another address or more room";
    case FIBERLOOM_MISMATCH: return "wrong answer";
    case FIBERLOOM_NO_MODEL: return "the image holds layers, not a whole model";
    }
    return "unknown result";
}

void fiberloom_clean(const struct fiberloom_engine *engine, const void *data, size_t bytes)
{
    if (engine->port->clean)
        engine->port->clean(engine->port->context, data, bytes);
}

void fiberloom_invalidate(const struct fiberloom_engine *engine, void *data, size_t bytes)
{
    if (engine->port->invalidate)
        engine->port->invalidate(engine->port->context, data, bytes);
}
