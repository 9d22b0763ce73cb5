"""The ECPIX-5's DDR3 part and the engine's way into LiteDRAM, for the SoC and for ``--memory``.

LiteDRAM is an optional extra, so import this module only where it is known to be installed.
"""

# Migen makes its attributes at run time.
# pyright: reportAttributeAccessIssue=false, reportOperatorIssue=false, reportArgumentType=false

from litedram.common import LiteDRAMNativePort
from litedram.frontend.axi import LiteDRAMAXI2Native, LiteDRAMAXIPort
from litedram.modules import MT41K256M16
from migen import If, Module, Signal

from ...spec.config import log2
from ...spec.memory import DDR3_BUS_BITS, DDR3_BYTES


class Part(MT41K256M16):
    """The board's DDR3L-1600, with the three timings in which LiteDRAM leaves Micron's figures.

    LiteDRAM gives tRFC as 208 clocks, which is 260 ns only at 800 MHz, and tWR as 13.75 ns. Its
    tREFI of 7,812.5 ns would be rounded up to whole cycles, and so be too long.
    """

    def get_timing(self, name: str) -> object:
        """In nanoseconds."""
        refresh = min(7800, 7812.5 - 1e9 / self.clk_freq)
        return {"tRFC": 260, "tWR": 15, "tREFI": refresh}.get(name) or super().get_timing(name)


class AxiFrontEnd(Module):
    """LiteDRAM's AXI front end on a crossbar port, behind a gate that lets reads go first.

    Left alone, the front end gives each write burst its turn after one read burst, however short.
    The lanes then starve while a tile drains, although the drain has time to spare. The engine's
    reads never wait for it to make room, so they end, and a write cannot be held for ever.
    """

    def __init__(self, port: LiteDRAMNativePort) -> None:
        widths = {"data_width": DDR3_BUS_BITS, "address_width": log2(DDR3_BYTES)}
        self.axi, inner = LiteDRAMAXIPort(**widths), LiteDRAMAXIPort(**widths)
        self.submodules += LiteDRAMAXI2Native(inner, port)
        reading = Signal()
        self.sync += reading.eq(inner.ar.valid | ~inner.ar.ready)
        self.comb += [
            *self.axi.connect(inner),
            If(reading, inner.aw.valid.eq(0), self.axi.aw.ready.eq(0)),
        ]
