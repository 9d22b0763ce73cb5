"""Where a job's fibers lie, and what a fetch of one moves. Addresses and sizes count beats."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ...base.errors import InputError
from ...spec import layout
from ...spec.config import Config, ceil_div, round_up
from ...spec.graded import PLANES, RUNGS, fiber_of
from ...spec.sparse_weights import REST_BITS, ROW_BITS
from ...spec.tiling import RECURRENCE, Workload
from ..formats import sparse_weights
from .survivors import Survivors


class Fetched(NamedTuple):
    address: int
    beats: int
    words: int
    """That it takes in the ring."""


class Totals(NamedTuple):
    """Of a whole job."""

    macs: float
    rows: float
    survivors: float
    """Entries of the survivor queue that multiply."""
    closing: float
    """Those of them that also end a strip."""
    beats: float


class Fibers(ABC):
    """A weight format. Unless it says otherwise, a survivor takes a row for each slot."""

    rung_beats = 0
    """Read once, as the job starts."""
    directory_beats = 0
    """Read for each band of each pass."""
    stored_bytes: int

    def __init__(self, work: Workload, strip_slots: np.ndarray) -> None:
        self._outputs, self._slots = work.outputs, strip_slots

    @abstractmethod
    def mean_beats(self, tokens: np.ndarray, strip: int) -> Any:
        """Of a fetch in ``strip``: ``[tiles of these sizes, bands]``, or what broadcasts to it."""

    @abstractmethod
    def fetch(self, channel: int, place: int, strip: int, tokens: int) -> Fetched:
        """The fiber of ``channel``, as if it lay where that of the channel ``place`` does."""

    def cycles(self, channel: int, strip: int) -> int:
        """That a survivor keeps the lanes. With none, it is dropped."""
        return int(self._slots[strip])

    def mean_cycles(self, strip: int) -> Any:
        """From one survivor to the next, in each band."""
        return max(self._slots[strip], RECURRENCE)

    def totals(self, survivors: Survivors, tokens: np.ndarray) -> Totals:
        """``tokens`` are the sizes of the tiles."""
        kept, strips = float(survivors.channel_kept.sum()), len(self._slots)
        closing = strips * float(survivors.by_tile(survivors.closing).sum())
        fibers = survivors.by_tile(survivors.fibers)
        whole, last = (float(fibers @ self.mean_beats(tokens, strip)[:, 0]) for strip in (0, -1))
        rows, beats = kept * float(self._slots.sum()), (strips - 1) * whole + last
        return Totals(kept * self._outputs, rows, kept * strips, closing, beats)


class DenseFibers(Fibers):
    """``layer_outputs`` are those of all the panels."""

    def __init__(
        self,
        config: Config,
        work: Workload,
        strip_slots: np.ndarray,
        layer_outputs: int,
        pitch: int | None,
    ) -> None:
        super().__init__(work, strip_slots)
        self._words = -(-strip_slots // config.rows_per_word)
        self._beats = self._words * config.beats_per_word
        self._stride = (pitch or layout.w_stride(config, work.outputs)) // config.beat_bytes
        self.stored_bytes = work.inputs * layout.w_stride(config, layer_outputs)

    def mean_beats(self, tokens: np.ndarray, strip: int) -> Any:
        return np.full((len(tokens), 1), self._beats[strip])

    def fetch(self, channel: int, place: int, strip: int, tokens: int) -> Fetched:
        first = place * self._stride + strip * int(self._beats[0])
        return Fetched(first, int(self._beats[strip]), int(self._words[strip]))


class GradedFibers(Fibers):
    """A token that is alone in its tile fetches ``grade`` planes on average, and others all."""

    def __init__(
        self, config: Config, work: Workload, strip_slots: np.ndarray, grade: float
    ) -> None:
        super().__init__(work, strip_slots)
        self._fiber, self._grade = fiber_of(config, int(strip_slots[0])), grade
        self._words = self._fiber.outputs // (config.pes * config.rows_per_word)
        self._channels = round_up(work.inputs, config.band)
        self._stride, self._owed = int(self._fiber.beats()), 0.5
        self.rung_beats = ceil_div(RUNGS.itemsize, config.beat_bytes)
        self.stored_bytes = len(strip_slots) * self._channels * self._stride * config.beat_bytes

    def mean_beats(self, tokens: np.ndarray, strip: int) -> Any:
        return np.where(tokens == 1, self._fiber.beats(self._grade), self._stride)[:, None]

    def fetch(self, channel: int, place: int, strip: int, tokens: int) -> Fetched:
        """Successive fetches take the whole grades on either side of the mean."""
        grade = PLANES
        if tokens == 1:
            grade, self._owed = divmod(self._owed + self._grade, 1)
        first = (strip * self._channels + place) * self._stride
        return Fetched(first, int(self._fiber.beats(grade)), self._words)


class CompressedFibers(Fibers):
    """Each fiber is as long as the packer makes it. ``w`` repeats, if it has too few channels."""

    def __init__(
        self, config: Config, work: Workload, strip_slots: np.ndarray, w: np.ndarray
    ) -> None:
        super().__init__(work, strip_slots)
        if w.ndim != 2 or len(w) != work.outputs or not 1 <= w.shape[1] <= work.inputs:
            raise InputError(f"w must be ({work.outputs}, 1 to {work.inputs}), not {w.shape}")
        self._config = config

        def by_channel(values: np.ndarray) -> np.ndarray:
            repeated = values[:, np.arange(work.inputs) % w.shape[1]]
            return np.pad(repeated, ((0, 0), (0, -work.inputs % config.band)))

        dealt = sparse_weights.schedules(w != 0, config, int(strip_slots[0]))
        sizes = zip(*((one.rows, one.rests(), _busy_rows(one)) for one in dealt), strict=True)
        self._rows, rests, self._busy = (by_channel(np.vstack(each)) for each in sizes)
        self._cycles = self._rows + rests
        self._beats = sparse_weights.fiber_beats(self._rows, config)
        self._starts = self._beats.cumsum().reshape(self._beats.shape) - self._beats
        [self._macs] = by_channel(np.count_nonzero(w, axis=0)[None])
        self.directory_beats = ceil_div(config.band * (ROW_BITS + REST_BITS), config.bus_bits)
        self.stored_bytes = int(self._beats.sum()) * config.beat_bytes

    def mean_beats(self, tokens: np.ndarray, strip: int) -> Any:
        return self._by_band(self._beats[strip])

    def fetch(self, channel: int, place: int, strip: int, tokens: int) -> Fetched:
        words = ceil_div(int(self._rows[strip, channel]), self._config.rows_per_word)
        return Fetched(int(self._starts[strip, place]), int(self._beats[strip, channel]), words)

    def cycles(self, channel: int, strip: int) -> int:
        return int(self._cycles[strip, channel])

    def mean_cycles(self, strip: int) -> Any:
        return self._by_band(np.maximum(self._cycles[strip], RECURRENCE) * (self._rows[strip] > 0))

    def totals(self, survivors: Survivors, tokens: np.ndarray) -> Totals:
        kept, stored = survivors.channel_kept, np.count_nonzero(self._rows, axis=0)
        return Totals(
            macs=float(kept @ self._macs),
            rows=float(kept @ self._busy.sum(axis=0)),
            survivors=float(kept @ stored),
            closing=float(survivors.by_tile(survivors.closing).sum() * stored[-1]),
            beats=float(survivors.channel_fibers @ self._beats.sum(axis=0)),
        )

    def _by_band(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, self._config.band).mean(axis=1)


def _busy_rows(dealt: sparse_weights.Schedule) -> np.ndarray:
    """``[strips, channels]``: the rows in which any lane multiplies. The others only skip."""
    return (dealt.places >= 0).any(axis=1).sum(axis=0).reshape(dealt.rows.shape)
