// Gives every group a legal place, and improves on that by simulated annealing. The cost is the
// weighted steps of the wires, and the crowding of the tiles.
#pragma once

#include "grid.h"
#include "random.h"
#include "wiring.h"

class Annealer {
public:
    Annealer(const Problem& problem, Wiring& wiring, Random& random)
        : p_(problem), grid_(problem), wiring_(wiring), random_(random),
          reach_(problem.groups.size(), LEAST_REACH) {
        for (size_t index = 0; index < p_.groups.size(); ++index)
            if (p_.groups[index].kind != FIXED) movable_.push_back(index);
    }

    // Puts each group near its wish, the largest first. False if one finds no room.
    bool start(const std::vector<Spot>& wishes) {
        std::vector<int> order = movable_;
        std::stable_sort(order.begin(), order.end(), [&](int one, int other) {
            return p_.groups[one].cells.size() > p_.groups[other].cells.size();
        });
        at_ = wishes;
        for (int index : order) {
            const Group& group = p_.groups[index];
            int tries = 0;
            do {
                if (tries == MOST_TRIES) return false;
                at_[index] = near(group, wishes[index], std::sqrt(tries++ / 4.f));
            } while (!find_room(group, at_[index]));
            grid_.put(group, at_[index]);
        }
        return true;
    }

    // Gives the one of the last rounds' placements whose slowest path was the fastest.
    std::vector<Spot> anneal() {
        std::vector<Spot> best = at_;
        float fastest = INFINITY;
        for (int round = 1; round <= ROUNDS; ++round) {
            const float slowest = wiring_.weigh(at_);
            if (round > ROUNDS * 4 / 5 && slowest <= fastest) fastest = slowest, best = at_;
            const float heat = HOTTEST * std::pow(COLDEST / HOTTEST, float(round) / ROUNDS);
            for (int sweep = 0; sweep < SWEEPS; ++sweep)
                for (int index : movable_) try_move(index, heat);
        }
        return best;
    }

private:
    static constexpr int ROUNDS = 200, SWEEPS = 3, MOST_TRIES = 1'000'000;
    static constexpr float HOTTEST = 4, COLDEST = .3, CROWDING = .02, LEAST_REACH = 1.5;
    static constexpr int ROW_REACH = 8;  // Enough for a RAM or a DSP to try the next row.

    Spot near(const Group& group, Spot middle, int reach) {
        const int x = random_.around(middle.x, reach), y = random_.around(middle.y, reach);
        return grid_.snap(group.kind, x, y);
    }

    // Finds a place in the tile `at` with nothing in the way.
    bool find_room(const Group& group, Spot& at) {
        const int first = random_.below(PLACES / group.align) * group.align;
        for (int step = 0; step < PLACES; step += group.align) {
            at.z = (first + step) % PLACES, none_.clear();
            if (grid_.fits(group, at, 0, none_)) return true;
        }
        return false;
    }

    // What its wires would cost more if this group alone went to `to`.
    float change(int index, Spot to) const {
        const Spot from = at_[index];
        float sum = 0;
        for (const Wiring::Link& link : wiring_.links[index]) {
            const int x = at_[link.group].x + link.shift, y = at_[link.group].y;
            const int was = steps(x - from.x) + steps(y - from.y);
            sum += link.weight * (steps(x - to.x) + steps(y - to.y) - was);
        }
        return sum;
    }

    // Near where it is, or one time in five near a cell that it is wired to.
    void try_move(int index, float heat) {
        const Group& group = p_.groups[index];
        const auto& links = wiring_.links[index];
        const bool follows = !links.empty() && !random_.below(5);
        Spot to = at_[index];
        if (follows) {
            const Wiring::Link& link = links[random_.below(links.size())];
            to = at_[link.group], to.x += link.shift;
        }
        float& reach = reach_[index];
        to = near(group, to, reach + (group.kind == LOGIC ? 0 : ROW_REACH * random_.below(2)));
        if (to.x == at_[index].x && to.y == at_[index].y) return;
        const bool moved = move(index, to, -heat * std::log(random_.share()));
        // About a quarter of a group's moves are to succeed.
        if (!follows) reach = std::clamp<float>(reach * (moved ? 1.15 : .95), LEAST_REACH, p_.width);
    }

    // Moves a group, and those in its way, if that costs at most `allowed`.
    bool move(int index, Spot to, float allowed) {
        const Group& group = p_.groups[index];
        const Spot from = at_[index];
        float cost = change(index, to);
        // Of an exchange that pays, one side pays alone, and that side will propose it.
        if (cost > allowed) return false;
        const long crowding = grid_.crowding();
        grid_.lift(group, from), blockers_.clear(), homes_.clear();
        if (!find_room(group, to) && !grid_.fits(group, to, 1 + 2 * group.cells.size(), blockers_))
            return grid_.put(group, from), false;
        for (int other : blockers_) homes_.push_back(at_[other]), lift(other);
        put(index, to);
        size_t done = 0;
        for (Spot spot; done < blockers_.size() && rehouse(blockers_[done], from, to, spot); ++done)
            cost += change(blockers_[done], spot), put(blockers_[done], spot);
        cost += CROWDING * (grid_.crowding() - crowding);
        if (done == blockers_.size() && cost <= allowed) return true;
        while (done--) lift(blockers_[done]);
        lift(index), put(index, from);
        for (size_t each = 0; each < blockers_.size(); ++each) put(blockers_[each], homes_[each]);
        return false;
    }

    // Room for a group that another has displaced: where that one came from, or else close by.
    bool rehouse(int index, Spot from, Spot to, Spot& spot) {
        const Group& group = p_.groups[index];
        spot = grid_.snap(group.kind, at_[index].x + from.x - to.x, at_[index].y + from.y - to.y);
        for (int tries = 0; !find_room(group, spot); spot = near(group, at_[index], 1))
            if (++tries == 5) return false;
        return true;
    }

    void put(int index, Spot at) { grid_.put(p_.groups[index], at_[index] = at); }
    void lift(int index) { grid_.lift(p_.groups[index], at_[index]); }

    const Problem& p_;
    Grid grid_;
    Wiring& wiring_;
    Random& random_;
    std::vector<float> reach_;
    std::vector<Spot> at_, homes_;
    std::vector<int> movable_, blockers_, none_;
};
