"""The block diagram of the dense mode."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import stream
from amaranth.lib.data import View
from amaranth.lib.wiring import In, Out, connect, flipped

from ....spec.algebra import workspace_lanes
from ....spec.config import Config, log2
from ...cells.multiplier import LATENCY, multiply
from ...cells.pipeline import flow, stage
from ...lanes.interfaces import drain_step_layout
from ..interfaces import ROW_ITEM, STEP, TERM, Part, has_left, products_layout, spreads
from .dot import Dot
from .drain import RowDrain
from .row_buffer import RowBuffer
from .sequencer import Sequencer
from .spreader import Spreader, row_multiply_layout


class DenseRows(Part):
    """Runs the steps whose fibers are dense rows, a chunk of columns a cycle.

    ::

        left  ─► row buffer ─┐                ┌► spreader ─► lanes ─► drain ─► terms
        steps ─► sequencer   ├► multipliers ──┤
        right ─► row buffer ─┘                └► dot ─► dots

    The multipliers make ``left * right``, or pass *right* if the job has no *left*. The step's
    factor always meets that product in a lane. ``macs`` counts the products of each cycle.

    Cost: a DSP for each lane in use, besides the blocks'.
    """

    steps: stream.Interface
    left: stream.Interface
    left_room: Signal
    right: stream.Interface
    right_room: Signal
    multiplies: stream.Interface
    drain: stream.Interface
    sum: Signal
    terms: stream.Interface
    terms_room: Signal
    dots: stream.Interface
    weight: Signal
    dots_room: Signal
    macs: Signal
    overfull: Signal

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "steps": In(stream.Signature(STEP)),
                "left": In(flow(ROW_ITEM)),
                "left_room": Out(1),
                "right": In(flow(ROW_ITEM)),
                "right_room": Out(1),
                "multiplies": Out(flow(row_multiply_layout(config))),
                "drain": Out(flow(drain_step_layout(config))),
                "sum": In(signed(config.accumulator_bits)),
                "terms": Out(flow(TERM)),
                "terms_room": In(1),
                "dots": Out(flow(TERM)),
                "weight": Out(signed(config.weight_bits)),
                "dots_room": In(1),
                "macs": Out(range(workspace_lanes(config) + 1)),
                "overfull": Out(1),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self.config
        m.submodules.left = left = RowBuffer(config)
        m.submodules.right = right = RowBuffer(config)
        sequencer = self.add(m, "sequencer", Sequencer(config))
        # A move comes a cycle before its pass, and the multipliers have a register on each side.
        latency = left.latency - 1 + LATENCY + 2
        m.submodules.dot = dot = Dot(config, latency)
        spreader = self.add(m, "spreader", Spreader(config, latency))
        drain = self.add(m, "drain", RowDrain(config, latency + 3))

        connect(m, flipped(self.steps), sequencer.i)
        connect(m, flipped(self.left), left.i)
        connect(m, flipped(self.right), right.i)
        connect(m, spreader.o, flipped(self.multiplies))
        connect(m, spreader.filled, drain.filled)
        connect(m, drain.lanes, flipped(self.drain))
        connect(m, drain.o, flipped(self.terms))
        connect(m, dot.o, flipped(self.dots))
        products = self._multiply(m, left.chunk, right.chunk)
        in_lanes = stage(m, "spreads", spreads(self.job))
        for block, chosen in ((spreader, in_lanes), (dot, ~in_lanes)):
            m.d.comb += [
                block.i.valid.eq(sequencer.o.valid & chosen),
                block.i.payload.eq(sequencer.o.payload),
                block.step.eq(sequencer.step),
                block.products.eq(products),
            ]
        m.d.comb += [
            self.left_room.eq(left.room),
            self.right_room.eq(right.room),
            sequencer.has_left.eq(left.has_row),
            sequencer.has_right.eq(right.has_row),
            sequencer.drained.eq(drain.drained),
            left.move.eq(sequencer.left),
            right.move.eq(sequencer.right),
            drain.sum.eq(self.sum),
            drain.o_room.eq(self.terms_room),
            dot.o_room.eq(self.dots_room),
            self.weight.eq(dot.weight),
            self.overfull.eq(spreader.overfull | dot.overfull),
        ]
        m.d.sync += sequencer.runs.eq(dot.room & ~drain.takes)
        self._count(m, sequencer)
        return m

    def _multiply(self, m: Module, left: View, right: View) -> View:
        products = Signal(products_layout(self.config))
        both = stage(m, "both", has_left(self.job))
        for lane in range(workspace_lanes(self.config)):
            a = stage(m, f"left_{lane}", Mux(both, left[lane], 1)[: self.config.weight_bits])
            b = stage(m, f"right_{lane}", right[lane])
            product = multiply(m, f"multiplier_{lane}", a.as_signed(), b)
            m.d.comb += products[lane].eq(stage(m, f"product_{lane}", product))
        return products

    def _count(self, m: Module, sequencer: Sequencer) -> None:
        """Counts each product of two columns once, with the last of its passes."""
        item, lanes = sequencer.o.payload, workspace_lanes(self.config)
        counts = sequencer.o.valid & ~sequencer.step.empty & (item.part == 0) & has_left(self.job)
        columns = Mux(item.ends_row, self.job.last_coordinate[: log2(lanes)] + 1, lanes)
        m.d.sync += self.macs.eq(Mux(counts, columns, 0))
