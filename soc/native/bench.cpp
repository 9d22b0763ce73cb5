// The world around the Verilated SoC: the words of its ROM and DRAM, a terminal, and an SD card.
#include "Vtop.h"
#include "card.h"
#include "model.h"

namespace {

constexpr int RESET_CYCLES = 8;
constexpr size_t BEAT_BYTES = 16;

VerilatedContext* with_one_thread(VerilatedContext& context) {
    context.threads(1);
    return &context;
}

struct Soc {
    Soc(const uint32_t* rom, uint8_t* dram, const uint8_t* card, size_t card_bytes)
        : top(with_one_thread(context), ""), rom(rom), dram(dram), card(card, card_bytes) {
        top.sys_rst = 1;
        for (int cycle = 0; cycle < RESET_CYCLES; ++cycle) tick();
        top.sys_rst = 0, top.serial_source_ready = 1;
    }

    ~Soc() { Verilated::threadContextp(&context); }

    // Every output follows from registers alone, so each is known before the inputs are set.
    void tick() {
        top.rom_word = rom[top.rom_address];
        top.card_miso = card.step(top.card_clk, top.card_cs_n, top.card_mosi);
        if (top.load) std::memcpy(top.load_data.data(), dram + top.load_address, BEAT_BYTES);
        if (top.store) {
            const auto* stored = reinterpret_cast<const uint8_t*>(top.store_data.data());
            for (size_t index = 0; index < BEAT_BYTES; ++index)
                if (top.store_strobes >> index & 1) dram[top.store_address + index] = stored[index];
        }
        top.sys_clk = 0, top.eval();
        top.sys_clk = 1, top.eval();
    }

    VerilatedContext context;
    Vtop top;
    const uint32_t* const rom;
    uint8_t* const dram;
    Card card;
    std::deque<uint8_t> typed;
};

}  // namespace

// The caller keeps the three arrays, and the ROM and the DRAM have their full sizes.
EXPORT Soc* soc_open(const uint32_t* rom, uint8_t* dram, const uint8_t* card, size_t card_bytes) {
    return new Soc(rom, dram, card, card_bytes);
}

EXPORT void soc_close(Soc* soc) { delete soc; }

EXPORT size_t soc_engine_cycles(Soc* soc) { return soc->top.engine_cycles; }

EXPORT void soc_type(Soc* soc, const uint8_t* bytes, size_t count) {
    soc->typed.insert(soc->typed.end(), bytes, bytes + count);
}

// Returns how many bytes the SoC printed. `printed` has room for one each cycle.
EXPORT size_t soc_run(Soc* soc, size_t cycles, uint8_t* printed) {
    Vtop& top = soc->top;
    size_t count = 0;
    while (cycles--) {
        if (top.serial_source_valid) printed[count++] = top.serial_source_data;
        top.serial_sink_valid = top.serial_sink_ready && !soc->typed.empty();
        if (top.serial_sink_valid) top.serial_sink_data = soc->typed.front(), soc->typed.pop_front();
        soc->tick();
    }
    return count;
}

// This library links the same object as an engine's, for Verilator's run time, but uses no bench.
std::unique_ptr<Model> make_model(int, const Instruments&) { return nullptr; }
