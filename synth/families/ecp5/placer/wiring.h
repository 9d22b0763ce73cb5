// The wires of each group, weighted by a static timing of the placement.
#pragma once

#include <algorithm>
#include <cmath>

#include "problem.h"

// A wire's delay grows with its steps: the first few tiles in each direction count double.
inline int steps(int tiles) { return std::abs(tiles) + std::min(std::abs(tiles), 4); }

class Wiring {
public:
    struct Link {
        int group;
        int shift;  // The wire is upright when this group starts so many tiles right of that one.
        float weight;
    };

    explicit Wiring(const Problem& problem)
        : links(problem.groups.size()), p_(problem), urgency_(problem.wires.size()) {}

    // Weighs the links for this placement, and gives its slowest path in picoseconds.
    float weigh(const std::vector<Spot>& at) {
        const float slowest = time(at);
        for (auto& some : links) some.clear();
        for (size_t index = 0; index < p_.wires.size(); ++index) {
            const Wire& wire = p_.wires[index];
            const int from = p_.cells[wire.from].group, to = p_.cells[wire.to].group;
            if (from == to) continue;
            // The loads of a net share much of their way.
            const float urgency = urgency_[index];
            const float weight = (1 + urgency) / std::sqrt(float(wire.loads)) + urgency;
            links[from].push_back({to, shift(wire), weight});
            links[to].push_back({from, -shift(wire), weight});
        }
        return slowest;
    }

    std::vector<std::vector<Link>> links;

private:
    // What the router's faster wires took in a routed design, at speed 8.
    static constexpr float BASE_PS = 370, STEP_PS = 45;
    static constexpr float URGENT_SHARE = .03, STEEPNESS = 12, MOST_EXPONENT = 3, PACE = .05;
    static constexpr float NEVER = -1e9;

    int shift(const Wire& wire) const {
        return p_.cells[wire.to].offset / PLACES - p_.cells[wire.from].offset / PLACES;
    }

    float time(const std::vector<Spot>& at) {
        std::vector<float> wires, through(p_.wires.size());
        for (const Wire& wire : p_.wires) {
            const Spot from = at[p_.cells[wire.from].group], to = at[p_.cells[wire.to].group];
            const int length = steps(to.x + shift(wire) - from.x) + steps(to.y - from.y);
            wires.push_back(BASE_PS + STEP_PS * length);
        }
        const auto delay = [&](Arc arc) { return arc.wire < 0 ? arc.picoseconds : wires[arc.wire]; };
        std::vector<float> before(p_.pins, NEVER), after(p_.pins, NEVER);
        before[START] = after[END] = 0;
        for (Arc arc : p_.arcs)
            before[arc.to] = std::max(before[arc.to], before[arc.from] + delay(arc));
        for (auto arc = p_.arcs.rbegin(); arc != p_.arcs.rend(); ++arc) {
            const float rest = delay(*arc) + after[arc->to];
            after[arc->from] = std::max(after[arc->from], rest);
            if (arc->wire >= 0) through[arc->wire] = std::max(1.f, before[arc->from] + rest);
        }
        urge(through);
        return before[END];
    }

    // `through` has the slowest path through each wire. Urgency is about 1 for a wire that is just
    // among the slowest URGENT_SHARE. It moves slowly, or a wire would be let go once it was short.
    void urge(const std::vector<float>& through) {
        std::vector<float> sorted = through;
        const auto mark = sorted.begin() + size_t(sorted.size() * (1 - URGENT_SHARE));
        std::nth_element(sorted.begin(), mark, sorted.end());
        for (size_t wire = 0; wire < through.size(); ++wire) {
            const float exponent = std::min(STEEPNESS * (through[wire] / *mark - 1), MOST_EXPONENT);
            urgency_[wire] += (std::exp(exponent) - urgency_[wire]) * PACE;
        }
    }

    const Problem& p_;
    std::vector<float> urgency_;
};
