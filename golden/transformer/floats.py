"""The vector job's floats, which have float32's range and a significand of 17 bits.

They are held as float64. A product of two is exact in it, and a sum is exact wherever it could
lie near a tie, so each operation is one of numpy's and then one rounding.
"""

import numpy as np
from numpy.typing import ArrayLike

SIGNIFICAND_BITS = 17
SMALLEST = 2.0**-126
LARGEST = (2 - 2.0 ** (1 - SIGNIFICAND_BITS)) * 2.0**127
TOTAL_FRACTION_BITS = 28

_SPARE_BITS = 53 - SIGNIFICAND_BITS
_UNREAD_BITS = 24 - SIGNIFICAND_BITS


def read(values: ArrayLike) -> np.ndarray:
    """What the unit makes of float32 ``values`` in memory."""
    bits = np.array(values, np.float32, ndmin=1).view(np.int32)
    bits &= -1 << _UNREAD_BITS
    exponents = bits & 0x7F80_0000
    if exponents.max(initial=0) == 0x7F80_0000:
        bits[exponents == 0x7F80_0000] |= 0x007F_FF80
        bits[exponents == 0x7F80_0000] -= 0x0080_0000
    bits[exponents == 0] = 0
    return bits.view(np.float32).astype(np.float64)


def nearest(values: ArrayLike) -> np.ndarray:
    """The float32 constants that the unit reads as the nearest floats to ``values``."""
    rounded = np.array(values, np.float64, ndmin=1)
    settle(rounded)
    return rounded.astype(np.float32)


def constant(value: float) -> float:
    """``nearest``, for a descriptor's ``factor`` or ``offset``."""
    return nearest(value).item()


def to_bfloat16(values: np.ndarray) -> np.ndarray:
    """The upper halves of finite float32 ``values``, rounded to nearest."""
    return (np.ascontiguousarray(values).view(np.uint32) + 0x8000 >> 16).astype(np.uint16)


def from_bfloat16(halves: np.ndarray) -> np.ndarray:
    return (halves.astype(np.uint32) << 16).view(np.float32)


def settle(exact: np.ndarray) -> np.ndarray | None:
    """Rounds float64 ``exact`` in place. Returns a mask of what saturated, or None if none did."""
    bits = exact.view(np.int64)
    bits += 1 << _SPARE_BITS - 1  # the sign stands apart, so ties go away from zero
    bits &= -1 << _SPARE_BITS
    magnitudes = np.abs(exact)
    if magnitudes.min(initial=np.inf) < SMALLEST:
        np.putmask(exact, magnitudes < SMALLEST, 0.0)
    if magnitudes.max(initial=0) <= LARGEST:
        return None
    exact.clip(-LARGEST, LARGEST, out=exact)
    return magnitudes > LARGEST


def totals(terms: np.ndarray) -> tuple[np.ndarray, int]:
    """The fixed-point sum of the magnitudes in each row, and how many of the sums saturated."""
    steps = np.abs(terms)
    steps *= 2.0**TOTAL_FRACTION_BITS
    np.trunc(steps, out=steps)
    sums, saturated = steps.sum(axis=-1, keepdims=True), 0
    # Sums of whole numbers are exact in float64 below 2**53. The few others take Python's integers.
    for row in zip(*np.nonzero(sums >= 2.0**53), strict=True):
        whole = sum(map(int, steps[row[:-1]].tolist()))
        saturated += whole >= 1 << 64
        whole = min(whole, (1 << 64) - 1)
        spare = max(whole.bit_length() - 53, 0)
        sums[row] = whole >> spare << spare
    sums *= 2.0**-TOTAL_FRACTION_BITS
    settle(sums)
    return sums, saturated


def to_integers(values: np.ndarray, least: int, most: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The nearest int32, with ties away from zero, and a mask of what saturated, or None."""
    rounded = np.copysign(0.5, values)
    rounded += values
    saturated = None
    if rounded.min(initial=0) <= least - 1 or rounded.max(initial=0) >= most + 1:
        saturated = (rounded <= least - 1) | (rounded >= most + 1)
        rounded.clip(least, most, out=rounded)
    return rounded.astype(np.int32), saturated
