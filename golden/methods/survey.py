"""One matrix before it is priced: its rows' scales, its score, and the error of each grade.

``fisher`` is each output's weight in the loss, as in :mod:`.pricing`.
"""

from dataclasses import dataclass

import numpy as np

from ...spec.config import round_up
from ...spec.graded import CODE_BITS, GROUP, PLANE_BITS, PLANES
from ..graded import quantise_graded
from .calibration import deal
from .grades import balanced_rows, part_slices
from .prepare import normalised

LEAST_ROW_WEIGHT = 0.2
"""Added to each row's weight in the loss, whose mean is 1, since other text needs other rows."""
PEAK_POWER, ROW_ROUNDS = 24, 24
"""While the rows' scales are fitted, the norm of this power stands for a group's peak."""
ROW_RANGE = 8.0
"""A row's scale stays within this factor of its RMS."""

_BIN_SHIFT, _BINS = 20, 256
_FIRST_BIN = int(np.float32(2.0**-16).view(np.int32)) >> _BIN_SHIFT
EDGES = (np.arange(_BINS + 1, dtype=np.int32) + _FIRST_BIN << _BIN_SHIFT).view(np.float32)
"""Of the bins of scores, in units of their RMS. A score's bin is its leading bits as a float."""


@dataclass(frozen=True, eq=False)
class Survey:
    """All that pricing needs of one matrix's weights. Vectors are in the model's order."""

    sizes: list[int]
    """The outputs of each part."""
    row_scale: np.ndarray
    factor: np.ndarray
    shift: np.ndarray | None
    order: np.ndarray | None
    unit: float
    """The RMS of the scores."""
    errors: np.ndarray
    """``[parts, grades]``: the divergence that an activation adds, over its squared score."""
    sensitivity: float
    """The divergence that one weight of the median channel adds at grade 1."""

    def count(self, x: np.ndarray, m: int, floors: np.ndarray | None = None) -> np.ndarray:
        """``[m, bins]``: how often each rank of a block of ``m`` has each score, in ``x``.

        A score that is not above its token's item of ``floors`` counts in the lowest bin.
        """
        scores = np.abs(x if self.shift is None else x - self.shift) * self.factor
        scores = (scores if floors is None else scores * (scores > floors)) / self.unit
        bins = (scores.astype(np.float32).view(np.int32) >> _BIN_SHIFT) - _FIRST_BIN
        bins = bins.clip(0, _BINS - 1)[:, slice(None) if self.order is None else self.order]
        padding = round_up(x.shape[1], m) - x.shape[1]
        ranked = np.sort(np.pad(bins, ((0, 0), (0, padding)), constant_values=-1).reshape(-1, m))
        places = ranked[:, ::-1] + 1 + np.arange(m) * (_BINS + 1)
        return np.bincount(places.ravel(), minlength=m * (_BINS + 1)).reshape(m, -1)[:, 1:]


def survey(
    w: np.ndarray,
    fisher: np.ndarray,
    x: np.ndarray,
    shift: np.ndarray | None,
    *,
    sizes: list[int],
    m: int | None,
) -> Survey:
    """``x`` is a sample of the inputs, ``[tokens, in]``. ``m`` deals the channels."""
    energy = np.square(x if shift is None else x - shift, dtype=np.float64).mean(axis=0)
    energy = np.maximum(energy, 1e-6 * np.square(x, dtype=np.float64).mean(axis=0))
    slices = part_slices(sizes)
    rows = [row_scales(w[part], fisher[part]) for part in slices]
    errors = np.array([_errors(w[s], fisher[s], row) for s, row in zip(slices, rows, strict=True)])
    # One factor serves every threshold, so it follows the three grades that hold most of the error.
    factor = normalised((errors[:, :3].sum(axis=0) ** (1 / 6)).prod(axis=0))
    strength = np.square(factor, dtype=np.float64) * energy
    # A few channels can hold most of the strength, but they are far above the thresholds. Their
    # fibers are unlike the others too, so no channel counts for more than the median one.
    usual = float(np.median(strength[strength > 0])) if strength.any() else 1.0
    votes = usual / np.maximum(strength, usual)
    relative = errors @ (energy * votes) / (float(strength @ votes) or 1.0) / 2
    return Survey(
        sizes=sizes,
        row_scale=np.concatenate(rows),
        factor=factor,
        shift=shift,
        order=None if m is None else deal(strength, m),
        unit=float(strength.mean()) ** 0.5 or 1.0,
        errors=relative,
        sensitivity=float(relative[:, 1].sum()) * usual / len(w),
    )


