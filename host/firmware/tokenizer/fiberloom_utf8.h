/* UTF-8, a byte at a time. SPDX-License-Identifier: Apache-2.0 */
#ifndef FIBERLOOM_UTF8_H
#define FIBERLOOM_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FIBERLOOM_REPLACEMENT 0xFFFDu

/* A decoder. It starts as all zeros. */
struct fiberloom_utf8 {
    uint32_t point;
    /* Bytes that the character still needs, and the range that the next must lie in. */
    uint8_t missing, least, most;
    /* Some byte was not valid where it stood. */
    bool invalid;
};

/* Takes a byte, and returns how many code points it completes: at most two. Each broken sequence
 * becomes one FIBERLOOM_REPLACEMENT, as in Python and in Hugging Face's tokenizers. */
size_t fiberloom_utf8_read(struct fiberloom_utf8 *decoder, uint8_t byte, uint32_t *points);

/* Ends the text. Returns 1, with a FIBERLOOM_REPLACEMENT, if a character was left unfinished. */
size_t fiberloom_utf8_end(struct fiberloom_utf8 *decoder, uint32_t *points);

/* Encodes a code point, and returns its count of bytes: at most four. */
size_t fiberloom_utf8_write(uint32_t point, uint8_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
