"""Runs a layer on a device and holds what comes back against the golden model."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from ..golden.layer import Selection, select
from ..golden.methods.request import Matrices, Request, Sums
from ..host.controller import Counters
from ..host.driver import Driver
from ..host.matrices import ResidentMatrices
from ..host.weights import Matrix, Weights
from ..spec.corrections import Corrections
from ..spec.graded import Grading
from ..spec.keep import Dense, Keep
from ..spec.requantise import Requantise


@dataclass(frozen=True, eq=False)
class Checked:
    """Every output, and the multiply counter, was compared with no tolerance."""

    y: np.ndarray
    """As read back from the simulated memory."""
    counters: Counters
    weight_format: str
    weight_bytes: int
    mismatch: str | None
    """What differs from the golden model, if anything."""


def check_layer(
    driver: Driver,
    x: np.ndarray,
    w: Matrix,
    *,
    keep: Keep,
    storage: str = "dense",
    weight_format: str = "dense",
    corrections: Corrections | None = None,
    requantise: Requantise | None = None,
    grading: Grading | None = None,
) -> Checked:
    bits = driver.config.act_bits
    selection = select(x, keep=keep, act_bits=bits, corrections=corrections, grading=grading)
    return check_selection(driver, selection, w, storage, weight_format, requantise)


def check_selection(
    driver: Driver,
    selection: Selection,
    w: Matrix,
    storage: str = "dense",
    weight_format: str = "dense",
    requantise: Requantise | None = None,
) -> Checked:
    """The engine gets the selection's X and rule, and never its survivors."""
    x, keep, corrections = selection.x, selection.keep, selection.corrections
    assert isinstance(keep, Keep), "a job has one threshold"
    weights = driver.load_weights(
        w, weight_format, tokens=len(x), density=selection.density, storage=storage
    )
    run = driver.linear(
        x,
        weights,
        keep=keep,
        storage=storage,
        corrections=corrections,
        requantise=requantise,
        grading=selection.grading,
    )
    mismatch = _wrong_output(run.y, selection.times(w, requantise))
    mismatch = mismatch or _wrong_count(run.counters, _multiplies(selection, w, [weights]))
    return Checked(run.y, run.counters, weights.format.name, weights.size, mismatch)


def check_request(driver: Driver, matrices: Matrices, request: Request) -> tuple[Sums, Checked]:
    """Runs a method's request as ``run`` does, with its corrections and any side path."""
    resident, bits = ResidentMatrices(driver, matrices), driver.config.act_bits
    (sums, counters), stored = resident.run(request), list(resident.parts)
    mismatch = _wrong_output(sums.main, request.selection.times(matrices.w))
    needed = _multiplies(request.selection, matrices.w, resident.parts)
    if (side := matrices.side) and resident.down and sums.side is not None:
        corrections = request.side_corrections
        dropped = select(request.x, keep=request.keep, act_bits=bits, corrections=corrections)
        hidden = select(dropped.times(side.down, side.requantise), keep=Dense(), act_bits=bits)
        mismatch = mismatch or _wrong_output(sums.side, hidden.times(side.up), "side path, ")
        needed += len(resident.up) * _multiplies(dropped, side.down, [resident.down])
        needed += _multiplies(hidden, side.up, resident.up)
        stored += [resident.down, *resident.up]
    mismatch = mismatch or _wrong_count(counters, needed)
    form, size = stored[0].format.name, sum(weights.size for weights in stored)
    return sums, Checked(sums.main, counters, form, size, mismatch)


def _multiplies(selection: Selection, w: Matrix, parts: list[Weights]) -> int:
    """``parts`` hold the outputs of ``w``, in order."""
    edges = accumulate((part.outputs for part in parts), initial=0)
    pieces = [w[first:stop, :] for first, stop in pairwise(edges)]
    each = sum(part.format.multiplies(piece) for part, piece in zip(parts, pieces, strict=True))
    return int((selection.counts * each).sum())


def _wrong_output(y: np.ndarray, expected: np.ndarray, where: str = "") -> str | None:
    if not (wrong := y != expected).any():
        return None
    token, output = np.unravel_index(wrong.argmax(), wrong.shape)
    return (
        f"{where}token {token}, output {output}: the RTL gave {y[token, output]} and the golden "
        f"model {expected[token, output]} ({wrong.sum():,} of {wrong.size:,} outputs differ)"
    )


def _wrong_count(counters: Counters, needed: int) -> str | None:
    if counters.macs == needed:
        return None
    return f"the RTL counted {counters.macs} multiplies and the golden model {needed}"
