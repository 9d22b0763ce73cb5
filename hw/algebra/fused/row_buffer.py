"""Holds the dense rows of one operand until their steps have used them."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.data import ArrayLayout, StructLayout, View
from amaranth.lib.wiring import In, Out

from ....spec.algebra import workspace_lanes
from ....spec.config import Config, log2
from ....spec.fused import word_bytes
from ...cells.beat_buffer import BeatBuffer
from ...cells.pipeline import flow, stage, strobe
from ..interfaces import ITEM_BITS, ROW_ITEM

_WORDS = 512
_FULL = 384
"""Words in use at which ``room`` falls. The longest row has 128, so the next one always fits."""

MOVE = StructLayout({"to_next_row": 1, "to_same_row": 1, "to_next_chunk": 1})
"""Where a buffer reads next. At most one bit is set, and a row is left only at its last chunk."""


class RowBuffer(wiring.Component):
    """A ring of whole rows, which is read a *chunk* at a time: a weight for each lane.

    The row in use stays, so that a step may read it again. ``chunk`` follows ``move`` by
    ``latency`` cycles, and ``has_row`` says that the next row is whole, two cycles after a move.

    Cost: block RAMs for 512 words, and four counters.
    """

    i: stream.Interface
    room: Signal
    has_row: Signal
    move: View
    chunk: View

    def __init__(self, config: Config) -> None:
        chunk = ArrayLayout(signed(config.weight_bits), workspace_lanes(config))
        self._select_bits = log2(8 * word_bytes(config) // chunk.size)
        self._ring = BeatBuffer(beat_bits=ITEM_BITS, item_bits=chunk.size, words=_WORDS)
        self.latency = 1 + self._ring.latency
        super().__init__(
            {
                "i": In(flow(ROW_ITEM)),
                "room": Out(1),
                "has_row": Out(1),
                "move": In(MOVE),
                "chunk": Out(chunk),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        move, bits = self.move, self._select_bits
        m.submodules.ring = ring = self._ring
        index = Signal(len(ring.written) + bits, init=-1)
        first = Signal.like(index, init=0)
        following = (index | Mux(move.to_next_row, (1 << bits) - 1, 0)) + 1
        with m.If(move.as_value().any()):
            m.d.sync += index.eq(Mux(move.to_same_row, first, following))
        with m.If(move.to_next_row):
            m.d.sync += first.eq(following)
        m.d.comb += [
            ring.write.eq(self.i.valid),
            ring.beat.eq(self.i.payload.item),
            ring.index.eq(index),
            self.chunk.eq(ring.item),
        ]
        used = stage(m, "used", (ring.written - first[bits:])[: len(ring.written)])
        m.d.sync += self.room.eq(used < _FULL)

        rows = Signal(range(_WORDS))
        whole = strobe(m, "whole", self.i.valid & self.i.payload.last)
        with m.If(whole != move.to_next_row):
            m.d.sync += rows.eq(rows + Cat(1, move.to_next_row).as_signed())
        m.d.sync += self.has_row.eq(rows.any())
        return m
