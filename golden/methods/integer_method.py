"""The host's arithmetic around a layer: floats to a request for the engine, and sums to floats.

This is the only place that turns a method into ``Corrections``. It runs no job itself, so the
golden model, a device and a firmware image all get the same request.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...spec.config import Config, ceil_div
from ...spec.corrections import GAIN_FRACTION_BITS, SCALE_FRACTION_BITS, Corrections
from ...spec.keep import Dense, Keep, Share
from ...spec.requantise import Requantise
from .. import layer
from ..quantise import largest, quantise
from ..select import TokenThresholds, calibrate_tokens
from .context import Context
from .float_method import FULL_FACTOR, FloatResult, lower_medians
from .plan import VARIANCE_LIMIT, AbsoluteShare, Plan, Rule, TopShare
from .prepare import prepare
from .request import Matrices, Request, SidePath, Sums


def quantise_layer(w: np.ndarray, plan: Plan, config: Config) -> tuple["IntegerMethod", Matrices]:
    """The integer matrices of ``w`` under ``plan``, and the method that makes requests of them."""
    assert plan.grades is None, "graded weights are GradedMethod's"
    prepared, bits = prepare(w, plan), config.weight_bits
    pruned = w if prepared.mask is None else w * prepared.mask
    ints, w_scale = _quantise_weights(ordered(pruned, plan), bits)
    shift = side = side_scales = None
    if plan.shift is not None and plan.shift.any():
        shift = ChannelShift(ordered(plan.shift, plan), ints, w_scale)
    if prepared.down is not None and prepared.up is not None:
        side, side_scales = _side_path(ordered(prepared.down, plan), prepared.up, bits)
    factor = None if prepared.factor is None else ordered(prepared.factor, plan)
    kept = Plan(keep=plan.rule(decoding=True)).density(w.shape, decoding=True, measured=0.5)
    method = IntegerMethod(plan, config.act_bits, w_scale, factor, shift, side_scales)
    return method, Matrices(ints, kept, side)


@dataclass(frozen=True, eq=False)
class IntegerMethod:
    plan: Plan
    act_bits: int
    w_scale: np.ndarray
    factor: np.ndarray | None
    shift: "ChannelShift | None"
    side: "_SideScales | None"

    def request(self, x: np.ndarray, rule: Rule, context: Context | None = None) -> Request:
        """For float ``[tokens, in]``.

        ``context`` is that of the sequence which ``x`` continues; with none, ``x`` starts one.
        """
        x, plan = ordered(x, self.plan), self.plan
        if isinstance(rule, Dense):
            if context and plan.needs_context:
                self._quantise(x, rule, context)  # later tokens are scored against these too
            ints, scale = quantise(x, self.act_bits)
            return Request(x=ints, scale=scale, act_bits=self.act_bits, keep=rule)
        ints, scale, corrections = self._quantise(x, rule, context or Context())
        dropped = replace(corrections, variance_limit=None, complement=True)
        return Request(
            x=ints,
            scale=scale,
            act_bits=self.act_bits,
            keep=self._resolve(rule, ints, scale, corrections),
            corrections=corrections if plan.method.units else None,
            side_corrections=dropped if self.side else None,
        )

    def result(self, request: Request, rule: Rule, sums: Sums) -> FloatResult:
        """Float32 ``[tokens, out]``, from the sums of a request that was made under ``rule``."""
        plan, y = self.plan, to_float(sums.main, request.scale, self.w_scale)
        if isinstance(rule, Dense):
            return FloatResult(y)
        if self.shift:
            y += self.shift.bias
        if self.side and request.side_corrections and (side := sums.side) is not None:
            if (eta := layer.token_shifts(request.x, request.side_corrections)) is not None:
                # Every job adds the token's shift back, and the main job has done so already.
                side = side - np.outer(eta, self.side.row_sums)
            y += to_float(side, request.scale, self.side.up_scale)
        if rule == plan.keep and plan.output_scale is not None and plan.output_bias is not None:
            y *= plan.output_scale
            y += plan.output_bias
        return FloatResult(y, request.share)

    def _quantise(
        self, x: np.ndarray, rule: Rule, context: Context
    ) -> tuple[np.ndarray, np.ndarray, Corrections]:
        """Each token's scale leaves room for its shifted values too, so none saturates."""
        method, centred, reach, medians = self.plan.method, x, 0.0, None
        if method.shift == "d-pts":
            medians = np.arange(len(x)), lower_medians(x)
            centred = x - x[medians][:, None]
        elif method.shift == "d-pts-mean":
            # A running sum in float64, which the C driver repeats to the bit.
            centred = x - (x.cumsum(axis=1, dtype=np.float64)[:, -1:] / x.shape[1]).astype(x.dtype)
        elif self.shift:
            centred, reach = x - self.shift.values, self.shift.peak
        reaches = np.abs(centred).max(axis=1).clip(min=reach)
        if isinstance(rule, AbsoluteShare) and rule.level > 0:
            peaks = np.maximum(reaches, np.abs(x).max(axis=1))
            reaches = shared_reaches(peaks, rule.level, self.act_bits)
        ints, scale = quantise(x, self.act_bits, reaches)
        factor = context.advance(centred) if method.score == "clact" else self.factor
        corrections = Corrections(
            channel_factor=None if factor is None else np.rint(factor * FULL_FACTOR).astype(int),
            channel_shift=self.shift.ints if self.shift else None,
            token_gain=self.shift.gains(scale) if self.shift else None,
            token_shift=None if medians is None else ints[medians],
            token_mean=method.shift == "d-pts-mean",
            variance_limit=VARIANCE_LIMIT << SCALE_FRACTION_BITS if method.var else None,
        )
        return ints, scale, corrections

    def _resolve(
        self, rule: Rule, x: np.ndarray, scale: np.ndarray, corrections: Corrections
    ) -> Keep | TokenThresholds:
        """The rule that the jobs carry."""
        if isinstance(rule, TopShare):
            return rule.as_block(x.shape[1])
        if isinstance(rule, AbsoluteShare):
            unit = 1 if corrections.channel_factor is None else FULL_FACTOR
            return TokenThresholds((rule.level * unit / scale).astype(np.int64)[:, None])
        if isinstance(rule, Share):
            scores = layer.scores(layer.shifted(x, corrections, self.act_bits), corrections)
            return calibrate_tokens(scores, rule.percent / 100)
        return rule


