"""Empties one half of the accumulators while the other computes."""

from typing import Any

from amaranth import Cat, Module, Mux, ResetInserter, Signal, signed
from amaranth.lib import stream
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from ..spec.config import PARAMETER_BYTES, Config, log2, next_power_of_two
from ..spec.descriptor import Output
from .beat_buffer import BeatBuffer
from .interfaces import (
    RESULT_FLAGS,
    STRIP,
    Block,
    beat_address_bits,
    reader_signature,
    result_layout,
    strip_last_slot,
)
from .lanes import drain_step_layout
from .pipeline import data_register, delay, flow, loop, send, settled, stage, strobe, times
from .tiles import last_token_of

PARAMETERS = StructLayout({"bias": signed(32), "scale": signed(16), "shift": 6})


class Drain(Block):
    """Gives a finished strip's sums in the order token, slot, lane: one a cycle.

    If the job requantises, it first reads the strip's parameters, once for all tokens, and gives
    each sum's on ``parameters``. A sum wider than the bus takes two cycles.
    """

    strips: stream.Interface
    drained: Signal
    steps: stream.Interface
    sum: Signal
    reader: Any
    o: stream.Interface
    parameters: Any
    room: Signal

    def __init__(self, config: Config, *, latency: int) -> None:
        """``latency`` is the cycles from ``steps`` to ``sum``."""
        self._latency = latency
        super().__init__(
            config,
            {
                "strips": In(stream.Signature(STRIP)),
                "drained": Out(1),
                "steps": Out(flow(drain_step_layout(config))),
                "sum": In(signed(config.accumulator_bits)),
                "reader": Out(reader_signature(config)),
                "o": Out(flow(result_layout(config.accumulator_bits))),
                "parameters": Out(PARAMETERS),
                "room": In(1),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job = self.config, self.job
        requantising = stage(m, "requantising", job.output != Output.SUMS)
        strip = stage(m, "strip", self.strips.payload, self.strips.ready)
        last_slot = stage(m, "last_slot", strip_last_slot(job, strip.last_strip))

        # Rows are counted a step ahead of the lanes.
        next_row = Signal()
        _, ends_run = loop(m, "slot", last_slot, next_row)
        _, last_token = loop(m, "token", last_token_of(job, strip.last_tile), next_row & ends_run)
        row = Signal(range(config.tile_slots))
        half = Signal()
        counting = Signal()
        row_ready = settled(m, "quiet", next_row | ~counting, 2)

        active = Signal()
        final = data_register(1, "final")
        lanes_left = data_register(range(config.pes), "lanes_left")
        step = Signal()
        go = Signal()
        wide = (config.sum_bytes > config.beat_bytes) & ~requantising
        m.d.sync += go.eq(self.room & ~(wide & go))
        m.d.comb += [
            step.eq(active & go),
            next_row.eq(row_ready & (~active | final & go)),
        ]
        take = data_register(1, "take")
        with m.If(next_row):
            last_lane = Mux(ends_run & strip.last_strip, job.tail_last_lane, config.pes - 1)
            m.d.sync += [
                active.eq(1),
                take.eq(1),
                lanes_left.eq(last_lane),
                final.eq(last_lane == 0),
                row.eq(Mux(ends_run & last_token, 0, row + 1)),
            ]
        with m.Elif(step):
            m.d.sync += [
                active.eq(~final),
                take.eq(0),
                lanes_left.eq(lanes_left - 1),
                final.eq(lanes_left == 1),
            ]
        slot = stage(m, "row", Cat(row, half), next_row)
        row_ends_run = stage(m, "row_ends_run", ends_run, next_row)
        row_ends_strip = stage(m, "row_ends_strip", ends_run & last_token, next_row)
        send(m, self.steps, step, take=take, slot=slot)

        flags = {
            "ends_run": final & row_ends_run,
            "ends_strip": final & row_ends_strip,
            "last_strip": strip.last_strip,
            "ends_job": final & row_ends_strip & strip.last_strip & strip.last_tile,
        }
        latency = self._latency + 1
        m.d.comb += [
            self.o.valid.eq(strobe(m, "valid", step, latency)),
            self.o.payload.value.eq(self.sum),
            *(
                self.o.payload[name].eq(delay(m, name, flags[name], latency))
                for name in RESULT_FLAGS
            ),
        ]

        asking = Signal()
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.strips.ready.eq(1)
                with m.If(self.strips.valid):
                    m.next = "prepare"
            with m.State("prepare"):
                m.d.comb += asking.eq(requantising)
                with m.If(requantising):
                    m.next = "await_parameters"
                with m.Else():
                    m.next = "count"
            with m.State("await_parameters"):
                with m.If(self.reader.beats.valid & self.reader.beats.payload.last):
                    m.next = "count"
            with m.State("count"):
                m.d.comb += counting.eq(1)
                with m.If(next_row & ends_run & last_token):
                    m.next = "finish"
            with m.State("finish"):
                with m.If(~active):
                    m.d.sync += half.eq(~half)
                    m.d.comb += self.drained.eq(1)
                    m.next = "idle"
        self._fetch_parameters(m, asking, last_slot, strip.last_strip)
        self._read_parameters(m, asking, step, final, row_ends_run)
        return m

    def _fetch_parameters(self, m: Module, asking: Any, last_slot: Any, last_strip: Any) -> None:
        config, request = self.config, self.reader.request
        row_beats = config.parameter_row_beats
        address = data_register(beat_address_bits(config), "parameter_address")
        last_beat = times(last_slot, row_beats) + (row_beats - 1)
        m.d.comb += [
            request.payload.address.eq(address),
            request.payload.last_beat.eq(stage(m, "parameter_last_beat", last_beat)),
        ]
        asked = strobe(m, "asked", asking)
        m.d.sync += request.valid.eq(asked | request.valid & ~request.ready)
        accepted = strobe(m, "accepted", request.valid & request.ready)
        with m.If(~strobe(m, "running", 1) | accepted & last_strip):
            m.d.sync += address.eq(self.job.parameter_address[log2(config.beat_bytes) :])
        with m.Elif(accepted):
            m.d.sync += address.eq(address + request.payload.last_beat + 1)

    def _read_parameters(
        self, m: Module, asking: Any, step: Any, final: Any, ends_run: Any
    ) -> None:
        config, beats = self.config, self.reader.beats
        per_word = max(1, config.beat_bytes // PARAMETER_BYTES)
        words = config.max_requantise_slots * -(-config.pes // per_word)
        buffer = BeatBuffer(
            beat_bits=config.bus_bits,
            item_bits=8 * PARAMETER_BYTES,
            words=max(2, next_power_of_two(words)),
        )
        m.submodules.parameter_buffer = ResetInserter(strobe(m, "rewinding", asking))(buffer)
        index = Signal.like(buffer.index)
        padding = Mux(final, per_word - 1, 0) if config.pes % per_word else 0
        with m.If(step):
            m.d.sync += index.eq(Mux(final & ends_run, 0, (index | padding) + 1))
        m.d.comb += [
            buffer.write.eq(beats.valid),
            buffer.beat.eq(beats.payload.data),
            buffer.index.eq(delay(m, "index", index, self._latency + 1 - buffer.latency)),
            self.parameters.eq(buffer.item),
        ]
