"""The steps from a vector of floats to the raw sums of the matrices that read it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...golden.formats import dense
from ...golden.formats.graded_weights import pack_rungs
from ...golden.graded import GradedMatrix
from ...golden.transformer.model import QuantisedModel
from ...golden.transformer.projection import Feed, Part, Projection
from ...golden.transformer.sequence import INTEGERS
from ...spec import layout
from ...spec.config import Config, round_up
from ...spec.corrections import SCALE_FRACTION_BITS
from ...spec.descriptor import Operation
from ...spec.graded import RUNGS, Ranks
from ...spec.job import LinearJob, Operand, Tables, Tiling
from ...spec.keep import Dense
from ...spec.vector import FLOAT_BYTES, FRACTION_BITS, Combine, Function, XFormat, YFormat
from ..matrices import widest_part
from ..program import Buffer, Locate
from .steps import Temporary, Tile, View
from .store import Store, tiling_for

SUM_BYTES = 8
_RECORD_WORDS = layout.TOKEN.itemsize // 2
_GAIN_OFFSET = 2
_MOST_PROJECTIONS = 3


@dataclass(frozen=True)
class Quantised:
    """A feed's vector, with the scales that make integers of it."""

    feed: Feed
    values: View
    scales: dict[str, Any]
    """The operands of the vector job that writes the integers."""
    reach: View


