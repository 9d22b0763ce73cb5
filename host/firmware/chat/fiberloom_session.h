/* What the parts of the chat firmware share. SPDX-License-Identifier: Apache-2.0 */
#ifndef FIBERLOOM_SESSION_H
#define FIBERLOOM_SESSION_H

#include "fiberloom_chat.h"
#include "fiberloom_sample.h"
#include "fiberloom_tokenizer.h"

#define CONTROL(letter) ((letter) & 0x1F)

/* The longest frame, before it is spelt in hexadecimal: a request, its text and its CRC. */
#define FRAME_BYTES \
    (sizeof(struct fiberloom_frame) + sizeof(struct fiberloom_ask) + FIBERLOOM_TURN_BYTES + 4u)
/* Room for the bytes that come while the firmware is busy: the longest frame, and more. */
#define WAITING_BYTES 16384u
/* Each buffer's room until the memory has passed its test. It holds a command or a greeting. */
#define SPARE_BYTES 32u

/* The buffers at the end of the board's memory. */
struct fiberloom_scratch {
    struct fiberloom_encoding encoding;
    uint32_t text[FIBERLOOM_TEXT_BYTES];
    uint8_t waiting[WAITING_BYTES], line[FIBERLOOM_TURN_BYTES], frame[FRAME_BYTES];
};

struct fiberloom_buffer {
    uint8_t *bytes;
    size_t room, length;
    /* Some bytes found no room. */
    bool overflowed;
};

/* A turn to answer. */
struct fiberloom_turn {
    const uint8_t *text;
    size_t bytes;
    /* It goes without the chat template. */
    bool raw;
    /* The most tokens of the reply, or 0 for no limit. */
    uint32_t tokens;
    struct fiberloom_sampling sampling;
};

struct fiberloom_reply {
    /* A FIBERLOOM_STOP_ value. */
    uint32_t stop;
    /* The earlier turns were dropped to make room. */
    bool restarted;
    uint32_t tokens;
    /* Ticks until the first token, and from it to the last. */
    uint64_t first_ticks, later_ticks;
};

struct fiberloom_session;

/* Shows a reply as it grows. The engine is at work during each call. */
struct fiberloom_listener {
    void (*prompt)(struct fiberloom_session *, const struct fiberloom_encoding *, bool restarted);
    void (*progress)(struct fiberloom_session *, uint32_t tokens_read);
    void (*begin_token)(struct fiberloom_session *, uint32_t id, uint64_t ticks);
    void (*character)(struct fiberloom_session *, uint32_t point);
    void (*end_token)(struct fiberloom_session *);
};

struct fiberloom_session {
    const struct fiberloom_board *board;
    struct fiberloom_scratch *scratch;
    struct fiberloom_engine engine;
    struct fiberloom_image image;
    struct fiberloom_model model;
    struct fiberloom_tokenizer tokenizer;
    /* Every part passed its test. */
    bool ready;
    /* Why a test failed, or the last turn had no answer. */
    struct fiberloom_buffer note;
    uint8_t note_bytes[200];

    /* The board's clock, made wide. */
    uint64_t ticks;
    /* A ring of the bytes that came and are not yet read, and how many of them are Ctrl-C. */
    struct fiberloom_buffer waiting;
    size_t first_waiting, interrupts;
    bool hung_up;

    struct fiberloom_buffer line, frame;
    uint8_t spare[3][SPARE_BYTES];
    /* What the editor makes of the next byte. */
    uint8_t editing;
    /* Of the request that is being answered, and of the frame that is being sent. */
    uint16_t tag;
    uint32_t crc;

    /* The conversation's last token, which the cache does not hold yet, or FIBERLOOM_NO_TOKEN. */
    uint32_t pending;
    bool is_raw;
};

/* fiberloom_console.c */
uint64_t fiberloom_ticks(struct fiberloom_session *session);
/* Moves the bytes that have come into the ring. */
void fiberloom_listen(struct fiberloom_session *session);
/* The ring's next byte, or FIBERLOOM_NOTHING. */
int fiberloom_take(struct fiberloom_session *session);
void fiberloom_send(struct fiberloom_session *session, uint8_t byte);
/* In a format, each % stands for the next of `numbers`. A new line is sent as CR LF. */
void fiberloom_print(struct fiberloom_session *session, const char *format,
                     const uint32_t *numbers);
/* Adds to the session's note. */
void fiberloom_note(struct fiberloom_session *session, const char *format, const uint32_t *numbers);
void fiberloom_note_result(struct fiberloom_session *session, enum fiberloom_result result);
void fiberloom_print_note(struct fiberloom_session *session);
void fiberloom_append(struct fiberloom_buffer *buffer, uint8_t byte);
void fiberloom_clear(struct fiberloom_buffer *buffer);
/* An initialiser of zeros would call memset, which a board need not have. */
void fiberloom_zero(void *data, size_t bytes);

#define NUMBERS(...) ((const uint32_t[]){__VA_ARGS__})

/* fiberloom_editor.c: waits for a line or a frame. */
enum fiberloom_input { FIBERLOOM_INPUT_LINE, FIBERLOOM_INPUT_FRAME, FIBERLOOM_INPUT_END };
enum fiberloom_input fiberloom_read_input(struct fiberloom_session *session);
void fiberloom_new_line(struct fiberloom_session *session);

/* fiberloom_startup.c: tests each part in turn, and says how it went. */
void fiberloom_start_up(struct fiberloom_session *session);

/* fiberloom_conversation.c */
void fiberloom_forget(struct fiberloom_session *session);
void fiberloom_answer(struct fiberloom_session *session, const struct fiberloom_turn *turn,
                      const struct fiberloom_listener *listener, struct fiberloom_reply *reply);

/* fiberloom_link.c: answers the frame that was read. */
void fiberloom_serve(struct fiberloom_session *session);

#endif
