"""Turns coordinates into addresses."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from ..spec.config import Config, log2
from . import multiplier
from .dispatcher import front_slack
from .fifo import Fifo
from .interfaces import (
    Block,
    beat_address_bits,
    fiber_layout,
    reader_signature,
    ring_position_bits,
    strip_last_slot,
)
from .pipeline import delay, flow, send, stage, strobe, times


class FiberFetcher(Block):
    """Asks for the current strip of each wanted fiber, as soon as the ring has space for it.

    The address is ``w_address + channel * w_stride`` plus the strips before. Rows before
    ``released`` are free. A request every four cycles. Cost: one multiplier.
    """

    i: stream.Interface
    room: Signal
    released: Signal
    request: stream.Interface

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "i": In(flow(fiber_layout(config))),
                "room": Out(1),
                "released": In(ring_position_bits(config)),
                "request": reader_signature(config).members["request"],
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job = self.config, self.job
        beat_bits, word_bits = log2(config.beat_bytes), log2(config.rows_per_word)
        wanted = StructLayout({"address": beat_address_bits(config), "last_strip": 1})
        m.submodules.queue = queue = Fifo(
            wanted, depth=config.survivor_depth, slack=front_slack(config)
        )
        m.d.comb += self.room.eq(queue.room)

        def last_beat(last_slot: Any) -> Any:
            return times(last_slot[word_bits:], config.beats_per_word) + (config.beats_per_word - 1)

        fiber, stride = self.i.payload, job.w_stride[beat_bits:]
        strip = Signal(len(stride))
        strip_last_beat = stage(m, "strip_last_beat", last_beat(job.last_slot))
        with m.If(self.i.valid & fiber.ends_strip):
            m.d.sync += strip.eq(Mux(fiber.last_strip, 0, strip + strip_last_beat + 1))
        base = delay(m, "base", job.w_address[beat_bits:] + strip, multiplier.LATENCY)
        row = multiplier.multiply(m, "row_offset", fiber.channel, stride)
        send(
            m,
            queue.i,
            strobe(m, "fetching", self.i.valid & fiber.fetch, multiplier.LATENCY),
            address=base + row,
            last_strip=delay(m, "last_strip", fiber.last_strip, multiplier.LATENCY),
        )

        head, request = queue.o.payload, self.request
        last_slot = strip_last_slot(job, head.last_strip)
        last_word = Signal(len(self.released) - word_bits, init=-1)  # of the newest fiber
        fits = stage(m, "fits", ~(last_word - self.released[word_bits:])[len(last_word) - 1])
        holding = Signal()
        take = Signal()
        m.d.comb += [
            take.eq(queue.o.valid & ~holding & ~request.valid),
            queue.o.ready.eq(~holding & ~request.valid),
            request.payload.address.eq(stage(m, "address", head.address, take)),
            request.payload.last_beat.eq(stage(m, "last_beat", last_beat(last_slot), take)),
        ]
        issue = holding & fits & ~strobe(m, "taken", take)
        with m.If(take):
            m.d.sync += last_word.eq(last_word + last_slot[word_bits:] + 1)
        m.d.sync += [
            holding.eq(take | holding & ~issue),
            request.valid.eq(issue | request.valid & ~request.ready),
        ]
        return m
