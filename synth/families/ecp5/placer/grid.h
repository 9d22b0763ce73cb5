// The chip's tiles, the cells in them, and the rules for sharing a tile.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "problem.h"

class Grid {
public:
    explicit Grid(const Problem& problem)
        : p_(problem), tiles_(problem.width * problem.height), nearest_(problem.tiles.size()) {
        for (size_t kind = 0; kind < p_.tiles.size(); ++kind) {
            for (Spot spot : p_.tiles[kind]) tile(spot, 0).kind = kind;
            for (int y = 0; y < p_.height; ++y)
                for (int x = 0; x < p_.width; ++x) nearest_[kind].push_back(search(kind, x, y));
        }
    }

    // The nearest tile of a kind to a point, which may lie off the chip.
    Spot snap(int kind, int x, int y) const {
        x = std::clamp(x, 0, p_.width - 1), y = std::clamp(y, 0, p_.height - 1);
        return nearest_[kind][y * p_.width + x];
    }

    // Adds the groups that are in the way to `blockers`. False if there would be more than `most`.
    bool fits(const Group& group, Spot at, size_t most, std::vector<int>& blockers) {
        const auto blocks = [&](int cell) {
            const int other = p_.cells[cell].group;
            if (std::find(blockers.begin(), blockers.end(), other) == blockers.end())
                blockers.push_back(other);
        };
        for (int index : group.cells) {
            const Cell& cell = p_.cells[index];
            const int z = (at.z + cell.offset) % PLACES;
            if (at.x + (at.z + cell.offset) / PLACES >= p_.width) return false;
            const Tile& here = tile(at, cell.offset);
            if (here.kind != group.kind) return false;
            const int* flops = here.cells[1];
            const int same = here.cells[cell.flip_flop][z], beside = here.cells[!cell.flip_flop][z];
            if (same != EMPTY) blocks(same);
            if (cell.uses_m && beside != EMPTY && p_.cells[beside].uses_m) blocks(beside);
            if (cell.flip_flop) {
                if (flops[z ^ 1] != EMPTY && p_.cells[flops[z ^ 1]].pair_set != cell.pair_set)
                    blocks(flops[z ^ 1]);
                for (int place = 0; here.tile_set != cell.tile_set && place < PLACES; ++place)
                    if (flops[place] != EMPTY) blocks(flops[place]);
            }
            if (blockers.size() > most) return false;
        }
        return true;
    }

    void put(const Group& group, Spot at) { fill(group, at, true); }
    void lift(const Group& group, Spot at) { fill(group, at, false); }

    // The sum over the tiles of the square of their pins. The router detours around crowded ones.
    long crowding() const { return crowding_; }

private:
    static constexpr int EMPTY = -1;

    struct Tile {
        Tile() { std::fill_n(cells[0], PLACES, EMPTY), std::fill_n(cells[1], PLACES, EMPTY); }
        int kind = FIXED, tile_set = 0, pins = 0, cells[2][PLACES];  // LUTs, then flip-flops.
    };

    Tile& tile(Spot at, int offset) {
        return tiles_[at.y * p_.width + at.x + (at.z + offset) / PLACES];
    }

    Spot search(int kind, int x, int y) const {
        const auto away = [=](Spot spot) { return std::abs(spot.x - x) + std::abs(spot.y - y); };
        const auto nearer = [=](Spot one, Spot other) { return away(one) < away(other); };
        return *std::min_element(p_.tiles[kind].begin(), p_.tiles[kind].end(), nearer);
    }

    void fill(const Group& group, Spot at, bool present) {
        for (int index : group.cells) {
            const Cell& cell = p_.cells[index];
            Tile& here = tile(at, cell.offset);
            here.cells[cell.flip_flop][(at.z + cell.offset) % PLACES] = present ? index : EMPTY;
            if (present && cell.flip_flop) here.tile_set = cell.tile_set;
            crowding_ -= here.pins * here.pins;
            here.pins += present ? cell.pins : -cell.pins;
            crowding_ += here.pins * here.pins;
        }
    }

    const Problem& p_;
    std::vector<Tile> tiles_;
    std::vector<std::vector<Spot>> nearest_;
    long crowding_ = 0;
};
