"""What the planner knows of a tensor: its true non-zeros, or for a result to come, estimates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

import numpy as np

from ...spec.config import ceil_div
from .space import Points, Source, delinearise, linearise, look_up, tally

_SAMPLE = 1 << 14
"""The most points that are looked up in another tensor, or about the terms that are listed."""
_FEW_TERMS = 200
"""Fewer are not worth listing."""


@dataclass(frozen=True, eq=False)
class Sketch:
    extents: Mapping[str, float]
    """For each index, how many of its values are in use."""
    count: float
    """Non-zeros."""
    peak: float
    """The largest magnitude."""
    source: Source | None = None
    _known: dict[object, np.ndarray] = field(default_factory=dict)
    _tallies: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source, peak: float) -> "Sketch":
        tallies = {index: tally(along) for index, along in source.points.items()}
        extents = {index: len(used) for index, (used, _) in tallies.items()}
        return cls(extents, len(source), peak, source, _tallies=tallies)

    @cached_property
    def indices(self) -> set[str]:
        return set(self.extents)

    def fibers(self, group: Iterable[str]) -> float:
        """How many points of ``group`` hold a non-zero. At least one."""
        if self.source is None or set(group) == self.indices:
            return max(1, min(self.count, prod(self.extents[index] for index in group)))
        return max(1, len(self._tally(group)[0]))

    def lengths(self, group: Iterable[str]) -> np.ndarray:
        """A fair sample of how many non-zeros those points hold."""
        if self.source is None or not self.count:
            return np.array([self.count / self.fibers(group)])
        return _sample(self._tally(group)[1], _SAMPLE)

    def meets(self, other: "Sketch", steps: Iterable[str], group: Iterable[str]) -> np.ndarray:
        """For a fair sample of this tensor's points of ``steps``, the non-zeros of ``other`` that
        agree with each in ``group``.

        Without the true non-zeros, it assumes that they are spread evenly, and that the tensor
        with fewer points of ``group`` uses only those of the other.
        """
        steps, group = _name(steps), _name(group)
        if self.source is None or other.source is None or not self.count:
            return np.array([other.count / max(self.fibers(group), other.fibers(group))])
        if (other, steps, group) not in self._known:
            wanted = other._keys(group, *self._some_points(steps, _SAMPLE))
            self._known[other, steps, group] = look_up(*other._tally(group), wanted, 0)
        return self._known[other, steps, group]

    def results(self, other: "Sketch", rows: str, new: str, terms: float) -> float | None:
        """The non-zeros of the product with ``other``, from some of its rows in full.

        Real matrices have their non-zeros in bands and clusters, so that far more of the ``terms``
        share a place than would at random. None if that cannot be known, or is not worth it.
        """
        if self.source is None or other.source is None or terms < _FEW_TERMS:
            return None
        if (other, rows, new) not in self._known:
            most = ceil_div(int(self.fibers(rows)) * _SAMPLE, int(terms))
            row, mine = self._entries_at(rows, *self._some_points(rows, most))
            shared = self.indices & other.indices
            step, theirs = other._entries_at(shared, mine.points, len(mine))
            share = _distinct(row[step], theirs.keys(new)) / len(step) if len(step) else 1
            self._known[other, rows, new] = np.array(share)
        return terms * float(self._known[other, rows, new])

    def matches(self, left: "Sketch", right: "Sketch", along: str, walked: float) -> float | None:
        """How many coordinates two fibers share, in the mean over some of the pairs that this
        tensor's non-zeros name. All the pairs have ``walked`` entries. None as in ``results``."""
        if not all(own.source for own in (self, left, right)) or walked < _FEW_TERMS:
            return None
        if (key := (frozenset((left, right)), along)) not in self._known:
            most = ceil_div(int(self.count) * _SAMPLE, int(walked))
            points, count = self._some_points(_name(self.indices), most)
            sides = [
                own._entries_at(own.indices - set(along), points, count) for own in (left, right)
            ]
            steps = np.concatenate([step for step, _ in sides])
            keys = np.concatenate([entries.keys(along) for _, entries in sides])
            self._known[key] = np.array((len(steps) - _distinct(steps, keys)) / count)
        return float(self._known[key])

    def _some_points(self, group: Iterable[str], most: int) -> tuple[Points, int]:
        """A fair sample of the points of ``group`` that are in use, and its size."""
        assert self.source is not None
        if set(group) == self.indices:
            chosen = self.source.where(_sample(np.arange(len(self.source)), most))
            return chosen.points, len(chosen)
        keys = _sample(self._tally(group)[0], most)
        return delinearise(_name(group), keys, self.source.sizes), len(keys)

    def _entries_at(
        self, group: Iterable[str], points: Points, count: int
    ) -> tuple[np.ndarray, Source]:
        """The entries that agree with each of ``points`` in ``group``, and which point that is."""
        assert self.source is not None
        if (name := _name(group)) not in self._known:
            self._known[name] = np.argsort(self.source.keys(name), kind="stable")
        (keys, counts), wanted = self._tally(name), self._keys(name, points, count)
        lengths, ends = (look_up(keys, own, wanted, 0) for own in (counts, np.cumsum(counts)))
        point = np.repeat(np.arange(count), lengths)
        places = np.arange(len(point)) + (ends - np.cumsum(lengths))[point]
        return point, self.source.where(self._known[name][places])

    def _keys(self, name: str, points: Points, count: int) -> np.ndarray:
        assert self.source is not None
        return linearise(name, points, self.source.sizes, count)

    def _tally(self, group: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        assert self.source is not None
        if (name := _name(group)) not in self._tallies:
            self._tallies[name] = tally(self.source.keys(name))
        return self._tallies[name]


def occupied(*, rows: float, width: float, steps: float, terms: float) -> float:
    """The places in use, if ``steps`` fall evenly on ``rows`` and put ``terms`` at random among
    the ``width`` of their row. No step uses a place twice while another is free."""
    missed = 1 - min(1, terms / max(1, steps) / width)
    return rows * width * (1 - missed ** (max(steps, rows) / rows))


def product_sketch(factors: list[Sketch], kept: str, terms: float, count: float) -> Sketch:
    """Of a result with the indices ``kept``, whose ``count`` non-zeros are sums of ``terms``."""
    extents = {
        index: min(count, *(f.extents[index] for f in factors if index in f.extents))
        for index in kept
    }
    peak = prod(factor.peak for factor in factors) * max(1, terms / max(1, count))
    return Sketch(extents, count, peak)


def _name(group: Iterable[str]) -> str:
    return "".join(sorted(group))


def _distinct(first: np.ndarray, second: np.ndarray) -> int:
    """How many different pairs there are."""
    keys, number = np.unique(second, return_inverse=True)
    return len(tally(first * len(keys) + number)[0])


def _sample(items: np.ndarray, most: int) -> np.ndarray:
    """An odd stride does not fall in step with rows whose length is a power of two."""
    stride = ceil_div(len(items), most) | 1
    return items[min(stride, len(items)) // 2 :: stride]
