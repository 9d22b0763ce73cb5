"""A job cut into tiles, strips and bands, and what each part moves. Sizes count beats."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ...spec import layout
from ...spec.config import Config, ceil_div, log2, round_up
from ...spec.descriptor import DESCRIPTOR_BYTES, Storage
from ...spec.job import Tiling
from ...spec.keep import Dense, Keep, TopN
from ...spec.tiling import COORDINATE_LIMIT, RECURRENCE, DenseCost, Workload
from .fibers import CompressedFibers, DenseFibers, Fibers, GradedFibers
from .survivors import Expected, Known, Survivors


@dataclass(frozen=True, kw_only=True)
class Corrected:
    """What a layer asks of the ``corrections`` unit, beside ``Workload.row_sums``."""

    channels: bool = False
    """It reads a factor and a shift for each channel."""
    tokens: bool = False
    """It reads a record for each token."""
    mean: bool = False
    """A job ahead of the layer finds each token's mean."""
    variance: bool = False
    """A job ahead of the layer finds each token's VAR factor."""


class Places(NamedTuple):
    """Where a job's buffers start. The weights start at 0."""

    directory: int = 0
    row_sums: int = 0
    channels: int = 0
    records: int = 0
    x: int = 0
    y: int = 0
    parameters: int = 0
    descriptor: int = 0


