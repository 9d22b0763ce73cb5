/* The regular expressions that cut a text into words. SPDX-License-Identifier: Apache-2.0
 *
 * Each branch below is one alternative of its expression, in the expression's order.
 */
#include "fiberloom_tokenizer.h"

enum kind { OTHER, LETTER, NUMBER, SPACE, END };

struct text {
    const struct fiberloom_tokenizer *tokenizer;
    const uint32_t *points;
    size_t count;
};

static enum kind kind_at(const struct text *text, size_t at)
{
    uint32_t traits;
    if (at >= text->count)
        return END;
    traits = fiberloom_traits(text->tokenizer, text->points[at]);
    if (traits & FIBERLOOM_TRAIT_LETTER)
        return LETTER;
    if (traits & FIBERLOOM_TRAIT_NUMBER)
        return NUMBER;
    return traits & FIBERLOOM_TRAIT_SPACE ? SPACE : OTHER;
}

/* Where the run of one kind that starts at `at` ends. */
static size_t run_end(const struct text *text, size_t at, enum kind kind)
{
    while (kind_at(text, at) == kind)
        at++;
    return at;
}

static bool is_line_end(const struct text *text, size_t at)
{
    return at < text->count && (text->points[at] == '\r' || text->points[at] == '\n');
}

static uint32_t letter_at(const struct text *text, size_t at, bool any_case)
{
    const uint32_t LONG_S = 0x17F, point = at < text->count ? text->points[at] : 0u;
    if (any_case && point >= 'A' && point <= 'Z')
        return point - 'A' + 'a';
    return any_case && point == LONG_S ? 's' : point;
}

/* 's|'t|'re|'ve|'m|'ll|'d, or else 0. */
static size_t contraction(const struct text *text, bool any_case)
{
    uint32_t first = letter_at(text, 1, any_case), second = letter_at(text, 2, any_case);
    if (text->points[0] != '\'')
        return 0;
    if (first == 's' || first == 't' || first == 'm' || first == 'd')
        return 2;
    if (((first == 'r' || first == 'v') && second == 'e') || (first == 'l' && second == 'l'))
        return 3;
    return 0;
}

/* \s+(?!\S)|\s+ : a run of white space leaves its last character to the word that follows. */
static size_t spaces(const struct text *text)
{
    size_t end = run_end(text, 0, SPACE);
    return end > 1u && end < text->count ? end - 1u : end;
}

/*  ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+ */
static size_t gpt2_word(const struct text *text)
{
    size_t at = text->points[0] == ' ';
    enum kind kind = kind_at(text, at);
    return kind == SPACE || kind == END ? spaces(text) : run_end(text, at, kind);
}

static size_t llama3_word(const struct text *text, size_t most_digits)
{
    enum kind first = kind_at(text, 0);
    size_t at = text->points[0] == ' ';

    /* [^\r\n\p{L}\p{N}]?\p{L}+ */
    if (first == LETTER || (first != NUMBER && !is_line_end(text, 0) && kind_at(text, 1) == LETTER))
        return run_end(text, 1, LETTER);
    /* \p{N}{1,3}, or \p{N} for Qwen2. */
    if (first == NUMBER) {
        for (at = 1; at < most_digits && kind_at(text, at) == NUMBER;)
            at++;
        return at;
    }
    /*  ?[^\s\p{L}\p{N}]+[\r\n]* */
    if (kind_at(text, at) == OTHER) {
        for (at = run_end(text, at, OTHER); is_line_end(text, at);)
            at++;
        return at;
    }
    /* \s*[\r\n]+ */
    for (at = run_end(text, 0, SPACE); at; at--)
        if (is_line_end(text, at - 1u))
            return at;
    return spaces(text);
}

size_t fiberloom_word(const struct fiberloom_tokenizer *tokenizer, const uint32_t *points,
                      size_t count)
{
    const struct text text = {tokenizer, points, count};
    const bool is_gpt2 = tokenizer->pattern == FIBERLOOM_PATTERN_GPT2;
    size_t length = contraction(&text, !is_gpt2);

    if (!length && is_gpt2)
        length = gpt2_word(&text);
    else if (!length)
        length = llama3_word(&text, tokenizer->pattern == FIBERLOOM_PATTERN_LLAMA3 ? 3u : 1u);
    /* Only damaged tables leave a character that no alternative takes. */
    return length ? length : 1u;
}
