"""The engine as a LiteX core, for any SoC that has LiteDRAM with a port of 128 bits."""

from copy import copy
from itertools import product

from amaranth.lib.wiring import Out
from litex.gen import LiteXModule
from litex.soc.integration.soc import SoC, SoCRegion
from litex.soc.interconnect import axi, stream
from litex.soc.interconnect.csr_eventmanager import EventManager, EventSourceLevel
from migen import ClockSignal, Instance, ResetSignal, Signal

from ...base.cache import cached
from ...base.errors import InputError
from ...base.files import write_text
from ...hw.boards.ddr3 import AxiFrontEnd
from ...hw.cells.axi import LITE, master_signature
from ...hw.export.design import Design
from ...spec.config import Config, log2
from ...spec.memory import DDR3_BUS_BITS, DDR3_BYTES
from ...spec.registers import ADDRESS_BITS
from .registered import RegisteredPort, RegisteredStream

_FIXED = {"size": log2(DDR3_BUS_BITS // 8), "burst": axi.BURST_INCR}
"""The engine never varies these, and the front end is smaller for knowing it."""


def add_engine(soc: SoC, design: Design, name: str = "engine") -> "Engine":
    """Gives ``soc`` the engine with its Verilog, a region and an interrupt, all called ``name``."""
    engine = Engine(soc, design.config, design.name, name)
    text, file = design.verilog(), f"{design.name}.v"
    folder = cached("litex-core", [text], lambda draft: write_text(draft / file, text))
    soc.platform.add_source(str(folder / file), copy=True)
    return engine


class Engine(LiteXModule):
    """An instance of ``module``, with its registers on the SoC's bus and its own crossbar port.

    The engine sees the DRAM where the processor does, but past its caches and past the L2.
    """

    def __init__(self, soc: SoC, config: Config, module: str, name: str) -> None:
        _check(soc, config)
        self.registers = axi.AXILiteInterface(address_width=32)
        self.ev = EventManager()
        self.ev.done = EventSourceLevel(description="The engine's interrupt.")
        self.ev.finalize()
        self.port = port = RegisteredPort(soc.sdram.crossbar.get_port())
        self.front_end = AxiFrontEnd(port.outer)
        # A write's address is accepted at the end of the front end's longest path.
        memory = copy(self.front_end.axi)
        memory.aw = stream.Endpoint(memory.aw.description)
        self.submodules += RegisteredStream(memory.aw, self.front_end.axi.aw, "addr", "len", "id")
        for channel, field in product((self.front_end.axi.aw, self.front_end.axi.ar), _FIXED):
            self.comb += getattr(channel, field).eq(_FIXED[field])
        # The reset has far to go, so it gets a cycle of its own.
        reset = Signal(reset=1, reset_less=True, name=f"{name}_reset")
        self.sync += reset.eq(ResetSignal())
        pins = {"i_clk": ClockSignal(), "i_rst": reset, "o_irq": self.ev.done.trigger}
        for prefix, signature, bus in (
            ("s_axil", LITE.flip(), self.registers),
            ("m_axi", master_signature(config), memory),
        ):
            for pin, member in signature.members.items():
                channel = pin[:2] if pin[0] == "a" else pin[0]
                field = pin[len(channel) :]
                outer = getattr(getattr(bus, channel), field, None)
                inner = Signal(member.shape, name=f"{name}_{prefix}_{pin}")
                pins[f"{'o' if member.flow == Out else 'i'}_{prefix}_{pin}"] = inner
                if outer is not None and field not in _FIXED:
                    self.comb += outer.eq(inner) if member.flow == Out else inner.eq(outer)
        self.specials += Instance(module, name=name, **pins)

        soc.add_module(name, self)
        soc.bus.add_slave(name, self.registers, SoCRegion(size=1 << ADDRESS_BITS, cached=False))
        if soc.irq.enabled:
            soc.irq.add(name, use_loc_if_exists=True)


def _check(soc: SoC, config: Config) -> None:
    if not hasattr(soc, "sdram"):
        raise InputError("the engine needs LiteDRAM: call the SoC's add_sdram first")
    port_bits, region = soc.sdram.crossbar.controller.data_width, soc.bus.regions["main_ram"]
    if not port_bits == config.bus_bits == DDR3_BUS_BITS:
        raise InputError(
            f"the engine's bus has {config.bus_bits} bits and LiteDRAM's port has {port_bits}. "
            f"Both must have {DDR3_BUS_BITS}: LiteX's width converters are not known to be right"
        )
    end = region.origin + region.size
    if region.size > DDR3_BYTES or region.origin % DDR3_BYTES or end > 1 << config.addr_bits:
        raise InputError(
            f"main_ram runs from {region.origin:#x} to {end:#x}. It must start at a multiple of "
            f"{DDR3_BYTES:#x}, be no larger, and lie within --addr-bits {config.addr_bits}"
        )
