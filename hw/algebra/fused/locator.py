"""Brings a walker the fibers, or the dense rows, that the steps ask for."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....spec.algebra import POSITION_BITS
from ....spec.config import Config, log2
from ....spec.fused import word_bytes
from ...cells.fifo import Fifo
from ...cells.multiplier import wide_latency, wide_multiply
from ...cells.pipeline import flow, stage, strobe
from ..interfaces import COLUMN_BITS, ITEM_BITS, WAITING, Part, has_rows, row_item_bits

_DEPTH = 2 * WAITING
"""It never fills: each number has a step in the leader's queue, or an entry in the seeker's."""


class Locator(Part):
    """Queues each number for its walker. The number of a dense row becomes that of its first item.

    ``last_item`` counts the items of a dense row, less one, and is zero in any other job.

    Rate: a number a cycle. Cost: two DSPs, and a queue in a block RAM.
    """

    i: stream.Interface
    o: stream.Interface
    o_room: Signal
    last_item: Signal

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "i": In(flow(POSITION_BITS)),
                "o": Out(flow(POSITION_BITS)),
                "o_room": In(1),
                "last_item": Out(row_item_bits(config)),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job = self.config, self.job
        last_item = job.last_coordinate[log2(ITEM_BITS // config.weight_bits) : COLUMN_BITS]
        whole_words = last_item | 8 * word_bytes(config) // ITEM_BITS - 1
        m.d.sync += self.last_item.eq(Mux(has_rows(job), whole_words, 0))

        number = stage(m, "number", Cat(self.i.payload, 0).as_signed())
        pitch = stage(m, "pitch", Cat(self.last_item + 1, 0).as_signed())
        m.submodules.queue = queue = Fifo(POSITION_BITS, depth=_DEPTH)
        m.d.comb += [
            queue.i.valid.eq(strobe(m, "located", self.i.valid, 1 + wide_latency(len(number)))),
            queue.i.payload.eq(wide_multiply(m, "first_item", number, pitch)),
            queue.o.ready.eq(self.o_room),
            self.o.valid.eq(strobe(m, "asks", queue.o.valid & self.o_room)),
            self.o.payload.eq(stage(m, "asked", queue.o.payload)),
        ]
        return m
