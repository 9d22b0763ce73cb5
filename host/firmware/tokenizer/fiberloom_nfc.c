/* Unicode's Normalization Form C, which Qwen2's tokenizer begins with.
 * SPDX-License-Identifier: Apache-2.0
 */
#include "fiberloom_tokenizer.h"

/* A character has at most this many canonical parts. */
#define MOST_PARTS 4u

/* A Hangul syllable is a lead, a vowel and perhaps a tail. Tail 0 is none. */
#define SYLLABLE 0xAC00u
#define LEAD 0x1100u
#define VOWEL 0x1161u
#define TAIL 0x11A7u
#define LEADS 19u
#define VOWELS 21u
#define TAILS 28u

static uint32_t combining(const struct fiberloom_tokenizer *tokenizer, uint32_t point)
{
    return fiberloom_traits(tokenizer, point) >> FIBERLOOM_COMBINING_SHIFT;
}

/* Writes a character's parts, the last one first. A Hangul syllable would only be composed again,
 * so it stays whole. */
static size_t decompose(const struct fiberloom_tokenizer *tokenizer, uint32_t point,
                        uint32_t *parts)
{
    size_t count = 0;
    for (size_t depth = 1; depth < MOST_PARTS; depth++) {
        const uint32_t *row =
            fiberloom_search(&tokenizer->tables[FIBERLOOM_TABLE_DECOMPOSITIONS],
                             FIBERLOOM_TABLE_DECOMPOSITIONS_WIDTH, point, UINT32_MAX);
        if (!row || row[0] != point)
            break;
        if (row[2])
            parts[count++] = row[2];
        point = row[1];
    }
    parts[count] = point;
    return count + 1u;
}

/* The character that two make, or 0. */
static uint32_t compose(const struct fiberloom_tokenizer *tokenizer, uint32_t first,
                        uint32_t second)
{
    const uint32_t *row;
    if (first - LEAD < LEADS && second - VOWEL < VOWELS)
        return SYLLABLE + ((first - LEAD) * VOWELS + second - VOWEL) * TAILS;
    if (first - SYLLABLE < LEADS * VOWELS * TAILS && (first - SYLLABLE) % TAILS == 0u &&
        second - TAIL - 1u < TAILS - 1u)
        return first + second - TAIL;
    row = fiberloom_search(&tokenizer->tables[FIBERLOOM_TABLE_COMPOSITIONS],
                           FIBERLOOM_TABLE_COMPOSITIONS_WIDTH, first, second);
    return row && row[0] == first && row[1] == second ? row[2] : 0u;
}

/* Appends a character, ahead of any marks of a higher combining class. */
static void insert(const struct fiberloom_tokenizer *tokenizer, uint32_t *text, size_t at,
                   uint32_t point)
{
    const uint32_t rank = combining(tokenizer, point);
    for (; rank && at && combining(tokenizer, text[at - 1u]) > rank; at--)
        text[at] = text[at - 1u];
    text[at] = point;
}

static size_t compose_all(const struct fiberloom_tokenizer *tokenizer, uint32_t *text, size_t count)
{
    uint32_t *starter = NULL, last_rank = 0;
    size_t kept = 0;
    for (size_t at = 0; at < count; at++) {
        const uint32_t point = text[at], rank = combining(tokenizer, point);
        const bool reaches = starter && (starter + 1 == text + kept || last_rank < rank);
        const uint32_t made = reaches ? compose(tokenizer, *starter, point) : 0u;
        if (made) {
            *starter = made;
            continue;
        }
        if (!rank)
            starter = text + kept;
        last_rank = rank;
        text[kept++] = point;
    }
    return kept;
}

size_t fiberloom_normalise(const struct fiberloom_tokenizer *tokenizer, const uint32_t *text,
                           size_t count, uint32_t *normalised)
{
    size_t length = 0;
    for (size_t at = 0; at < count; at++) {
        uint32_t parts[MOST_PARTS];
        size_t left = decompose(tokenizer, text[at], parts);
        if (length + left > FIBERLOOM_TEXT_BYTES)
            return length + left;
        while (left)
            insert(tokenizer, normalised, length++, parts[--left]);
    }
    return compose_all(tokenizer, normalised, length);
}
