"""A model's matrices under their plans, as the constants that the engine's jobs read."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...spec.config import Config, ceil_div
from ...spec.corrections import GAIN_FRACTION_BITS, SCALE_FRACTION_BITS, Corrections
from ...spec.graded import GROUP, LARGEST_LEVEL, Grading
from ...spec.keep import AbsoluteThreshold, Dense, Keep
from ..graded import GradedMatrix
from ..methods.float_method import FULL_FACTOR
from ..methods.graded_method import GradedMethod
from ..methods.grades import Levels
from ..methods.integer_method import ordered, quantise_layer
from ..methods.plan import CHANNEL_SHIFTS, VARIANCE_LIMIT, AbsoluteShare, Method, Plan
from ..quantise import largest
from . import floats

LEAST_PEAK = 2.0**-60
"""Is added to a peak before its reciprocal is taken, so that zeros quantise to zeros."""

_GAIN_MARGIN = 1.001


def span(bits: int) -> int:
    """The integer that a peak becomes. It leaves room for the roundings on the way."""
    return largest(bits) - (largest(bits) >> 12)


@dataclass(frozen=True, eq=False)
class Part:
    """A run of a matrix's outputs with a grading of its own."""

    w: np.ndarray | GradedMatrix
    shares: tuple[float, ...]
    """Of the activations, those that are expected to read each plane, or to survive."""
    grading: Grading | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Projection:
    """``y = sums * scale * reach + bias``, for a token whose integers span ``reach``."""

    name: str
    plan: Plan
    parts: tuple[Part, ...]
    keep: Keep
    corrections: Corrections
    """All but what the engine finds for each token."""
    step: float | None
    """The value of one unit of its shifts and levels. With None, it needs no token's gain."""
    scale: np.ndarray
    bias: np.ndarray | None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.scale), self.parts[0].w.shape[1]

    @property
    def whole_first(self) -> bool:
        return self.plan.grades is not None and self.plan.grades.whole_first


@dataclass(frozen=True, eq=False)
class Feed:
    """The projections that read one vector, which is quantised with one scale for them all."""

    projections: tuple[Projection, ...]
    act_bits: int
    norm: np.ndarray | None = None
    """The weights of the RMSNorm that comes first."""

    @cached_property
    def headroom(self) -> float:
        """A token's reach is its peak times this, and ``margin``. No shifted value passes it."""
        return 2.0 if any(each.corrections.token_mean for each in self.projections) else 1.0

    @cached_property
    def margin(self) -> float:
        """It also keeps every gain under one."""
        step = max(each.step or 0.0 for each in self.projections)
        return floats.constant(max(step * largest(self.act_bits) * _GAIN_MARGIN, LEAST_PEAK))

    @cached_property
    def gains(self) -> np.ndarray | None:
        """Each projection's gain for a token whose reach is one. None if none needs it."""
        steps = np.array([each.step or 0.0 for each in self.projections])
        unit = span(self.act_bits) << GAIN_FRACTION_BITS
        return floats.nearest(steps * unit) if steps.any() else None

    @cached_property
    def factor(self) -> float:
        """Turns a token's largest gain, before it is rounded, into the multiplier of its values."""
        most = 1.0 if self.gains is None else float(self.gains.max())
        return floats.constant(span(self.act_bits) / most)


def outline_projection(
    name: str, shape: tuple[int, int], biased: bool, plan: Plan, config: Config
) -> Projection:
    """A projection with all its sizes, whose arrays take no memory and hold nothing."""
    (outputs, inputs), rule = shape, plan.keep
    if plan.grades:
        parts = [Part(_no_planes(part.outputs, inputs), part.shares) for part in plan.grades.parts]
        levelled = any(isinstance(part.grading, Levels) for part in plan.grades.parts)
    else:
        plan = replace(plan, method=Method(), order=None) if rule == Dense() else plan
        expected = rule.percent / 100 if isinstance(rule, AbsoluteShare) else 1.0
        share = Plan(keep=rule).density(shape, decoding=False, measured=expected)
        parts, levelled = [Part(_blank(shape, np.int8), (share,))], False
    method, channels = plan.method, _blank((inputs,), np.int64)
    shifted, absolute = method.shift in CHANNEL_SHIFTS, isinstance(rule, AbsoluteShare)
    keep = AbsoluteThreshold(0) if absolute else rule
    assert isinstance(keep, Keep), f"{rule} needs the host"
    return Projection(
        name=name,
        plan=plan,
        parts=tuple(parts),
        keep=keep,
        corrections=Corrections(
            channel_factor=channels if plan.grades or method.score != "act" else None,
            channel_shift=channels if shifted else None,
            token_mean=method.shift == "d-pts-mean",
            variance_limit=VARIANCE_LIMIT << SCALE_FRACTION_BITS if method.var else None,
        ),
        step=1.0 if shifted or absolute or levelled else None,
        scale=_blank((outputs,), np.float32),
        bias=_blank((outputs,), np.float32) if biased or shifted or method.ls else None,
    )


