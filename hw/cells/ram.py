"""The one RAM of the design: a leaf that a macro may replace."""

from collections.abc import Mapping
from typing import Any, ClassVar

from amaranth import Module, Shape, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Member, Out

from .leaf import Leaf


class RamLeaf(Leaf):
    """What every RAM has: one write port and one read port.

    Tools put a wide and shallow RAM in LUTs, so a large one asks for block RAM by name, as does
    one with ``block``.
    """

    write: Signal
    write_address: Signal
    write_data: Signal
    read: Signal
    read_address: Signal
    read_data: Signal

    further_members: ClassVar[Mapping[str, Member]] = {}

    def __init__(self, shape: Any, depth: int, *, block: bool = False) -> None:
        self.depth = depth
        self.block = block or (depth >= 32 and Shape.cast(shape).width * depth >= 2048)
        super().__init__(
            {
                "write": In(1),
                "write_address": In(range(depth)),
                "write_data": In(shape),
                "read": In(1, init=1),
                "read_address": In(range(depth)),
                **self.further_members,
                "read_data": Out(shape),
            }
        )


class Ram(RamLeaf):
    """Stores words. A write and a read a cycle.

    ``read_data`` follows ``read_address`` by one cycle, and holds while ``read`` is low. Every
    word starts as zero. A word that is read in the cycle of its write is undefined, which spares
    the bypass logic that Yosys would otherwise put round every block RAM.
    """

    def portable(self) -> Module:
        m = Module()
        attrs = {"no_rw_check": 1, **({"ram_style": "block"} if self.block else {})}
        m.submodules.words = words = Memory(
            shape=self.read_data.shape(), depth=self.depth, init=[], attrs=attrs
        )
        write, read = words.write_port(), words.read_port()
        m.d.comb += [
            write.en.eq(self.write),
            write.addr.eq(self.write_address),
            write.data.eq(self.write_data),
            read.en.eq(self.read),
            read.addr.eq(self.read_address),
            self.read_data.eq(read.data),
        ]
        return m
