/* SPDX-License-Identifier: Apache-2.0 */
#include "fiberloom_utf8.h"

size_t fiberloom_utf8_end(struct fiberloom_utf8 *decoder, uint32_t *points)
{
    if (!decoder->missing)
        return 0;
    decoder->missing = 0;
    decoder->invalid = true;
    points[0] = FIBERLOOM_REPLACEMENT;
    return 1;
}

size_t fiberloom_utf8_read(struct fiberloom_utf8 *decoder, uint8_t byte, uint32_t *points)
{
    size_t count;
    if (decoder->missing && byte >= decoder->least && byte <= decoder->most) {
        decoder->point = decoder->point << 6 | (byte & 0x3Fu);
        decoder->least = 0x80;
        decoder->most = 0xBF;
        if (--decoder->missing)
            return 0;
        points[0] = decoder->point;
        return 1;
    }
    count = fiberloom_utf8_end(decoder, points);
    if (byte < 0x80u) {
        points[count++] = byte;
    } else if (byte < 0xC2u || byte > 0xF4u) {
        decoder->invalid = true;
        points[count++] = FIBERLOOM_REPLACEMENT;
    } else {
        decoder->missing = byte < 0xE0u ? 1 : byte < 0xF0u ? 2 : 3;
        decoder->point = byte & 0x3Fu >> decoder->missing;
        /* These ranges shut out overlong forms, surrogates, and all past U+10FFFF. */
        decoder->least = byte == 0xE0u ? 0xA0 : byte == 0xF0u ? 0x90 : 0x80;
        decoder->most = byte == 0xEDu ? 0x9F : byte == 0xF4u ? 0x8F : 0xBF;
    }
    return count;
}

size_t fiberloom_utf8_write(uint32_t point, uint8_t *bytes)
{
    size_t count = point < 0x80u ? 1 : point < 0x800u ? 2 : point < 0x10000u ? 3 : 4;
    for (size_t index = count - 1u; index; index--, point >>= 6)
        bytes[index] = (uint8_t)(0x80u | (point & 0x3Fu));
    bytes[0] = (uint8_t)(count == 1u ? point : 0xF00u >> count | point);
    return count;
}
