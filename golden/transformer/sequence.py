"""Tokens through a whole model, bit for bit, in the jobs that the engine runs.

The compiler in :mod:`fiberloom.host.transformer` makes the same jobs. A token's result depends
only on the tokens before it, so this model takes as many at once as suits numpy.
"""

from collections import defaultdict
from collections.abc import Iterator
from collections.abc import Sequence as Ids
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...base.errors import InputError
from ...spec.vector import Combine, Function, PeakOf, TotalOf, YFormat
from .. import layer
from ..graded import bits_read
from . import floats
from .model import CACHE_BITS, MASKED, Block, QuantisedModel
from .projection import LEAST_PEAK, Feed, Projection, span
from .vector import Outcome, vector_job

INTEGERS = {8: YFormat.INT8, 16: YFormat.INT16}

_TOKENS_AT_ONCE = 512
_ELEMENTS_AT_ONCE = 1 << 16
"""Of scores or logits, so that the passes over them stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Cache:
    """One block's. The first axis is the key heads' keys, and then their values."""

    ints: np.ndarray
    """int8 ``[2 * key_heads, context, head_size]``."""
    peaks: np.ndarray
    """``[2 * key_heads, context]``."""


class Sequence:
    """One sequence of tokens, with its key-value cache and with what its tokens have read."""

    def __init__(self, model: QuantisedModel) -> None:
        self.model, shape = model, model.architecture
        self.position = 0
        """Tokens in the cache. Lowering it forgets the later ones."""
        self.saturations = 0
        rows = 2 * shape.key_heads, model.context
        self.caches = [
            Cache(np.zeros((*rows, shape.head_size), np.int8), np.zeros(rows)) for _ in model.blocks
        ]
        self._reads: dict[Projection, np.ndarray] = defaultdict(lambda: np.zeros(3))
        """For each matrix: its tokens, and the sums of their densities and of their bits."""
        self._values = np.zeros(2, np.int64)

    def feed(self, ids: Ids[int]) -> np.ndarray:
        """The float32 logits after the last of ``ids``.

        Of the last block, the other tokens need only their keys and values.
        """
        self._check(ids)
        hidden = np.empty(0)
        for first in range(0, len(ids), _TOKENS_AT_ONCE):
            hidden = self._blocks(ids[first : first + _TOKENS_AT_ONCE], len(self.caches) - 1)
            if len(ids) > 1:
                self._append(len(self.caches) - 1, hidden, self.position, queries=False)
            self.position += len(hidden)
        last = self.position - 1
        return self._logits(self._block(len(self.caches) - 1, hidden[-1:], last), last)[0]

    def score(self, ids: Ids[int]) -> np.ndarray:
        """The float32 logits after each of ``ids``."""
        self._check(ids)
        rows = []
        for first in range(0, len(ids), _TOKENS_AT_ONCE):
            hidden = self._blocks(ids[first : first + _TOKENS_AT_ONCE], len(self.caches))
            rows.append(self._logits(hidden, self.position))
            self.position += len(hidden)
        return np.concatenate(rows)

    @property
    def density(self) -> float:
        """Of the decoder's linear layers, weighted by size, over the tokens so far."""
        [head] = self.model.head.projections
        return self._mean([each for each in self._reads if each is not head], 1)

    @property
    def bits(self) -> float:
        """What the tokens so far would read for each weight, the LM head's too, decoded alone."""
        return self._mean(list(self._reads), 2)

    @property
    def value_share(self) -> float:
        """Of the cache's rows of values, those that the tokens so far would read, decoded alone."""
        return float(self._values[0] / self._values[1])

    def _mean(self, projections: list[Projection], column: int) -> float:
        means = [self._reads[each][column] / self._reads[each][0] for each in projections]
        sizes = [each.shape[0] * each.shape[1] for each in projections]
        return round(float(np.average(means, weights=sizes)), 9)

    def _check(self, ids: Ids[int]) -> None:
        context, vocabulary = self.model.context, self.model.architecture.vocabulary
        if not 0 < len(ids) <= context - self.position:
            raise InputError(
                f"{len(ids):,} tokens cannot follow {self.position:,} in a context of {context:,}"
            )
        if not 0 <= min(ids) <= max(ids) < vocabulary:
            raise InputError(f"a token's id must be from 0 to {vocabulary - 1}")

    def _job(self, x: np.ndarray, **operands: Any) -> Outcome:
        outcome = vector_job(x, **operands)
        self.saturations += outcome.saturations
        return outcome

    def _blocks(self, ids: Ids[int], count: int) -> np.ndarray:
        assert self.model.embeddings is not None, "an outline has no weights to run"
        hidden = floats.read(floats.from_bfloat16(self.model.embeddings[np.asarray(ids)]))
        for index in range(count):
            hidden = self._block(index, hidden, self.position)
        return hidden

    def _block(self, index: int, hidden: np.ndarray, position: int) -> np.ndarray:
        block: Block = self.model.blocks[index]
        attended = self._attend(
            self.caches[index], *self._append(index, hidden, position), position
        )
        [output] = self._project(block.output, attended, position)
        hidden = self._job(**output, combine=Combine.PLUS_OTHER, other=hidden).y
        gate, up = self._project(block.mlp, hidden, position)
        gated = self._job(**gate, function=Function.SIGMOID, combine=Combine.TIMES_INPUT).y
        inner = self._job(**up, combine=Combine.TIMES_OTHER, other=gated).y
        [down] = self._project(block.down, inner, position)
        return self._job(**down, combine=Combine.PLUS_OTHER, other=hidden).y

    def _logits(self, hidden: np.ndarray, position: int) -> np.ndarray:
        [head] = self._project(self.model.head, hidden, position)
        sums, reach = head.pop("x"), head.pop("row_scale")
        logits = np.empty(sums.shape, np.float32)
        for rows in _runs(len(sums), _ELEMENTS_AT_ONCE // sums.shape[1]):
            logits[rows] = self._job(sums[rows], row_scale=reach[rows], **head).y
        return logits

    def _project(
        self, feed: Feed, x: np.ndarray, position: int, skip: int = 0
    ) -> list[dict[str, Any]]:
        """For each projection after the first ``skip``, the operands that make its outputs."""
        root = None
        if feed.norm is not None:
            weighted = self._job(x, scale=feed.norm, total_of=TotalOf.SQUARES)
            x, constants = weighted.y, self.model.norm_constants
            root = self._job(weighted.total, function=Function.INVERSE_ROOT, **constants).y
        peak = np.abs(x).max(axis=1, keepdims=True)
        reach = self._job(peak, scale=root, factor=feed.headroom, offset=feed.margin).y
        gains = self._job(
            np.broadcast_to(reach, (len(x), len(feed.projections))),
            function=Function.RECIPROCAL,
            combine=Combine.TIMES_OTHER,
            other=feed.gains,
            y_format=YFormat.NONE if feed.gains is None else YFormat.UINT16,
            peak_of=PeakOf.MAGNITUDE,
        )
        stored = INTEGERS[feed.act_bits]
        ints = self._job(x, scale=root, row_scale=gains.peak, factor=feed.factor, y_format=stored).y
        return [
            {
                "x": self._multiply(each, ints, gains.y[:, slot], position),
                "scale": floats.read(each.scale),
                "row_scale": reach,
                "bias": None if each.bias is None else floats.read(each.bias),
                "offset": float(each.bias is not None),
            }
            for slot, each in list(enumerate(feed.projections))[skip:]
        ]

    def _multiply(
        self, projection: Projection, ints: np.ndarray, gains: np.ndarray, position: int
    ) -> np.ndarray:
        plan, tokens, sums = projection.plan, len(ints), []
        x = (ints if plan.order is None else ints[:, plan.order]).astype(np.int16)
        corrections = replace(
            projection.corrections,
            token_gain=None if projection.step is None else gains,
            token_whole=position + np.arange(tokens) == 0 if projection.whole_first else None,
        )
        rule = {"keep": projection.keep, "corrections": corrections}
        self._reads[projection][0] += tokens
        for part in projection.parts:
            chosen = layer.select(x, act_bits=self.model.act_bits, grading=part.grading, **rule)
            sums.append(chosen.times(part.w))
            weight = tokens * len(part.w) / projection.shape[0]
            bits = 8 * chosen.density
            if chosen.grades is not None:
                bits = bits_read(chosen.grades, len(part.w)) / (tokens * part.w.size)
            density = plan.density(projection.shape, False, chosen.density)
            self._reads[projection][1:] += weight * density, weight * bits
        return np.hstack(sums)

    def _append(
        self, index: int, hidden: np.ndarray, position: int, queries: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Stores the tokens' keys and values. Returns their queries' integers and peaks."""
        model, cache, tokens = self.model, self.caches[index], len(hidden)
        shape, places = model.architecture, slice(position, position + tokens)
        assert model.rotations is not None
        projected = self._project(model.blocks[index].attention, hidden, position, int(not queries))
        rows = np.hstack([self._job(**each).y for each in projected])
        rows = rows.reshape(tokens, -1, shape.head_size)
        cosines, sines = model.rotations[places, :, None].swapaxes(0, 1)
        turning = rows[:, : -shape.key_heads]
        turning[:] = self._job(
            turning, scale=cosines, bias=sines, combine=Combine.ROTATE, other=turning
        ).y
        peaks = np.abs(rows).max(axis=2, keepdims=True)
        inverses = self._job(peaks, offset=LEAST_PEAK, function=Function.RECIPROCAL).y

        def quantised(heads: slice, bits: int) -> np.ndarray:
            scales = {"row_scale": inverses[:, heads], "factor": span(bits)}
            return self._job(rows[:, heads], y_format=INTEGERS[bits], **scales).y

        asking, stored = slice(-2 * shape.key_heads), slice(-2 * shape.key_heads, None)
        cache.ints[:, places] = quantised(stored, CACHE_BITS).swapaxes(0, 1)
        cache.peaks[:, places] = peaks[:, stored, 0].T
        return quantised(asking, model.act_bits), peaks[:, asking]

    def _attend(
        self, cache: Cache, queries: np.ndarray, peaks: np.ndarray, position: int
    ) -> np.ndarray:
        shape, tokens = self.model.architecture, len(queries)
        attended = np.empty(queries.shape)
        for head in range(shape.key_heads):
            group = slice(head * shape.group, (head + 1) * shape.group)
            pair = np.s_[head :: shape.key_heads, : position + tokens]
            own = Cache(cache.ints[pair].astype(np.float64), cache.peaks[pair])
            for run in _runs(tokens, _ELEMENTS_AT_ONCE // (shape.group * (position + tokens))):
                attended[run, group] = self._attend_group(
                    own, queries[run, group], peaks[run, group], position + run.start
                )
        return attended.reshape(tokens, -1)

    def _attend_group(
        self, cache: Cache, queries: np.ndarray, peaks: np.ndarray, position: int
    ) -> np.ndarray:
        """The query heads of one key head. Float64 holds their sums of integers exactly."""
        model, end = self.model, position + len(queries)
        (keys, values), (key_peaks, value_peaks) = cache.ints[:, :end], cache.peaks[:, :end]
        later = np.arange(end) > np.arange(position, end)[:, None, None]
        scores = self._job(
            _product(queries, keys.T),
            scale=key_peaks,
            row_scale=peaks,
            factor=model.score_factor,
            bias=later * MASKED,
            offset=1.0,
            peak_of=PeakOf.VALUE,
        )
        terms = self._job(
            scores.y,
            bias=scores.peak,
            offset=-1.0,
            function=Function.EXP2,
            combine=Combine.TIMES_OTHER,
            other=value_peaks,
            peak_of=PeakOf.MAGNITUDE,
            total_of=TotalOf.RESULTS,
        )
        both = np.stack([terms.peak, terms.total])
        over_peak, over_total = self._job(both, offset=LEAST_PEAK, function=Function.RECIPROCAL).y
        bits = model.act_bits
        ints = self._job(terms.y, row_scale=over_peak, factor=span(bits), y_format=INTEGERS[bits]).y
        kept = ints > model.value_keep.level
        self._values += np.count_nonzero(kept.any(axis=1)), np.count_nonzero(~later)
        sums = _product(ints * kept, values)
        return self._job(sums, scale=terms.peak, row_scale=over_total, factor=model.value_factor).y


def _product(ints: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    rows = ints.reshape(-1, ints.shape[-1]).astype(np.float64)
    return (rows @ matrix).astype(np.int64).reshape(*ints.shape[:-1], -1)


def _runs(count: int, most: int) -> Iterator[slice]:
    step = max(most, 1)
    return (slice(first, min(first + step, count)) for first in range(0, count, step))
