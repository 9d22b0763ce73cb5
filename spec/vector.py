"""The vector job of the ``transformer`` unit: one pass over rows of floats, an element a cycle.

For each element of each row of each token, with every ``*`` and ``+`` rounded on its own::

    t = (x * scale) * (row_scale * factor) + bias * (other if combine is ROTATE else offset)
    u = function(t)
    v = {TIMES_OTHER: u * other, PLUS_OTHER: u + other, TIMES_INPUT: u * t}, or else u
    y = v, in y_format
    peak[row]  = {MAGNITUDE: max(abs(v)), VALUE: max(v)}
    total[row] = {SQUARES: sum(x * x), RESULTS: sum(abs(u))}

An absent input is 1.0. Under ``ROTATE`` each row of ``other`` is read second half first. Under
``SCATTER``, which needs an integer ``y``, each element moves on by ``p`` elements, where its
``other`` is ``1 + p / 65536``. Only the bytes of elements are written. ``y`` may be an input of the
same layout, unless that is rotated or ``y`` is scattered; nothing else that a job writes may
overlap what it reads.

**Floats** are float32 in memory, with 17 significant bits. Reading drops the low 7 bits, and takes
exponent 0 as zero and exponent 255 as the largest value of that sign. An operation gives its exact
result rounded to nearest, ties away from zero. If that is under 2**-126 it is zero, which is always
+0, and from 2**128 it *saturates* to the largest value of its sign. Integers round in the same way,
and saturate at ``INTEGER_RANGES``.

**Totals** are the same in any order. Each term is truncated to a multiple of 2**-28 and added in 64
unsigned bits, where terms and sums saturate. The sum is then rounded to a float.

**Functions** interpolate in a table ``V[k] = round(2**20 * g(k / n))``. Of an argument ``a``, ``k``
is the top ``log2(n)`` bits and ``r`` the other ``s``. The result is ``T * 2**(p - 20)``, rounded,
where ``T = V[k] + ((V[k + 1] - V[k]) * r >> s)``. With ``abs(t) = (1 + f) * 2**e``, and ``q`` for
``t * 2**16`` truncated towards zero and clamped to ``±(2**23 - 1)``:

============  ==========================  ===  ==========================  ============
Function      g(z)                        n    a                           p
============  ==========================  ===  ==========================  ============
EXP2          2**z                        128  q % 2**16                   q >> 16
SIGMOID       1 / (1 + exp(16 z))         512  min(abs(q), 2**20 - 1)      0
RECIPROCAL    1 / (1 + z)                 128  f, in 16 bits               -e
INVERSE_ROOT  (2**(e % 2) (1 + z))**-0.5  128  f, in 16 bits               -(e >> 1)
============  ==========================  ===  ==========================  ============

``SIGMOID`` takes ``2**20 - T`` for ``t >= 0``. ``EXP2`` of ``t >= 128`` saturates, as do the last
two of zero: each gives the largest value.

The register ``saturations`` counts each element at which a step on the way to ``v`` or ``y``
saturated, ``row_scale * factor`` included, and each total that saturated.
"""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

from ..base.errors import InputError
from .config import Config
from .descriptor import Field, JobKind, Operation, up_to

FRACTION_BITS = 16
"""The bits of a float32's fraction that count."""
DROPPED_BITS = 7
EXPONENT_BIAS = 127

TOTAL_BITS = 64
TOTAL_POINT = 28
"""A total counts in units of 2 to minus this power."""

TABLE_POINT = 20
"""A function's table counts in units of 2 to minus this power."""

ADDRESS_BITS = 32
ELEMENT_BITS = 18
"""Numbers the elements of a row."""
MOST_CANDIDATES = 64
FLOAT_BYTES = 4


class Function(IntEnum):
    NONE = 0
    EXP2 = 1
    SIGMOID = 2
    RECIPROCAL = 3
    INVERSE_ROOT = 4


class Combine(IntEnum):
    NONE = 0
    ROTATE = 1
    TIMES_OTHER = 2
    PLUS_OTHER = 3
    TIMES_INPUT = 4
    SCATTER = 5


class XFormat(IntEnum):
    """``SUMS`` are as a linear job writes them: the low ``accumulator_bits`` of each count."""

    FLOAT = 0
    BFLOAT16 = 1
    SUMS = 2


class YFormat(IntEnum):
    """``CANDIDATES`` are the largest ``v`` of a row, best first and earliest first among equals.

    Each is two elements of ``y``: its float32 value, and its uint32 index.
    """

    NONE = 0
    FLOAT = 1
    INT8 = 2
    INT16 = 3
    UINT16 = 4
    CANDIDATES = 5


