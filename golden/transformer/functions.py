"""The functions of the vector job, each a linear interpolation in a small table.

Each takes floats and returns floats, with a mask of what saturated, or None if nothing did.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from .floats import LARGEST, settle

Outcome = tuple[np.ndarray, np.ndarray | None]

_VALUE_BITS = 20
_FRACTION_BITS = 16
_SIGMOID_BITS = 20
_CURVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "exp2": np.exp2,
    "reciprocal": lambda z: 1 / (1 + z),
    "even root": lambda z: (1 + z) ** -0.5,
    "odd root": lambda z: (2 + 2 * z) ** -0.5,
    "sigmoid": lambda z: 1 / (1 + np.exp(16 * z)),
}


def exp2(t: np.ndarray) -> Outcome:
    limit = (1 << 23) - 1
    fixed = t * float(1 << _FRACTION_BITS)
    q = fixed.clip(-limit, limit, out=fixed).astype(np.int64)
    u = _fractions("exp2").take(q & (1 << _FRACTION_BITS) - 1)
    q >>= _FRACTION_BITS
    q <<= 52
    bits = u.view(np.int64)
    bits += q  # adds to the exponent
    settle(u)
    return u, t >= 128 if t.max(initial=0) >= 128 else None


def sigmoid(t: np.ndarray) -> Outcome:
    limit = (1 << _SIGMOID_BITS) - 1
    fixed = np.abs(t) * float(1 << _FRACTION_BITS)
    steps = _interpolated("sigmoid", 512, _SIGMOID_BITS).take(fixed.clip(max=limit).astype(np.intp))
    u = np.where(t >= 0, (1 << _VALUE_BITS) - steps, steps) * 2.0**-_VALUE_BITS
    return u, settle(u)


def reciprocal(t: np.ndarray) -> Outcome:
    fraction, exponent = _split(t)
    return _of_nonzero(t, np.ldexp(_fractions("reciprocal")[fraction], -exponent))


def inverse_root(t: np.ndarray) -> Outcome:
    fraction, exponent = _split(t)
    odd, even = _fractions("odd root")[fraction], _fractions("even root")[fraction]
    return _of_nonzero(t, np.ldexp(np.where(exponent & 1, odd, even), -(exponent >> 1)))


def _split(t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``abs(t)`` is ``(1 + fraction / 2**16) * 2**exponent``."""
    halves, exponent = np.frexp(np.where(t == 0, 1.0, np.abs(t)))
    return ((2 * halves - 1) * (1 << _FRACTION_BITS)).astype(np.intp), exponent - 1


def _of_nonzero(t: np.ndarray, u: np.ndarray) -> Outcome:
    u[t == 0] = 2 * LARGEST
    return u, settle(u)


@cache
def _fractions(curve: str) -> np.ndarray:
    return _interpolated(curve, 128, _FRACTION_BITS) * 2.0**-_VALUE_BITS


@cache
def _interpolated(curve: str, segments: int, argument_bits: int) -> np.ndarray:
    """The table's answer to every argument, in steps of 2**-20."""
    knots = np.rint(_CURVES[curve](np.arange(segments + 1) / segments) * (1 << _VALUE_BITS))
    knots, length = knots.astype(np.int32), (1 << argument_bits) // segments
    rises = np.diff(knots)[:, None] * np.arange(length, dtype=np.int32) // length
    return (knots[:-1, None] + rises).ravel()
