"""Holds the weight ring and drives the lanes from it."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import In, Out

from ....spec.config import log2
from ....spec.tiling import RECURRENCE
from ...cells.beat_buffer import BeatBuffer
from ...cells.pipeline import data_register, delay, flow, stage, strobe
from ...lanes.interfaces import drain_step_layout, multiply_layout
from ..interfaces import STRIP, Block
from .format import WeightFormat

STALLS = StructLayout({"activations": 1, "weights": 1, "output": 1, "hazard": 1})
"""Why the lanes multiply nothing in this cycle. At most one is high."""


class Feeder(Block):
    """Holds the weight ring, and gives the lanes a survivor and one row of its fiber each cycle.

    Survivors follow each other with no gap. Each takes at least ``RECURRENCE`` cycles, so that
    a sum is written before it is read again. Strips alternate between the halves of the
    accumulators: ``strips`` hands a full half to the drain, and ``drained`` gives one back. A
    drain step that takes a row of sums steals that cycle. Cost: the ring's block RAMs, and
    counters for the row, the slot and the cycles left.

    Survivors A and B, with four rows each, a stolen cycle, and a ``latency`` of 2::

        cycle            0   1   2   3   4   5   6   7   8   9   10  11  12
        survivors        A   A   A   B   B   B   B
        armed            .   1   .   .   1   1   .
        start            .   A   .   .   .   B   .
        survivors.ready  .   .   1   .   .   .   1
        drain_in (take)  .   .   .   .   .   .   .   1
        row read         .   .   A0  A1  A2  A3  B0  .   B1  B2  B3
        o                .   .   .   .   A0  A1  A2  A3  B0  .   B1  B2  B3
        drain_out        .   .   .   .   .   .   .   .   .   1
    """

    survivors: stream.Interface
    beats: stream.Interface
    released: Signal
    strips: stream.Interface
    drained: Signal
    drain_in: stream.Interface
    drain_out: stream.Interface
    o: stream.Interface
    codes: View
    stalls: View
    reading: View
    landed: stream.Interface

    def __init__(self, weights: WeightFormat) -> None:
        self._weights, config = weights, weights.config
        self._ring = BeatBuffer(
            beat_bits=weights.ring_beat_layout["data"].width,
            item_bits=8 * config.row_bytes // config.weight_bits * weights.entry_bits,
            words=config.ring_words,
            laps=2 * weights.ring_scale,
        )
        self.latency = self._ring.latency
        own = {"reading": Out(weights.reading_layout), "landed": In(flow(weights.position_bits))}
        super().__init__(
            config,
            {
                "survivors": In(stream.Signature(weights.survivor_layout)),
                "beats": In(flow(weights.ring_beat_layout)),
                "released": Out(weights.position_bits),
                "strips": Out(stream.Signature(STRIP)),
                "drained": In(1),
                "drain_in": In(flow(drain_step_layout(config))),
                "drain_out": Out(flow(drain_step_layout(config))),
                "o": Out(flow(multiply_layout(config))),
                "codes": Out(weights.row_codes_layout),
                "stalls": Out(STALLS),
                **({} if weights.reading_lag is None else own),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job, weights, head = self.config, self.job, self._weights, self.survivors.payload
        m.submodules.ring = ring = self._ring
        m.d.comb += [ring.write.eq(self.beats.valid), ring.beat.eq(self.beats.payload.data)]
        landed = Signal.like(ring.written)
        with m.If(strobe(m, "fiber_ended", self.beats.valid & self.beats.payload.last)):
            m.d.sync += landed.eq(ring.written)

        # `armed` says a cycle ahead that the next survivor can start. It is popped a cycle after.
        start = Signal()
        popping = strobe(m, "popping", start)
        waiting = self.survivors.valid & ~popping
        starved = head.fresh & (head.position[log2(config.rows_per_word) :] == landed)
        halves_full = Signal(2)  # a one for each half of the accumulators that is full
        armed = strobe(m, "armed", waiting & ~starved & ~halves_full[1] & ~start)
        m.d.comb += self.survivors.ready.eq(popping)
        closes = start & head.ends_strip
        with m.If(closes != self.drained):
            m.d.sync += halves_full.eq(Mux(closes, Cat(1, halves_full), halves_full >> 1))

        stolen = self.drain_in.valid & self.drain_in.payload.take
        current = stage(m, "current", head, start)
        row = data_register(weights.position_bits - 1, "row")
        slot = data_register(len(head.slot), "slot")
        last_cycle = weights.last_cycle(m, job, head)
        cycles_left = data_register(len(last_cycle), "cycles_left")
        final = data_register(1, "final")
        active = Signal()
        half = Signal()
        cooling = Signal(RECURRENCE - 1)
        m.d.comb += start.eq(armed & ~stolen & (~active | final) & ~cooling[0])
        # Rows are released only once the current fiber has been read: the bus could overtake it.
        with m.If(self.survivors.valid & head.releases & (~active | final)):
            m.d.sync += self.released.eq(head.position)
        finishes = active & final & ~stolen
        with m.If(start):
            m.d.sync += [
                active.eq(1),
                cooling.eq(-1),
                row.eq(head.position),
                slot.eq(head.slot),
                cycles_left.eq(last_cycle),
                final.eq((last_cycle == 0) | ~head.keep),
            ]
        with m.Elif(~stolen):
            m.d.sync += [
                active.eq(active & ~final),
                cooling.eq(cooling >> 1),
                row.eq(row + 1),
                slot.eq(slot + weights.slot_step(job)),
                cycles_left.eq(cycles_left - 1),
                final.eq(cycles_left == 1),
            ]

        if weights.reading_lag is not None:
            reading = delay(m, "reading", Cat(row, current), self.latency + weights.reading_lag)
            m.d.comb += self.reading.eq(reading)
            with m.If(self.landed.valid):
                m.d.sync += landed.eq(self.landed.payload[log2(config.rows_per_word) :])

        hands_over = finishes & current.ends_strip
        with m.If(hands_over):
            m.d.sync += half.eq(~half)
        m.d.sync += self.strips.valid.eq(hands_over | self.strips.valid & ~self.strips.ready)
        for name, _ in STRIP:
            m.d.comb += self.strips.payload[name].eq(stage(m, name, current[name], hands_over))

        resting = active & weights.rests(current, cycles_left)
        multiplying = active & current.keep & ~stolen & ~resting
        command, latency = self.o.payload, self.latency
        entries = [ring.item.word_select(lane, weights.entry_bits) for lane in range(config.pes)]
        if weights.code_bits:
            first_row = Signal()
            m.d.sync += first_row.eq(start | first_row & stolen)
            m.d.comb += [
                self.codes.codes.eq(Cat(entry[config.weight_bits :] for entry in entries)),
                self.codes.first_row.eq(delay(m, "first_row", first_row, latency)),
                self.codes.last_strip.eq(delay(m, "in_last_strip", current.last_strip, latency)),
            ]
        m.d.comb += [
            ring.index.eq(row),
            self.o.valid.eq(strobe(m, "multiplying", multiplying, latency)),
            command.activation.eq(delay(m, "activation", current.value, latency)),
            command.weights.eq(Cat(entry[: config.weight_bits] for entry in entries)),
            command.slot.eq(delay(m, "slot", Cat(slot, half), latency)),
            command.last_lane.eq(
                Mux(
                    delay(m, "ragged", final & current.last_strip, latency),
                    job.tail_last_lane,
                    config.pes - 1,
                )
            ),
            self.drain_out.valid.eq(strobe(m, "draining", self.drain_in.valid, latency)),
            self.drain_out.payload.eq(delay(m, "drain_step", self.drain_in.payload, latency)),
        ]

        ended = Signal()
        with m.If(hands_over & current.last_strip & current.last_tile):
            m.d.sync += ended.eq(1)
        running = strobe(m, "running", 1)
        cooled = strobe(m, "cooled", cooling[0])
        causes = {
            "output": stolen | ended | halves_full[1] & ~active,
            "hazard": (cooling[0] | cooled | resting) & current.keep,
            "weights": strobe(m, "starved", waiting & starved, 2),
            "activations": 1,
        }
        unexplained = running & ~multiplying
        for name, cause in causes.items():
            m.d.sync += self.stalls[name].eq(unexplained & cause)
            unexplained &= cause == 0
        return m
