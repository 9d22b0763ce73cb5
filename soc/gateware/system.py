"""The SoC that chats, less its clocks and pins: the board and the simulation share all of it.

::

    VexRiscv ──► bus ─┬─► ROM with the BIOS, SRAM
                      ├─► UART, timer, SD card's SPI
                      ├─► engine ──► AXI front end ──► crossbar ──► LiteDRAM ──► PHY
                      └─────────────────────────────────┘
"""

from typing import ClassVar

from litedram.core.controller import ControllerSettings
from litedram.frontend.wishbone import LiteDRAMWishbone2Native
from litex.build.generic_platform import GenericPlatform
from litex.soc.cores.spi import SPIMaster
from litex.soc.integration.soc import SoCRegion
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect import wishbone
from migen import Module, Record

from ...hw.boards.ddr3 import Part
from ...spec.config import Config
from ...spec.memory import DDR3_BUS_BITS, DDR3_BYTES
from ...spec.names import DEFAULT_NAME
from ..plan import BAUD, DRAM_BASE, ROM_BYTES, SRAM_BYTES
from .core import Engine
from .registered import RegisteredBus, RegisteredPort, RegisteredRefresher, register_row_hits

_CARD_START_HERTZ = 400e3


class ChatSoC(SoCCore):
    """Its Verilog instantiates the engine by name, so it is the same for every build."""

    csr_map: ClassVar = {"ctrl": 0, "uart": 1, "timer0": 2, "engine": 3}
    """Fixed, so that one firmware runs on the board and in the simulation."""

    def __init__(self, platform: GenericPlatform, hertz: float, uart: str) -> None:
        super().__init__(
            platform,
            hertz,
            cpu_type="vexriscv",
            cpu_variant="lite",  # It has no data cache, so it always sees what the engine wrote.
            integrated_rom_size=ROM_BYTES,
            integrated_sram_size=SRAM_BYTES,
            uart_name=uart,
            uart_baudrate=BAUD,
        )
        self.add_config("BIOS_NO_BUILD_TIME")

    def add_parts(self, phy: Module, card: Record) -> None:
        """``card`` has the four signals of an SD card in SPI mode."""
        hertz = self.sys_clk_freq
        # The crossbar serves one bank at a time for each port, so longer queues would gain nothing.
        settings = ControllerSettings(
            cmd_buffer_depth=2, with_auto_precharge=False, refresh_cls=RegisteredRefresher
        )
        part = Part(hertz, "1:2")
        self.add_sdram(
            phy=phy, module=part, with_soc_interconnect=False, controller_settings=settings
        )
        register_row_hits(self.sdram.controller)
        self._add_main_ram()
        Engine(self, Config(bus_bits=DDR3_BUS_BITS), DEFAULT_NAME, "engine")
        self.spisdcard = SPIMaster(card, 8, hertz, _CARD_START_HERTZ)
        self.spisdcard.add_clk_divider()
        for name, master in self.bus.masters.items():
            self.submodules += (bus := RegisteredBus(master))
            self.bus.masters[name] = bus.slave

    def _add_main_ram(self) -> None:
        """As LiteX does with no L2, but with registers before the crossbar."""
        port = RegisteredPort(self.sdram.crossbar.get_port())
        narrow, wide = wishbone.Interface(), wishbone.Interface(DDR3_BUS_BITS)
        self.bus.add_slave("main_ram", narrow, SoCRegion(DRAM_BASE, DDR3_BYTES, "rwx"))
        bus = RegisteredBus(narrow)
        converter = wishbone.Converter(bus.slave, wide)
        self.submodules += port, bus, converter, LiteDRAMWishbone2Native(wide, port.outer)
