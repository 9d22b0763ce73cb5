"""The SoC on the ECPIX-5 85F. LiteX-Boards gives the pins and the clocks."""

from litedram.phy import ECP5DDRPHY
from litex.build.generic_platform import IOStandard, Misc, Pins, Subsignal
from litex.soc.cores.spi import SPIMaster
from litex_boards.platforms.lambdaconcept_ecpix5 import Platform
from litex_boards.targets.lambdaconcept_ecpix5 import _CRG
from migen import Cat, Record

from .system import ChatSoC

_CLOCK_ERROR = 1e-6
"""LiteX would take the first setting of the PLL that is within 1 %, even beside an exact one."""


class BoardSoC(ChatSoC):
    def __init__(self, hertz: float) -> None:
        platform = Platform(device="85F", toolchain="trellis")
        self.crg = _CRG(platform, hertz)
        outputs = self.crg.pll.clkouts
        for index, (clock, wanted, phase, _, *rest) in outputs.items():
            outputs[index] = (clock, wanted, phase, _CLOCK_ERROR, *rest)
        platform.add_extension([_slot(platform)])
        super().__init__(platform, hertz, "serial")
        self.ddrphy = phy = ECP5DDRPHY(platform.request("ddram"), sys_clk_freq=hertz)
        self.comb += self.crg.stop.eq(phy.init.stop), self.crg.reset.eq(phy.init.reset)
        self.add_parts(phy, self._card(platform.request("slot")))

    def _card(self, pads: Record) -> Record:
        """The slot lies behind a level shifter. A direction pin is high for a signal to the card.

        In SPI mode CMD is the card's input, DAT0 its output and DAT3 its chip select.
        """
        card = Record(SPIMaster.pads_layout)
        self.comb += [
            pads.clk.eq(card.clk),
            pads.cmd.eq(card.mosi),
            card.miso.eq(pads.data_in),
            pads.data_out.eq(Cat(1, 1, card.cs_n)),
            pads.to_card.eq(0b101),
        ]
        return card


def _slot(platform: Platform) -> tuple[object, ...]:
    """The board's SD pins, with the data pins parted by their direction."""
    [(_, _, *parts)] = (io for io in platform.constraint_manager.available if io[0] == "sdcard")
    pins = {p.name: p.constraints[0].identifiers for p in parts if isinstance(p, Subsignal)}
    return (
        *("slot", 0, IOStandard("LVCMOS33")),
        Subsignal("clk", Pins(*pins["clk"])),
        Subsignal("cmd", Pins(*pins["cmd"])),
        Subsignal("data_in", Pins(pins["data"][0]), Misc("PULLMODE=UP")),
        Subsignal("data_out", Pins(*pins["data"][1:])),
        Subsignal("to_card", Pins(*pins["cmd_dir"], *pins["dat0_dir"], *pins["dat13_dir"])),
    )
