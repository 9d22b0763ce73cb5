"""Runs a layer that is larger than the device's memory, a piece at a time."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeVar

import numpy as np

from ..base.errors import InputError
from ..golden.formats.dense import pack_parameters
from ..golden.graded import GradedMatrix
from ..spec import layout
from ..spec.config import MAX_TOKENS, Config, ceil_div, round_up
from ..spec.corrections import Corrections
from ..spec.descriptor import DESCRIPTOR_BYTES
from ..spec.graded import Grading
from ..spec.indexing import Indices
from ..spec.job import Tiling
from ..spec.keep import Dense, Keep
from ..spec.requantise import Requantise
from . import limits
from .arena import ALIGNMENT, MemoryFullError
from .controller import Counters
from .device import Device
from .driver import Driver, Run
from .program import Linked, Program
from .weights import Matrix, Use, WeightFormat, Weights, add_weights, choose_format

__all__ = ["SplitDriver"]

_RESERVED = 8 * ALIGNMENT
"""The descriptors, and the padding of every operand."""
_PACKED_GROWTH = 4
"""No packed form of X is more than this many times its dense size."""

_BY_CHANNEL = ("channel_factor", "channel_shift")
_BY_TOKEN = ("token_gain", "token_shift", "token_whole")
_BY_OUTPUT = ("bias", "scale", "shift")

_Table = TypeVar("_Table", Corrections | None, Requantise | None)

Piece = tuple[slice, slice]
"""Outputs and inputs."""


@dataclass(frozen=True)
class _Cuts:
    """How W is cut and packed for ``room`` free bytes."""

    room: int
    pieces: list[tuple[Piece, WeightFormat]]
    size: int
    """Bytes of all the pieces."""


@dataclass(frozen=True, kw_only=True, eq=False)
class _Held(Weights):
    """Weights that stay on the host, and go to the device a piece at a time."""

    w: Matrix
    use: Use
    plan: _Cuts

    @property
    def size(self) -> int:
        return self.plan.size


class SplitDriver(Driver):
    """A driver whose layers may be larger than the memory, and than the build's limits.

    W is cut by outputs, and each piece meets all tokens, as many at a time as fit. W is cut by
    inputs only where one row of lanes is too long; the cuts fall between blocks, so the same
    activations survive, and the host adds the partial sums. Counters are summed over the jobs.
    """

    def __init__(self, device: Device, config: Config) -> None:
        super().__init__(device, config)
        self.chains = 0
        """How many times the engine has been started."""

    def execute(self, linked: Linked, indices: Indices | None = None) -> Counters:
        self.chains += 1
        return super().execute(linked, indices)

    def load_weights(
        self,
        w: Matrix,
        weight_format: str = "dense",
        *,
        tokens: int = 1,
        density: float = 1.0,
        storage: str = "dense",
    ) -> Weights:
        """Stores ``w`` if a quarter of the memory stays free, or else keeps it on the host."""
        if w.ndim != 2 or not w.size:
            limits.check_weights(w, self.config)
        use = self._use(tokens, density, storage)
        plan = self._cuts(w, weight_format, use)
        _, form = plan.pieces[0]
        if len(plan.pieces) == 1 and plan.room - plan.size >= len(self.device.memory) // 4:
            return self._install_weights(w, form)
        outputs, inputs = w.shape
        return _Held(
            outputs=outputs, inputs=inputs, format=form, arrays={}, w=w, use=use, plan=plan
        )

    def linear(
        self,
        x: np.ndarray,
        weights: Weights,
        *,
        keep: Keep,
        corrections: Corrections | None = None,
        requantise: Requantise | None = None,
        storage: str = "dense",
        tiling: Tiling | None = None,
        grading: Grading | None = None,
    ) -> Run:
        if x.ndim != 2 or not x.size:
            limits.check_activations(x, self.config)
        if x.shape[1] != weights.inputs:
            raise InputError(f"X has {x.shape[1]} channels, and W takes {weights.inputs}")
        if corrections is not None:
            limits.check_corrections(corrections, len(x), weights.inputs, self.config)
        if requantise is not None:
            limits.check_requantise(requantise, weights.outputs, self.config)
        rule = {"keep": keep, "storage": storage, "tiling": tiling, "grading": grading}
        if not isinstance(weights, _Held):
            return self._by_tokens(x, weights, corrections, requantise, **rule)
        y, counters, tilings = np.zeros((len(x), weights.outputs), np.int64), Counters(), []
        plan = weights.plan
        if self._room() < plan.room:
            plan = self._cuts(weights.w, weights.format.name, weights.use)
        if any(inputs.start for (_, inputs), _ in plan.pieces):
            _check_sums_add_up(weights, corrections, requantise)
        for (outputs, inputs), form in plan.pieces:
            own = _part(corrections, _BY_CHANNEL, inputs), _part(requantise, _BY_OUTPUT, outputs)
            with self.arena.scratch():
                piece = self._install_weights(weights.w[outputs, inputs], form)
                run = self._by_tokens(x[:, inputs], piece, *own, **rule)
            y[:, outputs] += run.y
            counters += run.counters
            tilings.append(run.tiling)
        return Run(y, counters, tilings[0])

    def low_rank(
        self,
        x: np.ndarray,
        down: Weights,
        up: Weights,
        *,
        keep: Keep,
        corrections: Corrections | None,
        requantise: Requantise,
    ) -> Run:
        """The two layers run apart, so that each may be split."""
        first = self.linear(x, down, keep=keep, corrections=corrections, requantise=requantise)
        second = self.linear(first.y, up, keep=Dense())
        return Run(second.y, first.counters + second.counters, second.tiling)

    def _by_tokens(
        self,
        x: np.ndarray,
        weights: Weights,
        corrections: Corrections | None,
        requantise: Requantise | None,
        **rule: Any,
    ) -> Run:
        config, room, linear = self.config, self._room(), super().linear
        panels = layout.panels(config, weights.outputs, weights.format.panel_slots)
        room -= (len(panels) - 1) * DESCRIPTOR_BYTES
        growth = 1 if rule["storage"] == "dense" else _PACKED_GROWTH
        size = layout.x_stride(config, weights.inputs) * growth
        size += layout.y_stride(config, weights.outputs, requantise is not None)
        if corrections is not None:
            size += 2 * layout.token_stride(config)  # the host's record, and the engine's
            room -= round_up(weights.inputs, config.band) * layout.CHANNEL.itemsize
        if requantise is not None:
            room -= len(pack_parameters(requantise, config))
        runs = []
        for part in _parts(len(x), min(MAX_TOKENS, max(1, room // size)), 1):
            own = _part(corrections, _BY_TOKEN, part)
            runs.append(linear(x[part], weights, corrections=own, requantise=requantise, **rule))
        counters = sum((run.counters for run in runs), Counters())
        return Run(np.concatenate([run.y for run in runs]), counters, runs[0].tiling)

    def _room(self) -> int:
        return self.device.memory.stop - self.arena.used.stop - _RESERVED

    def _cuts(self, w: Matrix, weight_format: str, use: Use) -> _Cuts:
        """Cuts ``w`` ever smaller, until each packed piece fits in three quarters of the room."""
        config = self.config
        share = budget = self._room() * 3 // 4
        while True:
            first, *others = pieces = self._cut(w, budget)
            form = choose_format(w[first], config, weight_format, use)
            # One format for all, so that the multiplies are those of the whole layer.
            forms = [form, *(choose_format(w[piece], config, form.name, use) for piece in others)]
            planned, largest, size = list(zip(pieces, forms, strict=True)), 0, 0
            for piece, form in planned:
                program = Program(config)
                size += add_weights(program, w[piece], form).size
                largest = max(largest, program.size)
            if largest <= share:
                return _Cuts(self._room(), planned, size)
            budget = budget * 3 // 4

    def _cut(self, w: Matrix, budget: int) -> list[Piece]:
        """Dense pieces of at most ``budget`` bytes, whose X and Y of one token fit beside them."""
        config, eighth = self.config, self._room() // 8
        (outputs, inputs), step = w.shape, config.pes * config.rows_per_word
        if isinstance(w, GradedMatrix):
            step = config.pes * config.graded_slots
        narrowest = layout.w_stride(config, step)
        fitting = min(budget // narrowest, eighth // (_PACKED_GROWTH * config.act_bytes))
        depths = _parts(inputs, min(config.max_inputs, fitting), config.band)
        fitting = min(budget // (narrowest * depths[0].stop) * step, eighth // config.sum_bytes)
        return list(product(_parts(outputs, min(config.max_outputs, fitting), step), depths))


def _parts(total: int, most: int, step: int) -> list[slice]:
    """The fewest parts of at most ``most``, of nearly equal size, that start at whole steps."""
    if total <= most:
        return [slice(0, total)]
    if most < step:
        raise MemoryFullError("the device's free memory is too small for any piece of this layer")
    size = round_up(ceil_div(total, ceil_div(total, most - most % step)), step)
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def _part(table: _Table, vectors: tuple[str, ...], part: slice) -> _Table:
    """``table`` with only that part of each of its ``vectors``."""
    if table is None:
        return table
    given = {name: getattr(table, name) for name in vectors}
    return replace(table, **{name: v[part] for name, v in given.items() if v is not None})


def _check_sums_add_up(
    weights: Weights, corrections: Corrections | None, requantise: Requantise | None
) -> None:
    if requantise or (corrections and (corrections.token_mean or corrections.variance_limit)):
        raise MemoryFullError(
            f"a layer of {weights.inputs:,} inputs must be cut by inputs on this device, and "
            "requantising, a token's mean and VAR each need all of a token's inputs in one job"
        )
