"""Which rows of cached values attention is taken to read. The truth depends on model and text.

A head keeps a share of the rows whose normal quantile rises with the bits under its threshold, and
falls with the logarithm of their count. The constants were fitted to SmolLM2-135M on WikiText-2,
from 8 to 1,024 positions and for thresholds from 2⁻⁶ to 2⁻¹⁵.
"""

from math import log2
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_BASE, _PER_BIT, _PER_DOUBLING = 0.15, 0.21, -0.30
_FAVOURED = 0.62
"""The heads of a group all choose among the same rows, whose share's quantile is this much more."""


class Attending(NamedTuple):
    """The job's rows of X are the query heads of ``tokens`` tokens, the last of the cache."""

    tokens: int
    threshold: float
    """The share of a head's largest term that a kept term passes."""
    share: float | None
    """If it is known: of the rows of values, those that a token reads."""

    def kept(self, rows: int, positions: int) -> np.ndarray:
        """Bool ``[rows, positions]``. No token keeps a later position."""
        favoured = each = self.share
        if favoured is None or each is None:
            quantile = _BASE - _PER_BIT * log2(self.threshold) + _PER_DOUBLING * log2(positions)
            each, favoured = map(NormalDist().cdf, (quantile, quantile + _FAVOURED))
        random = np.random.default_rng(0)
        chosen = random.permutation(positions) < favoured * positions
        ends = positions - self.tokens + np.arange(rows)[:, None] * self.tokens // rows
        kept = chosen & (random.random((rows, positions)) * favoured <= each)
        return kept & (np.arange(positions) <= ends)
