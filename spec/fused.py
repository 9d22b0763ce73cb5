"""The fused job of the ``algebra`` unit: a product of up to three operands, and its sum.

Each entry of the *leader* is a step ``(k, i, j, a)``. A *listed* leader holds all four numbers.
In any other, entry ``(k, a)`` of fiber ``f`` stands for the step ``(k, f, k, a)``::

    for f, fiber in enumerate(leader):
        for k, i, j, a in fiber:
            terms = a * left[i] * right[j] if combine is INTERSECT else a * right[j]
            for c, term in terms:
                if target is MATCH: result[f][c] += term
                if target is STEP:  result[f][k] += term
                if target is FIBER: result[0][f] += term

The job's ``form`` says how *left* and *right* are stored. The targets, ``scatter`` and compressed
fibers are those of :mod:`.algebra`, and so is the place of each field that both jobs have.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import ClassVar

import numpy as np

from .algebra import (
    ALGEBRA,
    TENSORS,
    WIDE_ENTRY,
    Combine,
    Fibers,
    Target,
    tensor_values,
    workspace_lanes,
)
from .config import Config, round_up
from .descriptor import Field, JobKind, Operation, up_to

STEP_ENTRY = np.dtype([("right", "<u4"), ("coordinate", "<u4"), ("left", "<u4"), ("value", "<i4")])
"""An entry of a listed leader."""

MAX_COLUMNS = 1024
"""Of a dense row. Two rows of each operand must fit on the chip."""

LEFT_BITS = 32
SCALE_BITS = 16
"""A value of a compressed *left* has ``LEFT_BITS``, and the step's factor that multiplies it has
``SCALE_BITS``. Their product is the first factor of :mod:`.algebra`."""

LIMBED_BITS = 32
"""The width of all the limbs of a factor that scales a dense row."""


class Form(IntEnum):
    FIBERS = 0
    """Compressed fibers, which are merged."""
    BUCKETS = 1
    """Each entry of *left* skips to the one short fiber of *right* that may hold its coordinate.

    The ones at the low end of ``j`` are a mask. The entry's fiber is ``j`` with those bits taken
    from the coordinate."""
    ROWS = 2
    """Dense rows of weights, which go across the lanes."""


_OTHER_DOCS = {
    "last_coordinate": "The largest valid coordinate, or the last column of dense rows.",
    **{f"{name}_entries": "Address of the entries, or of dense rows." for name in TENSORS[1:]},
}
_SHARED = [
    replace(field, doc=_OTHER_DOCS.get(field.name, field.doc))
    for field in ALGEBRA.fields
    if field.name not in ("combine", "right_dense")
]
_OWN = (
    Field("combine", 0x04, 1, "1 if `left` is a factor."),
    Field("form", 0x79, 1, "How `left` and `right` are stored.", Form),
    Field("listed", 0x7A, 1, "1 if each entry of `leader` names its own fibers."),
    Field("result_dense", 0x7B, 1, "1 if the result is rows of values, with no coordinates."),
    Field("last_limb", 0x7C, 1, "Limbs − 1, of a factor that scales a dense row."),
)


def _implemented_bits(config: Config) -> dict[str, range]:
    return {
        **ALGEBRA.implemented_bits(config),
        "combine": up_to(Combine.INTERSECT),
        "form": up_to(max(Form)),
        "listed": range(1),
        "result_dense": range(1),
        "last_limb": up_to(most_limbs(config) - 1),
    }


FUSED = JobKind(
    name="fused",
    unit="algebra",
    operations=lambda _: [Operation.FUSED],
    fields=(*_SHARED, *_OWN),
    implemented_bits=_implemented_bits,
)


def most_limbs(config: Config) -> int:
    return LIMBED_BITS // config.act_bits


def word_bytes(config: Config) -> int:
    """A row is made of whole words. Each has a weight for every lane, and is at least an entry."""
    return max(WIDE_ENTRY.itemsize, workspace_lanes(config) * config.weight_bits // 8)


def row_bytes(config: Config, columns: int) -> int:
    return round_up(columns * config.weight_bits // 8, word_bytes(config))


def most_columns(config: Config, parts: int) -> int:
    """The longest rows that add up in the lanes, if each column takes ``parts`` sums.

    A column takes one for each limb of the factor, or two if the job has a *left*.
    """
    return min(MAX_COLUMNS, config.tile_slots // parts * workspace_lanes(config))


@dataclass(frozen=True, kw_only=True)
class Rows:
    """A dense operand in memory. Zeros fill each row up to :func:`row_bytes`."""

    address: int
    count: int


@dataclass(frozen=True, kw_only=True)
class DenseResult:
    """Room for ``capacity`` values of 32 or 64 bits. The rows follow each other with no gap."""

    address: int
    capacity: int
    wide: bool


@dataclass(frozen=True, kw_only=True)
class FusedJob:
    kind: ClassVar[JobKind] = FUSED
    operation: ClassVar[Operation] = Operation.FUSED

    form: Form
    target: Target
    leader: Fibers
    listed: bool = False
    left: Fibers | Rows | None = None
    right: Fibers | Rows
    result: Fibers | DenseResult
    last_coordinate: int
    """With dense rows, their last column."""
    scatter: bool = False
    limb_bits: int = 0
    limbs: int = 1

    def encode(self, config: Config, next_address: int | None = None) -> bytes:
        values = {
            "operation": self.operation,
            "combine": Combine.INTERSECT if self.left else Combine.SCALE,
            "form": self.form,
            "target": self.target,
            "listed": self.listed,
            "scatter": self.scatter,
            "limb_bits": self.limb_bits,
            "last_limb": self.limbs - 1,
            "last_coordinate": self.last_coordinate,
        }
        for name in TENSORS:
            match getattr(self, name):
                case Fibers() as fibers:
                    values |= tensor_values(name, fibers)
                case Rows(address=address, count=count):
                    values |= {f"{name}_entries": address, f"{name}_last_fiber": count - 1}
                case DenseResult(address=address, capacity=capacity, wide=wide):
                    values |= {"result_entries": address, "result_capacity": capacity}
                    values |= {"result_wide": wide, "result_dense": 1}
        return self.kind.encode(config, values, next_address)
