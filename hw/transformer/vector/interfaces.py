"""What passes between the blocks of the vector datapath."""

from typing import Any, NamedTuple

from amaranth import Module, Mux
from amaranth.lib import stream
from amaranth.lib.data import StructLayout

from ....spec.config import Config, log2
from ....spec.vector import ADDRESS_BITS, VECTOR, X_BYTES
from ...cells.pipeline import delay, stage, strobe
from ...shell.interfaces import JobPart
from ..floats.number import NUMBER

CHUNK_BITS = 5
CHUNK = 1 << CHUNK_BITS
"""Rows are fetched in *chunks* of up to this many elements. A chunk starts once it is all there."""

SLOTS = 8
"""Chunks that may be fetched ahead."""

WIDEST = max(X_BYTES.values())

FLOAT_INPUTS = ("scale", "bias", "other", "row_scale")
READS = (*FLOAT_INPUTS, "x")
"""The arrays of a chunk, in the order of their requests. Every chunk has ``x``."""
WRITES = ("y", "peak", "total")
"""The results of a row, in the order of their writes. Every row has ``y``, if only to drop it."""

OPERANDS = StructLayout({**dict.fromkeys(READS, NUMBER), "ends_row": 1})
ELEMENT = StructLayout({"value": NUMBER, "ends_row": 1})

WORD = StructLayout({"bits": 32, "saturated": 1, "ends_row": 1})
"""A result as memory will hold it. An integer has the low half, and its place the high half."""

READ = StructLayout(
    {
        "address": ADDRESS_BITS,
        "span": range(CHUNK * WIDEST),
        "array": range(len(READS)),
        "last_index": CHUNK_BITS,
        "ends_row": 1,
    }
)
"""One of the ``READS`` of a chunk. Its last byte lies ``span`` past its first."""

UNSEEN_STEPS = 5
"""Reads or runs that may be on their way to a queue without showing in its ``room``."""

RUNS_AHEAD = 16

RUN = StructLayout({"address": ADDRESS_BITS, "array": range(len(WRITES)), "ends_job": 1})
"""Where one of the ``WRITES`` of a row starts."""


class VectorPart(JobPart):
    kind = VECTOR


def word_bytes(config: Config) -> int:
    """A word of the buffer of ``x`` holds whole beats, and whole elements."""
    return max(WIDEST, config.beat_bytes)


def longest_request(config: Config) -> int:
    return (CHUNK * WIDEST + word_bytes(config) - 1) // config.beat_bytes + 1


def chunk_layout(config: Config) -> StructLayout:
    """A chunk whose ``x`` starts at byte ``offset`` of a word."""
    offset = log2(word_bytes(config))
    return StructLayout({"offset": offset, "last_index": CHUNK_BITS, "ends_row": 1})


def arrival_layout(config: Config) -> StructLayout:
    """Beat ``number`` of one of the ``READS``, whose first element is at byte ``offset``."""
    return StructLayout(
        {
            "data": config.bus_bits,
            "number": range(longest_request(config)),
            "offset": log2(word_bytes(config)),
            "array": range(len(READS)),
            "slot": range(SLOTS),
        }
    )


def is_x(array: Any) -> Any:
    """The float inputs before it fill a power of two."""
    return array[log2(READS.index("x"))]


def one_of(m: Module, name: str, field: Any, *values: int) -> Any:
    """Whether a field of the job has one of ``values``, from a register."""
    return stage(m, name, field.matches(*values))


class Marks(NamedTuple):
    """What travels beside an element's value."""

    valid: Any
    ends_row: Any

    @classmethod
    def of(cls, source: stream.Interface) -> "Marks":
        return cls(source.valid, source.payload.ends_row)

    def after(self, m: Module, name: str, cycles: int) -> "Marks":
        valid = strobe(m, f"{name}_valid", self.valid, cycles)
        return Marks(valid, delay(m, f"{name}_ends_row", self.ends_row, cycles))

    def unless(self, condition: Any, other: "Marks") -> "Marks":
        return Marks(*(Mux(condition, b, a) for a, b in zip(self, other, strict=True)))

    def drive(self, m: Module, sink: stream.Interface, **fields: Any) -> None:
        m.d.comb += [sink.valid.eq(self.valid), sink.payload.ends_row.eq(self.ends_row)]
        m.d.comb += [sink.payload[name].eq(value) for name, value in fields.items()]
