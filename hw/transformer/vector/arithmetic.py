"""The three steps from an element's operands to ``v``. One that a job lacks is bypassed."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....spec.config import Config
from ....spec.vector import DROPPED_BITS, FRACTION_BITS, Combine, Function
from ...cells.fifo import Fifo
from ...cells.pipeline import delay, flow, stage
from ..floats.arithmetic import FloatProduct, FloatSum
from ..floats.functions import FloatFunction
from ..floats.number import STORED_BITS, as_number, either, read_float, stored
from .interfaces import ELEMENT, OPERANDS, Marks, VectorPart, one_of


class Affine(VectorPart):
    """Works out ``t``, an element a cycle. ``other`` passes through, and leaves early.

    Cost: four products and a sum.
    """

    latency = 2 * FloatProduct.latency + FloatSum.latency

    i: stream.Interface
    o: stream.Interface
    other: stream.Interface

    def __init__(self, config: Config) -> None:
        members = {"i": In(flow(OPERANDS)), "o": Out(flow(ELEMENT))}
        super().__init__(config, {**members, "other": Out(flow(STORED_BITS))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        job, operands, cycles = self.job, self.i.payload, FloatProduct.latency
        factor = read_float(m, "factor", job.factor[DROPPED_BITS:])
        offset = read_float(m, "offset", job.offset[DROPPED_BITS:])
        rotates = one_of(m, "rotates", job.combine, Combine.ROTATE)
        adds = stage(m, "adds", rotates | offset.exponent.any())

        scaled = FloatProduct.of(m, "scaled", operands.x, operands.scale)
        gain = FloatProduct.of(m, "gain", operands.row_scale, factor)
        bias = as_number(delay(m, "bias", stored(operands.bias), cycles))
        other = as_number(delay(m, "other", stored(operands.other), cycles))
        marks = Marks.of(self.i).after(m, "scaled", cycles)
        m.d.comb += [self.other.valid.eq(marks.valid), self.other.payload.eq(stored(other))]

        product = FloatProduct.of(m, "product", scaled, gain)
        addend = FloatProduct.of(m, "addend", bias, either(rotates, other, offset))
        marks = marks.after(m, "product", cycles)

        total = FloatSum.of(m, "sum", product, addend)
        marks = marks.unless(adds, marks.after(m, "sum", FloatSum.latency))
        marks.drive(m, self.o, value=either(adds, total, product))
        return m


class Curve(VectorPart):
    """Works out ``u``, an element a cycle. Cost: the functions' cell."""

    latency = 1 + FloatFunction.latency

    i: stream.Interface
    o: stream.Interface

    def __init__(self, config: Config) -> None:
        super().__init__(config, {"i": In(flow(ELEMENT)), "o": Out(flow(ELEMENT))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.cell = function = FloatFunction()
        t, marks = stage(m, "t", self.i.payload.value), Marks.of(self.i).after(m, "t", 1)
        m.d.comb += [function.function.eq(self.job.function), function.argument.eq(t)]
        plain = one_of(m, "plain", self.job.function, Function.NONE)
        marks = marks.after(m, "u", function.latency).unless(plain, marks)
        marks.drive(m, self.o, value=either(plain, t, function.result))
        return m


class Combiner(VectorPart):
    """Works out ``v``, an element a cycle. ``place`` is where a ``SCATTER`` job puts it.

    Its partner, ``other`` or ``t``, waits in a queue for ``u``. Cost: a product and a sum.
    """

    latency = 1 + FloatSum.latency + 1

    other: stream.Interface
    t: stream.Interface
    i: stream.Interface
    o: stream.Interface
    place: Signal

    def __init__(self, config: Config) -> None:
        members = {"other": In(flow(STORED_BITS)), "t": In(flow(ELEMENT)), "i": In(flow(ELEMENT))}
        super().__init__(config, {**members, "o": Out(flow(ELEMENT)), "place": Out(FRACTION_BITS)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        combine, depth = self.job.combine, 32
        assert Affine.latency - FloatProduct.latency + Curve.latency + 1 < depth
        m.submodules.partners = partners = Fifo(STORED_BITS, depth=depth, in_luts=True)
        gates = one_of(m, "gates", combine, Combine.TIMES_INPUT)
        multiplies = one_of(m, "multiplies", combine, Combine.TIMES_OTHER, Combine.TIMES_INPUT)
        adds = one_of(m, "adds", combine, Combine.PLUS_OTHER)

        u, marks = stage(m, "u", self.i.payload.value), Marks.of(self.i).after(m, "u", 1)
        m.d.comb += [
            partners.i.valid.eq(Mux(gates, self.t.valid, self.other.valid)),
            partners.i.payload.eq(Mux(gates, stored(self.t.payload.value), self.other.payload)),
            partners.o.ready.eq(marks.valid),
        ]
        partner = as_number(partners.o.payload)
        product, total = (
            FloatProduct.of(m, "product", u, partner),
            FloatSum.of(m, "sum", u, partner),
        )
        multiplied = marks.after(m, "product", FloatProduct.latency)
        added = multiplied.after(m, "sum", FloatSum.latency - FloatProduct.latency)

        v = stage(m, "v", either(adds, total, either(multiplies, product, u)))
        marks = marks.unless(multiplies, multiplied).unless(adds, added)
        marks.after(m, "v", 1).drive(m, self.o, value=v)
        m.d.sync += self.place.eq(partner.fraction)
        return m
