"""Which episodes a sign-off runs."""

from collections import Counter
from dataclasses import dataclass

from .builds import FIRST_GRADED, FIRST_TRANSFORMER, NAMED
from .episode import Episode, Tally
from .results import kept

_DRAWN = {0: 28, FIRST_GRADED: 6, FIRST_TRANSFORMER: 5}
BUILDS = (*NAMED, *(str(first + n) for first, count in _DRAWN.items() for n in range(count)))

_USUAL = {"jobs": 10, "long": 1, "backlog": 1, "faults": 3, "refusals": 2, "registers": 1}
_FOR_MUTANTS = {"long": 20, "backlog": 4, "faults": 6, "refusals": 40, "descriptors": 1}
_UNUSUAL = {
    "algebra": _USUAL | {"backlog": 8, "tensors": 2},
    "widest": {"jobs": 2, "faults": 1},
    **dict.fromkeys(("small-index", "small-enumerative"), _USUAL | {"longest": 2}),
    "small": _USUAL | _FOR_MUTANTS | {"tensors": 6},
    **dict.fromkeys(("default", "narrow-bus", "wide-bus", "bare"), _USUAL | {"descriptors": 1}),
    "small-graded": _USUAL | {"jobs": 40, "descriptors": 1},
    "small-transformer": _USUAL | {"jobs": 80, "long": 4, "faults": 16, "descriptors": 1},
}
_UNDER_COCOTB = {
    "verilator": {
        "small": 7,
        "small-index": 5,
        "small-enumerative": 5,
        "tiny": 3,
        "small-graded": 3,
    },
    "icarus": {"small": 3, "small-index": 7, "small-enumerative": 4, "tiny": 6, "small-graded": 2},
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
        def measure() -> list[Counter[str]]:
            tallies = [episode.run() for episode in self.episodes]
            return [
                sum((t.counts for t in tallies), Counter()),
                sum((t.hits for t in tallies), Counter()),
            ]

        counts, hits = kept(repr(self), measure)
        return Tally(Counter(counts), Counter(hits))


def compiled_batch(build: str) -> Batch:
    return Batch.of(build, _UNUSUAL.get(build, _USUAL))


def batches() -> list[Batch]:
    slow = [
        Batch.of(build, {"jobs": count}, sim)
        for sim, builds in _UNDER_COCOTB.items()
        for build, count in builds.items()
    ]
    return [*map(compiled_batch, BUILDS), *slow]
