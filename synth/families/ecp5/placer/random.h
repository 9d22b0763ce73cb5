// SplitMix64, so that a seed gives the same draws with any compiler.
#pragma once

#include <cstdint>

class Random {
public:
    explicit Random(uint64_t seed) : state_(seed) {}

    int below(uint32_t limit) { return uint64_t(draw()) * limit >> 32; }
    int around(int middle, int reach) { return middle - reach + below(2 * reach + 1); }
    // Above 0, and at most 1.
    float share() { return (draw() + 1.f) / 4294967296.f; }

private:
    uint32_t draw() {
        uint64_t z = state_ += 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9, z = (z ^ z >> 27) * 0x94d049bb133111eb;
        return (z ^ z >> 31) >> 32;
    }

    uint64_t state_;
};
