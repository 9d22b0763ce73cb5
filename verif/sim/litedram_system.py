"""LiteDRAM's AXI front end, crossbar, controller and PHY model, set as on the ECPIX-5.

This module is imported late, because LiteDRAM is an optional extra. The banks' arrays are
left out of the Verilog, and their ports become pins, so that the banks store their words in the
same sparse memory that the host loads and reads.
"""

# Migen makes its attributes at run time.
# pyright: reportAttributeAccessIssue=false, reportOperatorIssue=false, reportArgumentType=false

from litedram.core.controller import LiteDRAMController
from litedram.core.crossbar import LiteDRAMCrossbar
from litedram.phy.ecp5ddrphy import ECP5DDRPHY
from litedram.phy.model import SDRAM_VERBOSE_OFF, SDRAM_VERBOSE_STD, BankModel, SDRAMPHYModel
from migen import Cat, ClockDomain, Constant, If, Memory, Module, Record, Signal
from migen.fhdl.verilog import convert

from ...hw.boards.ddr3 import AxiFrontEnd, Part
from ...spec.config import log2
from ...spec.memory import DDR3_BUS_BITS, DDR3_BYTES, DDR3_MHZ

_HERTZ = DDR3_MHZ * 1e6
_PADS = {"a": 15, "ba": 3, "dq": 16, "dm": 2, "dqs_p": 2}
_PADS |= dict.fromkeys(("ras_n", "cas_n", "we_n", "clk_p", "cke", "odt"), 1)

_ADDRESS = ("valid", "addr", "len", "size", "burst", "id")
_INPUTS = {"aw": _ADDRESS, "ar": _ADDRESS, "w": ("valid", "data", "strb", "last")}
_INPUTS |= {"b": ("ready",), "r": ("ready",)}
_OUTPUTS = {"aw": ("ready",), "ar": ("ready",), "w": ("ready",), "b": ("valid", "resp", "id")}
_OUTPUTS |= {"r": ("valid", "resp", "id", "data", "last")}


def system_verilog(top: str, *, checked: bool = False) -> str:
    """With ``checked``, LiteDRAM's timing checker prints each rule that a command breaks."""
    system = _System(checked)
    fragment = system.get_fragment()
    fragment.specials -= system.phy.arrays
    return str(convert(fragment, system.pins, name=top))


class ModelledPhy(SDRAMPHYModel):
    """The board's PHY and part. Whoever converts it takes ``arrays`` out and exposes ``pins``."""

    def __init__(self, hertz: float, *, checked: bool = False) -> None:
        settings = ECP5DDRPHY(Record(list(_PADS.items())), hertz).settings
        verbosity = SDRAM_VERBOSE_STD if checked else SDRAM_VERBOSE_OFF
        super().__init__(Part(hertz, "1:2"), settings, clk_freq=hertz, verbosity=verbosity)
        self.pins: set[Signal] = set()
        self.arrays: set[object] = set()
        self._add_storage_pins([bank for _, bank in self._submodules if type(bank) is BankModel])

    def _pin(self, name: str, bits: int) -> Signal:
        self.pins.add(pin := Signal(bits, name_override=name))
        return pin

    def _add_storage_pins(self, banks: list[BankModel]) -> None:
        """At most one bank reads in a cycle, and at most one writes."""
        bits = log2(DDR3_BYTES)
        load, load_address = self._pin("load", 1), self._pin("load_address", bits)
        store, store_address = self._pin("store", 1), self._pin("store_address", bits)
        loaded, stored = (self._pin(name, DDR3_BUS_BITS) for name in ("load_data", "store_data"))
        strobes = self._pin("store_strobes", DDR3_BUS_BITS // 8)
        for index, bank in enumerate(banks):
            [array] = (part for part in bank._fragment.specials if isinstance(part, Memory))
            self.arrays |= {array, *array.ports}
            writer, reader = array.ports
            self.comb += [
                reader.dat_r.eq(loaded),
                If(bank.read, load.eq(1), load_address.eq(_byte_address(index, reader.adr))),
                If(
                    bank.write,
                    store.eq(1),
                    store_address.eq(_byte_address(index, writer.adr)),
                    stored.eq(writer.dat_w),
                    strobes.eq(writer.we),
                ),
            ]


class _System(Module):
    def __init__(self, checked: bool) -> None:
        self.clock_domains.cd_sys = ClockDomain("sys")
        self.submodules.phy = phy = ModelledPhy(_HERTZ, checked=checked)
        self.pins = {self.cd_sys.clk, self.cd_sys.rst, *phy.pins}
        geometry, timing = phy.module.geom_settings, phy.module.timing_settings
        controller = LiteDRAMController(phy.settings, geometry, timing, _HERTZ)
        crossbar = LiteDRAMCrossbar(controller.interface)
        front_end = AxiFrontEnd(crossbar.get_port())
        self.submodules += controller, crossbar, front_end
        self.comb += controller.dfi.connect(phy.dfi)

        for channel in _INPUTS:
            for name in (*_INPUTS[channel], *_OUTPUTS[channel]):
                inner = getattr(getattr(front_end.axi, channel), name)
                self.pins.add(pin := Signal(len(inner), name_override=f"axi_{channel}{name}"))
                self.comb += inner.eq(pin) if name in _INPUTS[channel] else pin.eq(inner)


def _byte_address(bank: int, word: Signal) -> Cat:
    """Undoes the crossbar's row-bank-column mapping. A 1:2 model uses every second word."""
    return Cat(Constant(0, 4), word[1:8], Constant(bank, 3), word[8:])
