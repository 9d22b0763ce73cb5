"""Gives each activation its place in the loop nest."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out, connect, flipped

from ....spec.config import Config
from ...cells.pipeline import copy_fields, flow, send, stage, strobe
from ..interfaces import Block, element_layout, is_walked
from ..tiles import TileLoop


class Walker(Block):
    """Tags each activation with its place in the loop nest, one a cycle, and zeroes padding.

    This is the last place where the front of the engine can stall: it takes an activation only
    while the queues behind the selector have ``room``. ``offset`` and ``ends_strip`` describe the
    activation about to be taken; ``stray`` pulses after a non-zero past the last channel.
    In walked X it counts only strips, each of which ends with the zero that ``ran_out`` announces.
    Cost: the loop nest's counters.
    """

    i: stream.Interface
    o: stream.Interface
    room: Signal
    ran_out: Signal
    offset: Signal
    ends_strip: Signal
    stray: Signal

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "i": In(stream.Signature(signed(config.act_bits))),
                "o": Out(flow(element_layout(config))),
                "room": In(1),
                "ran_out": In(1),
                "offset": Out(range(config.band)),
                "ends_strip": Out(1),
                "stray": Out(1),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.tiles = tiles = TileLoop(self.config)
        connect(m, flipped(self.job), tiles.job)
        walked = is_walked(m, self.config, self.job)
        step = self.i.valid & self.i.ready
        ends_token = Signal()
        real = Signal(init=1)

        # The nest steps a cycle after its place is copied, well before the next is needed.
        placed = Signal()
        refill = ~placed | step & ends_token
        place = stage(m, "place", tiles.o.payload, refill)
        with m.If(refill):
            m.d.sync += placed.eq(tiles.o.valid)
        m.d.sync += self.i.ready.eq(self.room & Mux(refill, tiles.o.valid, 1))
        m.d.comb += [
            tiles.by_strip.eq(walked),
            tiles.o.ready.eq(strobe(m, "copied", refill & tiles.o.valid)),
            self.ends_strip.eq(ends_token & place.ends_strip),
        ]

        last_real = place.last_band & (self.offset == self.job.last_channel[: len(self.offset)])
        with m.If(walked):
            m.d.sync += ends_token.eq(self.ran_out)
        with m.Elif(step):
            m.d.sync += [
                self.offset.eq(self.offset + 1),
                ends_token.eq(self.offset == self.config.band - 2),
                real.eq(ends_token | real & ~last_real),
            ]
        send(
            m,
            self.o,
            step,
            value=Mux(real, self.i.payload, 0),
            keep=real,
            ends_token=ends_token,
            ends_band=ends_token & place.ends_band,
            ends_strip=self.ends_strip,
            **copy_fields(place, "last_band", "last_strip", "last_tile"),
            **({"channel": Cat(self.offset, place.band)} if self.config.has_codec else {}),
        )
        m.d.sync += self.stray.eq(step & ~real & self.i.payload.any())
        return m
