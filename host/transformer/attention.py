"""The key-value cache, and the steps that append to it and attend to it.

Keys are stored by dimension and values by position, so each is the W of a linear job whose tokens
are the query heads of one key head. A threshold on that job's X skips rows of values.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...golden.formats.dense import padded_rows
from ...golden.transformer import sequence
from ...golden.transformer.model import CACHE_BITS, MASKED, QuantisedModel
from ...golden.transformer.projection import LEAST_PEAK, span
from ...spec import layout
from ...spec.config import Config, log2, round_up
from ...spec.indexing import Index, Term
from ...spec.job import LinearJob, Operand, Tiling
from ...spec.keep import Dense
from ...spec.registers import TOKEN_SLOTS
from ...spec.vector import FLOAT_BYTES, Combine, Function, PeakOf, TotalOf, XFormat, YFormat
from ..program import Buffer, Locate, Program
from .projections import SUM_BYTES
from .steps import Tile, View
from .store import Store

_KEY_STRIP = 256
"""Positions in a strip of keys: a long burst, yet short enough that the next hides its drain."""

_INVERTING: dict[str, Any] = {"offset": LEAST_PEAK, "function": Function.RECIPROCAL}
"""The fields of a vector job that takes reciprocals, and never divides by zero."""


class Cache(NamedTuple):
    """One block's."""

    keys: Buffer
    """int8 ``[key_heads, head_size, positions]``."""
    values: Buffer
    """int8 ``[key_heads, positions, value_bytes]``."""
    peaks: Buffer
    """Floats ``[2, key_heads, positions]``, of the keys and of the values."""


@dataclass(frozen=True)
class CacheLayout:
    model: QuantisedModel
    config: Config

    @property
    def positions(self) -> int:
        """The context, padded so that the lanes read whole rows of keys."""
        return layout.w_stride(self.config, self.model.context)

    @property
    def value_bytes(self) -> int:
        return layout.w_stride(self.config, self.model.architecture.head_size)

    def add(self, program: Program, name: str) -> Cache:
        shape = self.model.architecture
        sizes = shape.head_size, self.value_bytes, 2 * FLOAT_BYTES
        buffers = (
            program.variable(f"{name}.{part}", shape.key_heads * self.positions * size)
            for part, size in zip(Cache._fields, sizes, strict=True)
        )
        return Cache(*buffers)

    def pack(self, cache: sequence.Cache) -> tuple[bytes, bytes, bytes]:
        """The golden model's cache as the bytes of a :class:`Cache`."""
        keys, values = np.split(padded_rows(cache.ints.swapaxes(1, 2), self.positions), 2)
        values = padded_rows(values.swapaxes(1, 2), self.value_bytes)
        peaks = padded_rows(cache.peaks.astype("<f4"), self.positions)
        return keys.tobytes(), values.tobytes(), peaks.tobytes()


class Queries(NamedTuple):
    """Each has a row for each head."""

    values: View
    peaks: View
    inverses: View


