"""Turns a mask into one item for each set bit."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from ..pipeline import data_register, stage


class Scanner(wiring.Component):
    """Gives the set bits of each mask, lowest first, each with a copy of the mask's ``data``.

    One a cycle with no gap between masks; an empty mask gives one item that is not ``set``.
    ``i.ready`` is ``o.ready`` and one flip-flop, so a row of scanners can share one stall.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, width: int, data: Any) -> None:
        found = StructLayout({"index": range(width), "set": 1, "last": 1, "data": data})
        super().__init__(
            {
                "i": In(stream.Signature(StructLayout({"mask": width, "data": data}))),
                "o": Out(stream.Signature(found)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        offered, found = self.i.payload, self.o.payload
        mask = data_register(len(offered.mask), "mask")
        last = Signal(init=1)
        earlier = Cat(mask[:bit].any() for bit in range(len(mask)))
        with m.If(self.o.ready):
            m.d.sync += [
                self.o.valid.eq(self.i.valid | ~last),
                mask.eq(Mux(last, offered.mask, mask & earlier)),
                last.eq(
                    Mux(last, ~(self.i.valid & _at_least(offered.mask)[2]), ~_at_least(mask)[3])
                ),
            ]
        lowest = mask & ~earlier
        index = Cat(
            Cat(bit for place, bit in enumerate(lowest) if place >> digit & 1).any()
            for digit in range(len(found.index))
        )
        m.d.comb += [
            self.i.ready.eq(self.o.ready & last),
            found.index.eq(index),
            found.set.eq(mask.any()),
            found.last.eq(last),
            found.data.eq(stage(m, "data", offered.data, self.i.ready)),
        ]
        return m


def _at_least(bits: Any) -> list[Any]:
    """Whether at least 0, 1, 2 and 3 of the bits are set: a tree, with no adder."""
    if len(bits) == 1:
        return [Const(1), bits, Const(0), Const(0)]
    low, high = _at_least(bits[: len(bits) // 2]), _at_least(bits[len(bits) // 2 :])
    return [Cat(low[part] & high[n - part] for part in range(n + 1)).any() for n in range(4)]