class Projector:
    """Adds a tile's steps for the model's matrices. It owns the tile's token records."""

    def __init__(self, model: QuantisedModel, store: Store, tile: Tile) -> None:
        self.model, self.store, self.tile, self.config = model, store, tile, store.config
        self._room = self.config.scratchpad_bytes // 2
        stride = layout.token_stride(self.config)
        self._slot_bytes = tile.tokens * stride
        self._records = View(
            Temporary("records", _MOST_PROJECTIONS * self._slot_bytes), token=stride
        )
        self._whole_first: dict[int, bool] = {}
        """For each slot of records that has been written, how."""
        self._shared: tuple[Quantised, View] | None = None
        """The integers that were last written in the model's own order of channels."""

    def measure(
        self, feed: Feed, x: View, peaks: View | None = None, reach: View | None = None
    ) -> Quantised:
        """Finds each token's scale. A feed with no norm needs ``peaks``, of the pieces of ``x``."""
        tile, name, root = self.tile, feed.projections[0].name, None
        width = feed.projections[0].shape[1]
        if feed.norm is not None:
            weights = tile.fetched("norm", self.store.floats(f"{name}.norm", feed.norm), self._room)
            weighted, peaks = tile.floats("weighted", width), tile.floats("peak")
            squares, root = tile.floats("squares"), tile.floats("root")
            tile.vector("norm", width, x=x, scale=weights, y=weighted, peak=peaks, total=squares)
            constants: dict[str, Any] = self.model.norm_constants
            tile.vector("norm", 1, x=squares, function=Function.INVERSE_ROOT, y=root, **constants)
            x, root = weighted, root.repeated
        assert peaks is not None
        reach, gain = reach or tile.floats("reach"), tile.floats("gain")
        spanning = {"scale": root, "factor": feed.headroom, "offset": feed.margin}
        tile.vector("quantise", peaks.token // FLOAT_BYTES, x=peaks, peak=reach, **spanning)
        self._prepare_records(feed)
        gains: dict[str, Any] = {}
        if feed.gains is not None:
            gains = {
                "combine": Combine.TIMES_OTHER,
                "other": View(self.store.floats(f"{name}.gains", feed.gains)),
                "y": self._records.at(_GAIN_OFFSET),
                "y_format": YFormat.UINT16,
                "element_stride": self._slot_bytes,
            }
        count = len(feed.projections)
        tile.vector(
            "quantise", count, x=reach.repeated, function=Function.RECIPROCAL, peak=gain, **gains
        )
        return Quantised(feed, x, {"scale": root, "row_scale": gain, "factor": feed.factor}, reach)

    def multiply(self, x: Quantised, slots: Sequence[int], sums: View | None = None) -> dict:
        """Runs the feed's projections in ``slots``, whose sums then lie side by side.

        Returns the operands of a vector job that makes their outputs.
        """
        chosen = [x.feed.projections[slot] for slot in slots]
        sums = sums or self.tile.temporary("sums", sum(p.shape[0] for p in chosen) * SUM_BYTES)
        first = 0
        for slot, projection in zip(slots, chosen, strict=True):
            self._add_projection(projection, self._integers(x, projection), slot, sums.at(first))
            first += projection.shape[0] * SUM_BYTES
        return self.outputs(chosen, sums, x.reach)

    def outputs(self, projections: Sequence[Projection], sums: View, reach: View) -> dict:
        biased = any(each.bias is not None for each in projections)
        scales = [each.scale for each in projections]
        biases = [0 * each.scale if each.bias is None else each.bias for each in projections]
        name = "+".join(each.name for each in projections) + ".outputs"
        stored = self.store.floats(name, np.concatenate(scales + biases * biased))
        table = self.tile.fetched("quantise", stored, self._room)
        operands = {"x": sums, "x_format": XFormat.SUMS, "scale": table, "row_scale": reach}
        return operands | ({"bias": table.at(stored.size // 2), "offset": 1.0} if biased else {})

    def _prepare_records(self, feed: Feed) -> None:
        """Writes what no later job changes in a record, unless its slot holds that already."""
        table = np.zeros((max(self.model.context, 2), _RECORD_WORDS), np.float32)
        table[:, 2], table[0, 3] = 1 << SCALE_FRACTION_BITS, 1
        stride = _RECORD_WORDS * FLOAT_BYTES
        for slot, projection in enumerate(feed.projections):
            whole = projection.whole_first
            if _reads_records(projection) and self._whole_first.get(slot) != whole:
                buffer = self.store.floats("records", table)
                x = self.tile.by_position(buffer, stride) if whole else View(buffer, stride)
                y = self._records.at(slot * self._slot_bytes)
                self.tile.vector("quantise", _RECORD_WORDS, x=x, y=y, y_format=YFormat.UINT16)
                self._whole_first[slot] = whole

    def _integers(self, x: Quantised, projection: Projection) -> View:
        order, width, placing = projection.plan.order, projection.shape[1], {}
        permuted = projection.plan.method.permute
        if not permuted and self._shared and self._shared[0] is x:
            return self._shared[1]
        ints = self.tile.temporary("x", layout.x_stride(self.config, width))
        if permuted:
            places = np.zeros(width) if order is None else np.argsort(order)
            table = self.store.floats(f"{projection.name}.places", 1 + places / 2**FRACTION_BITS)
            placing = {"combine": Combine.SCATTER, "other": View(table)}
        else:
            self._shared = x, ints
        stored = INTEGERS[self.config.act_bits]
        operands: dict[str, Any] = x.scales | placing
        self.tile.vector("quantise", width, x=x.values, y=ints, y_format=stored, **operands)
        return ints

    def _add_projection(self, projection: Projection, x: View, slot: int, sums: View) -> None:
        config, corrections, inputs = self.config, projection.corrections, projection.shape[1]
        name, channels, records = projection.name.rpartition(".")[2], None, None
        if corrections.channel_factor is not None or corrections.channel_shift is not None:
            size = round_up(inputs, config.band) * layout.CHANNEL.itemsize
            packing = partial(dense.pack_channels, corrections, inputs, config)
            channels = self.store.constant(f"{projection.name}.channels", size, packing)
        if _reads_records(projection):
            records = self._records.at(slot * self._slot_bytes)

        def job(at: Locate, channels: Buffer | None, records: View | None, y: View) -> LinearJob:
            return LinearJob(
                x=Operand(tokens=1, inputs=inputs, address=at(x.buffer)),
                keep=projection.keep,
                tiling=Tiling(1, 1),
                y_address=at(y.buffer) + y.offset,
                tables=Tables(
                    channel_address=channels and at(channels),
                    token_address=records and at(records.buffer) + records.offset,
                ),
            )

        def add_statistics(channels: Buffer | None, records: View | None, **fields: Any) -> View:
            found = self.tile.temporary("found", layout.token_stride(config))
            self.tile.linear(name, lambda at: replace(job(at, channels, records, found), **fields))
            return found

        if corrections.token_mean:
            records = add_statistics(None, records, operation=Operation.MEAN, keep=Dense())
        if limit := corrections.variance_limit:
            variance = {"operation": Operation.VARIANCE, "variance_limit": limit}
            records = add_statistics(channels, records, **variance)
        for index, part in enumerate(_parts(projection, config)):
            plain = partial(job, channels=channels, records=records, y=sums)
            self._add_part(projection, index, part, plain, sums.token // SUM_BYTES)
            sums = sums.at(len(part.w) * SUM_BYTES)

    def _add_part(
        self, projection: Projection, index: int, part: Part, plain: Any, y_outputs: int
    ) -> None:
        """``plain`` makes the job without its weights."""
        config, name = self.config, f"{projection.name}.{index}"
        grading: Any = part.grading  # An outline has none, and never packs its constants.
        stored = self.store.matrix(name, part, projection.corrections.token_mean)
        weights, tiling, rungs = stored.weights, tiling_for(config, stored, self.tile.tokens), None
        if isinstance(part.w, GradedMatrix):
            size = max(RUNGS.itemsize, config.beat_bytes)
            rungs = self.store.constant(f"{name}.rungs", size, partial(pack_rungs, grading, config))
        block = {"last_offset": grading.m - 1} if isinstance(grading, Ranks) else {}

        def make(at: Locate, panel: range) -> LinearJob:
            job, fields = plain(at), {"directory_address": at(rungs), **block} if rungs else {}
            whole = replace(
                job,
                tiling=tiling,
                outputs=weights.outputs,
                y_outputs=y_outputs if self.tile.tokens > 1 else 1,
                weights=weights.descriptor_fields(at) | fields,
                tables=replace(
                    job.tables, row_sum_address=weights.row_sums and at(weights.row_sums)
                ),
            )
            return whole.panel(config, panel)

        step = projection.name.rpartition(".")[2]
        for panel in layout.panels(config, weights.outputs, weights.format.panel_slots):
            self.tile.linear(step, partial(make, panel=panel), shares=part.shares)


def _reads_records(projection: Projection) -> bool:
    corrections = projection.corrections
    statistics = corrections.token_mean or corrections.variance_limit is not None
    return projection.step is not None or projection.whole_first or statistics


def _parts(projection: Projection, config: Config) -> Iterator[Part]:
    """Its parts, each cut again if it has more outputs than a job takes."""
    for part in projection.parts:
        most = widest_part(config, len(part.w))
        for first in range(0, len(part.w), most):
            yield replace(part, w=part.w[first : first + most, :])
