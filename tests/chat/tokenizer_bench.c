/* Runs the tokenizer on files, under the sanitizers. Input is a stream of cases, each two blocks of
 * a 32-bit length and its bytes: tables, or none to keep the last, and a text. Output is a line for
 * each: whether the text is valid UTF-8, its ids, and after a bar the bytes that they print. */
#include <stdio.h>
#include <stdlib.h>

#include "fiberloom_tokenizer.h"

/* Each block has an allocation of its exact size, so that a read past its end is found. */
static uint8_t *read_block(uint32_t *size)
{
    uint8_t *block;
    if (fread(size, sizeof *size, 1, stdin) != 1)
        exit(0);
    block = malloc(*size);
    if (fread(block, 1, *size, stdin) != *size)
        exit(1);
    return block;
}

static void run(const struct fiberloom_tokenizer *tokenizer, const uint8_t *text, size_t size)
{
    static struct fiberloom_encoding encoding;
    struct fiberloom_utf8 decoder = {0};
    uint32_t *points = malloc(4 * size);
    size_t count = 0, bytes;

    for (size_t at = 0; at < size; at++)
        count += fiberloom_utf8_read(&decoder, text[at], points + count);
    count += fiberloom_utf8_end(&decoder, points + count);
    encoding.count = 0;
    if (!fiberloom_encode(tokenizer, points, count, &encoding)) {
        fputs("long", stdout);
    } else {
        fputs(decoder.invalid ? "invalid" : "valid", stdout);
        for (size_t at = 0; at < encoding.count; at++)
            printf(" %u", encoding.ids[at]);
        putchar('|');
        for (size_t at = 0; at < encoding.count; at++)
            for (text = fiberloom_token_text(tokenizer, encoding.ids[at], &bytes); bytes--;)
                printf("%02x", *text++);
    }
    free(points);
}

int main(void)
{
    struct fiberloom_tokenizer tokenizer;
    uint8_t *tables = NULL;
    bool opened = false;

    for (;;) {
        uint32_t size;
        uint8_t *block = read_block(&size);
        if (size) {
            free(tables);
            opened = fiberloom_tokenizer_open(&tokenizer, tables = block, size);
        } else {
            free(block);
        }
        block = read_block(&size);
        if (opened)
            run(&tokenizer, block, size);
        else
            fputs("refused", stdout);
        putchar('\n');
        free(block);
    }
}
