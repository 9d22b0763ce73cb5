"""Turns survivors into work for the lanes and fibers to fetch."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import In, Out, connect, flipped

from ....spec.config import Config, log2
from ....spec.descriptor import Operation
from ...cells.fifo import Fifo
from ...cells.pipeline import copy_fields, flow, send, stage, strobe
from ..activations.selector import selector_length
from ..interfaces import Block, element_layout, is_walked, strip_last_slot
from ..tiles import last_token_of
from .claims import AddressedClaims, RotatingClaims
from .format import WeightFormat


def front_slack(config: Config) -> int:
    """Activations that may be under way from the walker to a queue, most in the selector."""
    return selector_length(config) + 36


class Dispatcher(Block):
    """Queues each survivor with the place of its fiber in the weight ring.

    The first token of a tile to keep a channel claims ring space and asks for the fiber; later
    tokens find it there. So the fibers fetched for a band are the union of the tokens' masks,
    in the order of first use. A job that is not linear queues every activation and fetches
    nothing. ``overflow`` says that the tile's sums do not fit the accumulators.

    One activation a cycle. Cost: the survivor queue, and a band's ring positions.
    """

    i: stream.Interface
    extent: View
    survivors: stream.Interface
    fibers: stream.Interface
    room: Signal
    overflow: Signal

    def __init__(self, weights: WeightFormat) -> None:
        self._weights, config = weights, weights.config
        super().__init__(
            config,
            {
                "i": In(flow(element_layout(config))),
                "extent": In(StructLayout(dict(weights.extent))),
                "survivors": Out(stream.Signature(weights.survivor_layout)),
                "fibers": Out(flow(weights.fiber_layout)),
                "room": Out(1),
                "overflow": Out(1),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job, weights = self.config, self.job, self._weights
        m.submodules.queue = queue = Fifo(
            weights.survivor_layout, depth=config.survivor_depth, slack=front_slack(config)
        )
        multiplying = stage(m, "multiplying", job.operation == Operation.LINEAR)
        valid = strobe(m, "valid", self.i.valid)
        element = stage(m, "element", self.i.payload)
        last_slot = stage(m, "last_slot", strip_last_slot(job, self.i.payload.last_strip))
        extent = stage(m, "extent", self.extent)
        last_row = weights.last_row(extent, last_slot)
        alone = stage(m, "alone", last_token_of(job, self.i.payload.last_tile) == 0)

        kind = AddressedClaims if config.has_codec else RotatingClaims
        m.submodules.claims = claims = kind(config, weights.position_bits)
        connect(m, flipped(self.i), claims.i)
        free = Signal(weights.position_bits)
        slot = Signal(range(2 * config.tile_slots))
        fresh = element.keep & ~claims.known
        m.d.comb += claims.free.eq(free)
        with m.If(valid & fresh):
            m.d.sync += free.eq(free + (last_row | config.rows_per_word - 1) + 1)
        with m.If(valid & element.ends_token):
            m.d.sync += slot.eq(Mux(element.ends_band, 0, slot + last_slot + 1))
        if config.has_codec:
            with m.If(is_walked(m, config, job)):
                m.d.sync += slot.eq(self.i.payload.slot)

        send(
            m,
            queue.i,
            valid & (element.keep | element.ends_strip | ~multiplying),
            value=element.value,
            keep=element.keep,
            position=claims.position,
            slot=slot,
            fresh=fresh,
            releases=element.keep & (alone | ~claims.band_used),
            ends_strip=element.ends_strip,
            last_strip=element.last_strip,
            last_tile=element.last_tile,
            **copy_fields(extent, *weights.survivor_fields),
        )
        send(
            m,
            self.fibers,
            valid & multiplying,
            channel=claims.channel,
            fetch=fresh,
            extent=extent,
            ends_strip=element.ends_strip,
            last_strip=element.last_strip,
        )
        reach = stage(m, "reach", slot + last_slot)
        checking = strobe(m, "checking", valid & multiplying)
        m.d.sync += self.overflow.eq(checking & reach[log2(config.tile_slots) :].any())
        m.d.comb += self.room.eq(queue.room)
        connect(m, queue.o, flipped(self.survivors))
        return m
