"""A sparse tensor as a list of its non-zeros: the form between files, scipy and fibertrees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np
import scipy.sparse

from ...base.errors import InputError


@dataclass(frozen=True, eq=False)
class Entries:
    """Non-zeros in row-major order, each once. Memory grows with their count, not the shape."""

    shape: tuple[int, ...]
    coordinates: np.ndarray
    """int64 ``[order, non-zeros]``."""
    values: np.ndarray

    @classmethod
    def collect(cls, shape: Sequence[int], coordinates: Any, values: np.ndarray) -> Self:
        """From entries in any order. Duplicates add up, and zeros are dropped."""
        coordinates = np.asarray(coordinates, np.int64).reshape(len(shape), len(values))
        for axis, (size, along) in enumerate(zip(shape, coordinates, strict=True)):
            if (outside := along[(along < 0) | (along >= size)]).size:
                raise InputError(f"index {outside[0]} is outside axis {axis}, of size {size}")
        if len(shape) and (order := _row_major_order(shape, coordinates)) is not None:
            coordinates, values = coordinates[:, order], values[order]
        starts = np.flatnonzero(run_starts(coordinates))
        if len(starts) < len(values):
            coordinates, values = coordinates[:, starts], np.add.reduceat(values, starts)
        return cls(tuple(int(size) for size in shape), coordinates, values).where(values != 0)

    @classmethod
    def summed(cls, shape: Sequence[int], coordinates: Any, values: np.ndarray) -> Self:
        """As :meth:`collect`, but refuses duplicates whose sum an int64 cannot hold."""
        if values.dtype.kind in "iu" and np.abs(values, dtype=np.float64).sum() >= 2.0**62:
            exact = cls.collect(shape, coordinates, values.astype(object))
            if not exact.fits_int64():
                raise InputError("an entry, or the sum of its duplicates, does not fit 64 bits")
            return replace(exact, values=exact.values.astype(np.int64))
        with np.errstate(over="ignore", invalid="ignore"):  # The caller refuses infinity.
            return cls.collect(shape, coordinates, values)

    @classmethod
    def of(cls, array: Any) -> "Entries":
        """From anything numpy takes, or a scipy.sparse array or matrix, which stays sparse."""
        if isinstance(array, Entries):
            return array
        if scipy.sparse.issparse(array):
            listed = array.tocoo()
            return cls.summed(listed.shape, listed.coords, listed.data)
        array = np.asarray(array)
        return cls(array.shape, np.argwhere(array).T, array[array != 0])

    def fits_int64(self) -> bool:
        lowest, highest = int(self.values.min(initial=0)), int(self.values.max(initial=0))
        return -(1 << 63) <= lowest and highest < 1 << 63

    def transpose(self, axes: Sequence[int]) -> Self:
        """Matches ``numpy.transpose``."""
        shape = [self.shape[axis] for axis in axes]
        return self.collect(shape, self.coordinates[list(axes)], self.values)

    def where(self, kept: np.ndarray) -> Self:
        """Only the entries for which ``kept`` holds."""
        return replace(self, coordinates=self.coordinates[:, kept], values=self.values[kept])

    def expand_to(self, order: int) -> Self:
        """Adds trailing axes of length one until there are at least ``order`` axes."""
        extra = max(0, order - len(self.shape))
        coordinates = np.pad(self.coordinates, ((0, extra), (0, 0)))
        return replace(self, shape=self.shape + (1,) * extra, coordinates=coordinates)

    def to_numpy(self) -> np.ndarray:
        if not self.shape:
            return np.asarray(self.values.sum(dtype=self.values.dtype))
        array = np.zeros(self.shape, self.values.dtype)
        array[tuple(self.coordinates)] = self.values
        return array

    def to_scipy(self) -> scipy.sparse.coo_array:
        return scipy.sparse.coo_array((self.values, tuple(self.coordinates)), shape=self.shape)


def as_array(source: Any, name: str) -> np.ndarray:
    """``numpy.asarray`` for an operand that a caller gives. bfloat16 and FP8 become float32."""
    if np.ma.is_masked(source):
        raise InputError(f"{name} has masked elements; say what they are with .filled()")
    try:
        array = np.asarray(source)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None
    return array.astype(np.float32) if array.dtype.name.startswith(("bfloat", "float8_")) else array


def _row_major_order(shape: Sequence[int], coordinates: np.ndarray) -> np.ndarray | None:
    """A stable order, or None if the entries are in it. One key sorts much faster than several."""
    if prod(map(int, shape)) >= 1 << 63:
        return np.lexsort(coordinates[::-1])
    keys = coordinates[0]
    for size, along in zip(shape[1:], coordinates[1:], strict=True):
        keys = keys * int(size) + along
    return None if np.all(keys[:-1] <= keys[1:]) else np.argsort(keys, kind="stable")


def run_starts(keys: np.ndarray) -> np.ndarray:
    """For ``[ranks, count]``: whether each column differs from the one before it."""
    starts = np.ones(keys.shape[1], bool)
    starts[1:] = np.any(keys[:, 1:] != keys[:, :-1], axis=0)
    return starts