class Attention:
    """Adds a tile's steps of attention."""

    def __init__(self, model: QuantisedModel, store: Store, tile: Tile) -> None:
        self.model, self.store, self.tile, self.config = model, store, tile, store.config
        self.shape, self.layout = model.architecture, CacheLayout(model, store.config)

    def append(self, cache: Cache, outputs: dict[str, Any], heads: int) -> Queries:
        """Rotates and stores the keys, and stores the values.

        ``outputs`` makes the vectors of ``heads`` query heads, then the keys, then the values.
        """
        tile, size, key_heads = self.tile, self.shape.head_size, self.shape.key_heads
        row, count, positions = size * FLOAT_BYTES, heads + 2 * key_heads, self.layout.positions
        angles = self._angles
        projected = tile.floats("projected", count * size).rows(row)
        turned = tile.floats("turned", (heads + key_heads) * size).rows(row)
        peaks, inverses = (tile.floats(name, count).rows(4) for name in ("peaks", "inverses"))
        strides = {"x": size * SUM_BYTES, "scale": row, "bias": row}
        by_head = {key: outputs[key].rows(strides[key]) for key in strides.keys() & outputs.keys()}
        tile.vector("rope", size, rows=count, y=projected, peak=peaks, **outputs | by_head)
        rotation: dict[str, Any] = {
            "scale": angles,
            "bias": angles.at(row),
            "combine": Combine.ROTATE,
        }
        turning: dict[str, Any] = {"x": projected, "other": projected, "y": turned, "peak": peaks}
        tile.vector("rope", size, rows=heads + key_heads, **rotation, **turning)
        tile.vector("cache", count, x=peaks, y=inverses, **_INVERTING)
        tile.vector(
            "cache",
            2 * key_heads,
            x=peaks.at(heads * FLOAT_BYTES),
            y=tile.by_position(cache.peaks, FLOAT_BYTES),
            element_stride=positions * FLOAT_BYTES,
        )

        def scaled(source: View, first: int) -> dict[str, Any]:
            scales = {"row_scale": inverses.at(first * FLOAT_BYTES), "factor": span(CACHE_BITS)}
            return {"rows": key_heads, "x": source.at(first * row), **scales}

        self._store_keys(cache, scaled(turned, heads))
        value_bytes = self.layout.value_bytes
        values = tile.by_position(cache.values, value_bytes, row=positions * value_bytes)
        stored = {"y": values, "y_format": YFormat.INT8}
        tile.vector("cache", size, **scaled(projected, heads + key_heads), **stored)
        return Queries(turned, peaks, inverses)

    def attend(self, cache: Cache, queries: Queries) -> tuple[View, View]:
        """Returns every head's result, and the peak of each."""
        shape, tile = self.shape, self.tile
        attended = tile.floats("attended", shape.heads * shape.head_size)
        peaks = tile.floats("attended.peaks", shape.heads)
        size, step = shape.head_size, shape.group * FLOAT_BYTES
        firsts = range(0, shape.key_heads * step, step)
        asking = [
            self._quantised(
                "scores",
                size,
                size,
                x=queries.values.at(n * size),
                row_scale=queries.inverses.at(n),
            )
            for n in firsts
        ]
        for head, first in enumerate(firsts):
            sums = self._scores(cache, head, asking[head])
            ints, peak, over_total = self._softmax(cache, head, sums, queries.peaks.at(first))
            tile.vector(
                "values",
                shape.head_size,
                rows=shape.group,
                x=self._mix(cache, head, ints),
                x_format=XFormat.SUMS,
                scale=peak.repeated,
                row_scale=over_total,
                factor=self.model.value_factor,
                y=attended.at(first * shape.head_size).rows(shape.head_size * FLOAT_BYTES),
                peak=peaks.at(first).rows(FLOAT_BYTES),
            )
        return attended, peaks

    @cached_property
    def _angles(self) -> View:
        """The tile's cosines and sines, which are fetched once for all the blocks."""
        count, rotations = 2 * self.shape.head_size, self.model.rotations
        size = self.model.context * count * FLOAT_BYTES
        table = self.store.constant("rotations", size, lambda: np.asarray(rotations).tobytes())
        angles = self.tile.floats("angles", count)
        x = self.tile.by_position(table, count * FLOAT_BYTES)
        self.tile.vector("rope", count, x=x, y=angles)
        return angles

    def _store_keys(self, cache: Cache, scaled: dict[str, Any]) -> None:
        """Each dimension takes a burst. A tile's keys are transposed first, so they share it."""
        tile, size, positions = self.tile, self.shape.head_size, self.layout.positions
        keys, dimensions = tile.by_position(cache.keys, 1), self.shape.key_heads * size
        if tile.tokens == 1:
            stored = {"y": keys.rows(size * positions), "y_format": YFormat.INT8}
            tile.vector("cache", size, **scaled, **stored, element_stride=positions)
            return
        run, transposed = tile.tokens * FLOAT_BYTES, tile.floats("keys", dimensions).buffer
        by_token = View(transposed, row=size * run, token=FLOAT_BYTES)
        tile.vector("cache", size, **scaled, y=by_token, element_stride=run)
        stored = {"y": keys.rows(positions), "y_format": YFormat.INT8, "each_token": False}
        tile.vector(
            "cache", Index.LAST_TOKEN, rows=dimensions, x=View(transposed, row=run), **stored
        )

    def _for_group(self, name: str, row_bytes: int, passes: int = 2) -> View:
        return self.tile.temporary(name, self.shape.group * row_bytes, passes).rows(row_bytes)

    def _quantised(self, name: str, elements: int | Index, room: int, **operands: Any) -> View:
        bits = self.config.act_bits
        ints = self._for_group(f"{name}.x", layout.x_stride(self.config, room))
        stored = {"y": ints, "y_format": sequence.INTEGERS[bits], "factor": span(bits)}
        self.tile.vector(name, elements, rows=self.shape.group, **stored, **operands)
        return ints

    def _scores(self, cache: Cache, head: int, ints: View) -> View:
        config, size, positions = self.config, self.shape.head_size, self.layout.positions
        sums = self._for_group("scores.sums", positions * SUM_BYTES)
        tiling = self._tiling(max(_KEY_STRIP // config.pes, 1), whole=False)
        lanes, slots = log2(config.pes), log2(tiling.strip_slots)

        def make(at: Locate) -> LinearJob:
            keys = at(cache.keys) + head * size * positions
            return LinearJob(
                x=Operand(tokens=self.shape.group, inputs=size, address=at(ints.buffer)),
                keep=Dense(),
                tiling=tiling,
                outputs=1,
                y_outputs=positions,
                y_address=at(sums.buffer),
                weights={"w_address": keys, "w_stride": positions},
            )

        self.tile.linear(
            "scores",
            make,
            Term("tail_last_lane", Index.END, bits=lanes),
            Term("tail_last_slot", Index.END, shift=lanes, bits=slots),
            Term("last_strip", Index.END, shift=lanes + slots),
        )
        return sums

    def _softmax(self, cache: Cache, head: int, sums: View, peaks: View) -> tuple[View, View, View]:
        """Each position's term, which is its weight times its values' peak, as integers.

        Also returns the largest term of each row, and the reciprocal of the weights' total.
        """
        tile, group, context = self.tile, self.shape.group, self.model.context
        row = self.layout.positions * FLOAT_BYTES
        terms, best = self._for_group("terms", row, 4), self._for_group("best", FLOAT_BYTES)
        found, inverses = (self._for_group(name, 2 * FLOAT_BYTES) for name in ("found", "inverses"))
        tile.vector(
            "softmax",
            Index.END,
            rows=group,
            x=sums,
            x_format=XFormat.SUMS,
            scale=View(cache.peaks, head * row),
            row_scale=peaks,
            factor=self.model.score_factor,
            y=terms,
            peak=best,
            peak_of=PeakOf.VALUE,
            **self._mask(),
        )
        tile.vector(
            "softmax",
            Index.END,
            rows=group,
            x=terms,
            bias=best.repeated,
            offset=-1.0,
            function=Function.EXP2,
            combine=Combine.TIMES_OTHER,
            other=View(cache.peaks, (self.shape.key_heads + head) * row),
            y=terms,
            peak=found,
            total=found.at(FLOAT_BYTES),
            total_of=TotalOf.RESULTS,
        )
        tile.vector("softmax", 2 * group, x=found, y=inverses, **_INVERTING)
        ints = self._quantised("softmax", Index.END, context, x=terms, row_scale=inverses)
        return ints, found, inverses.at(FLOAT_BYTES)

    def _mask(self) -> dict[str, Any]:
        """A token reads one table from so far along that its zeros end at its own position."""
        if self.tile.tokens == 1:
            return {}
        context = self.model.context
        table = self.store.floats("mask", np.repeat([0, MASKED], [context, TOKEN_SLOTS]))
        mask = self.tile.by_position(table, -FLOAT_BYTES, offset=(context - 1) * FLOAT_BYTES)
        return {"bias": mask, "offset": 1.0}

    def _mix(self, cache: Cache, head: int, ints: View) -> View:
        size, group = self.shape.head_size, self.shape.group
        sums = self._for_group("values.sums", size * SUM_BYTES)
        tiling = self._tiling(layout.layer_slots(self.config, size), whole=True)
        offset = head * self.layout.positions * self.layout.value_bytes

        def make(at: Locate) -> LinearJob:
            x = Operand(
                tokens=group, inputs=1, address=at(ints.buffer), row_inputs=self.model.context
            )
            return LinearJob(
                x=x,
                keep=self.model.value_keep,
                tiling=tiling,
                outputs=size,
                y_address=at(sums.buffer),
                weights={"w_address": at(cache.values) + offset},
            )

        self.tile.linear("values", make, Term("last_channel", Index.END))
        return sums

    def _tiling(self, slots: int, whole: bool) -> Tiling:
        """Strips of at most ``slots``, and a power of two unless they are the ``whole`` row."""
        config, group = self.config, self.shape.group
        most = min(config.max_slots, config.tile_slots // group)
        if not whole or slots > most:
            slots = 1 << log2(min(round_up(slots, config.rows_per_word), most))
        tokens = min(self.tile.tokens, config.tile_slots // (group * slots))
        return Tiling(group << log2(tokens), slots)
