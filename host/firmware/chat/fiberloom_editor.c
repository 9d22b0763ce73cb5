/* Reads what a person types, and the frames that a program sends in between.
 * SPDX-License-Identifier: Apache-2.0
 *
 * The editor sends nothing but text, backspaces and the bell, so every terminal can show it.
 */
#include "fiberloom_session.h"

#define ESCAPE 0x1B
#define DELETE 0x7F

enum state { TYPING, AFTER_RETURN, AFTER_ESCAPE, IN_SEQUENCE, FRAME_HIGH, FRAME_LOW };

void fiberloom_new_line(struct fiberloom_session *session)
{
    fiberloom_clear(&session->line);
    fiberloom_print(session, "\n> ", NULL);
}

/* The columns that a terminal gives a character, for the common scripts and for emoji. */
static uint32_t columns(uint32_t point)
{
    static const uint32_t RUNS[][3] = {
        {0x0300, 0x036F, 0}, {0x200B, 0x200F, 0}, {0xFE00, 0xFE0F, 0},   {0x2E80, 0xA4CF, 2},
        {0xAC00, 0xD7A3, 2}, {0xFF01, 0xFF60, 2}, {0x1F300, 0x3FFFF, 2},
    };
    for (size_t run = 0; run < sizeof RUNS / sizeof *RUNS; run++)
        if (point >= RUNS[run][0] && point <= RUNS[run][1])
            return RUNS[run][2];
    return 1;
}

/* Takes the last character off the line and off the screen. */
static void erase(struct fiberloom_session *session)
{
    struct fiberloom_buffer *line = &session->line;
    struct fiberloom_utf8 decoder = {0, 0, 0, 0, false};
    const size_t end = line->length;
    uint32_t points[2] = {0, 0};

    if (!end)
        return;
    for (line->length--; line->length && (line->bytes[line->length] & 0xC0u) == 0x80u;)
        line->length--;
    for (size_t at = line->length; at < end; at++)
        fiberloom_utf8_read(&decoder, line->bytes[at], points);
    /* A byte of another encoding goes alone. */
    if (decoder.invalid)
        line->length = end - 1u;
    for (uint32_t left = columns(points[0]); left; left--)
        fiberloom_print(session, "\b \b", NULL);
}

/* Takes characters off the line for as long as they are spaces, or as they are not. */
static void erase_run(struct fiberloom_session *session, bool spaces)
{
    const struct fiberloom_buffer *line = &session->line;
    while (line->length && (line->bytes[line->length - 1u] == ' ') == spaces)
        erase(session);
}

static void edit(struct fiberloom_session *session, uint8_t byte)
{
    struct fiberloom_buffer *line = &session->line;
    if (byte == CONTROL('C') || byte == CONTROL('U')) {
        fiberloom_print(session, byte == CONTROL('C') ? "^C" : "^U", NULL);
        fiberloom_new_line(session);
    } else if (byte == '\b' || byte == DELETE) {
        erase(session);
    } else if (byte == CONTROL('W')) {
        erase_run(session, true);
        erase_run(session, false);
    } else if (byte >= ' ' || byte == '\t') {
        fiberloom_append(line, byte);
        fiberloom_send(session, line->overflowed ? '\a' : byte == '\t' ? ' ' : byte);
    }
}

/* Adds a hexadecimal digit to the frame. False if the byte is none. */
static bool take_digit(struct fiberloom_session *session, enum state state, uint8_t byte)
{
    struct fiberloom_buffer *frame = &session->frame;
    const bool is_letter = byte >= 'a' && byte <= 'f';
    const uint8_t digit = (uint8_t)(is_letter ? byte - 'a' + 10 : byte - '0');

    if (!is_letter && digit > 9u)
        return false;
    if (state == FRAME_HIGH)
        fiberloom_append(frame, (uint8_t)(digit << 4));
    else if (!frame->overflowed)
        frame->bytes[frame->length - 1u] |= digit;
    session->editing = state == FRAME_HIGH ? FRAME_LOW : FRAME_HIGH;
    return true;
}

/* Whether a byte belongs to an escape sequence, such as an arrow key's. Those are ignored. */
static bool skip_sequence(struct fiberloom_session *session, enum state state, uint8_t byte)
{
    if (byte == ESCAPE)
        session->editing = AFTER_ESCAPE;
    else if (state == AFTER_ESCAPE && (byte == '[' || byte == 'O'))
        session->editing = IN_SEQUENCE;
    else if (state == IN_SEQUENCE && byte >= ' ' && byte < DELETE)
        session->editing = byte < '@' ? IN_SEQUENCE : TYPING;
    else
        return false;
    return true;
}

enum fiberloom_input fiberloom_read_input(struct fiberloom_session *session)
{
    for (;;) {
        const int next = fiberloom_take(session);
        const uint8_t byte = (uint8_t)next;
        const enum state state = (enum state)session->editing;
        const bool in_frame = state == FRAME_HIGH || state == FRAME_LOW;

        if (next == FIBERLOOM_NOTHING) {
            if (session->waiting.overflowed) {
                fiberloom_clear(&session->waiting);
                fiberloom_print(session, "\n[too much came at once, and the rest was lost]", NULL);
                fiberloom_new_line(session);
            }
            if (session->hung_up)
                return FIBERLOOM_INPUT_END;
            continue;
        }
        session->editing = TYPING;
        if (byte == FIBERLOOM_FRAME_START) {
            fiberloom_clear(&session->line);
            fiberloom_clear(&session->frame);
            session->editing = FRAME_HIGH;
        } else if (in_frame && byte == FIBERLOOM_FRAME_END) {
            return FIBERLOOM_INPUT_FRAME;
        } else if (in_frame && byte != CONTROL('C') && byte != '\r' && byte != '\n') {
            /* A stray byte spoils the frame, but does not end it. */
            if (!take_digit(session, state, byte)) {
                session->frame.overflowed = true;
                session->editing = FRAME_HIGH;
            }
        } else if (byte == '\r' || (byte == '\n' && state != AFTER_RETURN)) {
            session->editing = byte == '\r' ? AFTER_RETURN : TYPING;
            return FIBERLOOM_INPUT_LINE;
        } else if (!skip_sequence(session, state, byte)) {
            edit(session, byte);
        }
    }
}
