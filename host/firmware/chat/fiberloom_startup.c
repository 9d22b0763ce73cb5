/* The self-test. Each part needs only those before it, so the first to fail is the one at fault.
 * SPDX-License-Identifier: Apache-2.0
 */
#include "fiberloom_session.h"

#define SCRATCH_BYTES FIBERLOOM_CHAT_SCRATCH_BYTES
/* The checksum prints a dot for this many words. */
#define WORDS_A_DOT (UINT32_C(1) << 20)

typedef char scratch_size_check[sizeof(struct fiberloom_scratch) <= SCRATCH_BYTES &&
                                        FIBERLOOM_SELF_TEST_BYTES <= SCRATCH_BYTES / 2u
                                    ? 1
                                    : -1];

static bool fail(struct fiberloom_session *session, const char *format, const uint32_t *numbers)
{
    fiberloom_note(session, format, numbers);
    return false;
}

static bool passes(struct fiberloom_session *session, enum fiberloom_result result)
{
    if (result != FIBERLOOM_OK)
        fiberloom_note_result(session, result);
    return result == FIBERLOOM_OK;
}

/* The board's memory before the scratch, or from there on. */
static struct fiberloom_memory part_of_memory(const struct fiberloom_session *session, bool scratch)
{
    const struct fiberloom_memory *all = &session->board->memory;
    const size_t cut = (all->bytes - SCRATCH_BYTES) / FIBERLOOM_PAGE_BYTES * FIBERLOOM_PAGE_BYTES;
    if (!scratch)
        return (struct fiberloom_memory){all->data, all->address, cut};
    return (struct fiberloom_memory){(uint8_t *)all->data + cut, all->address + cut, SCRATCH_BYTES};
}

static bool is_preloaded(const struct fiberloom_session *session, uint32_t *crc)
{
    const struct fiberloom_board *board = session->board;
    return board->preloaded && board->preloaded(board->port.context, crc);
}

static bool test_timer(struct fiberloom_session *session)
{
    const uint64_t start = fiberloom_ticks(session);
    for (uint32_t tries = 0; tries < 100000u; tries++)
        if (fiberloom_ticks(session) != start)
            return session->board->ticks_per_second || fail(session, "it has no rate", NULL);
    return fail(session, "it does not count", NULL);
}

/* Sends what was written through the cache to memory, so that reading it finds the memory's. */
static void flush(struct fiberloom_session *session, void *data, size_t bytes)
{
    fiberloom_clean(&session->engine, data, bytes);
    fiberloom_invalidate(&session->engine, data, bytes);
}

/* Tries each data line and each byte's strobe, and the address lines that the scratch spans. It
 * leaves the image alone, whose checksum tries the rest. */
static bool test_memory(struct fiberloom_session *session)
{
    const uint32_t WORDS = 64, MARK = 0xA5C3F00Fu;
    struct fiberloom_memory scratch;
    volatile uint32_t *words;

    if (session->board->memory.bytes < SCRATCH_BYTES + FIBERLOOM_PAGE_BYTES)
        return fail(session, "it must have more than % bytes", NUMBERS(SCRATCH_BYTES));
    scratch = part_of_memory(session, true);
    words = scratch.data;
    for (uint32_t at = 0; at < WORDS; at++) {
        words[at] = (at < 32u ? 0u : UINT32_MAX) ^ UINT32_C(1) << at % 32u;
        ((volatile uint8_t *)&words[at])[at % 4u] ^= 0xFFu;
    }
    for (uint32_t at = WORDS; at < SCRATCH_BYTES / 4u; at *= 2u)
        words[at] = MARK + at;
    flush(session, scratch.data, SCRATCH_BYTES);
    for (uint32_t at = 0; at < SCRATCH_BYTES / 4u; at = at < WORDS ? at + 1u : at * 2u) {
        const uint32_t walking = (at < 32u ? 0u : UINT32_MAX) ^ UINT32_C(1) << at % 32u;
        uint32_t wrong = words[at] ^ (at < WORDS ? walking ^ 0xFFu << at % 4u * 8u : MARK + at);
        uint32_t bit = 0;
        for (; wrong && !(wrong & 1u); wrong >>= 1)
            bit++;
        if (wrong)
            return fail(session, "bit % of word % does not read as written", NUMBERS(bit, at));
    }
    return true;
}

static bool test_engine(struct fiberloom_session *session)
{
    return passes(session, fiberloom_init(&session->engine, &session->board->port));
}

static bool test_lanes(struct fiberloom_session *session)
{
    const struct fiberloom_memory scratch = part_of_memory(session, true);
    return passes(session, fiberloom_self_test(&session->engine, &scratch));
}

