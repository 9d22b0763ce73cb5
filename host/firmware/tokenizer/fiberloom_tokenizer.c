/* Added tokens, then words, then merges. SPDX-License-Identifier: Apache-2.0 */
#include "fiberloom_tokenizer.h"

#define TABLE(name) (&tokenizer->tables[FIBERLOOM_TABLE_##name])
#define NO_RANK UINT32_MAX

enum { MERGE_LEFT, MERGE_RIGHT, MERGE_RANK, MERGE_ID };
enum { ADDED_FIRST, ADDED_LENGTH, ADDED_ID, ADDED_PLACE, ADDED_NORMALISED };

bool fiberloom_tokenizer_open(struct fiberloom_tokenizer *tokenizer, const void *data, size_t bytes)
{
    const struct fiberloom_tables *header = data;
    const uint32_t *words = data, *place;
    const size_t count = bytes / 4u;

    if ((uintptr_t)data % 4u || count < sizeof *header / 4u + 2u * FIBERLOOM_TABLE_COUNT ||
        header->magic != FIBERLOOM_TABLES_MAGIC || header->version != FIBERLOOM_TABLES_VERSION ||
        header->pattern > FIBERLOOM_PATTERN_QWEN2)
        return false;
    tokenizer->pattern = header->pattern;
    tokenizer->options = header->options;
    place = words + sizeof *header / 4u;
    for (size_t index = 0; index < FIBERLOOM_TABLE_COUNT; index++, place += 2) {
        if (place[0] > count || place[1] > count - place[0])
            return false;
        tokenizer->tables[index].words = words + place[0];
        tokenizer->tables[index].count = place[1];
    }
    return TABLE(BYTE_IDS)->count == 256u && TABLE(TEXT_STARTS)->count;
}

const uint32_t *fiberloom_search(const struct fiberloom_table *table, size_t width, uint32_t first,
                                 uint32_t second)
{
    size_t low = 0, high = table->count / width;
    while (low < high) {
        size_t middle = (low + high) / 2u;
        const uint32_t *row = table->words + middle * width;
        if (row[0] < first || (row[0] == first && row[1] <= second))
            low = middle + 1u;
        else
            high = middle;
    }
    return low ? table->words + (low - 1u) * width : NULL;
}

uint32_t fiberloom_traits(const struct fiberloom_tokenizer *tokenizer, uint32_t point)
{
    const uint32_t *run =
        fiberloom_search(TABLE(TRAITS), FIBERLOOM_TABLE_TRAITS_WIDTH, point, UINT32_MAX);
    return run ? run[1] : 0u;
}

const uint8_t *fiberloom_token_text(const struct fiberloom_tokenizer *tokenizer, uint32_t id,
                                    size_t *bytes)
{
    const uint32_t *starts = TABLE(TEXT_STARTS)->words;
    const uint8_t *text = (const uint8_t *)TABLE(TEXT)->words;
    *bytes = 0;
    if (id >= TABLE(TEXT_STARTS)->count - 1u || starts[id] > starts[id + 1u] ||
        starts[id + 1u] > 4u * TABLE(TEXT)->count)
        return text;
    *bytes = starts[id + 1u] - starts[id];
    return text + starts[id];
}

static bool append(struct fiberloom_encoding *encoding, uint32_t id)
{
    if (encoding->count == FIBERLOOM_TEXT_BYTES)
        return false;
    encoding->ids[encoding->count++] = id;
    return true;
}

/* The token whose text is the whole of a word, if the tokenizer looks for one. */
static uint32_t find_whole(const struct fiberloom_tokenizer *tokenizer, const uint8_t *word,
                           size_t length)
{
    size_t low = 0, high = TABLE(WHOLE_WORDS)->count;
    while (low < high) {
        size_t middle = (low + high) / 2u, bytes, same = 0;
        uint32_t id = TABLE(WHOLE_WORDS)->words[middle];
        const uint8_t *text = fiberloom_token_text(tokenizer, id, &bytes);
        while (same < bytes && same < length && text[same] == word[same])
            same++;
        if (same == bytes && same == length)
            return id;
        if (same == bytes || (same < length && text[same] < word[same]))
            low = middle + 1u;
        else
            high = middle;
    }
    return FIBERLOOM_NO_TOKEN;
}

/* One column of the merge that joins two neighbours, or NO_RANK if none does. */
static uint32_t find_merge(const struct fiberloom_tokenizer *tokenizer, const uint32_t *pair,
                           size_t column)
{
    const uint32_t *row =
        fiberloom_search(TABLE(MERGES), FIBERLOOM_TABLE_MERGES_WIDTH, pair[0], pair[1]);
    return row && row[MERGE_LEFT] == pair[0] && row[MERGE_RIGHT] == pair[1] ? row[column] : NO_RANK;
}

