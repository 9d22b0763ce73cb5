"""A float in the pipeline, and the registers that read, round and shift one."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Value, signed
from amaranth.lib.data import StructLayout

from ....spec.config import ceil_div
from ....spec.vector import DROPPED_BITS, EXPONENT_BIAS, FRACTION_BITS
from ...cells.pipeline import data_register, delay, stage

NUMBER = StructLayout({"fraction": FRACTION_BITS, "exponent": 8, "negative": 1, "saturated": 1})
"""``saturated`` says that an operation on the way to it did. Zero has no other bit set."""

MAGNITUDE_BITS = FRACTION_BITS + 8
STORED_BITS = MAGNITUDE_BITS + 1
"""The top bits of a float32, which are the low bits of a ``NUMBER``."""

EXPONENT = signed(10)
"""Holds a biased exponent that is not yet known to be in range."""

ONE = EXPONENT_BIAS << FRACTION_BITS
_LARGEST = (255 << FRACTION_BITS) - 1

ROUNDING_LATENCY = 2
FIXED_LATENCY = 3


def as_number(bits: Any) -> Any:
    """A ``NUMBER`` of ``bits``. If they are only ``STORED_BITS``, it is not saturated."""
    value = Value.cast(bits)
    return NUMBER(Cat(value, Const(0, NUMBER.size - len(value))))


def either(condition: Any, first: Any, second: Any) -> Any:
    return as_number(Mux(condition, first, second))


def magnitude(number: Any) -> Value:
    return number.as_value()[:MAGNITUDE_BITS]


def stored(number: Any) -> Value:
    return number.as_value()[:STORED_BITS]


def float32(bits: Any) -> Value:
    return Cat(Const(0, DROPPED_BITS), bits)


def significand(number: Any) -> Value:
    """With its leading one, which zero lacks."""
    return Cat(number.fraction, number.exponent.any())


def rank(bits: Any) -> Value:
    """Turns stored bits into an integer above 0 that sorts as their float does."""
    return Cat(bits[:-1] ^ bits[-1].replicate(MAGNITUDE_BITS), ~bits[-1])


def unrank(key: Any) -> Value:
    return Cat(key[:-1] ^ (~key[-1]).replicate(MAGNITUDE_BITS), ~key[-1])


def read_float(m: Module, name: str, bits: Any, *, absent: Any = 0, enable: Any = 1) -> Any:
    """The number that stored bits stand for, one ``enable`` later. An ``absent`` one is 1.0."""
    exponent = bits[FRACTION_BITS:MAGNITUDE_BITS]
    finite = Cat(Mux(exponent.all(), _LARGEST, bits[:-1]), bits[-1])
    return as_number(stage(m, name, Mux(absent, ONE, Mux(exponent.any(), finite, 0)), enable))


def rounded(
    m: Module, name: str, fraction: Any, exponent: Any, step: Any, flags: Any, zero: Any
) -> Any:
    """Rounds, and then saturates or flushes to zero, in ``ROUNDING_LATENCY`` cycles.

    ``fraction`` has one bit to spare at its low end, and the signed ``step`` has yet to be added
    to ``exponent``. ``flags`` are ``negative`` and ``saturated``.
    """
    wide = data_register(FRACTION_BITS + EXPONENT.width, f"{name}_rounded")
    addend = Cat(fraction[0], Const(0, FRACTION_BITS - 1), step).as_signed()
    m.d.sync += wide.eq(Cat(fraction[1:], exponent) + addend)
    zero, (negative, saturated) = stage(m, f"{name}_zero", zero), stage(m, f"{name}_flags", flags)

    exponent, below = wide[FRACTION_BITS:-1], zero | wide[-1]
    under, over = below | ~exponent.any(), ~below & (exponent[8] | exponent[:8].all())
    bits = Mux(under, 0, Cat(Mux(over, _LARGEST, wide[:MAGNITUDE_BITS]), negative))
    return stage(m, name, as_number(Cat(bits, saturated | over)))


def _shift_steps(bits: int) -> tuple[int, ...]:
    return (16, 4, 1) if bits > 24 else (4, 1)


def from_fixed_latency(bits: int) -> int:
    return sum(1 + (step > 4) for step in _shift_steps(bits)) + ROUNDING_LATENCY


def from_fixed(m: Module, name: str, value: Any, exponent: Any, flags: Any) -> Any:
    """The number nearest to the unsigned ``value``, whose top bit has the biased ``exponent``.

    It takes ``from_fixed_latency`` cycles. Each step moves the leading one into the top group of
    bits, and keeps only the bits that can still count. ``flags`` are as in :func:`rounded`.
    """
    flags = delay(m, f"{name}_signs", flags, from_fixed_latency(len(value)) - ROUNDING_LATENCY)
    reach, moved, groups = len(value), Const(0), Const(0)
    for step in _shift_steps(len(value)):
        label, count, kept = f"{name}_by_{step}", ceil_div(reach, step), FRACTION_BITS + 1 + step
        value = Cat(Const(0, max(0, kept + (count - 1) * step - len(value))), value)
        tops = [len(value) - index * step for index in range(count)]
        groups = Cat(value[top - step : top].any() for top in tops)
        if step > 4:
            value, groups = stage(m, f"{label}_in", value), stage(m, f"{label}_groups", groups)
        shifted, distance = value[tops[-1] - kept : tops[-1]], Const((count - 1) * step)
        for index in reversed(range(count - 1)):
            shifted = Mux(groups[index], value[tops[index] - kept : tops[index]], shifted)
            distance = Mux(groups[index], index * step, distance)
        lowered = data_register(EXPONENT, f"{label}_exponent")
        m.d.sync += lowered.eq(delay(m, f"{label}_top", exponent, step > 4) - moved)
        value, moved = stage(m, label, shifted), stage(m, f"{label}_moved", distance)
        exponent, reach = lowered, step
    zero = stage(m, f"{name}_empty", ~groups.any())
    return rounded(m, name, value[:-1], exponent, -moved, flags, zero)


def to_fixed(m: Module, name: str, number: Any, *, point: int, bits: int) -> tuple[Any, Any]:
    """``abs(number) * 2**point``, truncated and clamped to ``bits``, and whether it was clamped.

    It takes ``FIXED_LATENCY`` cycles.
    """
    distance = data_register(signed(9), f"{name}_distance")
    m.d.sync += distance.eq(EXPONENT_BIAS + bits - 1 - point - number.exponent)
    fraction = stage(m, f"{name}_fraction", number.fraction)

    fine_bits = (bits - 1).bit_length() - 2
    spare = (1 << fine_bits) - 1
    fine = stage(m, f"{name}_fine", Cat(Const(0, spare), fraction, 1) >> distance[:fine_bits])
    coarse = stage(m, f"{name}_coarse", Cat(distance[fine_bits:] == index for index in range(4)))
    large = stage(m, f"{name}_large", distance[-1])

    aligned, result = Cat(Const(0, bits), fine)[-bits:], large.replicate(bits)
    for index, chosen in enumerate(coarse):
        result |= Mux(chosen, aligned[min(bits, index << fine_bits) :], 0)
    return stage(m, name, result), stage(m, f"{name}_clamped", large)
