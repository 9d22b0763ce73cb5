"""The product and the sum of two floats."""

from typing import Any, ClassVar

from amaranth import Cat, Const, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ....spec.vector import EXPONENT_BIAS, FRACTION_BITS
from ...cells import multiplier
from ...cells.pipeline import data_register, delay, stage
from .number import (
    EXPONENT,
    NUMBER,
    ROUNDING_LATENCY,
    either,
    from_fixed,
    from_fixed_latency,
    magnitude,
    rounded,
    significand,
)

_GUARD_BITS = 2
"""A difference that has lost bits moves up by one place at most, and rounding needs one more."""
_SUM_BITS = 1 + FRACTION_BITS + _GUARD_BITS + 1


class FloatOperation(wiring.Component):
    """``result`` follows ``a`` and ``b`` by ``latency`` cycles."""

    latency: ClassVar[int]
    a: Any
    b: Any
    result: Any

    def __init__(self) -> None:
        super().__init__({"a": In(NUMBER), "b": In(NUMBER), "result": Out(NUMBER)})

    @classmethod
    def of(cls, m: Module, name: str, a: Any, b: Any) -> Any:
        """Adds one to ``m``, and gives its result."""
        cell: Any = cls()
        m.submodules[name] = cell
        m.d.comb += [cell.a.eq(a), cell.b.eq(b)]
        return cell.result


class FloatProduct(FloatOperation):
    """Multiplies two floats, and rounds. A product a cycle. Cost: one DSP block."""

    latency = multiplier.LATENCY + ROUNDING_LATENCY

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        a, b = self.a, self.b
        product = multiplier.multiply(m, "significands", Cat(a.fraction, 1), Cat(b.fraction, 1))
        exponent = data_register(EXPONENT, "exponent")
        m.d.sync += exponent.eq(stage(m, "exponents", a.exponent + b.exponent) - EXPONENT_BIAS)
        flags = Cat(a.negative ^ b.negative, a.saturated | b.saturated)
        flags = delay(m, "flags", flags, multiplier.LATENCY)
        zero = delay(m, "zero", ~a.exponent.any() | ~b.exponent.any(), multiplier.LATENCY)

        doubled, kept = product[-1], FRACTION_BITS + 1
        fraction = Mux(doubled, product[-1 - kept : -1], product[-2 - kept : -2])
        result = rounded(m, "product", fraction, exponent, Cat(doubled, 0), flags, zero)
        m.d.comb += self.result.eq(result)
        return m


class FloatSum(FloatOperation):
    """Adds two floats, and rounds. A sum a cycle. Cost: two shifters.

    Rounding ties away from zero needs only the magnitude rounded down, to half a place. So the
    bits that the smaller operand loses count for nothing in a sum, and as a borrow in a difference.
    """

    _STAGES = 5
    latency = _STAGES + from_fixed_latency(_SUM_BITS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        swap = stage(m, "swap", magnitude(self.b) > magnitude(self.a))
        a_ahead = stage(m, "a_ahead", (self.a.exponent - self.b.exponent)[:8])
        b_ahead = stage(m, "b_ahead", (self.b.exponent - self.a.exponent)[:8])
        a, b = stage(m, "first", self.a), stage(m, "second", self.b)

        larger = stage(m, "larger", either(swap, b, a))
        smaller = stage(m, "smaller", Mux(swap, significand(a), significand(b)))
        distance = stage(m, "distance", Mux(swap, b_ahead, a_ahead))
        subtracts = stage(m, "subtracts", a.negative ^ b.negative)
        saturated = stage(m, "saturated", a.saturated | b.saturated)

        guarded, fours = Cat(Const(0, _GUARD_BITS), smaller), Cat(Const(0, 2), distance[2:5])
        coarse = stage(m, "coarse", Mux(distance[5:].any(), 0, guarded >> fours))
        lost = stage(m, "lost", _drops_ones(guarded, distance[2:5], 4))
        ones, subtracts = stage(m, "ones", distance[:2]), stage(m, "negates", subtracts)

        addend = stage(m, "addend", Cat(coarse >> ones, 0) ^ subtracts.replicate(_SUM_BITS))
        carry = stage(m, "carry", subtracts & ~lost & ~_drops_ones(coarse, ones, 1))
        augend = Cat(Const(0, _GUARD_BITS), delay(m, "augend", significand(larger), 2))

        total = stage(m, "total", (Cat(1, augend) + Cat(carry, addend))[1 : _SUM_BITS + 1])
        exponent = delay(m, "exponent", larger.exponent + 1, self._STAGES - 2)
        flags = delay(m, "flags", Cat(larger.negative, saturated), self._STAGES - 2)
        m.d.comb += self.result.eq(from_fixed(m, "sum", total, exponent, flags))
        return m


def _drops_ones(value: Any, steps: Any, step: int) -> Any:
    """Whether ``value >> steps * step`` loses a one."""
    drops = Cat(value[: min(len(value), n * step)].any() for n in range(1 << len(steps)))
    return drops.bit_select(steps, 1)
