"""The ``algebra`` unit's job on two operands, and the tensors that it reads and writes.

A tensor is a list of compressed fibers: a segment array, and (coordinate, value) entries. Every
entry ``(k, a)`` of the *leader* is a step that brings in fiber ``k`` of the *right* tensor::

    for f, fiber in enumerate(leader):
        for k, a in fiber:
            terms = {SCALE:     [(c, a * r) for c, r in right[k]],
                     INTERSECT: left[a] * right[k],    # at the coordinates that both have
                     ADD:       left[a] + right[k],    # at the coordinates that either has
                     SUBTRACT:  left[a] - right[k]}[combine]
            for c, term in terms:
                if target is MATCH: result[f][c] += term
                if target is STEP:  result[f][k] += term
                if target is FIBER: result[0][f] += term

Sums of zero are not stored. Without ``scatter``, the terms of a result fiber must come in the
order of their coordinates; with it they may come in any order, and add up in the lanes' RAMs.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np

from .config import Config, log2
from .descriptor import Field, JobKind, Operation

POSITION_BITS = 28
"""Numbers a tensor's fibers, and its entries."""

COORDINATE_BITS = 32
VALUE_BITS = 64

FACTOR_BITS = 48
"""The first factor of a product is cut into *limbs* as wide as an activation, and takes a cycle
for each that is not zero. The second is as wide as a weight."""

ALIGNMENT = 256
"""Of each array, in bytes."""

SEGMENT = np.dtype("<u4")
NARROW_ENTRY = np.dtype([("coordinate", "<u4"), ("value", "<i4")])
WIDE_ENTRY = np.dtype([("coordinate", "<u4"), ("value", "<i8")], align=True)


class Combine(IntEnum):
    SCALE = 0
    INTERSECT = 1
    ADD = 2
    SUBTRACT = 3


class Target(IntEnum):
    MATCH = 0
    STEP = 1
    FIBER = 2


OPERANDS = ("leader", "left", "right")
TENSORS = (*OPERANDS, "result")


def _tensor_fields(name: str) -> list[Field]:
    index = TENSORS.index(name)
    base = 0x10 + 0x18 * index
    fields = [
        Field(f"{name}_segments", base, 8, "Address of the segment array."),
        Field(f"{name}_entries", base + 8, 8, "Address of the entries."),
        Field(f"{name}_capacity", base + 16, 4, "Entries that there is room for."),
        Field(f"{name}_last_fiber", base + 20, 4, "Fibers − 1."),
        Field(f"{name}_wide", 0x74 + index, 1, "1 if the values have 64 bits."),
    ]
    return [field for field in fields if field.name != "result_last_fiber"]


_FIELDS = (
    Field("combine", 0x04, 1, "What a step does with its fibers.", Combine),
    Field("target", 0x05, 1, "Which coordinate a term adds to.", Target),
    Field("scatter", 0x06, 1, "1 if products come in any order."),
    Field("limb_bits", 0x07, 1, "Under `scatter`, a coordinate takes 2 to this power cells."),
    *(field for name in TENSORS for field in _tensor_fields(name)),
    Field("last_coordinate", 0x70, 4, "The largest valid coordinate of `left` and `right`."),
    Field("right_dense", 0x78, 1, "1 if fiber k of `right` is entry k, and it has no segments."),
)


def _implemented_bits(config: Config) -> dict[str, range]:
    address, position = range(log2(ALIGNMENT), config.addr_bits), range(POSITION_BITS)
    by_ending = {
        ("segments", "entries"): address,
        ("capacity", "last_fiber"): position,
        ("coordinate",): range(COORDINATE_BITS),
        ("combine", "target", "limb_bits"): range(2),
        ("scatter", "wide", "dense"): range(1),
    }
    names = (field.name for field in _FIELDS)
    return {name: bits for name in names for end, bits in by_ending.items() if name.endswith(end)}


ALGEBRA = JobKind(
    name="algebra",
    unit="algebra",
    operations=lambda _: [Operation.ALGEBRA],
    fields=_FIELDS,
    implemented_bits=_implemented_bits,
)


def workspace_lanes(config: Config) -> int:
    """Lanes whose RAMs hold the sums of a ``scatter`` job."""
    return min(16, 1 << log2(config.pes))


def workspace_cells(config: Config) -> int:
    return workspace_lanes(config) * config.accumulator_depth


def entry_type(wide: bool) -> np.dtype:
    return WIDE_ENTRY if wide else NARROW_ENTRY


@dataclass(frozen=True, kw_only=True)
class Fibers:
    """A tensor in memory."""

    segments: int | None
    """None if each fiber is one entry, as only ``right`` may be."""
    entries: int
    count: int
    capacity: int
    wide: bool


def tensor_values(name: str, tensor: Fibers) -> dict[str, int]:
    """The fields of a descriptor that describe its tensor ``name``."""
    values = {
        f"{name}_segments": tensor.segments or 0,
        f"{name}_entries": tensor.entries,
        f"{name}_capacity": tensor.capacity,
        f"{name}_wide": tensor.wide,
    }
    return values | ({f"{name}_last_fiber": tensor.count - 1} if name in OPERANDS else {})


@dataclass(frozen=True, kw_only=True)
class AlgebraJob:
    kind: ClassVar[JobKind] = ALGEBRA
    operation: ClassVar[Operation] = Operation.ALGEBRA

    combine: Combine
    target: Target
    leader: Fibers
    left: Fibers | None = None
    right: Fibers
    result: Fibers
    last_coordinate: int
    scatter: bool = False
    limb_bits: int = 0

    def encode(self, config: Config, next_address: int | None = None) -> bytes:
        values = {
            "operation": self.operation,
            "combine": self.combine,
            "target": self.target,
            "scatter": self.scatter,
            "limb_bits": self.limb_bits,
            "last_coordinate": self.last_coordinate,
            "right_dense": self.right.segments is None,
        }
        for name in TENSORS:
            if tensor := getattr(self, name):
                values |= tensor_values(name, tensor)
        return self.kind.encode(config, values, next_address)
