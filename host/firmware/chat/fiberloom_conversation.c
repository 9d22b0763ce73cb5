/* One turn: from its text to the tokens of its reply. SPDX-License-Identifier: Apache-2.0
 *
 * The cache holds the conversation so far, so a turn runs only its own tokens. Each new token goes
 * to the engine before it is shown, so a slow serial line costs nothing.
 */
#include "fiberloom_session.h"

#define TABLE(name) (&session->tokenizer.tables[FIBERLOOM_TABLE_##name])
#define HAS(option) (session->tokenizer.options & FIBERLOOM_OPTION_##option)

void fiberloom_forget(struct fiberloom_session *session)
{
    session->model.position = 0;
    session->pending = FIBERLOOM_NO_TOKEN;
}

static bool contains(const struct fiberloom_table *table, uint32_t word)
{
    for (size_t at = 0; at < table->count; at++)
        if (table->words[at] == word)
            return true;
    return false;
}

/* Adds a table to a list that has room for FIBERLOOM_TEXT_BYTES words. */
static bool extend(uint32_t *list, size_t *count, const struct fiberloom_table *table)
{
    if (table->count > FIBERLOOM_TEXT_BYTES - *count)
        return false;
    for (size_t at = 0; at < table->count; at++)
        list[(*count)++] = table->words[at];
    return true;
}

/* Adds the turn's characters to the text, less the white space that the template strips. */
static bool extend_by_turn(struct fiberloom_session *session, const struct fiberloom_turn *turn,
                           size_t *count)
{
    const struct fiberloom_tokenizer *tokenizer = &session->tokenizer;
    const bool trims = !turn->raw && HAS(TRIM);
    const size_t first = *count;
    struct fiberloom_utf8 decoder = {0, 0, 0, 0, false};
    uint32_t *text = session->scratch->text, points[2];

    if (turn->bytes > FIBERLOOM_TEXT_BYTES - first)
        return false;
    for (size_t at = 0, next = first; at < turn->bytes; at++) {
        bool is_blank;
        if (!fiberloom_utf8_read(&decoder, turn->text[at], points))
            continue;
        is_blank = trims && fiberloom_traits(tokenizer, points[0]) & FIBERLOOM_TRAIT_TRIMMED;
        if (!is_blank || next > first)
            text[next++] = points[0];
        if (!is_blank)
            *count = next;
    }
    return true;
}

/* Finds the tokens that a turn adds to the conversation, or that it begins one with. */
static bool encode_turn(struct fiberloom_session *session, const struct fiberloom_turn *turn,
                        bool begins)
{
    struct fiberloom_encoding *encoding = &session->scratch->encoding;
    uint32_t *text = session->scratch->text;
    size_t count = 0;

    encoding->count = 0;
    if (!begins && session->pending != FIBERLOOM_NO_TOKEN)
        encoding->ids[encoding->count++] = session->pending;
    return (!turn->raw || !begins || extend(encoding->ids, &encoding->count, TABLE(START))) &&
           (turn->raw || extend(text, &count, begins ? TABLE(OPENING) : TABLE(BETWEEN))) &&
           extend_by_turn(session, turn, &count) &&
           (turn->raw || extend(text, &count, TABLE(CLOSING))) &&
           fiberloom_encode(&session->tokenizer, text, count, encoding);
}

static bool is_utf8(const struct fiberloom_turn *turn)
{
    struct fiberloom_utf8 decoder = {0, 0, 0, 0, false};
    uint32_t points[2];
    for (size_t at = 0; at < turn->bytes; at++)
        fiberloom_utf8_read(&decoder, turn->text[at], points);
    return !decoder.invalid && !decoder.missing;
}

static bool refuse(struct fiberloom_session *session, const char *format, const uint32_t *numbers)
{
    fiberloom_note(session, format, numbers);
    return false;
}

/* Leaves the prompt's tokens in the encoding. A turn that is refused changes nothing. */
static bool prepare(struct fiberloom_session *session, const struct fiberloom_turn *turn,
                    bool *restarted)
{
    const struct fiberloom_encoding *encoding = &session->scratch->encoding;
    const struct fiberloom_network *network = session->model.network;
    const uint32_t position = turn->raw == session->is_raw ? session->model.position : 0u;

    if (!turn->raw && !HAS(TEMPLATE))
        return refuse(session, "the model has no chat template, so it only takes raw text", NULL);
    if (!is_utf8(turn))
        return refuse(session, "the prompt is not valid UTF-8", NULL);
    if (!position || !encode_turn(session, turn, false) ||
        encoding->count > network->context - position) {
        if (!encode_turn(session, turn, true))
            return refuse(session, "the prompt is too long for the tokenizer", NULL);
        if (encoding->count > network->context)
            return refuse(session, "the prompt has % tokens, and the context holds %",
                          NUMBERS((uint32_t)encoding->count, network->context));
        *restarted = position != 0u;
    }
    if (!turn->bytes || !encoding->count)
        return refuse(session, "the prompt has no tokens", NULL);
    for (size_t at = 0; at < encoding->count; at++)
        if (encoding->ids[at] >= network->vocabulary)
            return refuse(session, "the model has no embedding for token %", &encoding->ids[at]);
    if (*restarted || !position)
        fiberloom_forget(session);
    session->is_raw = turn->raw;
    return true;
}