class PeakOf(IntEnum):
    NONE = 0
    MAGNITUDE = 1
    VALUE = 2


class TotalOf(IntEnum):
    NONE = 0
    SQUARES = 1
    RESULTS = 2


class Spread(IntEnum):
    """How many elements of an input a row has."""

    ABSENT = 0
    PER_ELEMENT = 1
    PER_ROW = 2


X_BYTES = {XFormat.FLOAT: 4, XFormat.BFLOAT16: 2, XFormat.SUMS: 8}
Y_BYTES = {
    YFormat.FLOAT: 4,
    YFormat.INT8: 1,
    YFormat.INT16: 2,
    YFormat.UINT16: 2,
    YFormat.CANDIDATES: 4,
}
INTEGER_RANGES = {
    YFormat.INT8: (-127, 127),
    YFormat.INT16: (-32767, 32767),
    YFormat.UINT16: (0, 65535),
}

INPUTS = ("x", "scale", "bias", "other")
ARRAYS = (*INPUTS, "y")
ROW_ARRAYS = ("row_scale", "peak", "total")
"""These have one float for each row."""


def _array_fields(name: str) -> list[Field]:
    base = 0x20 + 12 * ARRAYS.index(name)
    return [
        Field(f"{name}_address", base, 4, f"Address of `{name}`."),
        Field(f"{name}_row_stride", base + 4, 4, "Bytes from one row to the next, signed."),
        Field(f"{name}_token_stride", base + 8, 4, "Bytes from one token to the next, signed."),
    ]


def _row_array_fields(name: str) -> list[Field]:
    base = 0x60 + 8 * ROW_ARRAYS.index(name)
    return [
        Field(f"{name}_address", base, 4, f"Address of `{name}`."),
        Field(f"{name}_row_stride", base + 4, 2, "Floats from one row to the next."),
        Field(f"{name}_token_stride", base + 6, 2, "Floats from one token to the next."),
    ]


_FIELDS = (
    Field("function", 0x04, 1, "What makes `u` of `t`.", Function),
    Field("combine", 0x05, 1, "What makes `v` of `u`.", Combine),
    Field("x_format", 0x06, 1, "How `x` is stored.", XFormat),
    Field("y_format", 0x07, 1, "How `y` is stored.", YFormat),
    Field("last_element", 0x10, 4, "Elements in a row − 1."),
    Field("last_row", 0x14, 2, "Rows of a token − 1."),
    Field("last_token", 0x16, 2, "Tokens − 1."),
    Field("factor", 0x18, 4, "A float32 that multiplies `row_scale`."),
    Field("offset", 0x1C, 4, "A float32 that multiplies `bias`."),
    *(field for name in ARRAYS for field in _array_fields(name)),
    Field("y_element_stride", 0x5C, 4, "Bytes from one element to the next, signed."),
    *(field for name in ROW_ARRAYS for field in _row_array_fields(name)),
    *(
        Field(f"{name}_spread", 0x78 + index, 1, f"How much of `{name}` a row has.", Spread)
        for index, name in enumerate(INPUTS)
    ),
    Field("has_row_scale", 0x7C, 1, "1 if `row_scale` is read."),
    Field("peak_of", 0x7D, 1, "What `peak` is the largest of.", PeakOf),
    Field("total_of", 0x7E, 1, "What `total` is the sum of.", TotalOf),
    Field("last_candidate", 0x7F, 1, "Candidates of a row − 1."),
)


def _implemented_bits(config: Config) -> dict[str, range]:
    bits = {f.name: up_to(max(f.values)) if f.values else range(8 * f.size) for f in _FIELDS}
    for name in INPUTS:
        aligned = range(1 if name == "x" else 2, 32)
        bits |= {field.name: aligned for field in _array_fields(name)}
    return bits | {
        **{f"{name}_address": range(2, 32) for name in ROW_ARRAYS},
        "last_element": range(ELEMENT_BITS),
        "last_candidate": up_to(MOST_CANDIDATES - 1),
        "has_row_scale": range(1),
    }


VECTOR = JobKind(
    name="vector",
    unit="transformer",
    operations=lambda _: [Operation.VECTOR],
    fields=_FIELDS,
    implemented_bits=_implemented_bits,
)


@dataclass(frozen=True)
class Array:
    """An operand in memory or in the scratchpad. Strides count bytes, and 0 repeats."""

    address: int
    row_stride: int = 0
    token_stride: int = 0
    per_row: bool = False
    """Whether this ``x``, ``scale``, ``bias`` or ``other`` has one element for a whole row."""


