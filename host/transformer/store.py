"""A model's constants: each is stored once, however many chains read it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ...golden.formats import dense
from ...golden.graded import GradedMatrix
from ...golden.transformer.projection import Part
from ...spec import layout
from ...spec.config import Config, ceil_div, log2, round_up
from ...spec.graded import PLANES, fiber_of
from ...spec.job import Tiling
from ...spec.memory import Memory
from ...spec.tiling import Workload, choose_tiling, tiling_cost
from ..program import Buffer, Program
from ..weights import Matrix, Use, WeightFormat, Weights, choose_format
from ..weights.graded import GradedFormat

_DENSITY_STEPS = 16
"""Formats and tilings are chosen for a density in these steps, so that like matrices share one."""


class Stored(NamedTuple):
    weights: Weights
    density: float


class Store:
    """For an outline it keeps only the sizes."""

    def __init__(self, config: Config, memory: Memory, outline: bool) -> None:
        self.config, self.memory, self._outline = config, memory, outline
        self.program = Program(config)
        self._buffers: dict[str, Buffer] = {}
        self._formats: dict[tuple[object, ...], WeightFormat] = {}

    def constant(self, name: str, size: int, make: Callable[[], bytes]) -> Buffer:
        if name not in self._buffers:
            program = self.program
            made = program.variable(name, size) if self._outline else program.constant(name, make())
            assert made.size == size, f"{name} has {made.size} bytes, and its outline {size}"
            self._buffers[name] = made
        return self._buffers[name]

    def floats(self, name: str, values: np.ndarray) -> Buffer:
        return self.constant(name, 4 * values.size, lambda: values.astype("<f4").tobytes())

    def matrix(self, name: str, part: Part, row_sums: bool) -> Stored:
        """In the format that makes decoding cheapest."""
        config, w = self.config, part.w
        density = max(round(part.shares[0] * _DENSITY_STEPS), 1) / _DENSITY_STEPS
        if (key := (type(w), w.shape, density)) not in self._formats:
            self._formats[key] = choose_format(w, config, "dense", Use(1, density, self.memory))
        form, sums = self._formats[key], None
        size = _stored_bytes(w, form, config)
        fibers = self.constant(f"{name}.fibers", size, lambda: form.pack(w, config)["fibers"])
        if row_sums:
            beats = layout.table_row_beats(config, layout.ROW_SUM.itemsize)
            size = layout.layer_slots(config, len(w)) * beats * config.beat_bytes
            sums = self.constant(f"{name}.row_sums", size, lambda: dense.pack_row_sums(w, config))
        weights = Weights(
            outputs=len(w),
            inputs=w.shape[1],
            format=form,
            arrays={"fibers": fibers},
            row_sums=sums,
            memory=self.memory,
        )
        return Stored(weights, density)


def tiling_for(config: Config, stored: Stored, tokens: int) -> Tiling:
    weights, form = stored.weights, stored.weights.format
    if isinstance(form, GradedFormat) and tokens > 1:
        form = replace(form, grade=PLANES)
    work = Workload(
        tokens=tokens,
        inputs=weights.inputs,
        outputs=weights.outputs,
        density=stored.density,
        row_sums=weights.row_sums is not None,
        fibers=form.cost,
        panel_slots=form.panel_slots,
        memory=weights.memory,
    )
    return _cheapest_tiling(config, work)


@cache
def _cheapest_tiling(config: Config, work: Workload) -> Tiling:
    """Of those whose tiles have a power of two tokens, which an index can count."""
    sizes = [1 << bits for bits in range(log2(work.tokens) + 1)]
    widths = {choose_tiling(config, replace(work, tokens=size)).strip_slots for size in sizes}
    fitting = [
        Tiling(size, width)
        for width in sorted(widths)
        for size in sizes
        if size * width <= config.tile_slots
    ]
    return min(fitting, key=lambda tiling: tiling_cost(config, work, tiling))


def _stored_bytes(w: Matrix, form: WeightFormat, config: Config) -> int:
    outputs, inputs = w.shape
    if isinstance(w, GradedMatrix):
        assert isinstance(form, GradedFormat)
        strips = ceil_div(outputs, fiber_of(config, form.strip_slots).outputs)
        return strips * round_up(inputs, config.band) * form.fiber_bytes
    panels = layout.panels(config, outputs, form.panel_slots)
    return inputs * sum(layout.w_stride(config, len(panel)) for panel in panels)
