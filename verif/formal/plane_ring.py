"""The ring of planes gives back each weight and each scale, whatever fibers come after it."""

from typing import Any
from unittest.mock import patch

from amaranth import Cat, Module, Mux, Signal, Value

from ...hw.cells.registered_ram import RegisteredRam
from ...hw.linear.weights.dense import DenseWeights
from ...hw.linear.weights.graded.format import GradedWeights
from ...hw.linear.weights.graded.ring import LATENCY, PlaneRing
from ...spec.config import GROUP, Config, ceil_div, log2
from ...spec.descriptor import Packing
from ...spec.graded import PLANE_BITS, PLANES, SCALE_BITS
from .bench import Bench
from .probes import Probe, add_probed


def _remember_one_word(bench: Bench, marking: Signal) -> None:
    """Each RAM keeps the word that it takes under ``marking``, until that is overwritten.

    Any other word reads as anything, and so does that one in the cycle of a write to it.
    """

    def elaborate(ram: RegisteredRam, platform: Any) -> Module:
        m = Module()
        held, word = Signal(name="held"), Signal.like(ram.write_data, name="word")
        place = Signal.like(ram.write_address, name="place")
        stores = ram.write & (marking | (ram.write_address == place))
        with m.If(stores):
            m.d.sync += [held.eq(held | marking), word.eq(ram.write_data)]
            m.d.sync += place.eq(ram.write_address)
        known = held & ~stores & (ram.read_address == place)
        m.d.comb += ram.read_data.eq(bench.past(Mux(known, word, bench.free("any", len(word))), 2))
        return m

    bench.changes.enter_context(patch.object(RegisteredRam, "elaborate", elaborate))


class _Fibers:
    """Any fibers that a job's strips allow: scales and one to four planes, with any gaps."""

    def __init__(self, bench: Bench, inner: Probe, job: Any) -> None:
        m, config, beats = bench.m, inner.part.config, inner.part.i
        self.steps = job.last_slot // config.graded_slots + 1
        outputs = self.steps << log2(config.graded_slots * config.pes)
        plane_beats = outputs * PLANE_BITS >> log2(config.bus_bits)
        scale_bits = (outputs >> log2(GROUP)) * SCALE_BITS
        scale_beats = scale_bits + config.bus_bits - 1 >> log2(config.bus_bits)
        self.first = first = Signal.like(inner["steps"], name="first_step")
        """Where in the ring the fiber that is coming lies."""
        self.part = part = Signal(range(1 + PLANES), name="part")
        self.beat = beat = Signal.like(inner["beat"], name="beat")
        last_beat = Mux(part == 0, scale_beats, plane_beats) - 1
        ends_part, last = beat == last_beat, beats.payload.last
        bench.assume("no_beat_as_the_reset_ends", bench.past(1), when=beats.valid)
        bench.assume("planes_are_whole", ends_part & (part != 0), when=beats.valid & last)
        bench.assume("four_planes_at_most", last, when=beats.valid & ends_part & (part == PLANES))
        with m.If(beats.valid):
            m.d.sync += beat.eq(Mux(ends_part, 0, beat + 1))
            m.d.sync += part.eq(Mux(last, 0, part + ends_part))
        self.ends = beats.valid & last
        with m.If(self.ends):
            m.d.sync += first.eq(first + self.steps)

        same = Cat(inner["steps"] == first, inner["beat"] == beat, inner["part"] == 1 << part)
        bench.claim("counts_agree", same.all() & (part <= PLANES) & (beat <= last_beat))
        bench.claim("knows_the_end", inner["end"] == last_beat, when=bench.past(1))
        landed = inner.part.landed
        bench.claim("lands_with_its_last_beat", landed.valid == bench.past(self.ends))
        bench.claim("says_where_it_ends", landed.payload == first * config.graded_slots)


