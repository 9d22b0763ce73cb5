"""The performance counters."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..spec.config import Config, log2
from ..spec.registers import COUNTERS
from .feeder import STALLS
from .pipeline import stage, strobe

VALUES = wiring.Signature({name: Out(bits) for name, (bits, _) in COUNTERS.items()})


class Counters(wiring.Component):
    """Counts events of the running chain. ``restart`` zeroes everything."""

    restart: Signal
    timing: Signal
    multiplying: Signal
    last_lane: Signal
    read_beat: Signal
    write_beat: Signal
    stalls: Any
    values: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "restart": In(1),
                "timing": In(1),
                "multiplying": In(1),
                "last_lane": In(range(config.pes)),
                "read_beat": In(1),
                "write_beat": In(1),
                "stalls": In(STALLS),
                "values": Out(VALUES),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        zero = stage(m, "zero", self.restart | ~strobe(m, "out_of_reset", 1))

        def count(name: str, event: Any, last: Any = 0, unit_bits: int = 0) -> None:
            value = getattr(self.values, name)
            total = Signal(len(value) - unit_bits, name=name, reset_less=True)
            happened = strobe(m, f"{name}_event", event)
            with m.If(zero | happened):
                m.d.sync += total.eq(Mux(zero, 0, total + last + 1))
            m.d.comb += value.eq(total << unit_bits)

        beat_bits = log2(self._config.beat_bytes)
        count("cycles", self.timing)
        count("macs", self.multiplying, last=stage(m, "last_lane_used", self.last_lane))
        count("bytes_read", self.read_beat, unit_bits=beat_bits)
        count("bytes_written", self.write_beat, unit_bits=beat_bits)
        for name, _ in STALLS:
            count(f"stall_{name}", self.stalls[name] & self.timing)
        return m
