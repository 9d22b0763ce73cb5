"""Runs a layer on a device and holds what comes back against the golden model."""

from dataclasses import dataclass

import numpy as np

from ..golden.layer import linear, needed_multiplies
from ..host.controller import Counters
from ..host.driver import Driver
from ..spec.keep import Keep
from ..spec.requantise import Requantise


@dataclass(frozen=True, eq=False)
class Checked:
    y: np.ndarray
    """As read back from the simulated memory."""
    counters: Counters
    mismatch: str | None
    """What differs from the golden model, if anything."""


def check_layer(
    driver: Driver,
    x: np.ndarray,
    w: np.ndarray,
    *,
    keep: Keep,
    storage: str = "dense",
    requantise: Requantise | None = None,
) -> Checked:
    """Compares every output, and the multiply counter, with no tolerance."""
    weights = driver.load_weights(w)
    run = driver.linear(x, weights, keep=keep, storage=storage, requantise=requantise)
    act_bits = driver.config.act_bits
    expected = linear(x, w, keep=keep, act_bits=act_bits, requantise=requantise)
    needed = needed_multiplies(x, len(w), keep=keep, act_bits=act_bits)
    mismatch = None
    if (wrong := run.y != expected).any():
        token, output = np.unravel_index(wrong.argmax(), wrong.shape)
        mismatch = (
            f"token {token}, output {output}: the RTL gave {run.y[token, output]} and the golden "
            f"model {expected[token, output]} ({wrong.sum():,} of {wrong.size:,} outputs differ)"
        )
    elif run.counters.macs != needed:
        mismatch = f"the RTL counted {run.counters.macs} multiplies and the golden model {needed}"
    return Checked(run.y, run.counters, mismatch)
