"""Scores the benches: how many of a random draw of faults in the netlist do they notice?"""

from functools import cache, partial

from ...base import tools
from ...base.errors import CheckError
from ...hw.export.design import Design
from ..sim.compiled import CompiledDevice
from ..sim.verilate import bench_library
from .builds import NAMED
from .mutants import Mutants
from .results import kept
from .timing import PINNED, TimingError, check_timing, pinned

COUNT = 160
"""Of each build."""
SEED = 3
"""Whoever changes the stimulus to kill a survivor takes the next seed, or the score flatters."""


@cache
def mutants(build: str) -> Mutants:
    return Mutants(Design(NAMED[build]), COUNT, SEED)


def fate(build: str, number: int) -> tuple[str, str]:
    """``check``, ``timing``, ``equivalent`` or ``survived``, and what a bench said of it.

    Mutant 0 is the netlist itself, which must survive. The shortest episodes go first.
    """
    drawn = mutants(build)
    episodes = sorted((episode for episode in PINNED if episode.build == build), key=pinned)

    def measure() -> tuple[str, str]:
        library = bench_library(drawn.design, mutants=True)
        opener = partial(CompiledDevice, library, drawn.design.config, mutant=number)
        for episode in episodes:
            try:
                check_timing(episode, episode.run(opener, most_cycles=2 * pinned(episode)[0]))
            except CheckError as error:
                return "timing" if isinstance(error, TimingError) else "check", str(error)
        proved = number and drawn.is_equivalent(drawn.all[number - 1])
        return "equivalent" if proved else "survived", ""

    key = number, drawn.folder.name, tools.require("yosys-abc").version, *map(pinned, episodes)
    verdict, message = kept(f"mutant {key}", measure)
    return verdict, message
