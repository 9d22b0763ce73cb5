"""The performance counters."""

from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import In, Out

from ...spec.config import Config, log2
from ...spec.registers import COUNTERS
from ..cells.pipeline import data_register, delay, flow, stage, strobe
from ..cells.registered_ram import RegisteredRam

WORDS = 2 * len(COUNTERS)

COUNTER_WORD = StructLayout({"index": range(WORDS), "value": 32})
"""Half a counter, the low one first."""

LATENCY = 6
"""Cycles from an event to the first word on ``o`` that may hold it."""


class Counters(wiring.Component):
    """Counts the events of the running chain in a RAM, through one adder.

    Each counter gathers its events in a few flip-flops. One word of the RAM a cycle is read,
    gains its counter's gathered events, and shows on ``o`` as it is written back. ``restart``
    zeroes all counters. A ``macs`` event counts the lanes up to ``last_lane``, and an event of
    bytes counts a beat. With ``other_multipliers``, ``other_macs`` adds to ``macs`` in each cycle.
    Cost: a block RAM, the adder, and five flip-flops or so for each counter.
    """

    restart: Signal
    events: View
    last_lane: Signal
    other_macs: Signal
    o: stream.Interface

    def __init__(self, config: Config, *, other_multipliers: bool = False) -> None:
        self._config, self._others = config, other_multipliers
        super().__init__(
            {
                "restart": In(1),
                "events": In(StructLayout(dict.fromkeys(COUNTERS, 1))),
                "last_lane": In(range(config.pes)),
                **({"other_macs": In(range(config.pes + 1))} if other_multipliers else {}),
                "o": Out(flow(COUNTER_WORD)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        zero = stage(m, "zero", self.restart | ~strobe(m, "out_of_reset", 1))
        index = data_register(range(WORDS), "index")
        turn = data_register(WORDS, "turn")
        first_round = data_register(1, "first_round")
        m.d.sync += [
            turn.eq(Mux(zero, 1, turn.rotate_left(1))),
            index.eq(Mux(zero | turn[-1], 0, index + 1)),
            first_round.eq(zero | first_round & ~turn[-1]),
        ]
        events = stage(m, "happened", self.events)
        shares = [
            self._gather(m, name, events[name], turn[2 * place], zero)
            for place, name in enumerate(COUNTERS)
        ]

        m.submodules.totals = totals = RegisteredRam(32, WORDS, block=True)
        old = stage(m, "old", Mux(delay(m, "stale", first_round, 2), 0, totals.read_data))
        share = delay(m, "share", reduce(or_, shares), 2)
        adding = delay(m, "adding", index, 3)
        new = data_register(33, "new")
        m.d.sync += new.eq(old + share + (new[32] & adding[0]))
        m.d.comb += [
            totals.read_address.eq(index),
            totals.write_address.eq(stage(m, "added", adding)),
            totals.write_data.eq(new),
            totals.write.eq(1),
            self.o.valid.eq(1),
            self.o.payload.index.eq(totals.write_address),
            self.o.payload.value.eq(new),
        ]
        return m

    def _gather(self, m: Module, name: str, event: Any, turn: Any, zero: Signal) -> Any:
        """What the counter has gained, in the cycle after its ``turn``; otherwise zero."""
        config = self._config
        if name == "macs":
            gained = data_register(range((WORDS * config.pes << self._others) + 1), name)
            step = stage(m, "lanes_used", Mux(self.events.macs, self.last_lane + 1, 0))
            if self._others:
                step = step + stage(m, "others", self.other_macs)
            m.d.sync += gained.eq(Mux(zero, 0, Mux(turn, 0, gained) + step))
        else:
            gained = data_register(range(WORDS + 1), name)
            carries = Cat(gained[:bit].all() for bit in range(len(gained)))
            with m.If(zero | turn):
                m.d.sync += gained.eq(event & ~zero)
            with m.Elif(event):
                m.d.sync += gained.eq(gained ^ carries)
        share = stage(m, f"{name}_share", Mux(turn, gained, 0))
        return share << log2(config.beat_bytes) if name.startswith("bytes") else share
