/* Logits and exponents have 16 bits after the point. SPDX-License-Identifier: Apache-2.0 */
#include "fiberloom_sample.h"

#define ONE 0x10000u
/* 1000 * log2(e) * ONE, which divided by a temperature turns a logit into a power of two. */
#define THOUSAND_LOG2_E 94548462u
/* The best candidate weighs 2^WEIGHT_BITS. */
#define WEIGHT_BITS 24u

/* A float's value plus 2^15, from its bit pattern. It saturates at 0 and just under 2^16. */
static uint32_t fixed(uint32_t bits)
{
    const uint32_t MIDDLE = UINT32_C(1) << 31, exponent = bits >> 23 & 0xFFu;
    const uint32_t digits = (bits << 8 | MIDDLE) >> 1;
    const uint32_t size = exponent > 141u   ? MIDDLE - 1u
                          : exponent > 110u ? digits >> (141u - exponent)
                                            : 0u;
    return bits & MIDDLE ? MIDDLE - size : MIDDLE + size;
}

/* 2^(WEIGHT_BITS - exponent). A cubic gives the fraction's power, to two parts in 10,000. */
static uint32_t weight(uint32_t exponent)
{
    const uint32_t fraction = exponent % ONE;
    uint32_t power = 15125u - (2584u * fraction >> 16);
    power = 45309u - (power * fraction >> 16);
    power = ONE - (power * fraction >> 16);
    return power << (WEIGHT_BITS - 16u) >> (exponent / ONE);
}

/* Each bit of the result depends on every bit of the value. The constants are MurmurHash3's. */
static uint32_t scramble(uint32_t value)
{
    value = (value ^ value >> 16) * 0x85EBCA6Bu;
    value = (value ^ value >> 13) * 0xC2B2AE35u;
    return value ^ value >> 16;
}

uint32_t fiberloom_sample(const struct fiberloom_candidate *candidates, uint32_t count,
                          const struct fiberloom_sampling *sampling, uint32_t position)
{
    uint32_t totals[FIBERLOOM_MOST_CANDIDATES], total = 0, taken, best, rate, draw, chosen = 0;

    if (!sampling->temperature)
        return candidates[0].id;
    if (sampling->top_k && sampling->top_k < count)
        count = sampling->top_k;
    best = fixed(candidates[0].logit.bits);
    rate = THOUSAND_LOG2_E / sampling->temperature;
    for (taken = 0; taken < count && taken < FIBERLOOM_MOST_CANDIDATES; taken++) {
        const uint64_t exponent = (uint64_t)(best - fixed(candidates[taken].logit.bits)) * rate;
        if (exponent >> 32 >= WEIGHT_BITS)
            break;
        totals[taken] = total += weight((uint32_t)(exponent >> 16));
    }
    draw = scramble(scramble(sampling->seed) + (position + 1u) * 0x9E3779B9u);
    draw = (uint32_t)((uint64_t)draw * total >> 32);
    while (chosen + 1u < taken && totals[chosen] <= draw)
        chosen++;
    return candidates[chosen].id;
}
