"""Turns coordinates into addresses."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from ....spec.config import log2
from ...cells import multiplier
from ...cells.fifo import Fifo
from ...cells.pipeline import delay, flow, send, stage, strobe
from ...shell.interfaces import beat_address_bits, request_signature
from ..interfaces import Block, last_weight_beat
from .dispatcher import front_slack
from .format import WeightFormat


class FiberFetcher(Block):
    """Asks for the current strip of each wanted fiber, as soon as the ring has space for it.

    The address is ``w_address + channel * w_stride`` plus an offset; the weight format gives the
    channel and the offset. Ring rows before ``released`` are free. A request every four cycles.
    Cost: a multiplier, and a queue as deep as the survivors'.
    """

    i: stream.Interface
    room: Signal
    released: Signal
    request: stream.Interface

    def __init__(self, weights: WeightFormat) -> None:
        self._weights, config = weights, weights.config
        super().__init__(
            config,
            {
                "i": In(flow(weights.fiber_layout)),
                "room": Out(1),
                "released": In(weights.position_bits),
                "request": Out(request_signature(config, weights.longest_fiber)),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job, weights = self.config, self.job, self._weights
        beat_bits, word_bits = log2(config.beat_bytes), log2(config.rows_per_word)
        sizes = weights.request_fields
        wanted = StructLayout({"address": beat_address_bits(config), **sizes})
        m.submodules.queue = queue = Fifo(
            wanted, depth=config.survivor_depth, slack=front_slack(config)
        )
        m.d.comb += self.room.eq(queue.room)

        fiber, stride = self.i.payload, job.w_stride[beat_bits:]
        strip = Signal(len(stride))
        strip_last_beat = stage(m, "strip_last_beat", last_weight_beat(config, job.last_slot))
        with m.If(self.i.valid & fiber.ends_strip):
            m.d.sync += strip.eq(Mux(fiber.last_strip, 0, strip + strip_last_beat + 1))
        channel, offset, sized = weights.start(job, fiber, strip)
        base = delay(m, "base", job.w_address[beat_bits:] + offset, multiplier.LATENCY)
        send(
            m,
            queue.i,
            strobe(m, "fetching", self.i.valid & fiber.fetch, multiplier.LATENCY),
            address=base + multiplier.multiply(m, "row_offset", channel, stride),
            **{name: delay(m, name, sized[name], multiplier.LATENCY) for name in sizes},
        )

        head, request = queue.o.payload, self.request
        last_row, last_beat = weights.size(job, head)
        last_word = Signal(len(self.released) - word_bits, init=-1)  # of the newest fiber
        reach = (last_word - self.released[word_bits:])[: len(last_word)]
        fits = stage(m, "fits", ~weights.overfills(job, reach))
        holding = Signal()
        take = Signal()
        m.d.comb += [
            take.eq(queue.o.valid & ~holding & ~request.valid),
            queue.o.ready.eq(~holding & ~request.valid),
            request.payload.address.eq(stage(m, "address", head.address, take)),
            request.payload.last_beat.eq(stage(m, "last_beat", last_beat, take)),
        ]
        issue = holding & fits & ~strobe(m, "taken", take)
        with m.If(take):
            m.d.sync += last_word.eq(last_word + last_row[word_bits:] + 1)
        m.d.sync += [
            holding.eq(take | holding & ~issue),
            request.valid.eq(issue | request.valid & ~request.ready),
        ]
        return m
