/* A layer from floats to floats. SPDX-License-Identifier: Apache-2.0
 *
 * The results are those of `fiberloom run` to the bit. The work for each input and each output is
 * done on the floats' bit patterns, because a small core has no floating-point unit.
 */
#include "fiberloom_image.h"

#define LARGEST ((UINT32_C(1) << (FIBERLOOM_BUILD_ACT_BITS - 1u)) - 1u)

/* The most tokens in one run. Their scales wait on the stack. */
#ifndef FIBERLOOM_BATCH
#define FIBERLOOM_BATCH 64u
#endif

/* 1 multiplies floats with integer instructions, and 0 leaves that to a floating-point unit. */
#ifndef FIBERLOOM_SOFT_FLOAT
#if defined(__SOFTFP__) || (defined(__riscv) && !defined(__riscv_flen))
#define FIBERLOOM_SOFT_FLOAT 1
#else
#define FIBERLOOM_SOFT_FLOAT 0
#endif
#endif

/* The parts of a float. Without their signs, floats have the order of their bit patterns. */
#define SIGN UINT32_C(0x80000000)
#define INFINITE UINT32_C(0x7F800000)
#define HIDDEN_BIT UINT32_C(0x00800000)
#define EXPONENT(bits) ((bits) >> 23 & 0xFFu)

union word {
    float value;
    uint32_t bits;
};

static uint32_t bits_of(float value)
{
    union word word;
    word.value = value;
    return word.bits;
}

static float float_of(uint32_t bits)
{
    union word word;
    word.bits = bits;
    return word.value;
}

/* A positive float as digits * 2^(exponent - 158), with the highest of the 32 digits set. */
struct split {
    uint32_t digits;
    int32_t exponent;
};

static struct split split(uint32_t size)
{
    struct split parts = {size << 8 | SIGN, (int32_t)(size >> 23)};
    if (size < HIDDEN_BIT)
        for (parts.digits = size << 9; parts.digits < SIGN; parts.digits <<= 1)
            parts.exponent--;
    return parts;
}

/* The integer nearest to LARGEST * value / peak, where a half goes to the even neighbour.
 *
 * `reciprocal` is LARGEST * 2^47 / peak.digits, rounded down, so the estimate of the quotient is
 * low by less than two of its units. Only an estimate that close to a half needs the exact test.
 * Python's division in double precision never rounds onto a half, so it gives the same integer. */
static uint32_t steps(struct split value, struct split peak, uint32_t reciprocal)
{
    uint32_t gap = (uint32_t)(peak.exponent - value.exponent), point = 15u + gap;
    uint32_t estimate, whole;

    if (point > 31u)
        return 0;
    estimate = (uint32_t)((uint64_t)value.digits * reciprocal >> 32) + 1u;
    estimate += UINT32_C(1) << (point - 1u);
    whole = estimate >> point;
    if (estimate - (whole << point) <= 1u) {
        uint64_t twice = (uint64_t)value.digits * (2u * LARGEST);
        uint64_t half = (uint64_t)peak.digits * ((2u * whole - 1u) << gap);
        whole -= twice < half || (twice == half && whole % 2u);
    }
    return whole;
}

/* The bit pattern of the largest distance of a token's values from their mean. */
static uint32_t reach_from_mean(const uint16_t *order, const float *x, uint32_t inputs)
{
    double sum = 0;
    float lowest = x[0], highest = x[0], mean;
    uint32_t below, above;

    for (uint32_t k = 0; k < inputs; k++) {
        float value = x[order ? order[k] : k];
        sum += (double)value;
        lowest = value < lowest ? value : lowest;
        highest = value > highest ? value : highest;
    }
    mean = (float)(sum / inputs);
    below = bits_of(lowest - mean) & ~SIGN;
    above = bits_of(highest - mean) & ~SIGN;
    return below > above ? below : above;
}

