// Places a design, and writes each group's spot, or nothing if there is no room.
//
//     placer PROBLEM RESULT SEED
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "annealer.h"
#include "spreader.h"

int main(int, char** arguments) {
    Problem problem;
    std::ifstream(arguments[1]) >> problem;
    std::ofstream result(arguments[2]);
    Random random(std::atol(arguments[3]));
    Wiring wiring(problem);
    Annealer annealer(problem, wiring, random);
    if (!annealer.start(Spreader(problem, wiring, random).spread())) return 0;
    const std::vector<Spot> spots = annealer.anneal();
    for (Spot at : spots) result << at.x << ' ' << at.y << ' ' << at.z << '\n';
    std::printf("placed, for an estimated %.0f MHz\n", 1e6 / wiring.weigh(spots));
    return !result.flush();
}