def row_scales(w: np.ndarray, fisher: np.ndarray) -> np.ndarray:
    """The scales that divide the rows before they are quantised.

    A row's error grows with its own scale and with its group's peaks. A smaller scale lessens the
    first and raises the second, and at the best scales each row's share of its group's weighted
    error is its share of the peaks. Every group ends with the same largest peak, so that each can
    use all 8 bits of its scales.
    """
    rms, padding = balanced_rows(w), (0, -len(w) % GROUP)
    weight = fisher * np.square(rms / rms.max())
    weight = np.pad(weight / (weight.mean() or 1.0) + LEAST_ROW_WEIGHT, padding).reshape(-1, GROUP)
    sizes = np.pad(np.abs(w) / rms.astype(np.float32)[:, None], (padding, (0, 0)))
    sizes = sizes.reshape(-1, GROUP, w.shape[1])
    row_peaks, peaks = sizes.max(axis=2), sizes.max(axis=1).clip(min=1e-6)
    sizes /= peaks[:, None]
    powers = np.power(sizes.clip(min=1 / ROW_RANGE, out=sizes), PEAK_POWER, out=sizes)
    scales = np.ones(weight.shape, np.float32)
    for _ in range(ROW_ROUNDS):
        gains, errors = scales**-PEAK_POWER, weight * np.square(scales)
        norms = (gains[:, None] @ powers)[:, 0]
        squares = np.square(peaks) * norms ** (2 / PEAK_POWER)
        # At one price for a bit every channel ends with about the same error, so all count alike.
        pulls = (squares / (errors.sum(axis=1) @ squares) / norms).astype(np.float32)
        held = gains * (powers @ pulls[:, :, None])[:, :, 0]
        excess = (_shares(held) / _shares(errors).clip(min=1e-30)) ** (1 / (PEAK_POWER + 2))
        scales = (scales * excess).clip(1 / ROW_RANGE, ROW_RANGE).astype(np.float32)
    largest = (row_peaks / scales).max(axis=1, keepdims=True)
    return rms * (scales * np.where(largest > 0, largest, 1)).ravel()[: len(w)]


def _shares(values: np.ndarray) -> np.ndarray:
    return values / values.sum(axis=1, keepdims=True).clip(min=1e-30)


def _errors(w: np.ndarray, fisher: np.ndarray, row_scale: np.ndarray) -> np.ndarray:
    """``[grades, in]``: each fiber's weighted squared error. From grade 2 on it is uniform."""
    matrix, steps = quantise_graded(w, row_scale)
    errors = np.zeros((PLANES + 1, w.shape[1]))
    for first in range(0, len(w), 16 * GROUP):
        rows = slice(first, first + 16 * GROUP)
        coarse = matrix.part(rows).at(1) * steps[rows, None]
        errors[0] += fisher[rows] @ np.square(w[rows], dtype=np.float64)
        errors[1] += fisher[rows] @ np.square(w[rows] - coarse)
    groups = np.add.reduceat(fisher * np.square(steps), np.arange(0, len(w), GROUP))
    spans = 2.0 ** (CODE_BITS + 1 - PLANE_BITS * np.arange(2, PLANES + 1))
    errors[2:] = np.outer(spans**2 / 12, groups @ np.square(matrix.scales, dtype=np.float64))
    return errors
