"""Prunes activations as they pass."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import In, Out

from ....spec.config import Config, log2
from ....spec.descriptor import Correction, Rule
from ...cells.pipeline import data_register, delay, flow, send, short_sum, stage, strobe
from ...cells.registered_ram import long_delay
from ..interfaces import Stage, element_layout, is_walked


def scored_layout(config: Config) -> StructLayout:
    return StructLayout({"element": element_layout(config), "score": config.score_bits})


def magnitude(value: Any) -> Any:
    """``abs(value)``: negating flips every bit above the lowest one."""
    return Cat(value[bit] ^ (value[-1] & value[:bit].any()) for bit in range(len(value)))


class Magnitude(Stage):
    """Scores each activation by its absolute value, one a cycle. Cost: a LUT for each bit."""

    def __init__(self, config: Config) -> None:
        super().__init__(
            config, {"i": In(flow(element_layout(config))), "o": Out(flow(scored_layout(config)))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        send(m, self.o, self.i.valid, element=self.i.payload, score=magnitude(self.i.payload.value))
        return m


_SLICE_BITS = 2
_GROUP = 8


def _count_latency(bits: int) -> int:
    return bits.bit_length() - 1


def _count_ones(m: Module, name: str, bits: Any, enable: Any) -> Any:
    """The ones among 2ᵏ − 1 bits, k − 1 steps later: two halves, and a bit as the carry."""
    if len(bits) == 1:
        return bits
    half = len(bits) // 2
    low = _count_ones(m, f"{name}_low", bits[:half], enable)
    high = _count_ones(m, f"{name}_high", bits[half:-1], enable)
    carry = delay(m, f"{name}_carry", bits[-1], _count_latency(half), enable)
    return stage(m, name, short_sum(low, high, carry), enable)


def _compare_latency(config: Config) -> int:
    return config.score_bits // _SLICE_BITS


def selector_length(config: Config) -> int:
    """Shifts from an activation's entry to its final rank."""
    counting = _count_latency(min(_GROUP, config.m) - 1)
    return 1 + _compare_latency(config) + config.m + counting


class Selector(Stage):
    """Clears ``keep`` for the activations that the job's rule drops, and for zeros.

    For n:m it matches a stable ``argsort`` of each block by falling score. Scores shift through
    a line of M places, and each newcomer is compared with the earlier ones of its block. Its rank
    is the earlier ones that it does not beat, plus the later ones that beat it, so a tie goes to
    the lower index. The activations themselves wait in a RAM.

    One activation a cycle. Inside a block of M the line shifts only when an activation comes.
    Between blocks it shifts every cycle, which brings the last ranks out. Walked X has no blocks.
    Cost: for each place, a LUT for each bit of a score and about three more.
    """

    def __init__(self, config: Config) -> None:
        super().__init__(config, self.members(config))

    def members(self, config: Config) -> dict[str, wiring.Member]:
        """The ports. A unit's subclass may change this and the next two methods."""
        return {"i": In(flow(scored_layout(config))), "o": Out(flow(element_layout(config)))}

    def is_above(self, arriving: View) -> Value:
        """Whether the score is above the keep rule's threshold."""
        return arriving.score > self.job.threshold

    def ranked_fields(self, m: Module, leaving: View, rank: Value) -> dict[str, Value]:
        """The further fields that the rank changes. ``leaving`` is a cycle behind ``rank``."""
        return {}

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job = self.config, self.job
        offset = Signal(log2(config.m))
        with m.If(self.i.valid & ~is_walked(m, config, job)):
            m.d.sync += offset.eq(offset + 1)
        shift = strobe(m, "shift", self.i.valid | (offset == 0))
        arriving = stage(m, "arriving", self.i.payload)
        earlier = stage(m, "earlier", offset & job.last_offset)
        earlier = delay(m, "earlier", earlier, _compare_latency(config) - 1, shift)
        beaten = self._compare(m, arriving.score, earlier == 0, shift)
        rank = self._rank(m, beaten, delay(m, "rivals_of", earlier, 2, shift), shift)

        # Every rule but n:m is settled on the way in.
        dense, ranked = job.rule == Rule.DENSE, stage(m, "ranked", job.rule == Rule.TOP_N)
        complement = (job.corrections & Correction.COMPLEMENT).any()
        above = stage(m, "above", self.is_above(arriving), shift)
        nonzero = stage(m, "nonzero", arriving.element.value.any(), shift)
        entered = stage(m, "entered", arriving.element, shift)
        judged = Signal.like(entered)
        allowed = Mux(dense, ~complement, nonzero & (ranked | above ^ complement))
        m.d.comb += [judged.eq(entered), judged.keep.eq(entered.keep & allowed)]

        length = selector_length(config)
        occupied = Signal(length)
        arrived = strobe(m, "arrived", self.i.valid)
        with m.If(shift):
            m.d.sync += occupied.eq(Cat(arrived, occupied))
        leaving = long_delay(m, "waiting", judged, length, shift)
        chosen = stage(m, "chosen", rank <= job.last_rank) ^ complement
        fields = {name: leaving[name] for name, _ in leaving.shape()}
        fields["keep"] = leaving.keep & (chosen | ~ranked)
        fields |= self.ranked_fields(m, leaving, rank)
        send(m, self.o, strobe(m, "left", shift & occupied[-1]), **fields)
        return m

    def _compare(self, m: Module, score: Any, begins_block: Any, shift: Signal) -> Signal:
        """Bit i: the newcomer beats the activation i + 1 before it, which is of its block.

        The line is stored a bit of the score at a time, and compared from the lowest bits, two
        in each step. That takes fewer cells than a carry chain a place, and simulates as words.
        """
        size = self.config.m
        rivals = data_register(size - 1, "rivals")
        with m.If(shift):
            m.d.sync += rivals.eq(Mux(begins_block, 0, Cat(1, rivals)))
        higher: Any = Const(0, size - 1)
        for step in range(_compare_latency(self.config)):
            for bit in range(_SLICE_BITS):
                plane = data_register(size, f"plane_{step * _SLICE_BITS + bit}")
                with m.If(shift):
                    m.d.sync += plane.eq(Cat(score[bit], plane))
                higher = Mux(plane[0], higher | ~plane[1:], higher & ~plane[1:])
            if len(score) == _SLICE_BITS:
                break
            higher = stage(m, f"higher_{step}", higher, shift)
            score = stage(m, f"score_{step}", score[_SLICE_BITS:], shift)
        return stage(m, "beaten", higher & rivals, shift)

    def _rank(self, m: Module, beaten: Signal, earlier: Any, shift: Signal) -> Any:
        """An activation shows in bit i of ``beaten`` i + 1 steps after its own turn."""
        size, bits = self.config.m, len(earlier)
        age = _count_latency(size - 1)
        wins = _count_ones(m, "wins", beaten, shift)
        rank = (delay(m, "met", earlier, age, shift) - wins)[:bits]
        group = min(_GROUP, size)
        for low in range(0, size, group):
            last = low + group - 1
            losses = [
                delay(m, f"loss_{distance}", beaten[distance - 1], last - distance, shift)
                for distance in range(low + 1, last + 1)
            ]
            count = _count_ones(m, f"losses_{low}", Cat(losses), shift)
            due = last + _count_latency(group - 1)
            one_more = delay(m, f"loss_{low}", beaten[low - 1], due - low, shift) if low else 0
            rank = (delay(m, f"rank_{low}", rank, due - age, shift) + count + one_more)[:bits]
            age = due
        return stage(m, "rank", rank, shift)
