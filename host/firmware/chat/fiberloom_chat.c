/* The main loop, and the chat as a person sees it. SPDX-License-Identifier: Apache-2.0 */
#include "fiberloom_session.h"

static const char HELP[] = "/new            forget the conversation\n"
                           "/temperature T  0 takes the best token; try 0.7\n"
                           "/top K          draw from the best K tokens; 0 is all candidates\n"
                           "/seed N         for the draws\n"
                           "/tokens N       the longest reply; 0 is no limit\n"
                           "/raw, /chat     continue plain text, or use the chat template\n"
                           "/test           test the board and the image again\n"
                           "Ctrl-C stops a reply. Backspace, Ctrl-W and Ctrl-U erase.";

static void show_prompt(struct fiberloom_session *session, const struct fiberloom_encoding *prompt,
                        bool restarted)
{
    (void)prompt;
    if (restarted)
        fiberloom_print(session, "[the context was full, so this is a new conversation]\n", NULL);
}

static void ignore_progress(struct fiberloom_session *session, uint32_t tokens_read)
{
    (void)session, (void)tokens_read;
}

static void ignore_token(struct fiberloom_session *session, uint32_t id, uint64_t ticks)
{
    (void)session, (void)id, (void)ticks;
}

/* A model's control characters must not steer the terminal. */
static void show_character(struct fiberloom_session *session, uint32_t point)
{
    uint8_t bytes[4];
    if (point == '\n' || point == '\r') {
        fiberloom_print(session, point == '\n' ? "\n" : "", NULL);
        return;
    }
    if ((point < ' ' && point != '\t') || (point >= 0x7Fu && point < 0xA0u))
        point = FIBERLOOM_REPLACEMENT;
    for (size_t at = 0, count = fiberloom_utf8_write(point, bytes); at < count; at++)
        fiberloom_send(session, bytes[at]);
}

/* Prints a quotient to two places. */
static void print_ratio(struct fiberloom_session *session, const char *format, uint64_t above,
                        uint64_t below)
{
    const uint32_t ratio = (uint32_t)((100u * above + below / 2u) / below);
    fiberloom_print(session, format, NUMBERS(ratio / 100u, ratio / 10u % 10u, ratio % 10u));
}

static void show_ending(struct fiberloom_session *session, const struct fiberloom_reply *reply)
{
    const uint64_t second = session->board->ticks_per_second;

    if (reply->tokens) {
        fiberloom_print(session, reply->tokens > 1u ? "\n[% tokens" : "\n[% token", &reply->tokens);
        print_ratio(session, ", the first after %.%% s", reply->first_ticks, second);
        if (reply->later_ticks)
            print_ratio(session, ", then %.%% a second", (reply->tokens - 1u) * second,
                        reply->later_ticks);
        fiberloom_print(session, "]\n", NULL);
    }
    if (reply->stop == FIBERLOOM_STOP_CONTEXT) {
        fiberloom_print(session, "[the context is full]\n", NULL);
    } else if (reply->stop == FIBERLOOM_STOP_INTERRUPTED) {
        fiberloom_print(session, "[interrupted]\n", NULL);
    } else if (reply->stop == FIBERLOOM_STOP_REFUSED || reply->stop == FIBERLOOM_STOP_FAILED) {
        fiberloom_print(session, "[", NULL);
        fiberloom_print_note(session);
        fiberloom_print(session, session->ready ? "]\n" : "; /test tries again]\n", NULL);
    }
}

/* The tokenizer does not listen, so the rest of a pasted text must have come before it starts. */
static void wait_for_quiet(struct fiberloom_session *session)
{
    const uint32_t pause = session->board->ticks_per_second / 256u;
    for (uint64_t heard = fiberloom_ticks(session); fiberloom_ticks(session) - heard < pause;) {
        const size_t before = session->waiting.length;
        fiberloom_listen(session);
        if (session->waiting.length != before)
            heard = fiberloom_ticks(session);
    }
}