/* The bit pattern of the largest magnitude among a token's values and its shifted values. */
static uint32_t reach(const struct fiberloom_image *image, const struct fiberloom_layer *layer,
                      const float *x)
{
    const uint16_t *order = fiberloom_data(image, layer->order);
    const float *shift = fiberloom_data(image, layer->shift);
    const struct fiberloom_descriptor *first_job = fiberloom_data(image, layer->chain);
    uint32_t largest = first_job->operation == FIBERLOOM_OPERATION_MEAN
                           ? reach_from_mean(order, x, layer->inputs)
                           : bits_of((float)layer->shift_peak);

    for (const float *value = x, *end = x + layer->inputs; value < end; value++)
        if ((bits_of(*value) & ~SIGN) > largest)
            largest = bits_of(*value) & ~SIGN;
    for (uint32_t k = 0; shift && k < layer->inputs; k++) {
        float value = x[order ? order[k] : k];
        /* The difference of two floats that are both below half the largest cannot exceed it. */
        if ((bits_of(value) & ~SIGN) + HIDDEN_BIT > largest ||
            (bits_of(shift[k]) & ~SIGN) + HIDDEN_BIT > largest) {
            uint32_t shifted = bits_of(value - shift[k]) & ~SIGN;
            largest = shifted > largest ? shifted : largest;
        }
    }
    return largest;
}

/* A token's gain, rounded like X, and saturated. */
static uint16_t gain(const struct fiberloom_layer *layer, double step)
{
    double exact = FIBERLOOM_GAIN_ONE * layer->shift_unit / step;
    uint16_t whole = exact < UINT16_MAX ? (uint16_t)exact : UINT16_MAX;
    double rest = exact < UINT16_MAX ? exact - whole : 0;
    return (uint16_t)(whole + (rest > 0.5 || (rest == 0.5 && whole % 2)));
}

/* The job that multiplies, which ends a layer's chain. */
static const struct fiberloom_descriptor *last_job(const struct fiberloom_image *image,
                                                   const struct fiberloom_layer *layer)
{
    const struct fiberloom_descriptor *jobs = fiberloom_data(image, layer->chain);
    return &jobs[layer->jobs - 1u];
}

/* How many of a token's scores are above `level`. A shift follows each of the factors. */
static uint32_t count_above(const fiberloom_activation *x, const uint16_t *factors, uint32_t inputs,
                            uint32_t level)
{
    uint32_t count = 0;
    for (uint32_t k = 0; k < inputs; k++)
        count += (uint32_t)(x[k] < 0 ? -x[k] : x[k]) * (factors ? factors[2u * k] : 1u) > level;
    return count;
}

/* The threshold that keeps the nearest to the layer's share of a token, by bisection. */
static uint32_t own_threshold(const struct fiberloom_image *image,
                              const struct fiberloom_layer *layer, const fiberloom_activation *x)
{
    const struct fiberloom_descriptor *job = last_job(image, layer);
    const uint32_t inputs = layer->inputs, twice = layer->twice_kept;
    const uint16_t *factors =
        job->corrections & FIBERLOOM_CORRECTIONS_CHANNELS
            ? fiberloom_data(image, job->channel_address - image->memory.address)
            : NULL;
    uint32_t low = 0, high = LARGEST * (factors ? UINT16_MAX : 1u);

    while (low < high) {
        uint32_t middle = low + (high - low) / 2u;
        if (2u * count_above(x, factors, inputs, middle) < twice)
            high = middle;
        else
            low = middle + 1u;
    }
    return low - (low && twice > count_above(x, factors, inputs, low) +
                                     count_above(x, factors, inputs, low - 1u));
}

/* Fills one token's X and gain, and gives the value of one step of X and the token's threshold. The
 * steps leave room for the shifted values too. False if a value is not finite. */
static bool quantise(const struct fiberloom_image *image, const struct fiberloom_layer *layer,
                     const float *x, uint32_t token, float *scale, uint32_t *threshold)
{
    const uint16_t *order = fiberloom_data(image, layer->order);
    fiberloom_activation *integers = fiberloom_x(image, layer, token);
    uint32_t inputs = layer->inputs, largest = reach(image, layer, x), reciprocal;
    struct split peak;
    double step;

    *threshold = last_job(image, layer)->threshold;
    if (layer->growth && largest < INFINITE) {
        const uint32_t needed = largest;
        for (largest = bits_of((float)layer->shift_peak); largest < needed;) {
            largest += (uint32_t)layer->growth * HIDDEN_BIT;
            *threshold >>= layer->growth;
        }
    }
    if (largest >= INFINITE)
        return false;
    if (!largest)
        largest = bits_of((float)LARGEST);
    peak = split(largest);
    reciprocal = (uint32_t)(((uint64_t)LARGEST << 47) / peak.digits);
    for (uint32_t k = 0; k < inputs; k++) {
        uint32_t bits = bits_of(x[order ? order[k] : k]), size = bits & ~SIGN;
        int32_t whole = size ? (int32_t)steps(split(size), peak, reciprocal) : 0;
        integers[k] = (fiberloom_activation)(bits & SIGN ? -whole : whole);
    }

    step = (double)float_of(largest) / LARGEST;
    if (layer->shift)
        *fiberloom_gain(image, token) = gain(layer, step);
    if (layer->twice_kept)
        *threshold = own_threshold(image, layer, integers);
    *scale = (float)step;
    return true;
}

