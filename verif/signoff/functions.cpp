// Clocks the Verilated block of float functions through an array of arguments.
#include "Vtop.h"
#include "model.h"

// `results[i]` is what the block shows in the cycle in which it is given `arguments[i]`.
EXPORT void run(uint8_t function, const uint32_t* arguments, uint32_t* results, uint64_t count) {
    VerilatedContext context;
    context.threads(1);
    Vtop top(&context, "");
    top.function_ = function;
    top.rst = 0;
    for (uint64_t index = 0; index < count; ++index) {
        top.argument = arguments[index];
        top.clk = 0, top.eval();
        results[index] = top.result;
        top.clk = 1, top.eval();
    }
}

// This library links the same object as an engine's, for Verilator's run time, but has no engine.
std::unique_ptr<Model> make_model(int, const Instruments&) { return nullptr; }
