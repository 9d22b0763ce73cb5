"""Which episodes a sign-off runs."""

from collections import Counter
from dataclasses import dataclass

from .builds import FIRST_GRADED, FIRST_TRANSFORMER, NAMED
from .episode import Episode, Tally
from .results import kept

_DRAWN = {0: 28, FIRST_GRADED: 6, FIRST_TRANSFORMER: 5}
BUILDS = (*NAMED, *(str(first + n) for first, count in _DRAWN.items() for n in range(count)))

_USUAL = {"jobs": 6, "long": 1, "backlog": 1, "faults": 2, "refusals": 2, "registers": 1}
_SWEPT = _USUAL | {"descriptors": 1}
_THOROUGH = {
    "small": _SWEPT
    | {"jobs": 28, "long": 24, "backlog": 6, "faults": 14, "refusals": 40, "tensors": 8},
    "small-transformer": _SWEPT
    | {"jobs": 24, "long": 12, "backlog": 4, "faults": 14, "refusals": 16},
}
"""Two small builds that have every unit between them. Coverage and mutants use these episodes."""

# A cycle of a small build costs the least, so those run most of the chains.
_UNUSUAL = {
    "algebra": _USUAL | {"backlog": 8, "tensors": 2},
    "all-units": _USUAL | {"jobs": 20, "faults": 12},
    "widest": {"jobs": 2, "faults": 1},
    **dict.fromkeys(("small-index", "small-enumerative"), _USUAL | {"longest": 2}),
    **dict.fromkeys(("default", "narrow-bus", "wide-bus", "bare"), _SWEPT),
    "small": _THOROUGH["small"] | {"jobs": 220, "faults": 40},
    "small-graded": _SWEPT | {"jobs": 100, "faults": 20},
    "small-transformer": _THOROUGH["small-transformer"] | {"jobs": 100, "faults": 30},
}
_ON_LITEDRAM = {"jobs": 4, "long": 1, "faults": 3, "refusals": 2}
_OTHERWISE = {
    "ddr3": {
        **dict.fromkeys(("default", "all-units", "dense-only", "bare", "2", "7"), _ON_LITEDRAM),
        **dict.fromkeys(("algebra", "chat"), _ON_LITEDRAM),
        "small-transformer": _ON_LITEDRAM | {"jobs": 8, "faults": 5},
    },
    "verilator": {
        **{build: {"jobs": 5} for build in ("small", "small-index", "small-enumerative")},
        **{build: {"jobs": 2} for build in ("tiny", "small-graded", "small-transformer")},
    },
    "icarus": {
        **{build: {"jobs": 5} for build in ("small-index", "small-enumerative", "tiny")},
        **{build: {"jobs": 2} for build in ("small", "small-graded", "small-transformer")},
    },
}


@dataclass(frozen=True)
class Batch:
    """The episodes of one build under one simulator."""

    episodes: tuple[Episode, ...]

    @classmethod
    def of(cls, build: str, counts: dict[str, int], sim: str = "compiled") -> "Batch":
        """A batch with ``counts`` episodes of each kind, in which the kinds take turns."""
        numbers = range(max(counts.values()))
        return cls(
            tuple(Episode(k, build, n, sim) for n in numbers for k in counts if n < counts[k])
        )

    @property
    def build(self) -> str:
        return self.episodes[0].build

    @property
    def sim(self) -> str:
        return self.episodes[0].sim

    def __str__(self) -> str:
        return f"{len(self.episodes)} episodes of the build {self.build} under {self.sim}"

    def run(self) -> Tally:
        total = Tally()
        for tally in map(tally_of, self.episodes):
            total.counts.update(tally.counts)
            total.hits.update(tally.hits)
        return total


def tally_of(episode: Episode) -> Tally:
    """Runs the episode, unless it has passed on these sources before."""
    found = kept(str(episode), lambda: vars(episode.run()))
    return Tally(Counter(found["counts"]), Counter(found["hits"]), found["timing"])


THOROUGH = [Batch.of(build, counts) for build, counts in _THOROUGH.items()]


def batches() -> list[Batch]:
    compiled = [Batch.of(build, _UNUSUAL.get(build, _USUAL)) for build in BUILDS]
    others = [
        Batch.of(build, counts, sim)
        for sim, builds in _OTHERWISE.items()
        for build, counts in builds.items()
    ]
    return compiled + others


def quick_batches() -> list[Batch]:
    """A part of :func:`batches` that takes minutes, and has every unit on both memories."""
    wanted = ("algebra", "small-transformer")
    return [*THOROUGH, *(b for b in batches() if b.sim == "ddr3" and b.build in wanted)]