def shared_reaches(peaks: np.ndarray, level: float, act_bits: int) -> np.ndarray:
    """What each token's integers span under an absolute threshold.

    Tokens of one scale have one integer threshold, so they share a job. The usual scale puts the
    threshold halfway between two integers. A token that would not fit takes a coarser one.
    """
    steps, growth = 32.5 if act_bits > 8 else 4.5, growth_bits(act_bits)
    usual = float(np.float32(level / steps * largest(act_bits)))  # as the C driver holds it
    times = np.ceil(np.log2(np.maximum(peaks.astype(np.float64) / usual, 1)) / growth)
    return usual * 2 ** (growth * times)


def growth_bits(act_bits: int) -> int:
    """Each coarser scale under an absolute threshold is the last one times 2 to this power."""
    return 4 if act_bits > 8 else 1


class ChannelShift:
    """A static shift as 16-bit integers, and its product with W, which joins the bias."""

    def __init__(self, values: np.ndarray, w: np.ndarray, w_scale: np.ndarray) -> None:
        self.values, self.peak = values, float(np.abs(values).max())
        self.ints, self.step = quantise(values, 16)
        self.bias = to_float(layer.exact_product(self.ints[None], w), self.step[None], w_scale)

    def gains(self, scale: np.ndarray) -> np.ndarray:
        one = 1 << GAIN_FRACTION_BITS
        return np.rint(one * self.step / scale).clip(max=one - 1).astype(int)


class _SideScales(NamedTuple):
    up_scale: np.ndarray
    row_sums: np.ndarray
    """Of the two matrices' product, in steps of ``up_scale``."""


def _side_path(down: np.ndarray, up: np.ndarray, bits: int) -> tuple[SidePath, _SideScales]:
    """R-Sparse: the dropped values through two thin matrices, with no host work between them.

    The rows of ``down`` are orthonormal, so its results are about as large as the dropped values,
    and the output stage writes them in each token's own scale.
    """
    (down, down_scale), (up, up_scale) = quantise(down, bits), quantise(up, bits)
    mantissa, exponent = np.frexp(down_scale)
    requantise = Requantise(
        bias=np.zeros(len(down), dtype=int),
        scale=np.rint(mantissa * (1 << 14)).astype(int),
        shift=14 - exponent.astype(int),
    )
    row_sums = up @ (down.sum(axis=1) * down_scale)
    return SidePath(down, up, requantise), _SideScales(up_scale, row_sums)


def ordered(array: np.ndarray, plan: Plan) -> np.ndarray:
    return array if plan.order is None else array.take(plan.order, axis=-1)


def _quantise_weights(w: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """A few rows at a time, because an LM head in float64 takes gigabytes."""
    pieces = np.array_split(w, min(len(w), ceil_div(w.size, layer.BLOCK_ELEMENTS)))
    ints, scales = zip(*(quantise(piece, bits) for piece in pieces), strict=True)
    return np.concatenate(ints), np.concatenate(scales)


def to_float(sums: np.ndarray, x_scale: np.ndarray, w_scale: np.ndarray) -> np.ndarray:
    y = sums.astype(np.float32)
    y *= w_scale.astype(np.float32)
    y *= x_scale.astype(np.float32)[:, None]
    return y
