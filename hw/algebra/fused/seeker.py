"""Joins each entry of a compressed *left* with the step that asked for it."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import stream
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out, connect, flipped

from ....spec.algebra import POSITION_BITS, VALUE_BITS
from ....spec.config import Config
from ....spec.fused import LEFT_BITS, SCALE_BITS
from ...cells.fifo import Fifo
from ...cells.multiplier import wide_latency, wide_multiply
from ...cells.pipeline import delay, flow, stage, strobe
from ..interfaces import ENTRY, PAIRING, WAITING, Part, is_fused, is_too_wide, skips

_SLACK = 16


class Seeker(Part):
    """Multiplies each entry by its step's factor, which is one unless the job is fused.

    If *right* is in buckets, each entry also asks for the one bucket that may hold its coordinate,
    and goes on as a fiber of its own. ``lasts`` then says which entries ended their real fiber.
    The entries wait in a queue until their buckets have come from memory.

    Rate: an entry a cycle. Cost: two DSPs, and three queues in block RAM.
    """

    pairings: stream.Interface
    i: stream.Interface
    room: Signal
    buckets: stream.Interface
    lasts: stream.Interface
    o: stream.Interface
    o_room: Signal
    overfull: Signal

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "pairings": In(flow(PAIRING)),
                "i": In(flow(ENTRY)),
                "room": Out(1),
                "buckets": Out(flow(POSITION_BITS)),
                "lasts": Out(stream.Signature(1)),
                "o": Out(flow(ENTRY)),
                "o_room": In(1),
                "overfull": Out(1),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        fused, skipping = stage(m, "fused", is_fused(self.job)), stage(m, "skips", skips(self.job))
        entry, arrived = stage(m, "entry", self.i.payload), strobe(m, "arrived", self.i.valid)
        step = self._queue_steps(m, fused, strobe(m, "ends", self.i.valid & self.i.payload.last))

        # The marker of an empty fiber has no coordinate, and takes the last bucket.
        kept = Mux(entry.empty, -1, entry.coordinate | ~step.mask)
        m.submodules.lasts = lasts = Fifo(1, depth=2 * WAITING)
        connect(m, lasts.o, flipped(self.lasts))
        m.d.comb += [
            self.buckets.valid.eq(strobe(m, "seeks", arrived & skipping)),
            self.buckets.payload.eq(stage(m, "bucket", (step.right & kept)[:POSITION_BITS])),
            lasts.i.valid.eq(self.buckets.valid),
            lasts.i.payload.eq(stage(m, "last", entry.last)),
        ]

        latency = wide_latency(LEFT_BITS)
        product = wide_multiply(m, "scaled", entry.value[:LEFT_BITS].as_signed(), step.factor)
        late = delay(m, "late", entry, latency)
        upper = Mux(fused, product[LEFT_BITS:].as_signed(), late.value[LEFT_BITS:].as_signed())
        m.submodules.entries = entries = Fifo(ENTRY, depth=WAITING, slack=_SLACK)
        m.d.comb += [
            entries.i.valid.eq(strobe(m, "multiplied", arrived, latency)),
            entries.i.payload.eq(late),
            entries.i.payload.value.eq(Cat(product[:LEFT_BITS], upper)[:VALUE_BITS]),
            entries.i.payload.last.eq(late.last | skipping),
            self.room.eq(entries.room),
            entries.o.ready.eq(self.o_room),
            self.o.valid.eq(strobe(m, "gives", entries.o.valid & self.o_room)),
            self.o.payload.eq(stage(m, "given", entries.o.payload)),
        ]
        return m

    def _queue_steps(self, m: Module, fused: Signal, done: Signal) -> Any:
        """The oldest step that is not ``done``. The leader's shorter queue bounds their count."""
        pairing = self.pairings.payload
        step = StructLayout(
            {"right": POSITION_BITS, "mask": POSITION_BITS, "factor": signed(SCALE_BITS)}
        )
        m.submodules.steps = steps = Fifo(step, depth=2 * WAITING)
        right, queued = stage(m, "right", pairing.right), steps.i.payload
        m.d.comb += [
            steps.i.valid.eq(strobe(m, "paired", self.pairings.valid)),
            queued.right.eq(right),
            queued.mask.eq(right & ~stage(m, "above", (pairing.right + 1)[:POSITION_BITS])),
            queued.factor.eq(stage(m, "factor", Mux(fused, pairing.factor[:SCALE_BITS], 1))),
            steps.o.ready.eq(done),
        ]
        misfits = is_too_wide(pairing.factor, SCALE_BITS)
        m.d.sync += self.overfull.eq(self.pairings.valid & fused & misfits)
        return steps.o.payload
