"""Jobs on matrices: how they join a program, and how a result is read back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, partial
from typing import Any

import numpy as np

from ...base.errors import CheckError, InputError
from ...golden.formats.entries import Entries
from ...golden.formats.fused import Steps, pack_rows, pack_steps
from ...golden.formats.levels import CompressedLevel, DenseLevel
from ...golden.tensor import Tensor
from ...spec.algebra import POSITION_BITS, SEGMENT, AlgebraJob, Combine, Fibers, Target, entry_type
from ...spec.fused import DenseResult, Form, FusedJob, Rows
from ..device import Device
from ..program import Locate, Program


class Storage(Enum):
    FIBERS = auto()
    LOOKUPS = auto()
    """Each fiber is one entry, stored even if it is zero."""
    ROWS = auto()
    """Every value, and no coordinates."""
    STEPS = auto()
    """A listed leader. Its contents have the axes fiber, coordinate, left and right."""


@dataclass(frozen=True, eq=False)
class Matrix:
    """A list of fibers. If a job will write it, the host knows only bounds, and no contents."""

    width: int
    lengths: np.ndarray
    """The most entries that each fiber can have."""
    lowest: int
    highest: int
    contents: Entries | None = None
    storage: Storage = Storage.FIBERS

    @classmethod
    def of(cls, contents: Entries, storage: Storage = Storage.FIBERS) -> "Matrix":
        fibers, width, *_ = contents.shape
        lengths = np.bincount(contents.coordinates[0], minlength=fibers)
        lengths = np.maximum(lengths, storage == Storage.LOOKUPS)
        lowest, highest = int(contents.values.min(initial=0)), int(contents.values.max(initial=0))
        return cls(width, lengths, lowest, highest, contents, storage)

    @property
    def capacity(self) -> int:
        if self.storage == Storage.ROWS:
            return len(self.lengths) * self.width
        return int(self.lengths.sum())

    @property
    def fits(self) -> bool:
        """Whether a descriptor can number its fibers and its entries."""
        return max(len(self.lengths), self.capacity) < 1 << POSITION_BITS

    @property
    def peak(self) -> int:
        return max(-self.lowest, self.highest)

    @property
    def wide(self) -> bool:
        return self.peak >= 1 << 31 or self.storage == Storage.STEPS

    def packed(self) -> tuple[bytes, bytes]:
        """The segments and the entries of ``contents``."""
        assert self.contents is not None
        if self.storage == Storage.STEPS:
            names = ("fiber", "coordinate", "left", "right")
            numbers = dict(zip(names, self.contents.coordinates, strict=True))
            return pack_steps(
                Steps(fibers=len(self.lengths), value=self.contents.values, **numbers)
            )
        last = "dense" if self.storage == Storage.LOOKUPS else "compressed"
        tensor = Tensor.pack(self.contents, ["dense", last])
        level, entries = tensor.levels[1], np.zeros(self.capacity, entry_type(self.wide))
        entries["value"] = tensor.values
        if not isinstance(level, CompressedLevel):
            return b"", entries.tobytes()
        entries["coordinate"] = level.coordinates
        return level.segments.astype(SEGMENT).tobytes(), entries.tobytes()


@dataclass(frozen=True)
class Instruction:
    """A job on matrices in place of addresses."""

    combine: Combine
    target: Target
    leader: Matrix
    left: Matrix | None
    right: Matrix
    result: Matrix
    scatter: bool = False
    limb_bits: int = 0
    form: Form | None = None
    """That of a fused job. None stands for the algebra job."""
    limbs: int = 1

    @property
    def matrices(self) -> dict[str, Matrix]:
        named = {name: getattr(self, name) for name in ("leader", "left", "right", "result")}
        return {name: matrix for name, matrix in named.items() if matrix}

    def job(self, tensors: dict[str, Any]) -> AlgebraJob | FusedJob:
        shared = {
            "target": self.target,
            "last_coordinate": self.right.width - 1,
            "scatter": self.scatter,
            "limb_bits": self.limb_bits,
            **tensors,
        }
        if self.form is None:
            return AlgebraJob(combine=self.combine, **shared)
        listed = self.leader.storage == Storage.STEPS
        return FusedJob(form=self.form, listed=listed, limbs=self.limbs, **shared)


def add_instructions(program: Program, instructions: Sequence[Instruction]) -> None:
    """Adds a job for each, with its operands and with room for its result."""
    stored = cache(partial(_add_matrix, program))

    def add(step: Instruction) -> None:
        places = {name: stored(matrix) for name, matrix in step.matrices.items()}
        program.add(lambda at: step.job({name: place(at) for name, place in places.items()}))

    for step in instructions:
        add(step)


def _add_matrix(
    program: Program, matrix: Matrix
) -> Callable[[Locate], Fibers | Rows | DenseResult]:
    fibers, capacity, wide = len(matrix.lengths), matrix.capacity, matrix.wide
    if matrix.storage == Storage.ROWS and matrix.contents:
        rows = program.constant("rows", pack_rows(program.config, matrix.contents.to_numpy()))
        return lambda at: Rows(address=at(rows), count=fibers)
    if matrix.storage == Storage.ROWS:
        values = program.variable("values", capacity * _value_type(wide).itemsize)
        return lambda at: DenseResult(address=at(values), capacity=capacity, wide=wide)
    if matrix.contents is None:
        segments = program.variable("segments", (fibers + 1) * SEGMENT.itemsize)
        entries = program.variable("entries", capacity * entry_type(wide).itemsize)
    else:
        segments, entries = map(program.constant, ("segments", "entries"), matrix.packed())
    return lambda at: Fibers(
        segments=None if matrix.storage == Storage.LOOKUPS else at(segments),
        entries=at(entries),
        count=fibers,
        capacity=capacity,
        wide=wide,
    )


def read_back(device: Device, stored: Fibers | DenseResult, width: int) -> Entries:
    """Refuses fibers that are no valid level or hold a zero, since a next job would read them."""

    def read(address: int, count: int, kind: np.dtype) -> np.ndarray:
        return np.frombuffer(device.read_memory(address, count * kind.itemsize), kind)

    if isinstance(stored, DenseResult):
        values = read(stored.address, stored.capacity, _value_type(stored.wide))
        return Entries.of(values.astype(np.int64).reshape(-1, width))
    assert stored.segments is not None
    segments = read(stored.segments, stored.count + 1, SEGMENT)
    entries = read(stored.entries, min(int(segments[-1]), stored.capacity), entry_type(stored.wide))
    levels = DenseLevel(1, stored.count), CompressedLevel(segments, entries["coordinate"])
    try:
        result = Tensor(
            (stored.count, width), (0, 1), levels, entries["value"].astype(int)
        ).unpack()
    except InputError as error:
        raise CheckError(f"the engine wrote an invalid result: {error}") from None
    if not np.array_equal(result.coordinates[1], entries["coordinate"]):
        raise CheckError("the engine wrote a result with zeros, or with coordinates out of order")
    return result


def _value_type(wide: bool) -> np.dtype:
    return entry_type(wide)["value"]
