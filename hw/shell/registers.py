"""The AXI4-Lite slave, built from the register map."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from ...spec.config import PAGE_BYTES, Config, log2
from ...spec.descriptor import DESCRIPTOR_BYTES
from ...spec.registers import ADDRESS_BITS, REGISTERS, build_registers
from ..cells import axi
from ..cells.pipeline import flow, stage, strobe
from ..cells.port import Signals
from . import counters
from .control import Command, command_signature
from .interfaces import Window, window_signature

_GROUP_WORDS = 4

REGISTER_WRITE = StructLayout({"word": ADDRESS_BITS - 2, "data": 32, "strobes": 4})


def shown_signature(names: Sequence[str]) -> wiring.Signature:
    return Signals.of(dict.fromkeys(names, Out(32)))


class Registers(wiring.Component):
    """The register map behind an AXI4-Lite slave, and the interrupt.

    One read and one write at a time, always answered OKAY. Unmapped words read zero.
    Cost: three address registers, and a two-stage multiplexer for reads.

    A unit keeps its own registers. It sees the host's writes on ``writes``, and gives the value
    of each register that ``shown`` names on the port ``unit``.
    """

    bus: Signals
    command: Command
    window: Window
    counters: stream.Interface
    irq: Signal
    writes: stream.Interface
    unit: Signals

    def __init__(self, config: Config, shown: Sequence[str] = ()) -> None:
        self._config, self._shown = config, shown
        unit = {"writes": Out(flow(REGISTER_WRITE)), "unit": In(shown_signature(shown))}
        super().__init__(
            {
                "bus": In(axi.LITE),
                "command": Out(command_signature(config)),
                "window": Out(window_signature(config)),
                "counters": In(flow(counters.COUNTER_WORD)),
                "irq": Out(1),
                **(unit if shown else {}),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, bus, command = self._config, self.bus, self.command

        # AWREADY and WREADY pulse together once both are valid; the write lands a cycle later.
        writing = strobe(m, "writing", bus.awready)
        offered = bus.awvalid & bus.wvalid & ~bus.awready & ~writing & ~bus.bvalid
        m.d.sync += [bus.awready.eq(offered), bus.bvalid.eq(writing | bus.bvalid & ~bus.bready)]
        m.d.comb += bus.wready.eq(bus.awready)
        data = stage(m, "write_data", bus.wdata, bus.awready)
        if self._shown:
            m.d.comb += [
                self.writes.valid.eq(writing),
                self.writes.payload.word.eq(stage(m, "write_word", bus.awaddr[2:], bus.awready)),
                self.writes.payload.data.eq(data),
                self.writes.payload.strobes.eq(stage(m, "write_strobes", bus.wstrb, bus.awready)),
            ]

        def written(name: str, byte: int) -> Signal:
            word = REGISTERS[name].offset // 4 + byte // 4
            hit = bus.awready & (bus.awaddr[2:] == word) & bus.wstrb[byte % 4]
            return strobe(m, f"write_{name}_{byte}", hit)

        def written_bit(name: str, field: str) -> tuple[Signal, Value]:
            low = REGISTERS[name][field].low
            return written(name, low // 8), data[low]

        def address_register(name: str, low: int, fill: int, locked: Any) -> Value:
            """Bits below ``low`` read as ``fill``, which is also the reset value of the rest."""
            upper = Signal(config.addr_bits - low, name=name, init=-fill)
            for byte in range(low // 8, -(-config.addr_bits // 8)):
                first, stop = max(low, 8 * byte), min(config.addr_bits, 8 * byte + 8)
                with m.If(written(name, byte) & ~locked):
                    m.d.sync += upper[first - low : stop - low].eq(data[first % 32 :])
            return Cat(Const(-fill, low), upper)

        page = log2(PAGE_BYTES)
        descriptor = address_register("descriptor", log2(DESCRIPTOR_BYTES), 0, Const(0))
        first = address_register("window_first", page, 0, command.running)
        last = address_register("window_last", page, 1, command.running)
        m.d.comb += [
            command.descriptor.eq(descriptor),
            self.window.first.eq(first[page:]),
            self.window.last.eq(last[page:]),
        ]
        for field in ("start", "abort"):
            m.d.sync += getattr(command, field).eq(Cat(written_bit("control", field)).all())

        enabled = Signal()
        pending = Signal()
        start_ignored = Signal()
        hit, value = written_bit("irq_enable", "done")
        with m.If(hit):
            m.d.sync += enabled.eq(value)
        cleared = Cat(written_bit("irq_status", "done")).all()
        accepted = command.start & ~command.running
        m.d.sync += [
            pending.eq((command.done | pending & ~cleared) & ~accepted),
            self.irq.eq(pending & enabled),
        ]
        with m.If(command.start):
            m.d.sync += start_ignored.eq(command.running)

        def packed(name: str, **fields: Any) -> Any:
            parts = (Value.cast(part) << REGISTERS[name][key].low for key, part in fields.items())
            return reduce(or_, parts)

        self._serve_reads(
            m,
            {
                **{name: Const(word, 32) for name, word in build_registers(config).items()},
                "status": packed(
                    "status",
                    busy=command.busy | command.start | command.done,
                    start_ignored=start_ignored,
                    fault=command.fault,
                ),
                "irq_enable": packed("irq_enable", done=enabled),
                "irq_status": packed("irq_status", done=pending),
                "descriptor": descriptor,
                "fault_address": command.fault_address,
                "window_first": first,
                "window_last": last,
                "jobs_done": command.jobs_done,
                **{name: getattr(self.unit, name) for name in self._shown},
            },
        )
        return m

    def _serve_reads(self, m: Module, values: dict[str, Any]) -> None:
        """Picks a word from each small group of registers, then ORs the groups a cycle later.

        A read of a counter waits until its word comes round.
        """
        bus = self.bus
        words: dict[int, Any] = {}
        for name, value in values.items():
            for index in range(REGISTERS[name].words):
                words[REGISTERS[name].offset // 4 + index] = value[32 * index : 32 * index + 32]

        taken = bus.arvalid & bus.arready
        index = stage(m, "read_index", bus.araddr[2:], taken)
        passing = self.counters.payload
        low, high = index[: len(passing.index)], index[len(passing.index) :]
        in_counters = high == REGISTERS["cycles"].offset // 4 >> len(low)
        no_counter = stage(m, "no_counter", ~(in_counters & (low < counters.WORDS)))

        occupied = Signal()
        picking = Signal()
        picked = picking & (no_counter | (passing.index == low))
        merging = strobe(m, "merging", picked)
        m.d.sync += [
            occupied.eq(taken | occupied & ~(bus.rvalid & bus.rready)),
            picking.eq(strobe(m, "taken", taken, counters.LATENCY - 1) | picking & ~picked),
            bus.rvalid.eq(merging | bus.rvalid & ~bus.rready),
        ]
        m.d.comb += bus.arready.eq(~occupied)

        bits = log2(_GROUP_WORDS)
        picks = [stage(m, "counter", Mux(no_counter, 0, passing.value))]
        for group in sorted({word >> bits for word in words}):
            choices = [words.get((group << bits) + i, Const(0)) for i in range(_GROUP_WORDS)]
            for place in range(bits):
                choices = [
                    Mux(index[place], *choices[i : i + 2][::-1]) for i in range(0, len(choices), 2)
                ]
            elsewhere = stage(m, f"not_group_{group}", index[bits:] != group)
            picks.append(stage(m, f"group_{group}", Mux(elsewhere, 0, choices[0])))
        m.d.comb += bus.rdata.eq(stage(m, "read_data", reduce(or_, picks), merging))
