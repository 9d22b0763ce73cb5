"""What a job asks of the output stage when it does not want raw sums.

For output ``o``, with ``>>`` rounding down, so that a half rounds up::

    z = (sum + bias[o]) * scale[o] + (1 << shift[o] >> 1) >> shift[o]
    y = saturate(max(z, 0) if relu else z)

``saturate`` clips to the range of an activation.
"""

from dataclasses import dataclass

import numpy as np

MAX_SHIFT = 63


@dataclass(frozen=True, kw_only=True, eq=False)
class Requantise:
    bias: np.ndarray
    """``[outputs]``, signed 32 bits."""
    scale: np.ndarray
    """``[outputs]``, signed 16 bits."""
    shift: np.ndarray
    """``[outputs]``, 0 to 63."""
    relu: bool = False