/* a * b, rounded to a float, so that no compiler fuses it with the addition that follows. */
static float times(float a, float b)
{
    volatile float product;
    uint32_t left = bits_of(a), right = bits_of(b);
    uint32_t exponent = EXPONENT(left) + EXPONENT(right) - 128u;

    /* The compiler's routine is left with zeros, and with the two ends of the range. */
    if (FIBERLOOM_SOFT_FLOAT && EXPONENT(left) - 1u < 254u && EXPONENT(right) - 1u < 254u &&
        exponent < 253u) {
        uint64_t wide = (uint64_t)(left << 8 | SIGN) * (right << 8 | SIGN);
        uint32_t digits = (uint32_t)(wide >> 32), carry = digits >> 31;
        uint32_t inexact = ((uint32_t)wide | (digits & carry)) != 0;
        digits >>= carry;
        /* Seven digits go, and a half goes to the even neighbour. The hidden bit, and a carry out
         * of the rounding, add to the exponent. */
        digits = (digits + 0x3Fu + (inexact | (digits >> 7 & 1u))) >> 7;
        return float_of(((left ^ right) & SIGN) | (((exponent + carry) << 23) + digits));
    }
    product = a * b;
    return product;
}

static void dequantise(const struct fiberloom_image *image, const struct fiberloom_layer *layer,
                       uint32_t token, float scale, float *y)
{
    const fiberloom_sum *sums = fiberloom_y(image, layer, token);
    const float *w_scale = fiberloom_data(image, layer->w_scale);
    const float *shift_bias = fiberloom_data(image, layer->shift_bias);
    const float *output_scale = fiberloom_data(image, layer->output_scale);
    const float *output_bias = fiberloom_data(image, layer->output_bias);
    const float *bias = fiberloom_data(image, layer->bias);

    for (uint32_t o = 0; o < layer->outputs; o++) {
        /* With no floating-point unit, a 64-bit sum is converted by way of double precision. */
        float sum = sums[o] == (int32_t)sums[o] ? (float)(int32_t)sums[o] : (float)sums[o];
        float value = times(times(sum, w_scale[o]), scale);
        if (shift_bias)
            value += shift_bias[o];
        if (output_scale)
            value = times(value, output_scale[o]) + output_bias[o];
        y[o] = bias ? value + bias[o] : value;
    }
}

enum fiberloom_result fiberloom_linear(struct fiberloom_image *image,
                                       const struct fiberloom_layer *layer, const float *x,
                                       uint32_t tokens, float *y)
{
    float scales[FIBERLOOM_BATCH];
    bool begins = true;

    if (!layer)
        return FIBERLOOM_BAD_ARGUMENT;
    if (fiberloom_poll(image->engine) == FIBERLOOM_BUSY)
        return FIBERLOOM_BUSY;
    while (tokens) {
        uint32_t most = layer->tokens < FIBERLOOM_BATCH ? layer->tokens : FIBERLOOM_BATCH;
        uint32_t count = tokens < most ? tokens : most, shared = 0, threshold;
        enum fiberloom_result result;

        /* A job has one threshold, so a token with another waits for the next job. */
        for (uint32_t token = 0; token < count; token++) {
            if (!quantise(image, layer, x + token * layer->inputs, token, &scales[token],
                          &threshold))
                return FIBERLOOM_BAD_ARGUMENT;
            if (token && threshold != shared)
                count = token;
            else
                shared = threshold;
        }
        result = fiberloom_submit_above(image, layer, count, begins, shared);
        if (result == FIBERLOOM_OK)
            result = fiberloom_collect(image);
        if (result != FIBERLOOM_OK)
            return result;
        for (uint32_t token = 0; token < count; token++, y += layer->outputs)
            dequantise(image, layer, token, scales[token], y);
        x += count * layer->inputs;
        tokens -= count;
        begins = false;
    }
    return FIBERLOOM_OK;
}