def plane_ring(bench: Bench, config: Config) -> None:
    """Follows any one weight's bits in any one plane, or its scale, from the bus to the lane.

    Its fiber is never released, and later ones come for as long as the format finds room for them.
    """
    bench.induction = 7
    m, marking = bench.m, Signal(name="marking")
    _remember_one_word(bench, marking)
    weights = GradedWeights(DenseWeights(config))
    ring = PlaneRing(weights)
    inner = add_probed(bench, "ring", ring)
    job = bench.any_job(ring, compressed_weights=Packing.GRADED)
    fibers, beats = _Fibers(bench, inner, job), ring.i

    part, value = bench.constant("part", range(1 + PLANES)), bench.constant("value", SCALE_BITS)
    slot, lane = (
        bench.constant("slot", len(job.last_slot)),
        bench.constant("lane", log2(config.pes)),
    )
    first = bench.constant("first", len(fibers.first))
    bench.assume("is_in_a_fiber", (part <= PLANES) & (slot <= job.last_slot))
    output = Cat(lane, slot)
    offset = Mux(part == 0, output[log2(GROUP) :] * SCALE_BITS, output * PLANE_BITS)
    beat, bit = offset[log2(config.bus_bits) :], offset[: log2(config.bus_bits)]

    def carries_it(word: Value) -> Value:
        item = word.bit_select(bit, SCALE_BITS)
        return Mux(part == 0, item == value, item[:PLANE_BITS] == value[:PLANE_BITS])

    came = Signal(name="came")
    place = (fibers.first == first) & (fibers.part == part) & (fibers.beat == beat)
    comes = beats.valid & place & ~came & bench.free("pick")
    bench.assume("is_the_value", carries_it(beats.payload.data), when=comes)
    m.d.sync += [came.eq(came | comes), marking.eq(comes)]
    landed = bench.ever("landed", fibers.ends & (came | comes))

    ahead = bench.wire("ahead", (fibers.first - first)[: len(first)])
    last_word = ((ahead + fibers.steps) * config.graded_slots - 1) // config.rows_per_word
    reach = last_word.as_unsigned()[: weights.position_bits - log2(config.rows_per_word)]
    bench.assume("has_room", ~weights.overfills(job, reach), when=beats.valid & landed)

    reading, row = ring.reading, first * config.graded_slots
    named = (reading.survivor.position == row) & (reading.row == (row + slot)[: len(reading.row)])
    earned = Cat(1, 1, reading.survivor.further_planes)
    items = [ring.row.scales.as_value().word_select(lane // GROUP, SCALE_BITS)]
    items += [plane.as_value().word_select(lane, PLANE_BITS) for plane in ring.row.planes]
    read = bench.past(landed & named & earned.bit_select(part, 1), LATENCY)
    for index, item in enumerate(items):
        bench.claim(f"part_{index}_comes_back", item == value[: len(item)], read & (part == index))
    for index, plane in list(enumerate(ring.row.planes, 1))[1:]:
        unearned = bench.past(~earned[index], LATENCY)
        bench.claim(f"part_{index}_is_masked", plane.as_value() == 0, when=unearned)

    ring_steps = 1 << len(first) - 1
    passed = Cat(fibers.beat, fibers.part) > Cat(beat[: len(fibers.beat)], part)
    bench.claim("own_fiber_goes_on", (ahead == 0) & passed, when=came & ~landed)
    bench.claim(
        "later_ones_keep_off", came & (fibers.steps <= ahead) & (ahead <= ring_steps), landed
    )
    step_beats = config.graded_slots * config.pes * PLANE_BITS // config.bus_bits
    for index in range(1 + PLANES):
        name, bits = (f"plane_{index - 1}", PLANE_BITS * config.pes) if index else ("scales", 1)
        banks = ceil_div(bits, config.bus_bits)
        address = first * (step_beats if index else 1) + beat
        for bank in range(banks):
            ram = inner.inside(f"{name}_{bank}")
            there = ram["place"] == address[log2(banks) :][: len(ram["place"])]
            mine = bench.past(came) & (part == index) & (address[: log2(banks)] == bank)
            bench.claim(
                f"{name}_{bank}_holds_it", ram["held"] & there & carries_it(ram["word"]), mine
            )

    bench.cover("last_plane", read & (part == PLANES) & (value[:PLANE_BITS] != 0))
    bench.cover("behind_another_fiber", read & (first != 0))
    bench.cover("read_while_the_next_comes", read & (ahead > fibers.steps))
