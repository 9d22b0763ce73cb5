// Finds roughly where each group belongs. Wires pull, and cells of one kind repel as charges do,
// harder in each round. The idea is ePlace's (Lu and others, 2015).
#pragma once

#include "field.h"
#include "random.h"
#include "wiring.h"

class Spreader {
public:
    // Every group starts near the middle of the chip.
    Spreader(const Problem& problem, Wiring& wiring, Random& random)
        : p_(problem), wiring_(wiring), kinds_(p_.tiles.size(), {Field(p_.width, p_.height)}) {
        for (const Group& group : p_.groups) {
            Body& body = bodies_.emplace_back(Body{group.kind, 0, point(group.at)});
            if (group.kind == FIXED) continue;
            body.at = {p_.width / 2 + random.share(), p_.height / 2 + random.share()};
            for (int cell : group.cells) {
                body.charge += p_.cells[cell].flip_flop ? FLIP_FLOP_CHARGE : 1;
                body.span = std::max(body.span, p_.cells[cell].offset / PLACES + 1);
            }
            kinds_[group.kind].charge += body.charge;
        }
        for (const Wire& wire : p_.wires)
            for (int cell : {wire.from, wire.to})
                if (const int kind = p_.groups[p_.cells[cell].group].kind; kind != FIXED)
                    ++kinds_[kind].wires;
        for (size_t kind = 0; kind < kinds_.size(); ++kind) add_room(kind, random);
    }

    std::vector<Spot> spread() {
        for (int round = 0; round < ROUNDS; ++round) {
            const float done = float(round) / ROUNDS;
            if (round % ROUNDS_A_TIMING == 0) wiring_.weigh(spots());
            step(WEAKEST * std::pow(STRONGEST / WEAKEST, done), std::pow(SOFTEST, 1 - done));
        }
        return spots();
    }

private:
    static constexpr int ROUNDS = 1000, ROUNDS_A_TIMING = 5;
    static constexpr float FLIP_FLOP_CHARGE = .6, LOGIC_TILE_CHARGE = 8;  // A LUT has 1.
    static constexpr float WEAKEST = 3, STRONGEST = 2e4, SOFTEST = 8, MOMENTUM = .9, FASTEST = 2;

    struct Body {
        int kind;
        float charge;
        Point at, speed{};
        int span = 1;  // In tiles, to the right.
    };

    struct Kind {
        Field field;
        float charge = 0, wires = 0;
        float room = 0;  // The charge that one tile is to hold.
    };

    static Point point(Spot spot) { return {float(spot.x), float(spot.y)}; }

    // Each tile attracts the charge that it can hold, and blanks take what the design leaves.
    void add_room(int index, Random& random) {
        Kind& kind = kinds_[index];
        const auto& tiles = p_.tiles[index];
        kind.room = std::max(index == LOGIC ? LOGIC_TILE_CHARGE : 1, kind.charge / tiles.size());
        for (Spot tile : tiles) kind.field.add(point(tile), -kind.room);
        kind.field.keep();
        for (int blanks = tiles.size() - kind.charge / kind.room; blanks > 0; --blanks) {
            const Spot tile = tiles[random.below(tiles.size())];
            const Point at{tile.x + random.share() - .5f, tile.y + random.share() - .5f};
            bodies_.push_back({index, kind.room, at});
        }
    }

    std::vector<Spot> spots() const {
        std::vector<Spot> spots;
        for (size_t index = 0; index < p_.groups.size(); ++index)
            spots.push_back({int(bodies_[index].at.x + .5f), int(bodies_[index].at.y + .5f), 0});
        return spots;
    }

    // All move at once. If each saw the new places of those before it, clusters would run away.
    void step(float repulsion, float soft) {
        for (const Body& body : bodies_)
            for (int tile = 0; body.kind != FIXED && tile < body.span; ++tile)
                kinds_[body.kind].field.add({body.at.x + tile, body.at.y}, body.charge / body.span);
        for (Kind& kind : kinds_) kind.field.solve();
        for (size_t index = 0; index < bodies_.size(); ++index)
            if (bodies_[index].kind != FIXED) accelerate(index, repulsion, soft);
        for (Body& body : bodies_) {
            body.at.x = std::clamp<float>(body.at.x + body.speed.x, 0, p_.width - body.span);
            body.at.y = std::clamp<float>(body.at.y + body.speed.y, 0, p_.height - 1);
        }
    }

    // A wire pulls with its weight, and like a spring while it is shorter than `soft` tiles.
    void accelerate(size_t index, float repulsion, float soft) {
        Body& body = bodies_[index];
        const Kind& kind = kinds_[body.kind];
        const float balance = (1 + kind.wires) / (1 + kind.charge * kind.charge);
        const float scale = repulsion * balance * body.charge;
        Point force{}, stiffness{scale * kind.room, scale * kind.room};
        for (int tile = 0; tile < body.span; ++tile) {
            const Point push = kind.field.push({body.at.x + tile, body.at.y});
            force.x += scale * push.x / body.span, force.y += scale * push.y / body.span;
        }
        if (index < p_.groups.size())
            for (const auto& [group, shift, weight] : wiring_.links[index]) {
                const Point other = bodies_[group].at;
                const float x = other.x + shift - body.at.x, y = other.y - body.at.y;
                const Point spring{weight / (std::abs(x) + soft), weight / (std::abs(y) + soft)};
                force.x += spring.x * x, force.y += spring.y * y;
                stiffness.x += spring.x, stiffness.y += spring.y;
            }
        Point& speed = body.speed;
        speed.x = std::clamp(MOMENTUM * speed.x + force.x / stiffness.x, -FASTEST, FASTEST);
        speed.y = std::clamp(MOMENTUM * speed.y + force.y / stiffness.y, -FASTEST, FASTEST);
    }

    const Problem& p_;
    Wiring& wiring_;
    std::vector<Kind> kinds_;
    std::vector<Body> bodies_;  // The groups, and then the blanks.
};
