"""A table of constants: a leaf that a device family may replace."""

from collections.abc import Sequence

from amaranth import Module, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from .leaf import Leaf
from .pipeline import stage

LATENCY = 2


class Rom(Leaf):
    """Holds ``words``, and reads one a cycle. ``data`` follows ``address`` by two cycles."""

    address: Signal
    data: Signal

    def __init__(self, width: int, words: Sequence[int]) -> None:
        self.words = words
        super().__init__({"address": In(range(len(words))), "data": Out(width)})

    def portable(self) -> Module:
        m = Module()
        m.submodules.words = words = Memory(
            shape=len(self.data), depth=len(self.words), init=self.words
        )
        read = words.read_port()
        m.d.comb += [read.addr.eq(self.address), self.data.eq(stage(m, "output", read.data))]
        return m
