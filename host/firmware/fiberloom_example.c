/* An example to start from: test the engine, check an image, and run new activations through its
 * first layer, or tokens through its model. Each `fiberloom pack` writes this file afresh, so
 * change a copy.
 * SPDX-License-Identifier: Apache-2.0
 */
#include "fiberloom_example.h"

static void print_number(void (*print)(const char *), uint32_t value)
{
    char text[11], *digit = &text[sizeof text - 1];
    *digit = 0;
    do
        *--digit = (char)('0' + value % 10u);
    while (value /= 10u);
    print(digit);
}

static enum fiberloom_result report(void (*print)(const char *), const char *step,
                                    enum fiberloom_result result)
{
    print(step);
    print(": ");
    print(fiberloom_describe(result));
    print("\n");
    return result;
}

/* Continues the sample token by the best next ones, and prints their ids. */
static enum fiberloom_result run_model(struct fiberloom_model *model, void (*print)(const char *))
{
    uint32_t id = model->network->sample_token, phase = FIBERLOOM_PHASE_PREFILL;
    enum fiberloom_result result = report(print, "sample token", fiberloom_model_check(model));

    while (result == FIBERLOOM_OK && model->position < 4u &&
           model->position < model->network->context &&
           (result = fiberloom_run(model, &id, 1, phase)) == FIBERLOOM_OK) {
        id = model->candidates[0].id;
        phase = FIBERLOOM_PHASE_DECODE;
        print("next token: ");
        print_number(print, id);
        print("\n");
    }
    return result;
}

enum fiberloom_result fiberloom_example(const struct fiberloom_port *port,
                                        const struct fiberloom_memory *memory,
                                        const struct fiberloom_memory *scratch,
                                        void (*print)(const char *))
{
    struct fiberloom_engine engine;
    struct fiberloom_image image;
    struct fiberloom_model model;
    const struct fiberloom_layer *layer;
    fiberloom_activation *x;
    enum fiberloom_result result;
    uint32_t best = 0;

    if ((result = report(print, "engine", fiberloom_init(&engine, port))) ||
        (result = report(print, "self-test", fiberloom_self_test(&engine, scratch))) ||
        (result = report(print, "image", fiberloom_open(&image, &engine, memory))) ||
        (result = report(print, "checksum", fiberloom_verify(&image))))
        return result;
    if (fiberloom_model_open(&model, &image) == FIBERLOOM_OK)
        return run_model(&model, print);
    for (uint32_t index = 0; (layer = fiberloom_layer_at(&image, index)) != NULL; index++)
        if ((result = report(print, layer->name, fiberloom_check(&image, layer))))
            return result;

    /* One token of integers. For floats, fiberloom_linear does all this in one call. */
    layer = fiberloom_layer_at(&image, 0);
    x = fiberloom_x(&image, layer, 0);
    for (uint32_t k = 0; k < layer->inputs; k++)
        x[k] = (fiberloom_activation)((int32_t)(k % 13u) - 6);
    if (layer->shift)
        *fiberloom_gain(&image, 0) = 0;
    result = fiberloom_submit(&image, layer, 1);
    /* Until it collects, the processor is free for other work. */
    if (result == FIBERLOOM_OK)
        result = fiberloom_collect(&image);
    if (report(print, "new token", result))
        return result;

    for (uint32_t o = 1; o < layer->outputs; o++)
        if (fiberloom_y(&image, layer, 0)[o] > fiberloom_y(&image, layer, 0)[best])
            best = o;
    print("largest output: ");
    print_number(print, best);
    print("\ncycles: ");
    print_number(print, (uint32_t)fiberloom_counter(&engine, FIBERLOOM_REG_CYCLES_LO));
    print("\n");
    return FIBERLOOM_OK;
}
