"""What a vector job does to memory: the golden model's arithmetic, at the job's addresses."""

from typing import NamedTuple

import numpy as np

from ..golden.transformer.vector import vector_job
from ..spec.config import Config
from ..spec.vector import (
    DROPPED_BITS,
    FLOAT_BYTES,
    FRACTION_BITS,
    X_BYTES,
    Y_BYTES,
    Array,
    Combine,
    PeakOf,
    TotalOf,
    VectorJob,
    XFormat,
    YFormat,
)

Memory = dict[int, bytearray]
"""Blocks of bytes by their addresses. Each operand lies in one."""


class Effect(NamedTuple):
    saturations: int
    written: list[range]


def addresses(job: VectorJob, array: Array, count: int, step: int) -> np.ndarray:
    """Of ``count`` elements in each row of each token."""
    token, row, element = np.ogrid[: job.tokens, : job.rows, :count]
    return array.address + token * array.token_stride + row * array.row_stride + element * step


def apply(job: VectorJob, config: Config, memory: Memory) -> Effect:
    """Changes ``memory`` as the engine would. All is read before anything is written."""

    def floats(array: Array | None, count: int = job.elements) -> np.ndarray | None:
        return array and _read(job, memory, array, count, FLOAT_BYTES).view("<f4")

    other, y_format = floats(job.other), job.y_format if job.y else YFormat.NONE
    x = _decoded(_read(job, memory, job.x, job.elements, X_BYTES[job.x_format]), job, config)
    outcome = vector_job(
        np.broadcast_to(x, (job.tokens, job.rows, job.elements)),
        scale=floats(job.scale),
        row_scale=floats(job.row_scale, 1),
        factor=job.factor,
        bias=floats(job.bias),
        offset=job.offset,
        function=job.function,
        combine=job.combine,
        other=other,
        y_format=y_format,
        candidates=job.candidates,
        peak_of=job.peak_of if job.peak else PeakOf.NONE,
        total_of=job.total_of if job.total else TotalOf.NONE,
    )

    written = []
    if job.y and y_format != YFormat.NONE:
        size = Y_BYTES[y_format]
        if y_format == YFormat.CANDIDATES:
            y = outcome.y.view("<u4")
        else:
            y = outcome.y.astype("<f4" if y_format == YFormat.FLOAT else f"<u{size}")
        places = addresses(job, job.y, y.shape[-1], job.y_step)
        if job.combine == Combine.SCATTER and other is not None:
            places += size * (other.view("<i4") >> DROPPED_BITS & (1 << FRACTION_BITS) - 1)
        written += _write(memory, places, y)
    for array, values in ((job.peak, outcome.peak), (job.total, outcome.total)):
        if array and values.size:
            written += _write(memory, addresses(job, array, 1, 0), values.astype("<f4"))
    return Effect(outcome.saturations, written)


def _decoded(x: np.ndarray, job: VectorJob, config: Config) -> np.ndarray:
    if job.x_format == XFormat.SUMS:
        spare = 64 - config.accumulator_bits
        return x.view("<i8") << spare >> spare
    return (x.astype("<u4") << 16 if job.x_format == XFormat.BFLOAT16 else x).view("<f4")


def _block(memory: Memory, places: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The block that holds elements of ``size`` at ``places``, and the offsets of their bytes."""
    base = max(start for start in memory if start <= places.min())
    return np.frombuffer(memory[base], np.uint8), (places - base)[..., None] + np.arange(size)


def _read(job: VectorJob, memory: Memory, array: Array, count: int, size: int) -> np.ndarray:
    places = addresses(job, array, 1 if array.per_row else count, size)
    block, offsets = _block(memory, places, size)
    return block[offsets].view(f"<u{size}")[..., 0]


def _write(memory: Memory, places: np.ndarray, values: np.ndarray) -> list[range]:
    """Of two elements in one place, the later stays. Gives the runs of bytes that were written."""
    size = values.itemsize
    block, offsets = _block(memory, places, size)
    block[offsets.ravel()] = np.frombuffer(values.tobytes(), np.uint8)
    places = np.unique(places)
    runs = np.split(places, np.flatnonzero(np.diff(places) != size) + 1)
    return [range(int(run[0]), int(run[-1]) + size) for run in runs]
