"""Takes a finished row of the result out of the lanes."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....spec.algebra import VALUE_BITS, workspace_lanes
from ....spec.config import Config, log2
from ....spec.fused import LIMBED_BITS
from ....spec.tiling import RECURRENCE
from ...cells.pipeline import delay, flow, send, stage, strobe
from ...cells.ram import Ram
from ...lanes.interfaces import drain_step_layout
from ..interfaces import COLUMN_BITS, TERM, Part, has_left, last_chunk, last_part, sum_latency


class RowDrain(Part):
    """Drains one half of the slots along the lanes' chain, while the other half computes.

    The parts of a column come highest first, a slot apart, and Horner's rule joins them. A take
    needs the lanes' RAMs, so ``takes`` tells the sequencer to leave a gap, and the step on
    ``lanes`` comes ``latency`` cycles later, as that gap does.

    Rate: a sum a cycle. Cost: an adder, and a RAM in LUTs with an unfinished value for each lane.
    """

    filled: stream.Interface
    takes: Signal
    drained: Signal
    lanes: stream.Interface
    sum: Signal
    o: stream.Interface
    o_room: Signal

    def __init__(self, config: Config, latency: int) -> None:
        self._latency = latency
        self._round = max(workspace_lanes(config), RECURRENCE)
        super().__init__(
            config,
            {
                "filled": In(flow(1)),
                "takes": Out(1),
                "drained": Out(1),
                "lanes": Out(flow(drain_step_layout(config))),
                "sum": In(signed(config.accumulator_bits)),
                "o": Out(flow(TERM)),
                "o_room": In(1),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job, lanes = self.config, self.job, workspace_lanes(self.config)
        top = stage(m, "last_part", last_part(job))
        active = Signal()
        bank = Signal()
        lane = Signal(range(self._round))
        slot = Signal(log2(config.tile_slots))
        parts_done = Signal(len(top))
        chunk = Signal(len(last_chunk(config, job)))
        ends_chunk = parts_done == top
        ends_row = stage(m, "ends_row", chunk == last_chunk(config, job))

        # A round drains one slot. The next fiber starts two cycles after the last round.
        steps = active & strobe(m, "room", self.o_room)
        ends_round = steps & lane.all()
        ends_fiber = ends_round & stage(m, "last_round", ends_chunk & ends_row)
        waiting = Signal(2)
        job_is_filled = Signal()
        with m.If(self.filled.valid):
            m.d.sync += job_is_filled.eq(self.filled.payload)
        with m.If(self.filled.valid != self.drained):
            m.d.sync += waiting.eq(waiting + Cat(1, self.drained).as_signed())
        m.d.sync += [
            self.drained.eq(ends_fiber),
            active.eq(waiting.any() & ~ends_fiber & ~self.drained),
        ]
        with m.If(steps):
            m.d.sync += lane.eq(lane + 1)
        with m.If(self.drained):
            m.d.sync += [bank.eq(~bank), slot.eq(0), chunk.eq(0)]
        with m.If(ends_round):
            m.d.sync += [
                slot.eq(slot + 1),
                parts_done.eq(Mux(ends_chunk, 0, parts_done + 1)),
                chunk.eq(chunk + ends_chunk),
            ]

        latency, step = self._latency, self.lanes.payload
        m.d.comb += [
            self.takes.eq(steps & (lane == 0)),
            self.lanes.valid.eq(strobe(m, "steps", steps, latency)),
            step.take.eq(delay(m, "take", lane == 0, latency)),
            step.slot.eq(delay(m, "slot", Cat(slot, bank), latency)),
        ]
        # Lane 0 has a column in every chunk, so it does not matter that ``ends_row`` lags there.
        last_lane = Mux(ends_row, job.last_coordinate[: log2(lanes)], lanes - 1)
        flags = {
            "highest": parts_done == 0,
            "whole": ends_chunk & (lane <= last_lane),
            "ends_fiber": ends_fiber,
            "ends_job": ends_fiber & job_is_filled & ~waiting[1],
        }
        soon = latency + sum_latency(config) - 1
        late = {name: delay(m, name, flag, soon) for name, flag in flags.items()}
        self._join_parts(m, strobe(m, "comes", self.lanes.valid, soon - latency), late)
        return m

    def _join_parts(self, m: Module, comes: Signal, flags: dict[str, Signal]) -> None:
        """Makes the terms. ``comes`` and the ``flags`` are a cycle ahead of their sum."""
        config, job = self.config, self.job
        shifts = max(LIMBED_BITS - config.act_bits, config.weight_bits)
        bits = min(VALUE_BITS, config.accumulator_bits + shifts + 1)
        lane = Signal(range(self._round))
        with m.If(comes):
            m.d.sync += lane.eq(lane + 1)
        m.submodules.unfinished = unfinished = Ram(bits, self._round)
        earlier = unfinished.read_data << config.act_bits
        if config.weight_bits != config.act_bits:
            halves = stage(m, "has_left", has_left(job))
            earlier = Mux(halves, unfinished.read_data << config.weight_bits, earlier)
        earlier = stage(m, "earlier", Mux(stage(m, "starts", flags["highest"]), 0, earlier)[:bits])
        total = stage(m, "total", (earlier + stage(m, "sum", self.sum))[:bits].as_signed())
        added = strobe(m, "added", comes, 3)
        m.d.comb += [
            unfinished.read_address.eq(lane),
            unfinished.write_address.eq(delay(m, "lane", lane, 3)),
            unfinished.write_data.eq(total),
            unfinished.write.eq(added),
        ]

        whole, ends_fiber, ends_job = (
            delay(m, f"added_{name}", flags[name], 3)
            for name in ("whole", "ends_fiber", "ends_job")
        )
        column = Signal(COLUMN_BITS)
        with m.If(added):
            m.d.sync += column.eq(Mux(ends_fiber, 0, column + whole))
        # A dense result keeps its zeros, and is one fiber to the writer.
        dense = stage(m, "dense", job.result_dense)
        present, ends_fiber = whole & (dense | total.any()), Mux(dense, ends_job, ends_fiber)
        send(
            m,
            self.o,
            added & (present | ends_fiber),
            present=present,
            coordinate=column,
            value=total,
            ends_fiber=ends_fiber,
            ends_job=ends_job,
        )
