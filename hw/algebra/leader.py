"""Turns the leader's entries into steps."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out, connect, flipped

from ...spec.algebra import COORDINATE_BITS, POSITION_BITS, Target
from ...spec.config import Config
from ...spec.fused import LIMBED_BITS
from ..cells.fifo import Fifo
from ..cells.pipeline import flow, send, skid, stage, strobe
from .fetcher import SLACK
from .interfaces import (
    ENTRY,
    PAIRING,
    STEP,
    WAITING,
    Part,
    has_left,
    has_rows,
    is_fused,
    is_too_wide,
    skips,
)


class Leader(Part):
    """Asks for each of the leader's fibers, then for the fibers that each of its entries names.

    The steps wait in a queue until those fibers have come from memory. A listed step comes as an
    entry whose coordinate names its right fiber, with its own coordinate on ``listed_coordinate``.
    A dense left row is asked for only if the step before had another.

    Rate: a step a cycle, and a fiber of the leader in two. Cost: a queue of 256 steps.
    """

    fibers: stream.Interface
    fibers_room: Signal
    entries: stream.Interface
    listed_coordinate: Signal
    last_value: Signal
    room: Signal
    left: stream.Interface
    right: stream.Interface
    pairings: stream.Interface
    steps: stream.Interface
    overfull: Signal

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "fibers": Out(flow(POSITION_BITS)),
                "fibers_room": In(1),
                "entries": In(flow(ENTRY)),
                "listed_coordinate": In(COORDINATE_BITS),
                "last_value": Out(32),
                "room": Out(1),
                "left": Out(flow(POSITION_BITS)),
                "right": Out(flow(POSITION_BITS)),
                "pairings": Out(flow(PAIRING)),
                "steps": Out(stream.Signature(STEP)),
                "overfull": Out(1),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        job, entry = self.job, self.entries.payload
        by_fiber = stage(m, "by_fiber", job.target == Target.FIBER)
        listed = stage(m, "listed", job.listed)

        # A fiber is asked for every other cycle, as fast as a walker takes them.
        asking, asked, done = self.fibers.valid, self.fibers.payload, Signal()
        m.d.sync += asking.eq(self.fibers_room & ~asking & ~done)
        with m.If(asking):
            m.d.sync += [asked.eq(asked + 1), done.eq(asked == job.leader_last_fiber)]

        m.submodules.queue = queue = Fifo(STEP, depth=WAITING, slack=SLACK)
        fiber = Signal(POSITION_BITS)
        with m.If(self.entries.valid & entry.last):
            m.d.sync += fiber.eq(fiber + 1)
        ends_job = entry.last & (fiber == job.leader_last_fiber)
        send(
            m,
            queue.i,
            self.entries.valid,
            target=Mux(by_fiber, fiber, Mux(listed, self.listed_coordinate, entry.coordinate)),
            factor=Mux(listed, entry.value[32:].as_signed(), entry.value),
            empty=entry.empty,
            new_left=self._name_left(m, fiber, listed),
            ends_fiber=Mux(by_fiber, ends_job, entry.last),
            ends_job=ends_job,
        )
        connect(m, skid(m, "step", queue.o), flipped(self.steps))
        m.d.comb += self.room.eq(queue.room)
        self._ask(m, queue.i)
        return m

    def _name_left(self, m: Module, fiber: Signal, listed: Signal) -> Any:
        """Gives ``left`` its number. Returns whether a step of dense rows needs a new left row."""
        job, entry = self.job, self.entries.payload
        by_value = stage(m, "by_value", has_left(job) & (job.listed | ~is_fused(job)))
        m.d.sync += self.last_value.eq(Mux(by_value, job.left_last_fiber, -1))
        number = Mux(by_value, entry.value[:POSITION_BITS], fiber)
        named = stage(m, "left_fiber", number, self.entries.valid & ~entry.empty)
        m.d.comb += self.left.payload.eq(named)
        has_none = Signal(init=1)
        with m.If(self.entries.valid):
            m.d.sync += has_none.eq(Mux(listed, has_none & entry.empty, entry.last))
        differs = has_none | listed & (entry.value[:POSITION_BITS] != named)
        return differs & stage(m, "has_left_rows", has_left(job) & has_rows(job))

    def _ask(self, m: Module, steps: stream.Interface) -> None:
        """Asks for a step's fibers as the step enters its queue. The seeker asks for buckets."""
        job, step, entry = self.job, steps.payload, self.entries.payload
        names_fibers = strobe(m, "names_fibers", self.entries.valid & ~entry.empty)
        pairs = stage(m, "pairs", has_left(job) & ~has_rows(job))
        m.d.comb += [
            self.left.valid.eq(names_fibers & (pairs | step.new_left)),
            self.right.valid.eq(names_fibers & ~stage(m, "skips", skips(job))),
            self.right.payload.eq(stage(m, "right_fiber", entry.coordinate)),
            self.pairings.valid.eq(names_fibers & pairs),
            self.pairings.payload.right.eq(self.right.payload),
            self.pairings.payload.factor.eq(step.factor),
        ]
        # The blocks that take a narrow factor check its low bits, so the others are checked here.
        narrow = is_fused(job) & ~job.listed & (has_left(job) | has_rows(job))
        too_wide = stage(m, "too_wide", is_too_wide(entry.value, LIMBED_BITS))
        m.d.sync += self.overfull.eq(names_fibers & too_wide & stage(m, "narrow", narrow))
