"""Symmetric quantisation with one scale a row: X by token, W by output."""

import numpy as np

from ..base.errors import InputError


def largest(bits: int) -> int:
    """The largest signed integer of this width."""
    return (1 << bits - 1) - 1


def saturate(values: np.ndarray, bits: int) -> np.ndarray:
    return np.clip(values, -largest(bits) - 1, largest(bits))


def quantise(
    array: np.ndarray, bits: int, reach: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Integers and scales with ``array ≈ ints * scales[..., None]``.

    A row's largest magnitude becomes 127 or 32767, and halves round to even. The integers are
    int8 or int16, the scales float64; a row of zeros has the scale 1. ``reach`` leaves
    headroom: the integers of a row then span at least this magnitude.
    """
    values = np.array(array, dtype=np.float64, order="C")
    peak = np.maximum(values.max(axis=-1, initial=0), -values.min(axis=-1, initial=0))
    peak = np.maximum(peak, reach)[..., None]
    if not np.isfinite(peak).all():
        raise InputError("cannot quantise an array that holds NaN or infinity")
    peak[peak == 0] = largest(bits)
    # Multiplying before dividing keeps a true half a half. Rows near the end of the float
    # range are first brought down by a power of two, which changes no digit.
    headroom = np.where(peak > 2.0**1000, 2.0**-16, 1.0)
    values *= headroom * largest(bits)
    values /= headroom * peak
    ints = np.rint(values, out=values).astype(np.int8 if bits <= 8 else np.int16)
    return ints, peak[..., 0] / largest(bits)
