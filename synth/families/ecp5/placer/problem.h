// What is to be placed, as problem.py writes it: whole numbers with white space between them.
#pragma once

#include <istream>
#include <vector>

constexpr int PLACES = 8;  // A logic tile has this many LUTs, each with a flip-flop beside it.

struct Spot {
    int x, y, z;
};

struct Cell {
    int group;
    int offset;     // Places after the group's first. They run on into the tiles to the right.
    int flip_flop;  // It takes the place's flip-flop, and not its LUT.
    int uses_m;     // A LUT and the flip-flop beside it share the pin M.
    int tile_set;   // The flip-flops of a tile share a clock and a reset,
    int pair_set;   // and those of two places an enable.
    int pins;       // Inputs that need a wire.
};

// Cells that dedicated wires join, and that move as one.
struct Group {
    int kind;   // The kind of tile that it needs, or FIXED.
    int align;  // Its first place is a multiple of this.
    Spot at;
    std::vector<int> cells;
};
constexpr int FIXED = -1, LOGIC = 0;

// One load of a net that the router must reach.
struct Wire {
    int from, to;  // Cells.
    int loads;     // Of the whole net.
};

// A delay between two pins.
struct Arc {
    int from, to, picoseconds;
    int wire;  // Whose length gives the delay instead, or -1.
};
constexpr int START = 0, END = 1;  // The pins that stand for a clock edge, and for the next.

struct Problem {
    int width, height, pins;
    std::vector<std::vector<Spot>> tiles;  // By kind.
    std::vector<Group> groups;
    std::vector<Cell> cells;
    std::vector<Wire> wires;
    std::vector<Arc> arcs;  // Those into a pin come before those out of it.
};

using Input = std::istream;
inline Input& operator>>(Input& in, Spot& s) { return in >> s.x >> s.y >> s.z; }
inline Input& operator>>(Input& in, Group& g) { return in >> g.kind >> g.align >> g.at; }
inline Input& operator>>(Input& in, Wire& w) { return in >> w.from >> w.to >> w.loads; }

inline Input& operator>>(Input& in, Cell& c) {
    in >> c.group >> c.offset >> c.flip_flop >> c.uses_m;
    return in >> c.tile_set >> c.pair_set >> c.pins;
}

inline Input& operator>>(Input& in, Arc& a) {
    return in >> a.from >> a.to >> a.picoseconds >> a.wire;
}

template <class Item>
Input& operator>>(Input& in, std::vector<Item>& items) {
    size_t count = 0;
    in >> count;
    items.resize(count);
    for (Item& item : items) in >> item;
    return in;
}

inline Input& operator>>(Input& in, Problem& p) {
    in >> p.width >> p.height >> p.pins >> p.tiles >> p.groups >> p.cells >> p.wires >> p.arcs;
    for (size_t cell = 0; cell < p.cells.size(); ++cell)
        p.groups[p.cells[cell].group].cells.push_back(cell);
    return in;
}
