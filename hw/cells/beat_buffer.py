"""A RAM that is filled from the bus and read in items of another width."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...spec.config import log2
from .pipeline import delay, stage
from .registered_ram import RegisteredRam


class BeatBuffer(wiring.Component):
    """Stores beats one after another, round and round, and reads any item each cycle.

    A word is a beat or an item, whichever is wider, and the wider is a whole number of the other.
    ``item`` follows ``index`` by ``latency`` cycles. ``written`` counts whole words, and wraps
    after ``laps`` rounds.
    """

    write: Signal
    beat: Signal
    written: Signal
    index: Signal
    item: Signal

    def __init__(self, *, beat_bits: int, item_bits: int, words: int, laps: int = 2) -> None:
        self._words = words
        self._banks = max(1, item_bits // beat_bits)
        self._select_bits = log2(max(1, beat_bits // item_bits))
        self.latency = 3 if self._select_bits else 2
        super().__init__(
            {
                "write": In(1),
                "beat": In(beat_bits),
                "written": Out(range(laps * words)),
                "index": In(range(words << self._select_bits)),
                "item": Out(item_bits),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        turn = Signal(self._banks, init=1)
        with m.If(self.write):
            m.d.sync += turn.eq(turn.rotate_left(1))
            with m.If(turn[-1]):
                m.d.sync += self.written.eq(self.written + 1)

        parts = []
        for index in range(self._banks):
            m.submodules[f"bank_{index}"] = bank = RegisteredRam(len(self.beat), self._words)
            m.d.comb += [
                bank.write_address.eq(self.written),
                bank.write_data.eq(self.beat),
                bank.write.eq(self.write & turn[index]),
                bank.read_address.eq(self.index[self._select_bits :]),
            ]
            parts.append(bank.read_data)
        word = Cat(parts)
        if self._select_bits:
            select = delay(m, "select", self.index[: self._select_bits], 2)
            word = stage(m, "selected", word.word_select(select, len(self.item)))
        m.d.comb += self.item.eq(word)
        return m