static void show_answer(struct fiberloom_session *session, struct fiberloom_turn *turn)
{
    static const struct fiberloom_listener LISTENER = {
        show_prompt, ignore_progress, ignore_token, show_character, fiberloom_listen,
    };
    struct fiberloom_reply reply;

    if (session->ready)
        wait_for_quiet(session);
    turn->text = session->line.bytes;
    turn->bytes = session->line.length;
    fiberloom_answer(session, turn, &LISTENER, &reply);
    show_ending(session, &reply);
}

static void start_up(struct fiberloom_session *session, struct fiberloom_turn *turn)
{
    const struct fiberloom_network *network;

    fiberloom_start_up(session);
    if (!session->ready)
        return;
    network = session->model.network;
    turn->raw = !(session->tokenizer.options & FIBERLOOM_OPTION_TEMPLATE);
    fiberloom_print(session, network->name, NULL);
    fiberloom_print(session, ", with a context of % tokens. /help lists the commands.\n",
                    &network->context);
}

/* Whether the line is this command, and if `value` is not NULL, a number to put there. The number
 * may have `places` digits after a point, and is stored without the point. */
static bool is_command(const struct fiberloom_buffer *line, const char *name, uint32_t *value,
                       uint32_t places)
{
    const uint8_t *at = line->bytes, *end = at + line->length, *point = NULL;
    uint64_t number = 0;
    bool has_digits = false;

    for (; *name; name++)
        if (at == end || *at++ != (uint8_t)*name)
            return false;
    while (at < end && *at == ' ')
        at++;
    for (; value && at < end && *at != ' ' && number <= UINT32_MAX; at++) {
        if (*at == '.' && !point)
            point = at;
        else if (*at < '0' || *at > '9' || (point && !places--))
            return false;
        else
            number = 10u * number + (uint32_t)(*at - '0'), has_digits = true;
    }
    while (at < end && *at == ' ')
        at++;
    while (places--)
        number *= 10u;
    if (at < end || number > UINT32_MAX || (value && !has_digits))
        return false;
    if (value)
        *value = (uint32_t)number;
    return true;
}

static void obey(struct fiberloom_session *session, struct fiberloom_turn *turn)
{
    const struct fiberloom_buffer *line = &session->line;

    if (is_command(line, "/new", NULL, 0)) {
        fiberloom_forget(session);
    } else if (is_command(line, "/raw", NULL, 0)) {
        turn->raw = true;
    } else if (is_command(line, "/chat", NULL, 0)) {
        turn->raw = false;
    } else if (is_command(line, "/test", NULL, 0)) {
        start_up(session, turn);
    } else if (!is_command(line, "/temperature", &turn->sampling.temperature, 3) &&
               !is_command(line, "/top", &turn->sampling.top_k, 0) &&
               !is_command(line, "/seed", &turn->sampling.seed, 0) &&
               !is_command(line, "/tokens", &turn->tokens, 0)) {
        if (!is_command(line, "/help", NULL, 0))
            fiberloom_print(session, "[no such command; a space before / makes it text]\n", NULL);
        fiberloom_print(session, HELP, NULL);
    }
}

static void take_line(struct fiberloom_session *session, struct fiberloom_turn *turn)
{
    const struct fiberloom_buffer *line = &session->line;

    if (line->length)
        fiberloom_print(session, "\n", NULL);
    if (line->overflowed)
        fiberloom_print(session, "[the line has more than % bytes]\n",
                        NUMBERS((uint32_t)line->room));
    else if (line->length && line->bytes[0] == '/')
        obey(session, turn);
    else if (line->length)
        show_answer(session, turn);
    fiberloom_new_line(session);
}

void fiberloom_chat(const struct fiberloom_board *board)
{
    struct fiberloom_session session;
    struct fiberloom_turn turn;
    enum fiberloom_input input;

    fiberloom_zero(&session, sizeof session);
    fiberloom_zero(&turn, sizeof turn);
    session.board = board;
    session.note.bytes = session.note_bytes;
    session.note.room = sizeof session.note_bytes;
    start_up(&session, &turn);
    fiberloom_new_line(&session);
    while ((input = fiberloom_read_input(&session)) != FIBERLOOM_INPUT_END) {
        if (input == FIBERLOOM_INPUT_FRAME)
            fiberloom_serve(&session);
        else
            take_line(&session, &turn);
    }
}
