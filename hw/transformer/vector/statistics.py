"""The peak and the total of each row."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....spec.config import Config
from ....spec.vector import EXPONENT_BIAS, TOTAL_BITS, TOTAL_POINT, PeakOf, TotalOf
from ...cells.fifo import Fifo
from ...cells.pipeline import flow, stage, strobe
from ..floats.arithmetic import FloatProduct
from ..floats.number import (
    FIXED_LATENCY,
    NUMBER,
    STORED_BITS,
    as_number,
    either,
    float32,
    from_fixed,
    from_fixed_latency,
    magnitude,
    rank,
    stored,
    to_fixed,
    unrank,
)
from .interfaces import ELEMENT, OPERANDS, RUNS_AHEAD, WORD, Marks, VectorPart, one_of


class Peak(VectorPart):
    """Finds the largest element of each row, or magnitude. Cost: a comparator and a queue."""

    i: stream.Interface
    o: stream.Interface

    def __init__(self, config: Config) -> None:
        super().__init__(config, {"i": In(flow(ELEMENT)), "o": Out(stream.Signature(WORD))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        v, peak_of = self.i.payload.value, self.job.peak_of
        negative = v.negative & one_of(m, "keeps_sign", peak_of, PeakOf.VALUE)
        key = stage(m, "key", rank(Cat(magnitude(v), negative)))
        marks, fresh = Marks.of(self.i).after(m, "key", 1), Signal(init=1)
        best = Signal(STORED_BITS, reset_less=True)
        with m.If(marks.valid):
            m.d.sync += fresh.eq(marks.ends_row)
            with m.If(Cat(key, fresh) > best):
                m.d.sync += best.eq(key)
        wanted = stage(m, "wanted", peak_of.any())
        done = strobe(m, "done", marks.valid & marks.ends_row & wanted)
        _offer(m, self.o, done, as_number(unrank(best)))
        return m


class Total(VectorPart):
    """Adds up each row's squares of ``x``, or its ``u``, in fixed point.

    Cost: a product, two shifters, an adder of 64 bits and a queue.
    """

    operands: stream.Interface
    i: stream.Interface
    o: stream.Interface

    def __init__(self, config: Config) -> None:
        members = {"operands": In(flow(OPERANDS)), "i": In(flow(ELEMENT))}
        super().__init__(config, {**members, "o": Out(stream.Signature(WORD))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        x, total_of = self.operands.payload.x, self.job.total_of
        squares = one_of(m, "squares", total_of, TotalOf.SQUARES)
        square = FloatProduct.of(m, "square", x, x)
        squared = Marks.of(self.operands).after(m, "square", FloatProduct.latency)
        term = stage(m, "term", either(squares, square, self.i.payload.value))
        term, clamped = to_fixed(m, "fixed", term, point=TOTAL_POINT, bits=TOTAL_BITS)
        marks = Marks.of(self.i).unless(squares, squared).after(m, "term", 1 + FIXED_LATENCY)

        running, overflowed = Signal(TOTAL_BITS), Signal()
        following = running + term
        with m.If(marks.valid):
            m.d.sync += running.eq(Mux(marks.ends_row, 0, following))
        total = stage(m, "total", following[:TOTAL_BITS])
        carried = strobe(m, "carried", marks.valid & (following[-1] | clamped))
        ended = strobe(m, "ended", marks.valid & marks.ends_row)
        saturated = overflowed | carried
        m.d.sync += overflowed.eq(saturated & ~ended)

        # Only the top bits of the largest total count once it is rounded.
        total |= saturated.replicate(STORED_BITS).shift_left(TOTAL_BITS - STORED_BITS)
        exponent = Const(EXPONENT_BIAS + TOTAL_BITS - 1 - TOTAL_POINT)
        result = from_fixed(m, "float", total, exponent, Cat(0, saturated))
        wanted = stage(m, "wanted", total_of.any())
        _offer(m, self.o, strobe(m, "done", ended & wanted, from_fixed_latency(TOTAL_BITS)), result)
        return m


def _offer(m: Module, o: stream.Interface, valid: Any, number: Any) -> None:
    """Queues a row's result. Each row has two runs at least, so the queue has room to spare."""
    m.submodules.results = results = Fifo(NUMBER, depth=RUNS_AHEAD)
    result = results.o.payload
    m.d.comb += [results.i.valid.eq(valid), results.i.payload.eq(number)]
    m.d.comb += results.o.ready.eq(o.ready)
    Marks(results.o.valid, 1).drive(m, o, bits=float32(stored(result)), saturated=result.saturated)
