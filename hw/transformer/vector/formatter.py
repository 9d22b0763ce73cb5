"""From ``v`` to the bits of ``y``."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....spec.config import Config
from ....spec.vector import FRACTION_BITS, INTEGER_RANGES, YFormat
from ...cells.pipeline import delay, flow, stage
from ..floats.number import FIXED_LATENCY, float32, stored, to_fixed
from .interfaces import ELEMENT, WORD, Marks, VectorPart, one_of


class Formatter(VectorPart):
    """Gives each element as a float32, or rounds it to an integer. Cost: a shifter."""

    latency = FIXED_LATENCY + 2

    i: stream.Interface
    place: Signal
    o: stream.Interface

    def __init__(self, config: Config) -> None:
        members = {"i": In(flow(ELEMENT)), "place": In(FRACTION_BITS), "o": Out(flow(WORD))}
        super().__init__(config, members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        y_format, v, cycles = self.job.y_format, self.i.payload.value, FIXED_LATENCY + 1
        integral = one_of(m, "integral", y_format, *INTEGER_RANGES)
        narrow = one_of(m, "narrow", y_format, YFormat.INT8)
        unsigned = one_of(m, "unsigned", y_format, YFormat.UINT16)

        halves, _ = to_fixed(m, "halves", v, point=1, bits=17)
        negative = delay(m, "negative", v.negative, FIXED_LATENCY)
        # Inverting the halves of a negative number lets one increment both round and negate it.
        signed_halves = halves ^ negative.replicate(len(halves))
        nearest = stage(m, "nearest", (signed_halves[1:] + signed_halves[0])[:16])
        past_signed = Mux(narrow, _reaches(halves, 8), _reaches(halves, 16))
        past_unsigned = Mux(negative, halves.any(), halves.all())
        past = stage(m, "past", Mux(unsigned, past_unsigned, past_signed))

        negative, limit = stage(m, "below", negative), 0
        for format_, chosen in (
            (YFormat.INT16, 1),
            (YFormat.INT8, narrow),
            (YFormat.UINT16, unsigned),
        ):
            low, high = INTEGER_RANGES[format_]
            limit = Mux(chosen, Mux(negative, low % (1 << 16), high), limit)
        integer = Cat(Mux(past, limit, nearest), delay(m, "place", self.place, cycles))
        clipped = delay(m, "saturated", v.saturated, cycles) | past

        marks = Marks.of(self.i)
        marks = marks.unless(integral, marks.after(m, "integer", cycles)).after(m, "word", 1)
        marks.drive(
            m,
            self.o,
            bits=stage(m, "bits", Mux(integral, integer, float32(stored(v)))),
            saturated=stage(m, "clipped", Mux(integral, clipped, v.saturated)),
        )
        return m


def _reaches(value: Any, bits: int) -> Any:
    """Whether ``value >= 2**bits - 1``."""
    return value[bits:].any() | value[:bits].all()
