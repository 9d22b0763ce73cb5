"""The front of the algebra unit: from memory to the steps and the fibers that they name."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out, connect, flipped

from ...spec.algebra import OPERANDS
from ...spec.config import Config
from ..cells.pipeline import flow, stage
from ..shell.interfaces import (
    BurstReader,
    Window,
    burst_reader_signature,
    fault_signature,
    window_signature,
)
from .fused.locator import Locator
from .fused.router import Router
from .fused.seeker import Seeker
from .gather import Gather
from .interfaces import ARRAYS, ENTRY, ROW_ITEM, STEP, Part, has_rows
from .leader import Leader
from .walker import LevelWalker


class Operands(Part):
    """Gives the steps with their compressed fibers (``fibers_``), or their dense rows (``rows_``).

    ::

                          ┌──────────────────────────────► router ─► steps
        walker ─► leader ─┼► locator ─► left walker ─► seeker ─────► left
                          │    ┌────────── buckets ──────┘
                          └► locator ─► right walker ──────────────► right
    """

    reader: BurstReader
    window: Window
    faults: list[stream.Interface]
    overfull: Signal
    fibers_steps: stream.Interface
    fibers_left: stream.Interface
    fibers_left_room: Signal
    fibers_right: stream.Interface
    fibers_right_room: Signal
    rows_steps: stream.Interface
    rows_left: stream.Interface
    rows_left_room: Signal
    rows_right: stream.Interface
    rows_right_room: Signal

    def __init__(self, config: Config) -> None:
        members = {
            "reader": Out(burst_reader_signature(config, len(ARRAYS))),
            "window": In(window_signature(config)),
            "faults": Out(fault_signature(config)).array(len(OPERANDS)),
            "overfull": Out(1),
        }
        for name, item in (("fibers", ENTRY), ("rows", ROW_ITEM)):
            members[f"{name}_steps"] = Out(stream.Signature(STEP))
            for side in ("left", "right"):
                members |= {f"{name}_{side}": Out(flow(item)), f"{name}_{side}_room": In(1)}
        super().__init__(config, members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job = self.config, self.job
        walkers = {n: self.add(m, f"{n}_walker", LevelWalker(config, n)) for n in OPERANDS}
        first, left, right = walkers.values()
        leader = self.add(m, "leader", Leader(config))
        to_left = self.add(m, "left_locator", Locator(config))
        to_right = self.add(m, "right_locator", Locator(config))
        seeker = self.add(m, "seeker", Seeker(config))
        router = self.add(m, "router", Router(config))
        self._read(m, walkers)

        connect(m, leader.fibers, first.i)
        connect(m, first.o, leader.entries)
        connect(m, leader.left, to_left.i)
        connect(m, leader.pairings, seeker.pairings)
        connect(m, leader.steps, router.i)
        connect(m, seeker.lasts, router.lasts)
        connect(m, router.merger, flipped(self.fibers_steps))
        connect(m, router.rows, flipped(self.rows_steps))
        connect(m, left.o, seeker.i)
        connect(m, seeker.o, flipped(self.fibers_left))
        connect(m, right.o, flipped(self.fibers_right))
        dense = stage(m, "dense", has_rows(job))
        sides = (left, to_left, self.rows_left), (right, to_right, self.rows_right)
        for walker, locator, items in sides:
            connect(m, locator.o, walker.i)
            connect(m, walker.row_items, flipped(items))
            m.d.comb += [
                locator.o_room.eq(walker.room),
                walker.rows.eq(dense),
                walker.last_item.eq(locator.last_item),
                walker.last_coordinate.eq(job.last_coordinate),
            ]
        buckets = seeker.buckets
        m.d.comb += [
            leader.fibers_room.eq(first.room),
            leader.listed_coordinate.eq(first.listed_coordinate),
            first.o_room.eq(leader.room),
            first.listed.eq(job.listed),
            first.last_coordinate.eq(job.right_last_fiber),
            first.last_value.eq(leader.last_value),
            to_right.i.valid.eq(leader.right.valid | buckets.valid),
            to_right.i.payload.eq(Mux(buckets.valid, buckets.payload, leader.right.payload)),
            right.dense.eq(job.right_dense),
            right.o_room.eq(self.fibers_right_room & self.rows_right_room),
            seeker.o_room.eq(self.fibers_left_room),
            self.overfull.eq(leader.overfull | seeker.overfull),
        ]
        m.d.sync += left.o_room.eq(seeker.room & self.rows_left_room)
        return m

    def _read(self, m: Module, walkers: dict[str, LevelWalker]) -> None:
        gather = self.add(m, "gather", Gather(self.config))
        connect(m, flipped(self.window), gather.window)
        connect(m, gather.o, flipped(self.reader.bursts))
        for index, array in enumerate(ARRAYS):
            tensor, part = array.split("_")
            connect(m, getattr(walkers[tensor], f"{part}_bursts"), gather.i[index])
            beats = flipped(self.reader.beats[index])
            connect(m, beats, getattr(walkers[tensor], f"{part}_beats"))
        for walker, fault in zip(walkers.values(), self.faults, strict=True):
            connect(m, walker.fault, flipped(fault))
