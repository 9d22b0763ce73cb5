/* Answers a program's frames, as fiberloom_protocol.h has them. SPDX-License-Identifier: Apache-2.0
 */
#include "fiberloom_session.h"

#define CRC_BYTES 4u

static void put(struct fiberloom_session *session, const void *data, size_t bytes)
{
    static const uint8_t DIGITS[] = "0123456789abcdef";
    session->crc = fiberloom_crc(session->crc, data, bytes);
    for (const uint8_t *byte = data; bytes--; byte++) {
        fiberloom_send(session, DIGITS[*byte >> 4]);
        fiberloom_send(session, DIGITS[*byte & 15u]);
    }
}

static void begin(struct fiberloom_session *session, uint8_t kind, const void *body, size_t bytes)
{
    const struct fiberloom_frame header = {FIBERLOOM_PROTOCOL_VERSION, kind, session->tag};
    session->crc = 0;
    fiberloom_send(session, FIBERLOOM_FRAME_START);
    put(session, &header, sizeof header);
    put(session, body, bytes);
}

static void finish(struct fiberloom_session *session)
{
    const uint32_t crc = session->crc;
    put(session, &crc, CRC_BYTES);
    fiberloom_send(session, FIBERLOOM_FRAME_END);
}

static void send_prompt(struct fiberloom_session *session, const struct fiberloom_encoding *prompt,
                        bool restarted)
{
    const struct fiberloom_prompt body = {restarted};
    begin(session, FIBERLOOM_KIND_PROMPT, &body, sizeof body);
    put(session, prompt->ids, prompt->count * sizeof *prompt->ids);
    finish(session);
}

static void send_progress(struct fiberloom_session *session, uint32_t tokens_read)
{
    const struct fiberloom_progress body = {tokens_read};
    begin(session, FIBERLOOM_KIND_PROGRESS, &body, sizeof body);
    finish(session);
}

static void begin_token(struct fiberloom_session *session, uint32_t id, uint64_t ticks)
{
    const struct fiberloom_token body = {id, (uint32_t)ticks, (uint32_t)(ticks >> 32)};
    begin(session, FIBERLOOM_KIND_TOKEN, &body, sizeof body);
}

static void put_character(struct fiberloom_session *session, uint32_t point)
{
    uint8_t bytes[4];
    put(session, bytes, fiberloom_utf8_write(point, bytes));
}

static void send_end(struct fiberloom_session *session, uint32_t stop, uint32_t tokens)
{
    const struct fiberloom_end body = {stop, tokens};
    begin(session, FIBERLOOM_KIND_END, &body, sizeof body);
    if (stop == FIBERLOOM_STOP_REFUSED || stop == FIBERLOOM_STOP_FAILED)
        put(session, session->note.bytes, session->note.length);
    finish(session);
}

static void send_board(struct fiberloom_session *session)
{
    struct fiberloom_facts body = {session->ready, session->board->ticks_per_second, 0, 0};
    if (session->ready) {
        body.context = session->model.network->context;
        body.candidates = session->model.network->candidate_count;
    }
    begin(session, FIBERLOOM_KIND_FACTS, &body, sizeof body);
    if (!session->ready)
        put(session, session->note.bytes, session->note.length);
    finish(session);
}

/* A frame's bytes need not be aligned. */
static const uint8_t *get(void *to, const uint8_t *from, size_t bytes)
{
    for (uint8_t *byte = to; bytes--;)
        *byte++ = *from++;
    return from;
}

static void answer(struct fiberloom_session *session, const uint8_t *body, size_t bytes)
{
    static const struct fiberloom_listener LISTENER = {
        send_prompt, send_progress, begin_token, put_character, finish,
    };
    struct fiberloom_ask ask;
    struct fiberloom_turn turn;
    struct fiberloom_reply reply;

    turn.text = get(&ask, body, sizeof ask);
    turn.bytes = bytes - sizeof ask;
    turn.raw = ask.raw != 0u;
    turn.tokens = ask.tokens;
    turn.sampling = (struct fiberloom_sampling){ask.temperature, ask.top_k, ask.seed};
    if (ask.fresh)
        fiberloom_forget(session);
    fiberloom_answer(session, &turn, &LISTENER, &reply);
    send_end(session, reply.stop, reply.tokens);
}

void fiberloom_serve(struct fiberloom_session *session)
{
    const struct fiberloom_buffer *frame = &session->frame;
    struct fiberloom_frame header;
    uint32_t crc;

    session->tag = 0;
    if (!frame->overflowed && frame->length >= sizeof header + CRC_BYTES) {
        const uint8_t *body = get(&header, frame->bytes, sizeof header);
        const size_t bytes = frame->length - sizeof header - CRC_BYTES;

        get(&crc, body + bytes, CRC_BYTES);
        if (crc == fiberloom_crc(0, frame->bytes, frame->length - CRC_BYTES)) {
            session->tag = header.tag;
            /* A program of another version learns ours from the answer's header. */
            if (header.version == FIBERLOOM_PROTOCOL_VERSION && header.kind == FIBERLOOM_KIND_ASK &&
                bytes >= sizeof(struct fiberloom_ask))
                answer(session, body, bytes);
            else
                send_board(session);
            return;
        }
    }
    send_end(session, FIBERLOOM_STOP_DAMAGED, 0);
}
