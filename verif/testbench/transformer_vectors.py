"""The vectors of the transformer unit: each setting of a vector job, as a model uses it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...golden.transformer.vector import vector_job
from ...host.program import Buffer, Locate, Program
from ...spec.config import Config
from ...spec.vector import (
    ADDRESS_BITS,
    Array,
    Combine,
    Function,
    PeakOf,
    TotalOf,
    VectorJob,
    XFormat,
    YFormat,
)
from .linear_vectors import real_operands
from .vector import Result, Vector

_ROWS, _ELEMENTS = 3, 38
_TYPES = {YFormat.INT8: "i1", YFormat.INT16: "<i2", YFormat.UINT16: "<u2", YFormat.FLOAT: "<f4"}
_X_FORMATS = {2: XFormat.BFLOAT16, 4: XFormat.FLOAT, 8: XFormat.SUMS}


def transformer_vectors(config: Config) -> Iterator[Vector]:
    if not config.has_transformer:
        return
    integers = real_operands(config, 1, 64, 4 * _ROWS)[1][:, :_ELEMENTS].reshape(4, _ROWS, -1)
    x, scale, bias, other = (4 * integers / np.abs(integers).max()).astype("<f4")
    sums, each = integers[0].astype("<i8") * 1001, np.abs(scale[:, :1]) + np.float32(0.5)
    places = (1 + np.argsort(bias, kind="stable") / 65536).astype("<f4")
    jobs: dict[str, dict[str, Any]] = {
        "embedding": {"x": x.view("<u2")[:, 1::2], "total_of": TotalOf.SQUARES},
        "inverse_root": {"x": x, "function": Function.INVERSE_ROOT, "offset": 1e-5},
        "reciprocal": {"x": x, "function": Function.RECIPROCAL, "peak_of": PeakOf.VALUE},
        "residual": {"x": sums, "scale": scale, "row_scale": each, "bias": bias, "offset": 1.0}
        | {"combine": Combine.PLUS_OTHER, "other": other},
        "rotation": {"x": x, "scale": scale, "bias": bias, "other": other}
        | {"combine": Combine.ROTATE, "peak_of": PeakOf.MAGNITUDE},
        "gate": {"x": x, "function": Function.SIGMOID, "combine": Combine.TIMES_INPUT},
        "softmax": {"x": x, "bias": each, "offset": -1.0, "function": Function.EXP2, "other": other}
        | {"combine": Combine.TIMES_OTHER, "total_of": TotalOf.RESULTS},
        "int8": {"x": x, "factor": 60.0, "y_format": YFormat.INT8},
        "uint16": {"x": x, "factor": 3e4, "y_format": YFormat.UINT16},
        "scatter": {"x": x, "factor": 2e4, "y_format": YFormat.INT16, "other": places}
        | {"combine": Combine.SCATTER},
        "candidates": {"x": x, "y_format": YFormat.CANDIDATES, "candidates": 5},
        "peak_alone": {"x": x, "y_format": YFormat.NONE, "peak_of": PeakOf.MAGNITUDE},
    }
    for name, settings in jobs.items():
        yield _vector(f"vector_{name}", settings, config)


def _vector(name: str, settings: dict[str, Any], config: Config) -> Vector:
    """``settings`` are the arguments of the golden ``vector_job``, but ``x`` may be bfloat16."""
    x, y_format = settings["x"], settings.get("y_format", YFormat.FLOAT)
    widened = (x.astype("<u4") << 16).view("<f4") if x.itemsize == 2 else x
    outcome = vector_job(**{**settings, "x": widened})
    expected = {"peak": outcome.peak.astype("<f4"), "total": outcome.total.astype("<f4")}
    if y_format != YFormat.NONE:
        y = outcome.y.astype(_TYPES[y_format]) if y_format in _TYPES else outcome.y.view("<u4")
        if settings.get("combine") == Combine.SCATTER:
            y = np.take_along_axis(y, np.argsort(settings["other"]), axis=-1)
        expected["y"] = y

    vector = Vector(name, program := Program(config), address_bits=ADDRESS_BITS)
    buffers: dict[str, tuple[Buffer, bool]] = {}
    for key, array in settings.items():
        if isinstance(array, np.ndarray):
            buffers[key] = program.constant(key, array.tobytes()), array.shape[1] == 1
    for key, array in expected.items():
        if array.size:
            buffers[key] = (buffer := program.variable(key, array.nbytes)), False
            strides = array.nbytes // _ROWS, array.itemsize
            vector.results.append(Result(key, array, ["row", "element"], buffer, strides))

    def job(at: Locate) -> VectorJob:
        arrays = {
            key: Array(at(buffer), buffer.size // _ROWS, per_row=per_row)
            for key, (buffer, per_row) in buffers.items()
        }
        fields: dict[str, Any] = settings | arrays | {"x_format": _X_FORMATS[x.itemsize]}
        return VectorJob(elements=_ELEMENTS, rows=_ROWS, **fields)

    program.add(job)
    return vector
