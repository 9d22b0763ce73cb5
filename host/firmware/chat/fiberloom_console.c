/* The serial line and the clock. SPDX-License-Identifier: Apache-2.0
 *
 * A UART holds only a few bytes, so the line is listened to before each byte that is sent, and all
 * the while that the engine runs.
 */
#include "fiberloom_session.h"

uint64_t fiberloom_ticks(struct fiberloom_session *session)
{
    const struct fiberloom_port *port = &session->board->port;
    return session->ticks += (uint32_t)(port->now(port->context) - (uint32_t)session->ticks);
}

void fiberloom_append(struct fiberloom_buffer *buffer, uint8_t byte)
{
    if (buffer->length < buffer->room)
        buffer->bytes[buffer->length++] = byte;
    else
        buffer->overflowed = true;
}

void fiberloom_clear(struct fiberloom_buffer *buffer)
{
    buffer->length = 0;
    buffer->overflowed = false;
}

void fiberloom_zero(void *data, size_t bytes)
{
    for (uint8_t *byte = data; bytes--;)
        *byte++ = 0;
}

void fiberloom_listen(struct fiberloom_session *session)
{
    struct fiberloom_buffer *ring = &session->waiting;
    int byte;

    while (!session->hung_up &&
           (byte = session->board->receive(session->board->port.context)) != FIBERLOOM_NOTHING) {
        session->hung_up = byte == FIBERLOOM_HUNG_UP;
        /* Ctrl-C must get through, and it cancels all that went before it. */
        if (byte == CONTROL('C') && (ring->overflowed || ring->length == ring->room)) {
            fiberloom_clear(ring);
            session->interrupts = 0;
        }
        if (ring->overflowed || ring->length == ring->room) {
            ring->overflowed = true;
        } else if (!session->hung_up) {
            ring->bytes[(session->first_waiting + ring->length++) & (ring->room - 1u)] =
                (uint8_t)byte;
            session->interrupts += byte == CONTROL('C');
        }
    }
}

int fiberloom_take(struct fiberloom_session *session)
{
    struct fiberloom_buffer *ring = &session->waiting;
    uint8_t byte;

    fiberloom_listen(session);
    if (!ring->length)
        return FIBERLOOM_NOTHING;
    byte = ring->bytes[session->first_waiting++ & (ring->room - 1u)];
    ring->length--;
    session->interrupts -= byte == CONTROL('C');
    return byte;
}

void fiberloom_send(struct fiberloom_session *session, uint8_t byte)
{
    fiberloom_listen(session);
    session->board->send(session->board->port.context, byte);
}

typedef void writer(struct fiberloom_session *, uint8_t);

static void to_line(struct fiberloom_session *session, uint8_t byte)
{
    if (byte == '\n')
        fiberloom_send(session, '\r');
    fiberloom_send(session, byte);
}

static void to_note(struct fiberloom_session *session, uint8_t byte)
{
    fiberloom_append(&session->note, byte);
}

static void write_format(struct fiberloom_session *session, writer *write, const char *format,
                         const uint32_t *numbers)
{
    for (; *format; format++) {
        uint32_t step = 1;
        if (*format != '%' || !numbers) {
            write(session, (uint8_t)*format);
            continue;
        }
        while (*numbers / step >= 10u)
            step *= 10u;
        for (; step; step /= 10u)
            write(session, (uint8_t)('0' + *numbers / step % 10u));
        numbers++;
    }
}

void fiberloom_print(struct fiberloom_session *session, const char *format, const uint32_t *numbers)
{
    write_format(session, to_line, format, numbers);
}

void fiberloom_note(struct fiberloom_session *session, const char *format, const uint32_t *numbers)
{
    write_format(session, to_note, format, numbers);
}

void fiberloom_note_result(struct fiberloom_session *session, enum fiberloom_result result)
{
    const struct fiberloom_engine *engine = &session->engine;
    fiberloom_note(session, fiberloom_describe(result), NULL);
    if (result != FIBERLOOM_FAULTED)
        return;
    fiberloom_note(session, " % at 0x", &engine->fault);
    for (uint32_t digits = 8, address = (uint32_t)engine->fault_address; digits--; address <<= 4)
        to_note(session, (uint8_t)"0123456789abcdef"[address >> 28]);
}

void fiberloom_print_note(struct fiberloom_session *session)
{
    for (size_t at = 0; at < session->note.length; at++)
        to_line(session, session->note.bytes[at]);
}