def quantise_projection(
    outline: Projection, w: np.ndarray, bias: np.ndarray | None, config: Config
) -> Projection:
    """Fills ``outline`` from the model's float weights, ``[outputs, inputs]``, and bias."""
    filled = (_graded if outline.plan.grades else _plain)(outline, w, config)
    total = sum((each for each in (filled.bias, bias) if each is not None), np.zeros(len(w)))
    return replace(
        filled,
        step=outline.step and filled.step,
        scale=floats.nearest(filled.scale / span(config.act_bits)),
        bias=None if outline.bias is None else floats.nearest(total),
    )


def _graded(outline: Projection, w: np.ndarray, config: Config) -> Projection:
    method = GradedMethod(w, outline.plan, config.act_bits)
    requests = method.requests(np.zeros((1, w.shape[1]), np.float32))
    first, pieces = requests[0], zip(outline.parts, method.matrices, requests, strict=True)
    assert isinstance(first.keep, Keep) and first.corrections is not None
    return replace(
        outline,
        parts=tuple(Part(own.w, part.shares, request.grading) for part, own, request in pieces),
        keep=first.keep,
        corrections=replace(first.corrections, token_gain=None, token_whole=None),
        step=method.step,
        scale=np.concatenate(method.w_scales),
        bias=method.bias,
    )


def _plain(outline: Projection, w: np.ndarray, config: Config) -> Projection:
    plan, corrections, keep = outline.plan, outline.corrections, outline.keep
    method, matrices = quantise_layer(w, replace(plan, shift=None), config)
    ints, scale, bias = np.asarray(matrices.w), method.w_scale, np.zeros(len(w))
    level = plan.keep.level if isinstance(plan.keep, AbsoluteShare) else 0.0
    shift = None if corrections.channel_shift is None else plan.shift
    reach = max(level, 0.0 if shift is None else float(np.abs(shift).max()))
    step = max(reach, LEAST_PEAK) / largest(config.act_bits)
    if method.factor is not None:
        factor = np.rint(method.factor * FULL_FACTOR).astype(int)
        corrections = replace(corrections, channel_factor=factor)
    if shift is not None:
        steps = np.rint(ordered(shift, plan) / step).astype(int)
        corrections = replace(corrections, channel_shift=steps)
        bias = (ints @ steps) * step * scale
    if plan.method.ls:
        assert plan.output_scale is not None and plan.output_bias is not None
        scale, bias = scale * plan.output_scale, bias * plan.output_scale + plan.output_bias
    if isinstance(keep, AbsoluteThreshold):
        unit = 1 if method.factor is None else FULL_FACTOR
        keep = AbsoluteThreshold(min(round(level / step * unit), LARGEST_LEVEL))
    parts = (replace(outline.parts[0], w=ints),)
    changes = {"corrections": corrections, "keep": keep, "step": step, "bias": bias}
    return replace(outline, parts=parts, scale=scale, **changes)


def _blank(shape: tuple[int, ...], kind: type) -> np.ndarray:
    return np.broadcast_to(np.zeros((), kind), shape)


def _no_planes(outputs: int, inputs: int) -> GradedMatrix:
    groups = ceil_div(outputs, GROUP)
    return GradedMatrix(_blank((outputs, inputs), np.int8), _blank((groups, inputs), np.uint8))
