"""Cuts each step on dense rows into passes, one for each cycle of the multipliers."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import In, Out

from ....spec.config import Config
from ....spec.fused import most_limbs
from ....spec.tiling import RECURRENCE
from ...cells.pipeline import data_register, flow, send, stage, strobe
from ..interfaces import STEP, Part, last_chunk, last_part, spreads
from .row_buffer import MOVE


def pass_layout(config: Config) -> StructLayout:
    """One part of the products of one chunk. The parts come highest first."""
    return StructLayout(
        {
            "part": range(most_limbs(config)),
            "ends_row": 1,  # The chunk is the row's last.
            "ends_step": 1,
        }
    )


class Sequencer(Part):
    """Starts a step once its rows are whole, and gives a pass for each part of each chunk.

    ``step`` is the step of the pass on ``o``. An empty step has its passes too, but reads no row.
    A step takes at least ``RECURRENCE`` cycles, so no sum of a lane is used again too soon. The
    lanes hold the sums of two fibers, and a third waits until one is ``drained``. No pass is made
    while ``runs`` is low.

    Rate: a pass a cycle. Cost: a register for the step, and three counters.
    """

    i: stream.Interface
    runs: Signal
    drained: Signal
    has_left: Signal
    has_right: Signal
    left: View
    right: View
    o: stream.Interface
    step: View

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "i": In(stream.Signature(STEP)),
                "runs": In(1),
                "drained": In(1),
                "has_left": In(1),
                "has_right": In(1),
                "left": Out(MOVE),
                "right": Out(MOVE),
                "o": Out(flow(pass_layout(config))),
                "step": Out(STEP),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job, offered = self.config, self.job, self.i.payload
        top, chunks = stage(m, "last_part", last_part(job)), last_chunk(config, job)
        one_chunk = stage(m, "one_chunk", chunks == 0)

        active = Signal()
        due = Signal()
        part = data_register(len(top), "part")
        chunks_left = data_register(len(chunks), "chunks_left")
        ends_chunk, ends_row = data_register(1, "ends_chunk"), data_register(1, "ends_row")
        ends_step = ends_chunk & ends_row
        passes = self.runs & active
        starts = self.runs & due & (~active | ends_step)
        with m.If(self.runs):
            with m.If(~active | ends_step):
                m.d.sync += [
                    active.eq(due),
                    part.eq(top),
                    chunks_left.eq(chunks),
                    ends_chunk.eq(top == 0),
                    ends_row.eq(one_chunk),
                ]
            with m.Elif(ends_chunk):
                m.d.sync += [
                    part.eq(top),
                    chunks_left.eq(chunks_left - 1),
                    ends_chunk.eq(top == 0),
                    ends_row.eq(chunks_left == 1),
                ]
            with m.Else():
                m.d.sync += [part.eq(part - 1), ends_chunk.eq(part == 1)]
        send(m, self.o, passes, part=part, ends_row=ends_row, ends_step=ends_step)

        # The step is taken a cycle after its start. The pause lets the next one's checks settle.
        m.d.sync += self.i.ready.eq(starts)
        m.d.comb += self.step.eq(stage(m, "step", offered, self.i.ready))
        rested = Signal(RECURRENCE - 2)
        may_start = self._may_start(m)
        with m.If(self.runs):
            m.d.sync += [
                rested.eq(Mux(starts, 0, Cat(1, rested))),
                due.eq(~starts & rested[-1] & may_start),
            ]

        empty = stage(m, "empty", offered.empty, self.runs & (~active | ends_step))
        reads, moves_on = starts & ~offered.empty, passes & ends_chunk & ~ends_row & ~empty
        m.d.sync += [
            self.left.to_next_row.eq(reads & offered.new_left),
            self.left.to_same_row.eq(reads & ~offered.new_left),
            self.left.to_next_chunk.eq(moves_on),
            self.right.to_next_row.eq(reads),
            self.right.to_next_chunk.eq(moves_on),
        ]
        return m

    def _may_start(self, m: Module) -> Any:
        offered = self.i.payload
        undrained = Signal(2)
        in_lanes = stage(m, "spreads", spreads(self.job))
        fills = strobe(m, "fills", self.i.ready & offered.ends_fiber & in_lanes)
        with m.If(fills != self.drained):
            m.d.sync += undrained.eq(undrained + Cat(1, self.drained).as_signed())
        has_rows = self.has_right & (self.has_left | ~offered.new_left)
        return self.i.valid & (has_rows | offered.empty) & ~undrained[1]