class Shape:
    """A job that is not ``linear`` finds a statistic of each token, and keeps no activation.

    ``layer_outputs`` are those of all the panels, if the job is one of several. ``grade`` is
    given for graded weights: the planes that a survivor earns on average. ``w`` is given for
    compressed weights. ``pitch`` is the bytes between dense fibers that do not lie end to end.
    """

    def __init__(
        self,
        config: Config,
        work: Workload,
        tiling: Tiling,
        corrected: Corrected,
        *,
        keep: Keep | None = None,
        kept: np.ndarray | None = None,
        first_share: float | None = None,
        linear: bool = True,
        layer_outputs: int | None = None,
        grade: float | None = None,
        w: np.ndarray | None = None,
        pitch: int | None = None,
    ) -> None:
        self.config, self.work, self.tiling, self.linear = config, work, tiling, linear
        rule, cut = keep if isinstance(keep, TopN) else None, (tiling.tile_tokens, config.band)
        self.survivors: Survivors = (
            Expected(rule, work, *cut, first_share) if kept is None else Known(kept, work, *cut)
        )
        self.tile_tokens = _cut(work.tokens, tiling.tile_tokens)
        self.strip_slots = _cut(layout.layer_slots(config, work.outputs), tiling.strip_slots)
        self.strip_outputs = _cut(work.outputs, tiling.strip_slots * config.pes)
        self.bands = ceil_div(work.inputs, config.band)

        layer_outputs = layer_outputs or work.outputs
        self.fibers: Fibers = DenseFibers(config, work, self.strip_slots, layer_outputs, pitch)
        if grade is not None:
            self.fibers = GradedFibers(config, work, self.strip_slots, grade)
        elif w is not None:
            self.fibers = CompressedFibers(config, work, self.strip_slots, w)
        self.chunk_beats = config.chunk_bytes // config.beat_bytes
        self.chunk_atoms = config.chunk_bytes // config.act_bytes
        self.channel_beats = corrected.channels * ceil_div(
            config.band * layout.CHANNEL.itemsize, config.beat_bytes
        )
        self.token_beats = corrected.tokens * layout.token_stride(config) // config.beat_bytes
        tables = [layout.PARAMETER] * work.requantised + [layout.ROW_SUM] * work.row_sums
        self.table_beats = [layout.table_row_beats(config, table.itemsize) for table in tables]
        """For each table that the drain reads, a slot's entries."""

        self.output_bytes = config.act_bytes if work.requantised else config.sum_bytes
        self.output_cycles = ceil_div(self.output_bytes, config.beat_bytes)
        self.y_stride = layout.y_stride(config, layer_outputs, work.requantised)
        self.places = self._places(layer_outputs) if work.memory.rows else Places()
        self.table_places = [
            self.places.parameters if table is layout.PARAMETER else self.places.row_sums
            for table in tables
        ]

        self.packed = work.storage != Storage.DENSE
        pruned = work.density < 1 if keep is None else keep != Dense()
        plain = work.fibers == DenseCost() and corrected == Corrected() and not work.row_sums
        self.walked = work.storage == Storage.COMPRESSED and pruned and plain
        """Only the survivors pass the walker."""
        coded = work.storage == Storage.STRUCTURED and config.metadata != "bitmask"
        self.slow = coded or work.storage == Storage.COMPRESSED
        """The decoder takes two cycles for each channel."""
        self._stored = config.n
        if config.metadata == "bitmask":
            self._stored = rule.n * config.m // rule.m if rule else config.m
        pieces = self.tile_tokens * self.bands
        survivors = self.survivors.by_tile(self.survivors.kept)
        atoms = self.atoms(pieces, survivors)
        self.atom_cycles = float(self.decoding(pieces, survivors).sum() / max(1, atoms.sum()))
        if work.storage == Storage.STRUCTURED:
            absent = -pieces * (config.band // config.m) % config.record_blocks
            atoms = atoms + absent * config.code_bits / config.act_bits
        self.segments = np.rint(np.cumsum(np.append(0, atoms))).astype(np.int64)
        """Where each tile of X starts, in atoms."""

    def _places(self, outputs: int) -> Places:
        """End to end, as the driver lays them. That matters only in a memory that has rows."""
        config, work = self.config, self.work
        sizes = (
            self.fibers.stored_bytes,
            len(self.strip_slots) * self.bands * self.fibers.directory_beats * config.beat_bytes,
            config.has_corrections * outputs * layout.ROW_SUM.itemsize,
            self.bands * self.channel_beats * config.beat_bytes,
            work.tokens * self.token_beats * config.beat_bytes,
            work.tokens * layout.x_stride(config, work.inputs),
            work.tokens * self.y_stride,
            work.requantised * outputs * layout.PARAMETER.itemsize,
        )
        beats = (round_up(size, DESCRIPTOR_BYTES) // config.beat_bytes for size in sizes)
        return Places(*accumulate(beats))

    def atoms(self, pieces: Any, kept: Any) -> Any:
        """Atoms of X for ``pieces`` bands of one token each, which hold ``kept`` survivors."""
        config, values = self.config, kept
        if not self.packed:
            values = pieces * config.band
        elif self.work.storage == Storage.STRUCTURED:
            values = pieces * config.band // config.m * self._stored
        return values + self._metadata(pieces, kept)

    def decoding(self, pieces: Any, kept: Any) -> Any:
        """Cycles in which ``pieces`` bands with ``kept`` survivors pass the walker at best."""
        if self.walked:
            return RECURRENCE * kept
        return pieces * self.config.band * (1 + self.slow) + self._metadata(pieces, kept)

    def _metadata(self, pieces: Any, kept: Any) -> Any:
        config = self.config
        match self.work.storage:
            case Storage.DENSE:
                return 0
            case Storage.STRUCTURED:
                return pieces * config.band // config.m * config.code_bits / config.act_bits
            case Storage.BITMASK:
                return pieces * config.band / config.act_bits
            case Storage.COMPRESSED:
                return kept * log2(COORDINATE_LIMIT) / config.act_bits

    def y_run(self, token: Any, strip: Any) -> tuple[Any, Any]:
        """The first beat and the beats of one token's outputs in one strip."""
        size, beat = self.output_bytes, self.config.beat_bytes
        first = token * self.y_stride + strip * self.tiling.strip_slots * self.config.pes * size
        return first // beat, ceil_div(first % beat + self.strip_outputs[strip] * size, beat)


def _cut(total: int, size: int) -> np.ndarray:
    return np.diff(np.arange(0, total, size), append=total)
