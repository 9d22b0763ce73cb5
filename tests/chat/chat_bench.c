/* The chat firmware on standard input and output, with a toy in place of the engine.
 *
 *     a.out IMAGE [FLAW]
 *
 * The toy answers each run with the next word of a script, which the image holds in place of the
 * decode chain, after its length. The other candidates lie in place of the prefill chain. After
 * each prompt it prints the ids in its cache on standard error. FLAW names a broken part. */
#define _POSIX_C_SOURCE 200809L
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fiberloom_chat.h"
#include "fiberloom_model.h"

#define BASE 0x100000u
#define ROOM (0x200000u + FIBERLOOM_CHAT_SCRATCH_BYTES)
/* Words of a script that are no token. */
#define HANG 0xFFFFFFFFu
#define BUS_ERROR 0xFFFFFFFEu
#define RUN_TICKS 1000000u

static uint8_t *memory;
static const char *path, *flaw = "";
static uint32_t registers[1024], cache[8192], step, ticks = 0xFFF00000u, fault, idle, looks;
static bool busy;

static bool has(const char *name)
{
    return !strcmp(flaw, name);
}

static void *in_memory(uint64_t offset)
{
    return memory + offset;
}

#define REGISTER(name) registers[FIBERLOOM_REG_##name / 4u]

static uint32_t run_chain(void)
{
    const struct fiberloom_header *header = in_memory(0);
    const struct fiberloom_network *network = in_memory(header->table);
    const uint32_t *script = in_memory(network->decode), *ids = &REGISTER(TOKEN_IDS);
    const uint32_t chain = REGISTER(DESCRIPTOR_LO) - BASE, count = REGISTER(LAST_TOKEN) + 1u;
    const uint32_t end = REGISTER(POSITION) + count;
    struct fiberloom_candidate *candidates = in_memory(network->candidates);

    ticks += RUN_TICKS;
    looks = 0;
    idle = 0;
    if (end > network->context || count > (chain == network->decode ? 1u : network->tile))
        return FIBERLOOM_FAULT_CONTEXT;
    memcpy(cache + end - count, ids, count * sizeof *ids);
    if (chain == network->prefill)
        return FIBERLOOM_FAULT_NONE;
    memcpy(candidates, in_memory(network->prefill), network->candidate_count * sizeof *candidates);
    if (ids[0] == network->sample_token) {
        candidates[1].id += has("sample");
        return FIBERLOOM_FAULT_NONE;
    }
    for (uint32_t at = 0; chain == network->prefill_last && at < end; at++)
        fprintf(stderr, at + 1u < end ? "%u " : "%u\n", cache[at]);
    candidates[0].id = script[1u + step++ % script[0]];
    busy = candidates[0].id == HANG;
    return candidates[0].id == BUS_ERROR ? FIBERLOOM_FAULT_READ_RESPONSE : FIBERLOOM_FAULT_NONE;
}

static uint32_t read_register(void *context, uint32_t offset)
{
    (void)context;
    if (offset != FIBERLOOM_REG_STATUS)
        return registers[offset / 4u];
    return (busy ? FIBERLOOM_REG_STATUS_BUSY_MASK : 0u) | fault << FIBERLOOM_REG_STATUS_FAULT_SHIFT;
}

static void write_register(void *context, uint32_t offset, uint32_t value)
{
    (void)context;
    registers[offset / 4u] = value;
    if (offset == FIBERLOOM_REG_CONTROL && value == FIBERLOOM_REG_CONTROL_START_MASK) {
        fault = run_chain();
    } else if (offset == FIBERLOOM_REG_CONTROL && busy) {
        busy = false;
        fault = FIBERLOOM_FAULT_ABORTED;
    }
}

/* The toy has no lanes. */
enum fiberloom_result fiberloom_self_test(struct fiberloom_engine *engine,
                                          const struct fiberloom_memory *scratch)
{
    (void)engine;
    memset(scratch->data, 0xEE, FIBERLOOM_SELF_TEST_BYTES);
    return has("lanes") ? FIBERLOOM_MISMATCH : FIBERLOOM_OK;
}

/* Time passes only in runs, in an impatient sleep, and while the firmware watches the clock. */
static uint32_t now(void *context)
{
    (void)context;
    return ticks += ++looks > 8u && !has("timer") ? 10000u : 0u;
}

static void nap(void *context, uint32_t most)
{
    (void)context;
    looks = 0;
    ticks += has("impatient") ? most : 0u;
}

static void invalidate(void *context, void *data, size_t bytes)
{
    (void)context;
    for (size_t at = 2; has("memory") && at < bytes; at += 4u)
        ((uint8_t *)data)[at] |= 0x20u;
}

static int receive(void *context)
{
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    uint8_t byte;

    (void)context;
    /* Bytes come only once the firmware has waited a while, so a test's input is never early. */
    if (++idle < 8u || fflush(stdout) || poll(&input, 1, 1) < 1)
        return FIBERLOOM_NOTHING;
    idle = 0;
    if (read(STDIN_FILENO, &byte, 1) != 1)
        return FIBERLOOM_HUNG_UP;
    return byte;
}

static void send(void *context, uint8_t byte)
{
    (void)context;
    idle = 0;
    looks = 0;
    putchar(byte);
}

static const char *load(void *context, const struct fiberloom_memory *room)
{
    FILE *file = fopen(path, "rb");
    (void)context;
    if (!file)
        return "no card";
    memset(room->data, 0, room->bytes);
    return (!fread(room->data, 1, room->bytes, file)) | fclose(file) ? "an empty card" : NULL;
}

/* With the flaw "preloaded:CRC" the bench is a simulation that has found that CRC. */
static bool preloaded(void *context, uint32_t *crc)
{
    (void)context;
    return sscanf(flaw, "preloaded:%u", crc) == 1;
}

int main(int count, char **arguments)
{
    struct fiberloom_board board = {
        {NULL, 500000, read_register, write_register, now, nap, NULL, invalidate},
        10000000, {NULL, BASE, ROOM}, receive, send, load, preloaded,
    };
    uint32_t crc;

    path = arguments[1];
    flaw = count > 2 ? arguments[2] : "";
    if (posix_memalign(&board.memory.data, FIBERLOOM_PAGE_BYTES, ROOM))
        return 1;
    memory = board.memory.data;
    if (preloaded(NULL, &crc))
        load(NULL, &board.memory);
    REGISTER(IDENTITY) = has("registers") ? 0u : FIBERLOOM_REG_IDENTITY_VALUE;
    REGISTER(VERSION) = FIBERLOOM_REG_VERSION_VALUE;
    REGISTER(BUILD_HASH) = FIBERLOOM_REG_BUILD_HASH_VALUE;
    REGISTER(FAULT_ADDRESS_LO) = 0x1234ABC0u;
    fiberloom_chat(&board);
    return 0;
}
