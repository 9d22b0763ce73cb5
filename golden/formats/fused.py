"""The operands that only a fused job reads: listed steps, dense rows, and fibers in buckets."""

from dataclasses import dataclass

import numpy as np

from ...spec.algebra import SEGMENT
from ...spec.config import Config
from ...spec.fused import STEP_ENTRY, row_bytes
from .entries import Entries


@dataclass(frozen=True, eq=False, kw_only=True)
class Steps:
    """A leader's steps, in the order in which they run. Each array has an item for each step."""

    fibers: int
    """Fibers of the leader, the empty ones included."""
    fiber: np.ndarray
    """The fiber that holds the step. It never falls."""
    coordinate: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, leader: Entries) -> "Steps":
        """The steps that a leader stands for if it is not listed."""
        fiber, coordinate = leader.coordinates
        return cls(
            fibers=leader.shape[0],
            fiber=fiber,
            coordinate=coordinate,
            left=fiber,
            right=coordinate,
            value=leader.values,
        )


def pack_steps(steps: Steps) -> tuple[bytes, bytes]:
    """The segments and the entries of a listed leader."""
    entries = np.zeros(len(steps.fiber), STEP_ENTRY)
    for name in STEP_ENTRY.names or ():
        entries[name] = getattr(steps, name)
    segments = np.searchsorted(steps.fiber, np.arange(steps.fibers + 1))
    return segments.astype(SEGMENT).tobytes(), entries.tobytes()


def pack_rows(config: Config, matrix: np.ndarray) -> bytes:
    """A dense ``[rows, columns]`` of weights."""
    count, columns = matrix.shape
    weight = np.dtype(f"<i{config.weight_bits // 8}")
    rows = np.zeros((count, row_bytes(config, columns) // weight.itemsize), weight)
    rows[:, :columns] = matrix
    return rows.tobytes()


def bucket(matrix: Entries) -> tuple[Entries, np.ndarray]:
    """Cuts each fiber into buckets. Gives them as fibers, and the number that names each old one.

    A fiber gets the least power of two of buckets that its length does not pass. They start at a
    multiple of twice that power, so the number of the last one ends in exactly the mask's ones.
    That leaves fewer than four segments for each entry, and two for an empty fiber.
    """
    (fiber, coordinate), (fibers, width) = matrix.coordinates, matrix.shape
    lengths = np.maximum(np.bincount(fiber, minlength=fibers), 1)
    sizes = np.int64(1) << np.frexp(lengths - 1)[1]
    largest_first = np.argsort(-sizes, kind="stable")
    first = np.empty(fibers, np.int64)
    first[largest_first] = 2 * (np.cumsum(sizes[largest_first]) - sizes[largest_first])
    numbers = first[fiber] + coordinate % sizes[fiber]
    order = np.argsort(numbers, kind="stable")
    coordinates = np.stack([numbers, coordinate])[:, order]
    buckets = Entries((2 * int(sizes.sum()), width), coordinates, matrix.values[order])
    return buckets, first + sizes - 1
