"""The bytes of a job descriptor, as data that the RTL, the drivers and the docs all walk.

A build implements only some bits of each field: none that an alignment rules out, none past its
limits, and none of a feature that it lacks. A one in any other bit is a ``DESCRIPTOR`` fault.
Counts are stored as the last index, as AXI stores a burst's length, so none can be zero.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from ..base.errors import InputError
from .config import Config, log2

DESCRIPTOR_VERSION = 1
DESCRIPTOR_TAG = 0xF100 | DESCRIPTOR_VERSION
DESCRIPTOR_BYTES = 128


class Operation(IntEnum):
    LINEAR = 0
    COMPRESS = 1
    ALGEBRA = 2
    MEAN = 3
    VARIANCE = 4
    FUSED = 5
    VECTOR = 6
    INDEX = 7


class Rule(IntEnum):
    DENSE = 0
    TOP_N = 1
    THRESHOLD = 2
    ABSOLUTE = 3


def last_rule(config: Config) -> Rule:
    return Rule.ABSOLUTE if config.has_graded_weights else Rule.THRESHOLD


class Packing(IntEnum):
    """How W is stored."""

    DENSE = 0
    COMPRESSED = 1
    GRADED = 2


class Storage(IntEnum):
    DENSE = 0
    STRUCTURED = 1
    BITMASK = 2
    COMPRESSED = 3


class Output(IntEnum):
    SUMS = 0
    REQUANTISED = 1
    RECTIFIED = 2


class Correction(IntEnum):
    """Bits that may be combined."""

    CHANNELS = 1
    TOKENS = 2
    ROW_SUMS = 4
    COMPLEMENT = 8


@dataclass(frozen=True)
class Field:
    """A little-endian unsigned integer in a descriptor."""

    name: str
    offset: int
    size: int
    doc: str
    values: type[IntEnum] | None = None


HEADER = (
    Field("tag", 0x00, 2, f"Always 0x{DESCRIPTOR_TAG:04X}; the low byte is the layout's version."),
    Field("operation", 0x02, 1, "What the job does.", Operation),
    Field("chained", 0x03, 1, "1 if the job at `next` follows this one."),
    Field("next", 0x08, 8, "Address of the next descriptor."),
)
"""The fields that every kind of job has. ``operation`` says how to read the other bytes."""

Layout = dict[Field, range]
"""Fields in the order of their offsets, each with the bits of it that a build implements."""


def header_layout(config: Config, last_operation: int) -> Layout:
    following = range(log2(DESCRIPTOR_BYTES), config.addr_bits)
    bits = (range(16), up_to(last_operation), up_to(1), following)
    return dict(zip(HEADER, bits, strict=True))


@dataclass(frozen=True, kw_only=True, eq=False)
class JobKind:
    """One layout of a descriptor, and the operations that use it. One datapath runs them all."""

    name: str
    unit: str | None
    """The optional unit that brings this kind, or None if every build has it."""
    operations: Callable[[Config], Sequence[IntEnum]]
    """The codes of ``operation`` that a build with this kind takes."""
    fields: Sequence[Field]
    """All but the ``HEADER``."""
    implemented_bits: Callable[[Config], Mapping[str, range]]
    """The bits of each field that a build stores. A field that is left out has none."""

    def __post_init__(self) -> None:
        taken = [byte for f in self.all_fields for byte in range(f.offset, f.offset + f.size)]
        if len(set(taken)) < len(taken) or max(taken) >= DESCRIPTOR_BYTES:
            raise InputError(f"fields of {self.name} jobs overlap, or pass the descriptor's end")

    def __getitem__(self, name: str) -> Field:
        return {field.name: field for field in self.all_fields}[name]

    @property
    def all_fields(self) -> list[Field]:
        """With the ``HEADER``, in the order of their offsets."""
        return sorted((*HEADER, *self.fields), key=lambda field: field.offset)

    @property
    def structure(self) -> str:
        """What the C header, the JSON description and the datasheet call its descriptor."""
        return f"{self.name}_descriptor" if self.unit else "descriptor"

    def layout(self, config: Config, header: Layout) -> Layout:
        bits = self.implemented_bits(config)
        return {f: header.get(f, bits.get(f.name, range(0))) for f in self.all_fields}

    def encode(
        self, config: Config, values: Mapping[str, int], next_address: int | None = None
    ) -> bytes:
        """A descriptor with these fields, the tag, the link to the next job, and else zeros."""
        operations = self.operations(config) if self.unit in (None, *config.units) else ()
        if (operation := values["operation"]) not in operations:
            raise InputError(f"this build cannot run a job whose operation is {operation:#x}")
        link = {} if next_address is None else {"chained": 1, "next": next_address}
        return pack({**values, **link}, self.layout(config, header_layout(config, operation)))


def up_to(largest: int) -> range:
    """The bits of a field that holds 0 to ``largest``."""
    return range(largest.bit_length())


def pack(values: Mapping[str, int], layout: Layout) -> bytes:
    """A descriptor with the tag and ``values``. Refuses a bit that ``layout`` lacks."""
    places = {field.name: (field.offset, bits) for field, bits in layout.items()}
    word = 0
    for name, value in {"tag": DESCRIPTOR_TAG, **values}.items():
        offset, bits = places[name]
        if value & ~((1 << bits.stop) - (1 << bits.start)):
            raise InputError(f"this build cannot run a job whose {name} is {value:#x}")
        word |= value << 8 * offset
    return word.to_bytes(DESCRIPTOR_BYTES, "little")
