"""The functions of one float."""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ....spec.vector import EXPONENT_BIAS, FRACTION_BITS, TABLE_POINT, Function
from ...cells import multiplier, rom
from ...cells.pipeline import data_register, delay, stage
from .number import EXPONENT, FIXED_LATENCY, NUMBER, from_fixed, from_fixed_latency, to_fixed
from .tables import SEGMENT, segments

_ARGUMENT_BITS = 23
_SIGMOID_BITS = 20
_REMAINDER_BITS = 11
"""Of an argument of the sigmoid. The other functions have two fewer."""
_TOO_LARGE = 384
"""An exponent that saturates."""


class _Lookup(NamedTuple):
    address: Any
    remainder: Any
    exponent: Any
    complement: Any


class FloatFunction(wiring.Component):
    """Interpolates ``function`` in its table. A result a cycle, ``latency`` cycles later.

    ``function`` holds still from a cycle before an ``argument``. Cost: a ROM of 1,024 segments,
    one DSP block and two shifters.
    """

    _INTERPOLATION = rom.LATENCY + multiplier.LATENCY + 1
    latency = FIXED_LATENCY + 1 + _INTERPOLATION + from_fixed_latency(TABLE_POINT + 1)

    function: Signal
    argument: Any
    result: Any

    def __init__(self) -> None:
        super().__init__({"function": In(3), "argument": In(NUMBER), "result": Out(NUMBER)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        lookup = self._look_up(m)
        m.submodules.table = table = rom.Rom(SEGMENT.size, segments())
        m.d.comb += table.address.eq(lookup.address)
        segment = SEGMENT(table.data)
        remainder = delay(m, "remainder", lookup.remainder, rom.LATENCY)
        climb = multiplier.multiply(m, "climb", segment.rise, remainder) >> _REMAINDER_BITS
        start = delay(m, "start", segment.start, multiplier.LATENCY)

        # The table holds T - 1, so a carry gives T, and inverting its low bits gives 2**20 - T.
        plain = delay(m, "plain", ~lookup.complement, self._INTERPOLATION - 1)
        value = (Cat(1, start) + Cat(plain, climb).as_signed())[1 : TABLE_POINT + 2]
        value = stage(m, "value", value ^ (~plain).replicate(TABLE_POINT))

        exponent = delay(m, "exponent", lookup.exponent, self._INTERPOLATION)
        waited = FIXED_LATENCY + 1 + self._INTERPOLATION
        flags = Cat(0, delay(m, "saturated", self.argument.saturated, waited))
        m.d.comb += self.result.eq(from_fixed(m, "float", value, exponent, flags))
        return m

    def _look_up(self, m: Module) -> _Lookup:
        """Reduces the argument, in ``FIXED_LATENCY + 1`` cycles."""
        chosen = (Function.EXP2, Function.SIGMOID, Function.INVERSE_ROOT)
        exp2, sigmoid, root = (stage(m, f.name.lower(), self.function == f) for f in chosen)
        fixed, large = to_fixed(m, "fixed", self.argument, point=FRACTION_BITS, bits=_ARGUMENT_BITS)
        negates = delay(m, "negates", self.argument.negative & exp2, FIXED_LATENCY)
        t = delay(m, "t", self.argument, FIXED_LATENCY)

        q = (Cat(fixed, 0) ^ negates.replicate(_ARGUMENT_BITS + 1)) + negates
        q = stage(m, "q", q[: _ARGUMENT_BITS + 1])
        flat = stage(m, "flat", fixed[_SIGMOID_BITS:].any())
        fraction, odd = stage(m, "fraction", t.fraction), stage(m, "odd", ~t.exponent[0])
        inverse = data_register(EXPONENT, "inverse_exponent")
        halved, negated = (3 * EXPONENT_BIAS + 1 - t.exponent) >> 1, 2 * EXPONENT_BIAS - t.exponent
        m.d.sync += inverse.eq(Mux(sigmoid, EXPONENT_BIAS, Mux(root, halved, negated)))
        overflows = Mux(exp2, large & ~t.negative, ~sigmoid & ~t.exponent.any())
        overflows = stage(m, "overflows", overflows)

        table = Mux(root, Cat(odd, 1), ~exp2)
        short = Cat(Const(0, 2), Mux(exp2, q[:FRACTION_BITS], fraction), table, 0)
        place = Mux(sigmoid, Cat(q[:_SIGMOID_BITS] | flat.replicate(_SIGMOID_BITS), 1), short)
        exponent = Mux(exp2, q[FRACTION_BITS:].as_signed() + EXPONENT_BIAS, inverse)
        return _Lookup(
            address=place[_REMAINDER_BITS:],
            remainder=place[:_REMAINDER_BITS],
            exponent=Mux(overflows, _TOO_LARGE, exponent),
            complement=stage(m, "complement", sigmoid & ~t.negative),
        )
