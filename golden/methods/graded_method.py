"""One matrix with graded weights: as requests for the engine, and with float activations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...base.errors import InputError
from ...spec.corrections import GAIN_FRACTION_BITS, Corrections
from ...spec.graded import LARGEST_LEVEL, PLANES, Grading, Ladder
from ...spec.keep import AbsoluteThreshold, Dense, Keep, Threshold, TopN
from ..graded import bits_read, grades_of, quantise_graded
from ..quantise import largest, quantise
from ..select import keep_mask
from .float_method import FULL_FACTOR, Array, FloatResult
from .grades import Levels, Part, balanced_rows
from .integer_method import ordered, to_float
from .plan import AbsoluteShare, Plan
from .request import Matrices, Request, Sums


class GradedMethod:
    """``matrices`` and the requests have one item for each part of the plan's grades.

    ``first`` marks the tokens that begin a sequence.
    """

    def __init__(self, w: np.ndarray, plan: Plan, act_bits: int) -> None:
        assert plan.grades is not None, "the plan is for dense weights"
        self.plan, self.grades, self.act_bits = plan, plan.grades, act_bits
        self._weights, self.w_scales = [], []
        given, common, gain = self.grades.row_scale, self.grades.common_row, plan.output_scale
        for outputs in self.grades.slices:
            own = w[outputs] if common is None else w[outputs] - common
            rows = balanced_rows(own) if given is None else given[outputs]
            with np.errstate(over="ignore"):
                matrix, steps = quantise_graded(ordered(own, plan), rows)
                steps = steps if gain is None else steps * gain[outputs]
            if not np.isfinite(steps).all():
                raise InputError("the recipe's row and output scales take a weight past float32")
            self._weights.append(matrix)
            self.w_scales.append(steps)
        pairs = zip(self._weights, self.grades.parts, strict=True)
        self.matrices = [Matrices(matrix, part.shares[0]) for matrix, part in pairs]
        self.factor = np.ones(w.shape[1], np.float32)
        if plan.factor is not None:
            self.factor = ordered(plan.factor, plan).clip(max=1)
        self.reach = least_reach(plan, act_bits)
        """A token's integers span at least this. Shifts and levels are in that token's steps."""
        self.step = (self.reach or 1.0) / largest(act_bits)
        self.shift = self.bias = None
        if plan.shift is not None:
            shift = (np.rint(plan.shift / self.step) * self.step).astype(np.float32)
            self.shift, self.bias = ordered(shift, plan), w @ shift
            if gain is not None and plan.output_bias is not None:
                self.bias = self.bias * gain + plan.output_bias

    def requests(self, x: np.ndarray, first: np.ndarray | None = None) -> list[Request]:
        """For float ``[tokens, in]``. The requests share their X and their corrections."""
        x, one, shift = ordered(x, self.plan), 1 << GAIN_FRACTION_BITS, self.shift
        peaks = np.abs(x if shift is None else x - shift).max(axis=1)
        ints, scale = quantise(x, self.act_bits, peaks.astype(np.float64).clip(min=self.reach))
        corrections = Corrections(
            channel_factor=np.rint(self.factor * FULL_FACTOR).astype(int),
            channel_shift=None if shift is None else np.rint(shift / self.step).astype(int),
            token_gain=np.rint(one * self.step / scale).clip(max=one - 1).astype(int),
            token_whole=self._whole(first),
        )
        shared = {"x": ints, "scale": scale, "act_bits": self.act_bits, "corrections": corrections}
        return [
            Request(keep=self._keep(), grading=self._grading(part), **shared)
            for part in self.grades.parts
        ]

    def result(self, requests: list[Request], sums: list[Sums]) -> FloatResult:
        """Float32 ``[tokens, out]``."""
        pieces = zip(requests, sums, self.w_scales, strict=True)
        y = np.hstack([to_float(own.main, request.scale, steps) for request, own, steps in pieces])
        if self.bias is not None:
            y += self.bias
        return self._measured(y, [request.selection.grades for request in requests])

    def in_float(
        self,
        x: Array,
        first: np.ndarray | None = None,
        lower: Callable[[Array], np.ndarray] = np.asarray,
        lift: Callable[[np.ndarray, Array], Array] = lambda array, like: array,
    ) -> FloatResult:
        """The same weights times unrounded activations. The rest is as in ``FloatMethod``."""
        floors = threshold_floors(lower(x), self.plan, self.act_bits)
        x = x if self.plan.order is None else x[:, self.plan.order]
        x = x if self.shift is None else x - lift(self.shift, x)
        scores, keep, every = np.abs(lower(x)) * self.factor, self.plan.keep, []
        if isinstance(keep, Dense | TopN):
            kept = keep_mask(scores, keep)
        else:
            level: Any = keep.level if isinstance(keep, AbsoluteShare) else floors
            kept = scores > level
        y = lift(np.zeros((len(x), self.grades.slices[-1].stop), np.float32), x)
        for index, (part, outputs) in enumerate(
            zip(self.grades.parts, self.grades.slices, strict=True)
        ):
            if isinstance(part.grading, Levels):
                grades = sum((scores > level).astype(np.uint8) for level in part.grading.levels)
            else:
                grades = grades_of(scores, part.grading, Corrections())
            if (whole := self._whole(first)) is not None:
                grades = np.where(whole[:, None], PLANES, grades)
            every.append(grades := grades * kept)
            for grade in range(1, PLANES + 1):
                if (chosen := grades == grade).any():
                    w = self._weights[index].at(grade).astype(np.float32)
                    y[:, outputs] += (x * lift(chosen, x)) @ lift(w, x).T
        y = y * lift(np.concatenate(self.w_scales).astype(np.float32), x)
        return self._measured(y if self.bias is None else y + lift(self.bias, x), every)

    def _measured(self, y: Array, every: list) -> FloatResult:
        """``every`` has the grades of each part."""
        pairs = list(zip(every, (part.outputs for part in self.grades.parts), strict=True))
        weights = every[0].size * y.shape[1]
        share = sum(np.count_nonzero(grades) * outputs for grades, outputs in pairs) / weights
        return FloatResult(y, share, sum(bits_read(*pair) for pair in pairs) / weights)

    def _whole(self, first: np.ndarray | None) -> np.ndarray | None:
        return first if self.grades.whole_first and first is not None and first.any() else None

    def _level(self, level: float) -> int:
        return min(max(round(level / self.step * FULL_FACTOR), 1), LARGEST_LEVEL)

    def _keep(self) -> Keep:
        keep = self.plan.keep
        assert isinstance(keep, Dense | TopN | Threshold | AbsoluteShare)
        return (
            AbsoluteThreshold(self._level(keep.level)) if isinstance(keep, AbsoluteShare) else keep
        )

    def _grading(self, part: Part) -> Grading:
        grading = part.grading
        if isinstance(grading, Levels):
            return Ladder(tuple(self._level(level) for level in grading.levels))
        return grading


def least_reach(plan: Plan, act_bits: int) -> float:
    """A token's gain is at most one. It is most precise for a token that is near this reach."""
    gradings = [part.grading for part in plan.grades.parts] if plan.grades else []
    levels = [each.levels[-1] for each in gradings if isinstance(each, Levels)]
    levels += [plan.keep.level] if isinstance(plan.keep, AbsoluteShare) else []
    # Narrow activations cannot spare the range, and their levels have bits left over.
    reach = max(levels, default=0.0) / (1 if act_bits > 8 else 16)
    reach = reach if plan.shift is None else max(reach, float(np.abs(plan.shift).max()))
    return float(np.float32(reach))  # as the C driver holds it


def threshold_floors(x: np.ndarray, plan: Plan, act_bits: int) -> np.ndarray | None:
    """``[tokens, 1]``: the float score that ``threshold:T`` stands for. None under other rules."""
    if not isinstance(plan.keep, Threshold):
        return None
    sizes = np.abs(x) if plan.shift is None else np.maximum(np.abs(x), np.abs(x - plan.shift))
    peaks = sizes.max(axis=1, keepdims=True).clip(min=least_reach(plan, act_bits))
    return peaks * (plan.keep.level / (largest(act_bits) * FULL_FACTOR))
