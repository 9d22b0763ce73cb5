"""The algebra unit's block diagram."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out, connect, flipped

from ...spec.algebra import ALGEBRA, OPERANDS, Combine, Target, workspace_lanes
from ...spec.config import Config
from ...spec.fused import FUSED, Form
from ..cells.pipeline import send, stage
from ..cells.port import Signals
from ..lanes.interfaces import LanePort, LaneUse, lane_signature
from ..shell.interfaces import (
    BurstReader,
    Window,
    Writer,
    burst_reader_signature,
    fault_signature,
    window_signature,
    writer_signature,
)
from ..shell.socket import Datapath, Socket
from .fused.rows import DenseRows
from .interfaces import (
    ARRAYS,
    COLUMN_BITS,
    EITHER_JOB,
    Part,
    has_left,
    has_rows,
    is_fused,
    skips,
    spreads,
)
from .limbs import Limbs
from .merger import Merger
from .operands import Operands
from .reducer import Reducer
from .workspace import Workspace
from .writer import LevelWriter

_LANE_USE = LaneUse(singly=True)


def _sums(job: Signals) -> Value:
    return job.combine.matches(Combine.ADD, Combine.SUBTRACT)


class AlgebraDatapath(Datapath):
    """Attaches the unit to the shell."""

    kind = EITHER_JOB

    def broken_rules(self, job: Signals) -> list[Value]:
        only_fused = {field.name for field in FUSED.fields} - {f.name for f in ALGEBRA.fields}
        fused = is_fused(job)
        return [
            job.target > max(Target),
            _sums(job) & (job.scatter | fused),
            ~fused & Cat(getattr(job, name) for name in sorted(only_fused)).any(),
            fused & job.right_dense,
            job.form > max(Form),
            skips(job) & ~has_left(job),
            has_rows(job) & job.last_coordinate[COLUMN_BITS:].any(),
            Mux(spreads(job), job.scatter, job.result_dense),
            job.last_limb.any() & (has_left(job) | ~spreads(job)),
            fused & has_left(job) & ~job.listed & (job.leader_last_fiber > job.left_last_fiber),
        ]

    def attach(self, socket: Socket) -> None:
        unit = socket.add("algebra", Algebra(self.config))
        socket.read_bursts(unit.reader, unit.window)
        connect(socket.m, unit.lanes, socket.use_lanes(_LANE_USE))
        connect(socket.m, unit.writer, socket.writer)
        for fault in unit.faults:
            socket.fault(fault)
        socket.overfull(unit.overfull)
        socket.count_multiplies(unit.macs)


class Algebra(Part):
    """Multiplies and adds sparse tensors, as ``spec.algebra`` and ``spec.fused`` state.

    ::

                  ┌► merger ─────┬► limbs ─► workspace ─┬► reducer ─┬► writer
        operands ─┤     └────────│────── sums ──▲─│─────┘           │
                  │              │ dots        lanes                │
                  └► dense rows ─┴──────────────▲─▼── rows ─────────┘
    """

    reader: BurstReader
    window: Window
    lanes: LanePort
    writer: Writer
    faults: list[stream.Interface]
    overfull: Signal
    macs: Signal

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "reader": Out(burst_reader_signature(config, len(ARRAYS))),
                "window": In(window_signature(config)),
                "lanes": Out(lane_signature(config, _LANE_USE)),
                "writer": Out(writer_signature(config)),
                "faults": Out(fault_signature(config)).array(len(OPERANDS)),
                "overfull": Out(1),
                "macs": Out(range(workspace_lanes(config) + 1)),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job = self.config, self.job
        operands = self.add(m, "operands", Operands(config))
        merger = self.add(m, "merger", Merger(config))
        rows = self.add(m, "rows", DenseRows(config))
        limbs = self.add(m, "limbs", Limbs(config))
        workspace = self.add(m, "workspace", Workspace(config))
        reducer = self.add(m, "reducer", Reducer())
        writer = self.add(m, "writer", LevelWriter(config))

        # From memory to the blocks that make terms.
        connect(m, flipped(self.window), operands.window)
        connect(m, operands.reader, flipped(self.reader))
        for own, fault in zip(operands.faults, self.faults, strict=True):
            connect(m, own, flipped(fault))
        for block, name in ((merger, "fibers"), (rows, "rows")):
            connect(m, getattr(operands, f"{name}_steps"), block.steps)
            for side in ("left", "right"):
                connect(m, getattr(operands, f"{name}_{side}"), getattr(block, side))
                room = f"{side}_room"
                m.d.comb += getattr(operands, f"{name}_{room}").eq(getattr(block, room))
        m.d.sync += merger.o_room.eq(limbs.room & writer.room)

        # From there to memory. The terms of a sum have nothing to multiply.
        summing, dense = stage(m, "summing", _sums(job)), stage(m, "dense", has_rows(job))
        in_lanes = stage(m, "spreads", spreads(job))
        connect(m, limbs.o, workspace.i)
        self._command_lanes(m, workspace.lanes, rows, in_lanes)
        connect(m, writer.o, flipped(self.writer.beats))
        m.d.comb += [
            limbs.i.valid.eq(merger.o.valid & ~summing | rows.dots.valid),
            limbs.i.payload.eq(Mux(dense, rows.dots.payload, merger.o.payload)),
            limbs.weight.eq(Mux(dense, rows.weight, merger.weight)),
            rows.dots_room.eq(limbs.room),
            rows.sum.eq(self.lanes.sum),
            rows.terms_room.eq(writer.room),
            workspace.product.eq(self.lanes.product),
            workspace.sums.eq(self.lanes.old_sums),
            workspace.o_room.eq(writer.room),
            reducer.i.valid.eq(Mux(summing, merger.o.valid, workspace.o.valid)),
            reducer.i.payload.eq(Mux(summing, merger.o.payload, workspace.o.payload)),
            writer.i.valid.eq(reducer.o.valid | rows.terms.valid),
            writer.i.payload.eq(Mux(in_lanes, rows.terms.payload, reducer.o.payload)),
            writer.o_room.eq(self.writer.room),
            self.macs.eq(rows.macs),
        ]
        blocks = operands, rows, workspace, writer
        m.d.comb += self.overfull.eq(Cat(block.overfull for block in blocks).any())
        return m

    def _command_lanes(
        self, m: Module, singles: stream.Interface, rows: DenseRows, in_lanes: Signal
    ) -> None:
        """Sends the commands of the workspace, or those of dense rows if they are ``in_lanes``.

        Every lane gets the workspace's one weight, and those that are spared ignore it. The lanes
        past the width of a dense row's chunk multiply by zero.
        """
        single, row, step = singles.payload, rows.multiplies.payload, rows.drain.payload
        bits, spare = self.config.lane_weight_bits, self.config.pes - len(row.weights)
        weights = (Mux(in_lanes, weight, single.weight) for weight in (*row.weights, *[0] * spare))
        send(
            m,
            self.lanes.multiplies,
            singles.valid & single.multiply | rows.multiplies.valid,
            activation=Mux(in_lanes, row.activation, single.activation),
            weights=Cat(Cat(w, w[-1].replicate(bits - len(w))) for w in weights),
            slot=Mux(in_lanes, row.slot, single.slot),
            last_lane=Mux(in_lanes, row.last_lane, 0),
        )
        send(
            m,
            self.lanes.drain,
            singles.valid & single.take | rows.drain.valid,
            take=~in_lanes | step.take,
            slot=Mux(in_lanes, step.slot, single.slot),
        )
        m.d.sync += self.lanes.spared.eq(Mux(singles.valid, single.spared, 0))
