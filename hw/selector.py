"""Prunes activations as they pass."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from ..spec.config import Config, log2
from ..spec.descriptor import Correction, Rule
from .interfaces import Block, element_layout
from .pipeline import data_register, delay, flow, send, stage, strobe, total


def scored_layout(config: Config) -> StructLayout:
    return StructLayout({"element": element_layout(config), "score": config.score_bits})


def magnitude(value: Any) -> Any:
    """``abs(value)``, in one carry chain."""
    negative = value[-1]
    return ((value.as_unsigned() ^ negative.replicate(len(value))) + negative)[: len(value)]


class Magnitude(Block):
    """Scores each activation by its absolute value. One cycle."""

    i: stream.Interface
    o: stream.Interface

    def __init__(self, config: Config) -> None:
        super().__init__(
            config, {"i": In(flow(element_layout(config))), "o": Out(flow(scored_layout(config)))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        send(m, self.o, self.i.valid, element=self.i.payload, score=magnitude(self.i.payload.value))
        return m


def _plus_one_if(value: Any, condition: Any) -> Any:
    """A short increment, which takes fewer cells as logic than as a carry chain."""
    return Cat(value[bit] ^ Cat(condition, value[:bit]).all() for bit in range(len(value)))


def _count_ones(bits: Any) -> Any:
    """The number of ones in up to four bits, as a table: one LUT for each bit of the result."""
    counts = [word.bit_count() for word in range(1 << len(bits))]
    columns = (
        Const(sum((count >> bit & 1) << word for word, count in enumerate(counts)), len(counts))
        for bit in range(len(bits).bit_length())
    )
    return Cat(column.bit_select(bits, 1) for column in columns)


class Selector(Block):
    """Clears ``keep`` for the activations that the job's rule drops, and for zeros.

    For n:m it matches a stable ``argsort`` of each block by falling score. Activations shift
    through a line of M places. Each newcomer is compared with the earlier ones of its block: its
    rank starts as the number it does not beat, and each one it beats falls by a rank. So ranks
    are final when they leave the line, and a tie goes to the lower index.

    One activation a cycle. The line waits inside a block and runs empty between blocks.
    Cost: M − 1 comparators, and as many short incrementers.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, config: Config) -> None:
        super().__init__(
            config, {"i": In(flow(scored_layout(config))), "o": Out(flow(element_layout(config)))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        job, size = self.job, self.config.m
        offset = Signal(log2(size))
        with m.If(self.i.valid):
            m.d.sync += offset.eq(offset + 1)
        shift = strobe(m, "shift", self.i.valid | (offset == 0))
        begins_block = stage(m, "begins_block", (offset & job.last_offset) == 0)
        arriving = stage(m, "arriving", self.i.payload)

        scores = [stage(m, "score_0", arriving.score, shift)]
        for place in range(1, size):
            scores.append(stage(m, f"score_{place}", scores[-1], shift))
        rivals = data_register(size - 1, "rivals")  # bit i: place i + 1 is of the newcomer's block
        with m.If(shift):
            m.d.sync += rivals.eq(Mux(begins_block, 0, Cat(1, rivals)))
        higher = stage(m, "higher", Cat(scores[0] > score for score in scores[1:]), shift)
        compared = stage(m, "compared", rivals, shift)
        unbeaten = stage(m, "unbeaten", compared & ~higher, shift)
        beaten = delay(m, "beaten", compared & higher, 2, shift)
        counts = [
            stage(m, f"count_{low // 4}", _count_ones(unbeaten[low : low + 4]), shift)
            for low in range(0, size - 1, 4)
        ]
        rank = stage(m, "rank_0", total(counts)[: log2(size)], shift)
        for place in range(1, size):
            rank = stage(m, f"rank_{place}", _plus_one_if(rank, beaten[place - 1]), shift)

        length = size + 4
        occupied = Signal(length)
        arrived = strobe(m, "arrived", self.i.valid)
        with m.If(shift):
            m.d.sync += occupied.eq(Cat(arrived, occupied))
        element = delay(m, "element", arriving.element, length, shift)
        above = delay(m, "above", scores[-1] > job.threshold, length - size, shift)
        chosen = Mux(job.rule == Rule.TOP_N, rank <= job.last_rank, above)
        nonzero = stage(m, "nonzero", element.value.any())
        leaving = stage(m, "leaving", element)
        dense, complement = job.rule == Rule.DENSE, (job.corrections & Correction.COMPLEMENT).any()
        survives = Mux(dense, ~complement, (stage(m, "chosen", chosen) ^ complement) & nonzero)

        fields = {name: leaving[name] for name, _ in element_layout(self.config)}
        fields["keep"] = leaving.keep & survives
        send(m, self.o, strobe(m, "left", shift & occupied[-1]), **fields)
        return m