static bool test_image(struct fiberloom_session *session)
{
    const struct fiberloom_board *board = session->board;
    const struct fiberloom_memory room = part_of_memory(session, false);
    const struct fiberloom_header *header = room.data;
    const char *failure = NULL;
    enum fiberloom_result result;
    uint32_t crc;

    if (board->load && !is_preloaded(session, &crc))
        failure = board->load(board->port.context, &room);
    if (failure)
        return fail(session, failure, NULL);
    result = fiberloom_open(&session->image, &session->engine, &room);
    if (result != FIBERLOOM_BAD_IMAGE)
        return passes(session, result) &&
               passes(session, fiberloom_model_open(&session->model, &session->image));
    if (header->magic != FIBERLOOM_IMAGE_MAGIC)
        return fail(session, "none has been loaded", NULL);
    if (header->version > FIBERLOOM_IMAGE_VERSION)
        return fail(session, "it has version %, and needs later firmware", &header->version);
    return fail(session, "it is cut short or damaged", NULL);
}

static bool test_checksum(struct fiberloom_session *session)
{
    const struct fiberloom_header *header = session->image.header;
    const uint32_t *words = (const void *)(header + 1);
    size_t left = ((size_t)header->table - sizeof *header) / sizeof *words;
    uint32_t crc;

    if (!is_preloaded(session, &crc)) {
        for (crc = 0; left > WORDS_A_DOT; left -= WORDS_A_DOT, words += WORDS_A_DOT) {
            crc = fiberloom_crc_words(crc, words, WORDS_A_DOT);
            fiberloom_send(session, '.');
        }
        crc = fiberloom_crc_words(crc, words, left);
    }
    return crc == header->data_crc || fail(session, "the image is damaged; load it again", NULL);
}

static bool test_tokenizer(struct fiberloom_session *session)
{
    const struct fiberloom_network *network = session->model.network;
    const void *tables = fiberloom_data(&session->image, network->tokenizer);
    const size_t bytes = (size_t)network->tokenizer_bytes;
    return fiberloom_tokenizer_open(&session->tokenizer, tables, bytes) ||
           fail(session, "its tables are not of this firmware's version", NULL);
}

static bool test_model(struct fiberloom_session *session)
{
    return passes(session, fiberloom_model_check(&session->model));
}

static bool test(struct fiberloom_session *session, const char *part,
                 bool (*check)(struct fiberloom_session *))
{
    size_t name_bytes;

    fiberloom_clear(&session->note);
    fiberloom_note(session, part, NULL);
    fiberloom_note(session, ": ", NULL);
    fiberloom_print_note(session);
    name_bytes = session->note.length;
    if (check(session)) {
        fiberloom_print(session, "ok\n", NULL);
        return true;
    }
    fiberloom_print(session, "FAILED, ", NULL);
    for (size_t at = name_bytes; at < session->note.length; at++)
        fiberloom_send(session, session->note.bytes[at]);
    fiberloom_print(session, "\n", NULL);
    return false;
}

/* What came meanwhile was meant for a boot loader, or will be sent again. */
static void use_buffers(struct fiberloom_session *session, struct fiberloom_scratch *scratch)
{
    struct fiberloom_buffer *buffers[] = {&session->waiting, &session->line, &session->frame};
    for (size_t index = 0; index < 3u; index++)
        *buffers[index] = (struct fiberloom_buffer){session->spare[index], SPARE_BYTES, 0, false};
    session->interrupts = 0;
    if ((session->scratch = scratch) == NULL)
        return;
    session->waiting = (struct fiberloom_buffer){scratch->waiting, WAITING_BYTES, 0, false};
    session->line = (struct fiberloom_buffer){scratch->line, sizeof scratch->line, 0, false};
    session->frame = (struct fiberloom_buffer){scratch->frame, sizeof scratch->frame, 0, false};
}

void fiberloom_start_up(struct fiberloom_session *session)
{
    bool has_memory;
    uint32_t crc;

    use_buffers(session, NULL);
    fiberloom_print(session, "\nfiberloom chat\n", NULL);
    session->engine.port = &session->board->port;
    has_memory = test(session, "timer", test_timer) && test(session, "memory", test_memory);
    session->ready = has_memory && test(session, "engine's registers", test_engine) &&
                     test(session, "engine's memory port and lanes", test_lanes) &&
                     test(session, "image", test_image) &&
                     test(session, "checksum", test_checksum) &&
                     test(session, "tokenizer", test_tokenizer) &&
                     (is_preloaded(session, &crc) || test(session, "sample token", test_model));
    use_buffers(session, has_memory ? part_of_memory(session, true).data : NULL);
    fiberloom_forget(session);
}
