"""The ring of graded fibers: a RAM for each plane, and one for the scales."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.data import ArrayLayout, StructLayout, View
from amaranth.lib.wiring import In, Out

from .....spec.config import Config, ceil_div, log2
from .....spec.graded import GROUP, PLANE_BITS, PLANES, SCALE_BITS
from ....cells.pipeline import data_register, delay, flow, stage, strobe
from ....cells.registered_ram import RegisteredRam
from ....shell.interfaces import beats_signature
from ...interfaces import Block
from ..format import WeightFormat
from .shape import is_graded, last_plane_beat, last_scale_beat, step_beat_bits, step_bits

LATENCY = 4


def row_layout(config: Config) -> StructLayout:
    """One row of a fiber. The planes that its survivor did not earn are zeros."""
    planes = ArrayLayout(ArrayLayout(PLANE_BITS, config.pes), PLANES)
    scales = ArrayLayout(SCALE_BITS, ceil_div(config.pes, GROUP))
    return StructLayout({"planes": planes, "scales": scales, "further_planes": PLANES - 1})


class PlaneRing(Block):
    """Deals the beats of graded fibers to its five RAMs, and reads a row of all five at once.

    The feeder numbers its rows. A fiber that was cut short leaves old data in its later planes,
    which no survivor earns. ``row`` follows ``reading`` by ``LATENCY`` cycles, and ``landed``
    gives the end of each fiber that has come. Other jobs' beats pass from ``i`` to ``others``.
    Cost: five RAMs as wide as the bus or a row, and their multiplexers.
    """

    i: stream.Interface
    others: stream.Interface
    landed: stream.Interface
    reading: View
    row: View

    def __init__(self, weights: WeightFormat) -> None:
        config = weights.config
        super().__init__(
            config,
            {
                "i": In(beats_signature(config)),
                "others": Out(beats_signature(config)),
                "landed": Out(flow(weights.position_bits)),
                "reading": In(weights.reading_layout),
                "row": Out(row_layout(config)),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, reading = self.config, self.reading
        graded = stage(m, "graded", is_graded(self.job))
        m.d.comb += [
            self.others.valid.eq(self.i.valid & ~graded),
            self.others.payload.eq(self.i.payload),
        ]
        data = stage(m, "data", self.i.payload.data)
        (to_scales, *to_planes), scale_beat, plane_beat = self._deal(m, self.i.valid & graded)

        row = stage(m, "plane_row", reading.row)
        further = delay(m, "further", reading.survivor.further_planes, LATENCY - 1)
        for plane, write in enumerate(to_planes):
            target = Value.cast(self.row.planes[plane])
            item = _buffer(m, f"plane_{plane}", write, plane_beat, data, row, len(target))
            earned = further[plane - 1] if plane else 1
            m.d.comb += target.eq(stage(m, f"row_of_{plane}", Mux(earned, item, 0)))

        # A fiber's scales start at the beat that has the number of the fiber's first step.
        scales, first_row = Value.cast(self.row.scales), reading.survivor.position[:-1]
        slot = (reading.row - first_row)[: log2(config.max_slots)]
        first = Cat(Const(0, log2(config.bus_bits // len(scales))), first_row[step_bits(config) :])
        index = (first + slot[log2(ceil_div(GROUP, config.pes)) :])[: len(first)]
        index = stage(m, "scale_index", index)
        item = _buffer(m, "scales", to_scales, scale_beat, data, index, len(scales))
        m.d.comb += [
            scales.eq(stage(m, "row_of_scales", item)),
            self.row.further_planes.eq(stage(m, "row_further", further)),
        ]
        return m

    def _deal(self, m: Module, arrives: Value) -> tuple[list[Value], Value, Value]:
        """Which RAM the last cycle's beat goes to, and its address among scales and in a plane."""
        config, job, last = self.config, self.job, self.i.payload.last
        steps = Signal(len(self.landed.payload) - step_bits(config))  # before this fiber
        part = Signal(1 + PLANES, init=1)
        plane_end, scale_end = last_plane_beat(config, job), last_scale_beat(config, job)
        beat = Signal(max(1, len(plane_end)))
        end = data_register(len(beat), "end")
        ends_part = beat == end
        with m.If(~strobe(m, "running", 1) | arrives & last):
            m.d.sync += end.eq(scale_end)
        with m.Elif(arrives & ends_part):
            m.d.sync += end.eq(plane_end)
        with m.If(arrives):
            m.d.sync += beat.eq(Mux(ends_part, 0, beat + 1))
            with m.If(ends_part):
                m.d.sync += part.eq(Mux(last, 1, part << 1))
        with m.If(arrives & last):
            m.d.sync += steps.eq(steps + job.last_slot[step_bits(config) :] + 1)
        m.d.comb += [
            self.landed.valid.eq(strobe(m, "fiber_ended", arrives & last)),
            self.landed.payload.eq(steps << step_bits(config)),
        ]
        first_scale = steps[:-1]
        first_beat = Cat(Const(0, step_beat_bits(config)), first_scale)
        return (
            [strobe(m, f"to_part_{index}", arrives & turn) for index, turn in enumerate(part)],
            stage(m, "scale_beat", (first_scale + beat)[: len(first_scale)]),
            stage(m, "plane_beat", (first_beat + beat)[: len(first_beat)]),
        )


def _buffer(
    m: Module, name: str, write: Value, address: Value, beat: Value, index: Value, item_bits: int
) -> Value:
    """A RAM that takes beats at any ``address``, and gives the item at ``index`` in two cycles."""
    banks, select_bits = ceil_div(item_bits, len(beat)), log2(ceil_div(len(beat), item_bits))
    bank_number, word = address[: log2(banks)], address[log2(banks) :]
    parts = []
    for bank in range(banks):
        m.submodules[f"{name}_{bank}"] = ram = RegisteredRam(len(beat), 1 << len(word))
        m.d.comb += [
            ram.write.eq(write & (bank_number == bank) if banks > 1 else write),
            ram.write_address.eq(word),
            ram.write_data.eq(beat),
            ram.read_address.eq(index[select_bits:]),
        ]
        parts.append(ram.read_data)
    if not select_bits:
        return Cat(parts)
    return Cat(parts).word_select(delay(m, f"{name}_select", index[:select_bits], 2), item_bits)
