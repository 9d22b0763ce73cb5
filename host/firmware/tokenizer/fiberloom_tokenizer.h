/* Byte-level BPE, with the ids of Hugging Face's tokenizers. SPDX-License-Identifier: Apache-2.0
 *
 * It needs no engine. Damaged tables give wrong ids, but never an access outside them.
 */
#ifndef FIBERLOOM_TOKENIZER_H
#define FIBERLOOM_TOKENIZER_H

#include "fiberloom_tables.h"
#include "fiberloom_utf8.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most bytes of UTF-8 that one text may have, once it is normalised. */
#define FIBERLOOM_TEXT_BYTES 8192u

struct fiberloom_table {
    const uint32_t *words;
    size_t count;
};

struct fiberloom_tokenizer {
    uint32_t pattern, options;
    /* By FIBERLOOM_TABLE_ value. */
    struct fiberloom_table tables[FIBERLOOM_TABLE_COUNT];
};

/* Tokens, and the room that finding them takes. */
struct fiberloom_encoding {
    size_t count;
    uint32_t ids[FIBERLOOM_TEXT_BYTES];
    uint32_t ranks[FIBERLOOM_TEXT_BYTES], normalised[FIBERLOOM_TEXT_BYTES];
    uint8_t word[FIBERLOOM_TEXT_BYTES + 4u];
};

/* Takes up the tables at `data`, which starts a word. False if they are not of this version, or
 * are cut short. */
bool fiberloom_tokenizer_open(struct fiberloom_tokenizer *tokenizer, const void *data,
                              size_t bytes);

/* Appends the tokens of `count` code points to `encoding`. False if they do not fit. */
bool fiberloom_encode(const struct fiberloom_tokenizer *tokenizer, const uint32_t *text,
                      size_t count, struct fiberloom_encoding *encoding);

/* The bytes that a token prints, which may begin or end inside a character. A special token has
 * none. */
const uint8_t *fiberloom_token_text(const struct fiberloom_tokenizer *tokenizer, uint32_t id,
                                    size_t *bytes);

/* The sum of a character's FIBERLOOM_TRAIT_ values, and its combining class. */
uint32_t fiberloom_traits(const struct fiberloom_tokenizer *tokenizer, uint32_t point);

/* The rest are the steps of fiberloom_encode. */

/* The last row of a sorted table whose first two words are not above these, or NULL. */
const uint32_t *fiberloom_search(const struct fiberloom_table *table, size_t width, uint32_t first,
                                 uint32_t second);

/* Writes a text's NFC, and returns its length. Past FIBERLOOM_TEXT_BYTES it gives up. */
size_t fiberloom_normalise(const struct fiberloom_tokenizer *tokenizer, const uint32_t *text,
                           size_t count, uint32_t *normalised);

/* The length of the word that starts a text of at least one code point. */
size_t fiberloom_word(const struct fiberloom_tokenizer *tokenizer, const uint32_t *text,
                      size_t count);

#ifdef __cplusplus
}
#endif

#endif
