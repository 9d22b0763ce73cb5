"""The SoC with a model in place of the DDR3's PHY, and with its memories' words in the bench."""

from pathlib import Path
from typing import Any

from litex.build.generic_platform import GenericPlatform, Pins, Subsignal
from litex.gen.fhdl.verilog import convert
from litex.soc.cores.spi import SPIMaster
from migen import ClockDomain, If, Signal

from ...base.files import write_files
from ...verif.sim.litedram_system import ModelledPhy
from .system import ChatSoC

_STREAM = {"valid": 1, "ready": 1, "data": 8}
_SERIAL = {f"{side}_{name}": bits for side in ("source", "sink") for name, bits in _STREAM.items()}
_PORTS = {"serial": _SERIAL, "card": dict(SPIMaster.pads_layout)}


class SimulatedSoC(ChatSoC):
    """The UART's queues meet the bench directly, so a byte takes no time on the wire."""

    def __init__(self, hertz: float) -> None:
        ports = [
            (port, 0, *(Subsignal(name, Pins(bits)) for name, bits in signals.items()))
            for port, signals in _PORTS.items()
        ]
        self.cd_sys = ClockDomain("sys")
        super().__init__(GenericPlatform("simulated", ports, name="simulated"), hertz, "sim")
        self.phy = ModelledPhy(hertz)
        self.phy.settings.read_leveling = False  # The model has no delays for the BIOS to adjust.
        self.add_parts(self.phy, self.platform.request("card"))
        self.engine_cycles = self._count_engine_cycles()
        # The BIOS would test 2 MiB and wait for a serial boot, which both take minutes here.
        self.add_config("BIOS_NO_DELAYS")
        self.add_constant("MEMTEST_DATA_SIZE", 4096)
        self.add_constant("MEMTEST_ADDR_SIZE", 1024)

    def _count_engine_cycles(self) -> Signal:
        """The length of all chains so far: from the last write of a register to the interrupt."""
        total, since = Signal(64, name_override="engine_cycles"), Signal(64)
        done, was_done = self.engine.ev.done.trigger, Signal()
        self.sync += [
            was_done.eq(done),
            If(self.engine.registers.w.valid, since.eq(0)).Else(since.eq(since + 1)),
            If(done & ~was_done, total.eq(total + since)),
        ]
        return total

    def build(self, *, build_dir: str, build_name: str, **_: Any) -> None:
        """LiteX's ``Builder`` calls this for the Verilog."""
        [port] = self.rom.mem.ports
        address, word = (Signal(32, name_override=f"rom_{name}") for name in ("address", "word"))
        fragment = self.get_fragment()
        fragment.specials -= {self.rom.mem, port, *self.phy.arrays}
        fragment.sync["sys"].append(address.eq(port.adr))
        fragment.comb.append(port.dat_r.eq(word))
        pins = {self.cd_sys.clk, self.cd_sys.rst, address, word, self.engine_cycles, *self.phy.pins}
        pins |= self.platform.constraint_manager.get_io_signals()
        # A process for each signal has no false loops, which Verilator would have to iterate.
        output = convert(fragment, pins, build_name, self.platform, regular_comb=False)
        files = {f"{build_name}.v": output.main_source, **output.data_files}
        write_files({Path(build_dir, name): text for name, text in files.items()})