@dataclass(frozen=True, kw_only=True)
class VectorJob:
    """An operand that is None is absent. The strides of ``ROW_ARRAYS`` count bytes here too."""

    kind: ClassVar[JobKind] = VECTOR
    operation: ClassVar[Operation] = Operation.VECTOR

    elements: int
    rows: int = 1
    tokens: int = 1
    x: Array
    x_format: XFormat = XFormat.FLOAT
    scale: Array | None = None
    row_scale: Array | None = None
    factor: float = 1.0
    bias: Array | None = None
    offset: float = 0.0
    """Set this to 1.0 for a plain ``bias``."""
    function: Function = Function.NONE
    combine: Combine = Combine.NONE
    other: Array | None = None
    y: Array | None = None
    y_format: YFormat = YFormat.FLOAT
    element_stride: int | None = None
    """Bytes from one element of ``y`` to the next, if not their size, or 0 under ``SCATTER``."""
    candidates: int = 1
    peak: Array | None = None
    peak_of: PeakOf = PeakOf.MAGNITUDE
    total: Array | None = None
    total_of: TotalOf = TotalOf.SQUARES

    @property
    def y_step(self) -> int:
        """Bytes from one element of ``y`` to the next."""
        usual = 0 if self.combine == Combine.SCATTER else Y_BYTES.get(self.y_format, 0)
        return usual if self.element_stride is None else self.element_stride

    def encode(self, config: Config, next_address: int | None = None) -> bytes:
        self._check()
        return self.kind.encode(config, self.fields(), next_address)

    def fields(self) -> dict[str, int]:
        """The descriptor's fields, unchecked."""
        values = {
            "operation": self.operation,
            "function": self.function,
            "combine": self.combine,
            "x_format": self.x_format,
            "y_format": self.y_format if self.y else YFormat.NONE,
            "last_element": self.elements - 1,
            "last_row": self.rows - 1,
            "last_token": self.tokens - 1,
            "factor": _float_bits("factor", self.factor),
            "offset": _float_bits("offset", self.offset),
            "y_element_stride": _stride_bits("element_stride", self.y_step) if self.y else 0,
            "has_row_scale": self.row_scale is not None,
            "peak_of": self.peak_of if self.peak else PeakOf.NONE,
            "total_of": self.total_of if self.total else TotalOf.NONE,
            "last_candidate": self.candidates - 1,
        }
        for name, array in self._arrays().items():
            values[f"{name}_address"] = array.address
            for field, stride in (("row", array.row_stride), ("token", array.token_stride)):
                field = f"{name}_{field}_stride"
                counts_floats = name in ROW_ARRAYS
                values[field] = (
                    stride // FLOAT_BYTES if counts_floats else _stride_bits(field, stride)
                )
            if name in INPUTS:
                values[f"{name}_spread"] = Spread.PER_ROW if array.per_row else Spread.PER_ELEMENT
        return {name: int(value) for name, value in values.items()}

    def _arrays(self) -> dict[str, Array]:
        return {name: array for name in (*ARRAYS, *ROW_ARRAYS) if (array := getattr(self, name))}

    def _check(self) -> None:
        """Refuses what the engine would end in a ``DESCRIPTOR`` fault."""
        writes_y = self.y is not None and self.y_format != YFormat.NONE
        if not (writes_y or (self.peak and self.peak_of) or (self.total and self.total_of)):
            raise InputError("a vector job must write y, peak or total")
        if self.combine == Combine.ROTATE and self.elements % 2:
            raise InputError(f"a rotated row needs an even count of elements, not {self.elements}")
        if self.combine == Combine.SCATTER and not (writes_y and self.y_format in INTEGER_RANGES):
            raise InputError("a vector job scatters only integers")
        if writes_y and self.y_format == YFormat.CANDIDATES and self.elements < self.candidates:
            raise InputError(f"{self.elements} elements cannot give {self.candidates} candidates")
        sizes = {"x": X_BYTES[self.x_format], "y": Y_BYTES.get(self.y_format, 1)}
        for name, array in self._arrays().items():
            size, step = sizes.get(name, FLOAT_BYTES), self.y_step if name == "y" else 0
            if any(n % size for n in (array.address, array.row_stride, array.token_stride, step)):
                raise InputError(f"the address and strides of {name} must be multiples of {size}")


def _float_bits(name: str, value: float) -> int:
    try:
        return int.from_bytes(struct.pack("<f", value), "little")
    except OverflowError:
        raise InputError(f"{name} must fit a float32, and {value} does not") from None


def _stride_bits(name: str, stride: int) -> int:
    if not -(1 << 31) <= stride < 1 << 31:
        raise InputError(f"{name} must fit 32 signed bits, and {stride} does not")
    return stride % (1 << 32)
