"""The signals that pass between the parts of the algebra unit."""

from dataclasses import replace
from typing import Any, TypeVar, cast

from amaranth import Elaboratable, Module, Mux, Value, signed
from amaranth.lib.data import ArrayLayout, StructLayout
from amaranth.lib.wiring import connect, flipped

from ...spec import algebra
from ...spec.algebra import (
    ALGEBRA,
    ALIGNMENT,
    COORDINATE_BITS,
    FACTOR_BITS,
    OPERANDS,
    POSITION_BITS,
    VALUE_BITS,
    Combine,
    Target,
    workspace_lanes,
)
from ...spec.config import Config, log2
from ...spec.descriptor import Operation
from ...spec.fused import FUSED, LIMBED_BITS, MAX_COLUMNS, Form
from ..cells import axi
from ..cells.port import Signals
from ..lanes.interfaces import lane_latency
from ..shell.interfaces import JobPart

Added = TypeVar("Added", bound=Elaboratable)

EITHER_JOB = replace(
    ALGEBRA,
    operations=lambda _: [Operation.ALGEBRA, Operation.FUSED],
    fields=tuple({field.name: field for field in (*FUSED.fields, *ALGEBRA.fields)}.values()),
    implemented_bits=lambda c: {**FUSED.implemented_bits(c), **ALGEBRA.implemented_bits(c)},
)
"""The unit's two kinds of job, as one layout. A field that a job lacks is zero."""

ARRAYS = tuple(f"{name}_{array}" for name in OPERANDS[::-1] for array in ("entries", "segments"))
"""What the unit reads. Those further down the pipeline come first, and have priority."""

OFFSET_BITS = 32
"""The width of a byte's offset in an array."""


ITEM_BITS = 8 * algebra.WIDE_ENTRY.itemsize
"""A walker reads this much of its entries, or of a dense row, each cycle."""

COLUMN_BITS = log2(MAX_COLUMNS)

WAITING = 256
"""Steps, and entries of *left*, that may wait for the fibers that they have asked for."""


class Part(JobPart):
    """A block of the algebra unit."""

    kind = EITHER_JOB

    def add(self, m: Module, name: str, block: Added) -> Added:
        """Adds a block inside this one. A ``Part`` gets the job."""
        m.submodules[name] = cast(Any, block)
        if isinstance(block, Part):
            connect(m, flipped(self.job), block.job)
        return block


def is_fused(job: Signals) -> Value:
    return job.operation == Operation.FUSED


def has_left(job: Signals) -> Value:
    return job.combine != Combine.SCALE


def skips(job: Signals) -> Value:
    return job.form == Form.BUCKETS


def has_rows(job: Signals) -> Value:
    return job.form == Form.ROWS


def spreads(job: Signals) -> Value:
    """Whether dense rows add up in the lanes, a column in each."""
    return has_rows(job) & (job.target == Target.MATCH)


def last_chunk(config: Config, job: Signals) -> Value:
    """A *chunk* is the columns of a dense row that the lanes take at once."""
    return job.last_coordinate[log2(workspace_lanes(config)) : COLUMN_BITS]


def last_part(job: Signals) -> Value:
    """A *part* is a digit of a column's product that has a sum of its own in the lane."""
    return Mux(spreads(job) & has_left(job), 1, job.last_limb)


def is_too_wide(value: Value, bits: int) -> Value:
    """Whether a signed value needs more than ``bits`` bits."""
    upper = value[bits - 1 :]
    return upper.any() & ~upper.all()


def row_item_bits(config: Config) -> int:
    """Numbers the items of a dense row."""
    return COLUMN_BITS - log2(ITEM_BITS // config.weight_bits)


def sum_latency(config: Config) -> int:
    """Cycles from a block's drain step to its sum. The unit's commands leave from a register."""
    return 1 + lane_latency(config)


def line_bits(config: Config) -> int:
    """The width of a line, in which arrays move: the fewest beats that hold a wide entry."""
    return max(config.bus_bits, ITEM_BITS)


def burst_bits(config: Config) -> int:
    """The log2 of the longest burst's beats. Arrays are aligned to that burst's length."""
    return axi.burst_bits(config, min(16, ALIGNMENT // config.beat_bytes))


def array_burst_layout(config: Config) -> StructLayout:
    """A burst to read, by its offset in beats from the start of its array."""
    return StructLayout({"offset": OFFSET_BITS - log2(config.beat_bytes), "last_beat": 4})


ENTRY = StructLayout(
    {"coordinate": COORDINATE_BITS, "value": signed(VALUE_BITS), "empty": 1, "last": 1}
)
"""An entry of a fiber. A fiber that has none gives one marked ``empty`` and ``last``."""

ROW_ITEM = StructLayout({"item": ITEM_BITS, "last": 1})
"""A stretch of a dense row."""

PAIRING = StructLayout({"right": POSITION_BITS, "factor": signed(LIMBED_BITS)})
"""What the entries of a compressed left fiber need to know of their step."""

ENDS = ("ends_fiber", "ends_job")
"""The result's fiber, or its last fiber, is complete once this item is in it."""

STEP = StructLayout(
    {
        "target": COORDINATE_BITS,
        "factor": signed(FACTOR_BITS),
        "empty": 1,  # The step only ends a fiber.
        "new_left": 1,  # The step's dense left row is not that of the step before.
        **dict.fromkeys(ENDS, 1),
    }
)

TERM = StructLayout(
    {
        "present": 1,
        "coordinate": COORDINATE_BITS,
        "value": signed(VALUE_BITS),
        **dict.fromkeys(ENDS, 1),
    }
)
"""Something to add to the result, the end of a fiber, or both."""


def products_layout(config: Config) -> ArrayLayout:
    """The products of a chunk of two dense rows."""
    return ArrayLayout(signed(2 * config.weight_bits), workspace_lanes(config))


def product_layout(config: Config) -> StructLayout:
    """A term that is still to be multiplied: ``activation * weight << limb * act_bits``."""
    return StructLayout(
        {
            "multiply": 1,
            "coordinate": COORDINATE_BITS,
            "limb": range(FACTOR_BITS // config.act_bits),
            "activation": signed(config.act_bits),
            "weight": signed(config.weight_bits),
            **dict.fromkeys(ENDS, 1),
        }
    )
