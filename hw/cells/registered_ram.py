"""A RAM with an output register: a leaf that a device family may replace."""

from typing import Any, ClassVar

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In

from .pipeline import stage
from .ram import Ram, RamLeaf


class RegisteredRam(RamLeaf):
    """A RAM whose output has a register. A write and a read a cycle.

    ``read_data`` follows ``read_address`` by two cycles. The RAM's own stage holds while ``read``
    is low, and the register while ``load`` is; both are high unless driven. The rest is as in
    ``Ram``.
    """

    load: Signal

    further_members: ClassVar = {"load": In(1, init=1)}

    def portable(self) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(self.read_data.shape(), self.depth, block=self.block)
        m.d.comb += [
            ram.write.eq(self.write),
            ram.write_address.eq(self.write_address),
            ram.write_data.eq(self.write_data),
            ram.read_address.eq(self.read_address),
            ram.read.eq(self.read),
            self.read_data.eq(stage(m, "output", ram.read_data, self.load)),
        ]
        return m


def long_delay(m: Module, name: str, value: Any, cycles: int, enable: Any) -> Any:
    """Like ``pipeline.delay``, in a block RAM."""
    m.submodules[name] = line = RegisteredRam(value.shape(), cycles - 1, block=True)
    ahead = Signal(range(line.depth), name=f"{name}_ahead")
    with m.If(enable):
        m.d.sync += ahead.eq(Mux(ahead == line.depth - 1, 0, ahead + 1))
    m.d.comb += [
        line.read_address.eq(ahead),
        line.write_address.eq(stage(m, f"{name}_behind", ahead, enable)),
        line.write_data.eq(value),
        *(port.eq(enable) for port in (line.read, line.load, line.write)),
    ]
    return line.read_data
