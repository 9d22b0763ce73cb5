/* Runs the two halves of fiberloom_linear on a test's own arrays, with no image and no engine. */
#include "fiberloom_float.c"

static void *row;
static uint16_t token_gain;
static const struct fiberloom_descriptor plain_job = {.operation = FIBERLOOM_OPERATION_LINEAR};

const void *fiberloom_data(const struct fiberloom_image *image, uint64_t offset)
{
    return (const void *)(uintptr_t)offset;
}

fiberloom_activation *fiberloom_x(const struct fiberloom_image *image,
                                  const struct fiberloom_layer *layer, uint32_t token)
{
    return row;
}

const fiberloom_sum *fiberloom_y(const struct fiberloom_image *image,
                                 const struct fiberloom_layer *layer, uint32_t token)
{
    return row;
}

uint16_t *fiberloom_gain(const struct fiberloom_image *image, uint32_t token)
{
    return &token_gain;
}

void quantise_rows(uint32_t tokens, uint32_t inputs, const float *x, const float *shift,
                   fiberloom_activation *integers, float *scales)
{
    struct fiberloom_layer layer = {
        .inputs = inputs, .shift = (uintptr_t)shift, .jobs = 1, .chain = (uintptr_t)&plain_job};
    uint32_t threshold;
    for (uint32_t token = 0; token < tokens; token++) {
        row = integers + token * inputs;
        quantise(NULL, &layer, x + token * inputs, 0, &scales[token], &threshold);
    }
}

void dequantise_rows(uint32_t tokens, uint32_t outputs, fiberloom_sum *sums, const float *scales,
                     const float *w_scale, const float *bias, float *y)
{
    struct fiberloom_layer layer = {
        .outputs = outputs, .w_scale = (uintptr_t)w_scale, .bias = (uintptr_t)bias};
    for (uint32_t token = 0; token < tokens; token++) {
        row = sums + token * outputs;
        dequantise(NULL, &layer, 0, scales[token], y + token * outputs);
    }
}
