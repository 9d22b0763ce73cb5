"""Gives each activation the planes that its score earns, by threshold and by rank."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout, StructLayout, View
from amaranth.lib.wiring import In, Out

from .....spec.config import Config, ceil_div, log2
from .....spec.corrections import GAIN_FRACTION_BITS
from .....spec.descriptor import Rule
from .....spec.graded import PLANES
from ....cells.multiplier import wide_latency, wide_multiply
from ....cells.pipeline import delay, flow, send, stage, strobe
from ....shell.interfaces import Reader, reader_signature
from ....shell.socket import Socket
from ...activations.selector import Selector
from ...corrections.corrector import corrected_layout
from ...corrections.unit import CorrectedScoring
from ...interfaces import Priority, QueuedStage, Stage, element_layout
from .shape import is_graded

_LEVEL_BITS = 32
COUNTS = ArrayLayout(8, PLANES)
RUNGS = StructLayout({"levels": ArrayLayout(_LEVEL_BITS, PLANES), "counts": COUNTS})


class GradedScoring(CorrectedScoring):
    """Puts the grader between the corrections and a selector that also grades by rank."""

    def select(self, socket: Socket) -> list[Stage]:
        grader = socket.add("grader", Grader(self.config))
        selector = socket.add("selector", GradingSelector(self.config))
        socket.read("rungs", grader.reader, Priority.TABLES)
        socket.m.d.comb += selector.counts.eq(grader.counts)
        return [grader, selector]


def graded_layout(config: Config) -> StructLayout:
    """An activation with the rungs that it passes, and whether its token reads every plane."""
    return StructLayout({**element_layout(config).members, "passes": PLANES, "whole": 1})


def judged_layout(config: Config) -> StructLayout:
    """An activation whose score has met the thresholds. ``above`` is for the keep rule's."""
    fields = {"element": graded_layout(config), "score": config.score_bits, "above": 1}
    return StructLayout(fields)


def _rungs_beats(config: Config) -> int:
    return ceil_div(RUNGS.size, config.bus_bits)


class Grader(QueuedStage):
    """Brings the four levels and the keep rule's threshold to each token, and compares the score.

    A graded job starts by reading its rungs, and there is no ``room`` until they have come.
    One activation a cycle. Cost: for each of the five, two multipliers and a comparator.
    """

    reader: Reader
    counts: View

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "i": In(flow(corrected_layout(config))),
                "o": Out(flow(judged_layout(config))),
                "room": Out(1),
                "room_behind": In(1),
                "reader": Out(reader_signature(config, _rungs_beats(config))),
                "counts": Out(COUNTS),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        job, arriving, rungs = self.job, self.i.payload, self._read_rungs(m)
        latency = 1 + wide_latency(_LEVEL_BITS + 1)
        score = delay(m, "score", arriving.score, latency)

        def exceeds(name: str, level: Value, gain: Value) -> Value:
            scaled = wide_multiply(m, name, Cat(level, 0).as_signed(), gain)
            return stage(m, f"above_{name}", score > scaled[GAIN_FRACTION_BITS:][:_LEVEL_BITS])

        gain = stage(m, "gain", arriving.gain)
        passes = Cat(
            exceeds(f"level_{index}", level, gain) | stage(m, f"open_{index}", level == 0)
            for index, level in enumerate(rungs.levels)
        )
        absolute = stage(m, "absolute", job.rule == Rule.ABSOLUTE)
        keep_gain = stage(m, "keep_gain", Mux(absolute, arriving.gain, 1 << GAIN_FRACTION_BITS))
        element = Signal(graded_layout(self.config))
        m.d.comb += [
            element.eq(delay(m, "waiting", arriving.element, latency + 1)),
            element.passes.eq(passes),
            element.whole.eq(delay(m, "whole", arriving.whole, latency + 1)),
            self.counts.eq(rungs.counts),
        ]
        send(
            m,
            self.o,
            strobe(m, "valid", self.i.valid, latency + 1),
            element=element,
            score=stage(m, "compared_score", score),
            above=exceeds("threshold", job.threshold, keep_gain),
        )
        return m

    def _read_rungs(self, m: Module) -> View:
        config, request, beats = self.config, self.reader.request, self.reader.beats
        count, graded = _rungs_beats(config), stage(m, "graded", is_graded(self.job))
        starting = ~strobe(m, "running", 1)
        turn = Signal(count + 1, init=1)  # its last bit says that all the beats have come
        with m.If(beats.valid):
            m.d.sync += turn.eq(Cat(Const(0, 1), turn))
        m.d.sync += request.valid.eq(starting & graded | request.valid & ~request.ready)
        m.d.comb += [
            request.payload.address.eq(self.job.directory_address[log2(config.beat_bytes) :]),
            request.payload.last_beat.eq(count - 1),
            self.room.eq(self.room_behind & (turn[-1] | ~graded)),
        ]
        stored = Cat(stage(m, f"beat_{i}", beats.payload.data, turn[i]) for i in range(count))
        return RUNGS(stored[: RUNGS.size])


class GradingSelector(Selector):
    """Also fails each rung whose count the rank has reached. Cost: four comparators."""

    counts: View

    def members(self, config: Config) -> dict[str, wiring.Member]:
        return {
            "i": In(flow(judged_layout(config))),
            "counts": In(COUNTS),
            "o": Out(flow(graded_layout(config))),
        }

    def is_above(self, arriving: View) -> Value:
        return arriving.above

    def ranked_fields(self, m: Module, leaving: View, rank: Value) -> dict[str, Value]:
        within = stage(m, "within", Cat(rank < count for count in self.counts))
        return {"passes": leaving.passes & within}