/* Waits for the run that was started. Ctrl-C aborts it, and gives FIBERLOOM_BUSY. */
static enum fiberloom_result await(struct fiberloom_session *session,
                                   const struct fiberloom_listener *listener)
{
    const struct fiberloom_port *port = &session->board->port;
    struct fiberloom_model *model = &session->model;
    uint64_t deadline = fiberloom_ticks(session) + port->timeout;

    for (;;) {
        const uint32_t given = model->given;
        const bool is_late = fiberloom_ticks(session) > deadline;
        enum fiberloom_result result;

        fiberloom_listen(session);
        if (session->interrupts) {
            while (fiberloom_take(session) != CONTROL('C')) {
            }
            return fiberloom_abort(&session->engine) ? FIBERLOOM_STUCK : FIBERLOOM_BUSY;
        }
        if ((result = fiberloom_model_poll(model)) != FIBERLOOM_BUSY)
            return result;
        if (model->given != given) {
            listener->progress(session, given);
            deadline = fiberloom_ticks(session) + port->timeout;
        } else if (is_late) {
            return fiberloom_abort(&session->engine) ? FIBERLOOM_STUCK : FIBERLOOM_TIMED_OUT;
        } else if (port->sleep) {
            port->sleep(port->context, session->board->ticks_per_second / 1024u + 1u);
        }
    }
}

/* A FIBERLOOM_STOP_ value if this token is the reply's last, or else 0. */
static uint32_t stop_after(const struct fiberloom_session *session,
                           const struct fiberloom_turn *turn, uint32_t id, uint32_t tokens)
{
    if (contains(TABLE(ENDS), id) || (!turn->raw && contains(TABLE(CHAT_ENDS), id)))
        return FIBERLOOM_STOP_EOS;
    if (tokens == turn->tokens)
        return FIBERLOOM_STOP_LENGTH;
    return session->model.position >= session->model.network->context ? FIBERLOOM_STOP_CONTEXT : 0u;
}

/* Shows the characters that a token completes. */
static void spell(struct fiberloom_session *session, const struct fiberloom_listener *listener,
                  struct fiberloom_utf8 *decoder, uint32_t id, bool is_last)
{
    uint32_t points[2];
    size_t bytes;
    const uint8_t *text = fiberloom_token_text(&session->tokenizer, id, &bytes);

    while (bytes--)
        for (size_t at = 0, count = fiberloom_utf8_read(decoder, *text++, points); at < count; at++)
            listener->character(session, points[at]);
    if (is_last && fiberloom_utf8_end(decoder, points))
        listener->character(session, points[0]);
}

/* Runs the prompt and then each new token, and returns how the last run ended. */
static enum fiberloom_result generate(struct fiberloom_session *session,
                                      const struct fiberloom_turn *turn,
                                      const struct fiberloom_listener *listener,
                                      struct fiberloom_reply *reply, uint64_t then)
{
    const struct fiberloom_encoding *prompt = &session->scratch->encoding;
    struct fiberloom_model *model = &session->model;
    struct fiberloom_utf8 decoder = {0, 0, 0, 0, false};
    enum fiberloom_result result =
        fiberloom_model_start(model, prompt->ids, (uint32_t)prompt->count, FIBERLOOM_PHASE_PREFILL);

    /* Only an engine that outlasted an abort is busy here. */
    if (result == FIBERLOOM_BUSY)
        return FIBERLOOM_STUCK;
    listener->prompt(session, prompt, reply->restarted);
    while (!result && !reply->stop && !(result = await(session, listener))) {
        const uint32_t id = fiberloom_sample(model->candidates, model->network->candidate_count,
                                             &turn->sampling, model->position);
        const uint64_t now = fiberloom_ticks(session);

        *(reply->tokens ? &reply->later_ticks : &reply->first_ticks) += now - then;
        reply->stop = stop_after(session, turn, id, ++reply->tokens);
        /* The template's text between two turns brings its own end of a reply. */
        session->pending =
            reply->stop == FIBERLOOM_STOP_EOS && !turn->raw ? FIBERLOOM_NO_TOKEN : id;
        if (!reply->stop)
            result = fiberloom_model_start(model, &session->pending, 1, FIBERLOOM_PHASE_DECODE);
        listener->begin_token(session, id, now - then);
        spell(session, listener, &decoder, id, reply->stop != 0u);
        listener->end_token(session);
        then = now;
    }
    return result;
}

void fiberloom_answer(struct fiberloom_session *session, const struct fiberloom_turn *turn,
                      const struct fiberloom_listener *listener, struct fiberloom_reply *reply)
{
    const uint64_t asked = fiberloom_ticks(session);
    enum fiberloom_result result;

    fiberloom_zero(reply, sizeof *reply);
    if (!session->ready) {
        reply->stop = FIBERLOOM_STOP_FAILED;
        return;
    }
    fiberloom_clear(&session->note);
    if (!prepare(session, turn, &reply->restarted)) {
        reply->stop = FIBERLOOM_STOP_REFUSED;
    } else if ((result = generate(session, turn, listener, reply, asked)) == FIBERLOOM_BUSY) {
        reply->stop = FIBERLOOM_STOP_INTERRUPTED;
    } else if (result != FIBERLOOM_OK) {
        reply->stop = FIBERLOOM_STOP_FAILED;
        fiberloom_note(session, "engine: ", NULL);
        fiberloom_note_result(session, result);
    }
}