/* Joins the leftmost neighbours of the lowest rank until none are left, and returns the count. */
static size_t merge(const struct fiberloom_tokenizer *tokenizer, uint32_t *ids, uint32_t *ranks,
                    size_t count)
{
    for (size_t at = 0; at + 1u < count; at++)
        ranks[at] = find_merge(tokenizer, &ids[at], MERGE_RANK);
    while (count > 1u) {
        size_t best = 0;
        for (size_t at = 1; at + 1u < count; at++)
            if (ranks[at] < ranks[best])
                best = at;
        if (ranks[best] == NO_RANK)
            break;
        ids[best] = find_merge(tokenizer, &ids[best], MERGE_ID);
        count--;
        for (size_t at = best + 1u; at < count; at++) {
            ids[at] = ids[at + 1u];
            ranks[at - 1u] = ranks[at];
        }
        if (best)
            ranks[best - 1u] = find_merge(tokenizer, &ids[best - 1u], MERGE_RANK);
        if (best + 1u < count)
            ranks[best] = find_merge(tokenizer, &ids[best], MERGE_RANK);
    }
    return count;
}

static bool encode_word(const struct fiberloom_tokenizer *tokenizer, const uint32_t *text,
                        size_t count, struct fiberloom_encoding *encoding)
{
    const size_t first = encoding->count;
    size_t length = 0;
    uint32_t id;

    for (size_t at = 0; at < count; at++)
        if ((length += fiberloom_utf8_write(text[at], encoding->word + length)) >
            FIBERLOOM_TEXT_BYTES)
            return false;
    if ((id = find_whole(tokenizer, encoding->word, length)) != FIBERLOOM_NO_TOKEN)
        return append(encoding, id);
    /* A vocabulary may lack some bytes. Hugging Face's tokenizers leave those out. */
    for (size_t at = 0; at < length; at++)
        if ((id = TABLE(BYTE_IDS)->words[encoding->word[at]]) != FIBERLOOM_NO_TOKEN &&
            !append(encoding, id))
            return false;
    encoding->count =
        first + merge(tokenizer, encoding->ids + first, encoding->ranks, encoding->count - first);
    return true;
}

/* The length of the piece that starts a text: a lone digit, or all that comes before one. */
static size_t piece(const struct fiberloom_tokenizer *tokenizer, const uint32_t *text, size_t count)
{
    size_t length = 0;
    if (!(tokenizer->options & FIBERLOOM_OPTION_LONE_DIGITS))
        return count;
    while (length < count && !(fiberloom_traits(tokenizer, text[length]) & FIBERLOOM_TRAIT_DIGIT))
        length++;
    return length ? length : 1u;
}

static bool encode_words(const struct fiberloom_tokenizer *tokenizer, const uint32_t *text,
                         size_t count, struct fiberloom_encoding *encoding)
{
    for (size_t at = 0, end = 0, length; at < count; at += length) {
        if (at == end)
            end += piece(tokenizer, text + at, count - at);
        length = fiberloom_word(tokenizer, text + at, end - at);
        if (!encode_word(tokenizer, text + at, length, encoding))
            return false;
    }
    return true;
}

/* The longest added token of one kind that starts a text, or NULL. */
static const uint32_t *find_added(const struct fiberloom_tokenizer *tokenizer, const uint32_t *text,
                                  size_t count, bool normalised)
{
    const struct fiberloom_table *added = TABLE(ADDED), *contents = TABLE(ADDED_TEXT);
    const size_t width = FIBERLOOM_TABLE_ADDED_WIDTH;
    const uint32_t *row = fiberloom_search(added, width, text[0], UINT32_MAX);

    for (; row && row[ADDED_FIRST] == text[0]; row = row == added->words ? NULL : row - width) {
        size_t length = row[ADDED_LENGTH], place = row[ADDED_PLACE], same = 0;
        if (row[ADDED_NORMALISED] != normalised || !length || length > count ||
            place > contents->count || length > contents->count - place)
            continue;
        while (same < length && contents->words[place + same] == text[same])
            same++;
        if (same == length)
            return row;
    }
    return NULL;
}

typedef bool encoder(const struct fiberloom_tokenizer *, const uint32_t *, size_t,
                     struct fiberloom_encoding *);

/* Finds the added tokens of one kind, and gives what lies between them to `rest`. */
static bool encode_added(const struct fiberloom_tokenizer *tokenizer, const uint32_t *text,
                         size_t count, struct fiberloom_encoding *encoding, bool normalised,
                         encoder *rest)
{
    size_t done = 0;
    for (size_t at = 0; at < count;) {
        const uint32_t *row = find_added(tokenizer, text + at, count - at, normalised);
        if (!row) {
            at++;
            continue;
        }
        if (!rest(tokenizer, text + done, at - done, encoding) || !append(encoding, row[ADDED_ID]))
            return false;
        done = at += row[ADDED_LENGTH];
    }
    return rest(tokenizer, text + done, count - done, encoding);
}

static bool encode_normalised(const struct fiberloom_tokenizer *tokenizer, const uint32_t *text,
                              size_t count, struct fiberloom_encoding *encoding)
{
    if (tokenizer->options & FIBERLOOM_OPTION_NFC) {
        count = fiberloom_normalise(tokenizer, text, count, encoding->normalised);
        text = encoding->normalised;
    }
    return count <= FIBERLOOM_TEXT_BYTES &&
           encode_added(tokenizer, text, count, encoding, true, encode_words);
}

bool fiberloom_encode(const struct fiberloom_tokenizer *tokenizer, const uint32_t *text,
                      size_t count, struct fiberloom_encoding *encoding)
{
    return encode_added(tokenizer, text, count, encoding, false, encode_normalised);
}
