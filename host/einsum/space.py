"""How a tensor of any order becomes the list of fibers that a job sees."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ...golden.formats.entries import Entries
from ...spec.algebra import COORDINATE_BITS

Points = Mapping[str, np.ndarray]
"""For each index, its value at each of some points."""


@dataclass(frozen=True, eq=False)
class Source:
    """An operand or an intermediate result that the host holds, with the letters of its axes."""

    indices: str
    entries: Entries
    name: str = ""

    @property
    def points(self) -> Points:
        return dict(zip(self.indices, self.entries.coordinates, strict=True))

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.indices, self.entries.shape, strict=True))

    @property
    def whole(self) -> bool:
        """Whether the values are integers, which are never rounded."""
        return self.entries.values.dtype.kind != "f"

    def __len__(self) -> int:
        return len(self.entries.values)

    def keys(self, group: str) -> np.ndarray:
        """For each entry, the place of its point of ``group`` in row-major order."""
        return linearise(group, self.points, self.sizes, len(self))

    def where(self, kept: np.ndarray) -> "Source":
        return replace(self, entries=self.entries.where(kept))

    def holding(self, values: np.ndarray) -> "Source":
        """With these values in place of its own. Zeros are dropped."""
        changed = replace(self, entries=replace(self.entries, values=values))
        return changed if values.all() else changed.where(values != 0)

    def reaching(self, others: Iterable["Source"]) -> "Source":
        """Without the slices that meet only zeros in one of ``others``."""
        kept = np.ones(len(self), bool)
        for other in others:
            for shared in set(self.indices) & set(other.indices):
                kept &= np.isin(self.points[shared], other.points[shared])
        return self.where(kept)


@dataclass(frozen=True)
class View:
    """Which indices number the fibers, and which the coordinates in them. One may do both."""

    rows: str
    columns: str

    @property
    def indices(self) -> str:
        return "".join(dict.fromkeys(self.rows + self.columns))


class Space:
    """Numbers the points of each group of indices, in order, the same way in every operand.

    Only points that some operand uses get a number, as in DCSR, so that no array grows with a
    shape. The ``verbatim`` group alone keeps its own places.
    """

    def __init__(self, sources: Sequence[Source], output: str, verbatim: str | None = None) -> None:
        self._sources, self._verbatim = sources, verbatim
        self._order = dict.fromkeys(output + "".join(source.indices for source in sources))
        self._keys: dict[str, np.ndarray] = {}
        self.sizes = {index: size for source in sources for index, size in source.sizes.items()}

    def group(self, indices: Iterable[str]) -> str:
        """These indices in their standard order: the output's first."""
        wanted = set(indices)
        return "".join(index for index in self._order if index in wanted)

    def cells(self, group: Iterable[str]) -> int:
        return prod(self.sizes[index] for index in group)

    def flat(self, group: str) -> View:
        """The view of ``group`` in fibers that are as long as a coordinate allows."""
        first = 0
        while self.cells(group[first:]) > 1 << COORDINATE_BITS:
            first += 1
        return View(group[:first], group[first:])

    def count(self, group: str) -> int:
        """How many numbers the group has. At least one, since a job has at least one fiber."""
        return max(1, self.cells(group) if group == self._verbatim else len(self._used(group)))

    def number(self, group: str, points: Points, length: int) -> np.ndarray:
        keys = linearise(group, points, self.sizes, length)
        if group == self._verbatim or self.count(group) == self.cells(group):
            return keys
        return np.searchsorted(self._used(group), keys)

    def points(self, group: str, numbers: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of :meth:`number`."""
        keys = numbers if group == self._verbatim else self._used(group)[numbers]
        return delinearise(group, keys, self.sizes)

    def numbers(self, group: str) -> np.ndarray:
        """The numbers that :meth:`number` can give the group's points."""
        return np.arange(len(self._used(group)))

    def matrix(self, source: Source, view: View) -> Entries:
        groups = (view.rows, view.columns)
        numbers = [self.number(group, source.points, len(source)) for group in groups]
        return Entries.collect([*map(self.count, groups)], numbers, source.entries.values)

    def _used(self, group: str) -> np.ndarray:
        if group not in self._keys:
            owners = [source for source in self._sources if set(group) <= set(source.indices)]
            keys = np.concatenate([owner.keys(group) for owner in owners])
            self._keys[group] = tally(keys)[0]
        return self._keys[group]


def linearise(group: str, points: Points, sizes: Mapping[str, int], length: int) -> np.ndarray:
    """Each point's place in row-major order."""
    keys = np.zeros(length, np.int64)
    for index in group:
        keys = keys * sizes[index] + points[index]
    return keys


def delinearise(group: str, keys: np.ndarray, sizes: Mapping[str, int]) -> dict[str, np.ndarray]:
    points = {}
    for index in reversed(group):
        keys, points[index] = np.divmod(keys, sizes[index])
    return points


def tally(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, rising, and how often each occurs."""
    return np.unique(keys, return_counts=True)


def look_up(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray, missing: int) -> np.ndarray:
    """The value under each of ``wanted``, in a table whose ``keys`` rise."""
    place = np.searchsorted(keys, wanted)
    found = np.append(keys, -1)[place] == wanted
    return np.where(found, np.append(values, missing)[place], missing)
