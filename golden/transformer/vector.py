"""One vector job on arrays, bit for bit, as :mod:`fiberloom.spec.vector` states it."""

from dataclasses import dataclass

import numpy as np

from ...spec.vector import INTEGER_RANGES, Combine, Function, PeakOf, TotalOf, YFormat
from . import floats, functions

CANDIDATE = np.dtype([("value", "<f4"), ("index", "<u4")])

_FUNCTIONS = {
    Function.EXP2: functions.exp2,
    Function.SIGMOID: functions.sigmoid,
    Function.RECIPROCAL: functions.reciprocal,
    Function.INVERSE_ROOT: functions.inverse_root,
}


@dataclass(frozen=True, eq=False)
class Outcome:
    y: np.ndarray
    """Float64, int32, or ``CANDIDATE`` records. Under ``YFormat.NONE`` it is ``v``."""
    peak: np.ndarray
    total: np.ndarray
    """Each is float64 ``[..., rows, 1]``, or empty if it was not asked for."""
    saturations: int


def vector_job(
    x: np.ndarray,
    *,
    scale: np.ndarray | None = None,
    row_scale: np.ndarray | None = None,
    factor: float = 1.0,
    bias: np.ndarray | None = None,
    offset: float = 0.0,
    function: Function = Function.NONE,
    combine: Combine = Combine.NONE,
    other: np.ndarray | None = None,
    y_format: YFormat = YFormat.FLOAT,
    candidates: int = 1,
    peak_of: PeakOf = PeakOf.NONE,
    total_of: TotalOf = TotalOf.NONE,
) -> Outcome:
    """``x`` is ``[..., elements]``. The other arrays broadcast to it, as strides of 0 would.

    An operand with one float a row has a last axis of 1. Float32 is read as it would be from
    memory, and integers are a linear job's sums. Float64 is taken to be an earlier job's result.
    """
    x, steps = _read(x), _Steps(x.shape)
    scale, row_scale, bias, other = (
        None if array is None else _read(array) for array in (scale, row_scale, bias, other)
    )
    t = steps.times(steps.times(x, scale), steps.times(row_scale, _constant(factor)))
    if combine == Combine.ROTATE:
        rotated = None if other is None else np.roll(other, other.shape[-1] // 2, axis=-1)
        t = steps.plus(t, steps.times(bias, rotated))
    elif floats.read(offset).item():
        t = steps.plus(t, steps.times(bias, _constant(offset)))
    assert t is not None
    u = t if function == Function.NONE else steps.noted(*_FUNCTIONS[function](t))
    match combine:
        case Combine.TIMES_OTHER:
            v = steps.times(u, other)
        case Combine.PLUS_OTHER:
            v = steps.plus(u, other)
        case Combine.TIMES_INPUT:
            v = steps.times(u, t)
        case _:
            v = u
    assert v is not None

    y, peak, total, full_totals = v, np.empty(0), np.empty(0), 0
    if y_format in INTEGER_RANGES:
        y = steps.noted(*floats.to_integers(v, *INTEGER_RANGES[y_format]))
    elif y_format == YFormat.CANDIDATES:
        y = best(v, candidates)
    if peak_of != PeakOf.NONE:
        peak = (np.abs(v) if peak_of == PeakOf.MAGNITUDE else v).max(axis=-1, keepdims=True)
    if total_of != TotalOf.NONE:
        terms = u
        if total_of == TotalOf.SQUARES:
            floats.settle(terms := x * x)
        total, full_totals = floats.totals(terms)
    return Outcome(y, peak, total, steps.saturations + full_totals)


def best(v: np.ndarray, count: int) -> np.ndarray:
    """The ``count`` largest of each row, best first. The lower index wins a tie."""
    order = np.argsort(-v, axis=-1, kind="stable")[..., :count]
    records = np.empty(order.shape, CANDIDATE)
    records["index"], records["value"] = order, np.take_along_axis(v, order, axis=-1)
    return records


class _Steps:
    """Rounded operations in which None is 1.0. It remembers the elements that saturated."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        self._saturated: np.ndarray | None = None

    @property
    def saturations(self) -> int:
        if self._saturated is None:
            return 0
        return int(np.count_nonzero(np.broadcast_to(self._saturated, self._shape)))

    def times(self, a: np.ndarray | None, b: np.ndarray | None) -> np.ndarray | None:
        if a is None or b is None:
            return b if a is None else a
        return self.noted(product := a * b, floats.settle(product))

    def plus(self, a: np.ndarray | None, b: np.ndarray | None) -> np.ndarray:
        total = np.add(1.0 if a is None else a, 1.0 if b is None else b)
        return self.noted(total, floats.settle(total))

    def noted(self, values: np.ndarray, saturated: np.ndarray | None) -> np.ndarray:
        if saturated is not None:
            self._saturated = saturated if self._saturated is None else saturated | self._saturated
        return values


def _constant(value: float) -> np.ndarray | None:
    return None if (read := floats.read(value)).item() == 1 else read


def _read(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.float64:
        return array
    if array.dtype == np.float32:
        return floats.read(array)
    assert array.dtype.kind == "i", f"a vector job reads no {array.dtype}"
    floats.settle(sums := array.astype(np.float64))
    return sums
