"""Adds the jobs of the linear datapath to a program, with the buffers that they need."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..base.errors import InputError
from ..golden.formats import dense
from ..golden.formats.graded_weights import pack_rungs
from ..golden.formats.packed_activations import pack_activations, structured_segments
from ..golden.select import prune
from ..spec import layout
from ..spec.corrections import Corrections
from ..spec.descriptor import Operation, Output, Storage
from ..spec.graded import Grading, Ranks
from ..spec.job import LinearJob, Operand, Tiling
from ..spec.keep import Dense, Keep, Threshold, TopN
from ..spec.requantise import Requantise
from ..spec.tiling import Workload, choose_tiling
from . import limits
from .corrections import add_statistics, add_tables
from .program import Buffer, Locate, Program
from .weights import Weights
from .weights.graded import GradedFormat


@dataclass(frozen=True)
class Rows:
    """A dense matrix in a buffer, a padded row for each token: X, or a layer's Y."""

    buffer: Buffer
    tokens: int
    channels: int
    item_bytes: int

    def operand(self, at: Locate) -> Operand:
        return Operand(tokens=self.tokens, inputs=self.channels, address=at(self.buffer))

    def unpack(self, data: bytes) -> np.ndarray:
        """The int64 ``[tokens, channels]`` that the buffer's bytes hold."""
        return dense.read_rows(data, self.tokens, self.channels, self.item_bytes)


@dataclass(frozen=True)
class _PackedRows:
    """X, pruned and encoded by the host."""

    segments: Buffer
    payload: Buffer
    shape: Operand

    def operand(self, at: Locate) -> Operand:
        return replace(self.shape, address=at(self.segments), payload_address=at(self.payload))


@dataclass(frozen=True)
class Layer:
    """What :func:`add_layer` added."""

    y: Rows
    tiling: Tiling
    records: Buffer | None
    """The token records as the host wrote them, if the layer has any."""


def add_activations(program: Program, x: np.ndarray, name: str = "x") -> Rows:
    """Checks ``x``, and stores it dense, for any number of layers to read."""
    limits.check_activations(x, program.config)
    return _add_dense(program, x, name)


def add_y(program: Program, tokens: int, outputs: int, requantised: bool, name: str) -> Rows:
    config = program.config
    buffer = program.variable(name, tokens * layout.y_stride(config, outputs, requantised))
    return Rows(buffer, tokens, outputs, config.act_bytes if requantised else config.sum_bytes)


def add_layer(
    program: Program,
    x: np.ndarray | Rows,
    weights: Weights,
    *,
    keep: Keep,
    corrections: Corrections | None = None,
    requantise: Requantise | None = None,
    storage: Storage = Storage.DENSE,
    tiling: Tiling | None = None,
    grading: Grading | None = None,
    into: tuple[Rows, int] | None = None,
    name: str = "layer",
) -> Layer:
    """Adds any statistics jobs, then a linear one for each panel.

    ``x`` may be an earlier layer's Y. A part of a graded matrix may write ``into`` the Y of the
    whole, from the given output on.
    """
    config = program.config
    tokens = _check_operands(program, x, weights, keep, storage)
    if corrections is not None:
        limits.check_corrections(corrections, tokens, weights.inputs, config)
        if storage != Storage.DENSE:
            raise InputError("corrections come before pruning, so they need X stored dense")
    if requantise is not None:
        limits.check_requantise(requantise, weights.outputs, config)
    limits.check_grading(grading, keep, corrections, config)
    rung_fields = _add_rungs(program, weights, grading, name)
    gains = limits.needs_gains(keep, grading)
    tables = add_tables(program, corrections or Corrections(), tokens, weights, name, gains=gains)
    density = _expected_density(x, keep, storage)
    work = Workload(
        tokens=tokens,
        inputs=weights.inputs,
        outputs=weights.outputs,
        density=1 - density if tables.complement else density,
        storage=storage,
        requantised=requantise is not None,
        row_sums=tables.row_sums is not None,
        fibers=weights.format.cost,
        panel_slots=weights.format.panel_slots,
        memory=weights.memory,
    )
    tiling = tiling or choose_tiling(config, work)
    if work.fibers.strip_slots not in (None, tiling.strip_slots):
        raise InputError(f"these weights are packed in strips of {work.fibers.strip_slots}")

    if isinstance(x, Rows):
        source = x
    elif storage == Storage.DENSE:
        source = _add_dense(program, x, f"{name}.x")
    else:
        source = _add_packed(program, x, keep, storage, tiling.tile_tokens, f"{name}.x")
        keep = keep if keep == Dense() else Threshold(0)  # what is stored has survived
    y, first = into or (add_y(program, tokens, weights.outputs, work.requantised, f"{name}.y"), 0)
    output, parameters = Output.SUMS, None
    if requantise is not None:
        output = Output.RECTIFIED if requantise.relu else Output.REQUANTISED
        packed = dense.pack_parameters(requantise, config)
        parameters = program.constant(f"{name}.parameters", packed)
    records = tables.records
    if corrections is not None:
        tables = add_statistics(program, source.operand, keep, corrections, tables)

    def job(at: Locate) -> LinearJob:
        return LinearJob(
            x=source.operand(at),
            keep=keep,
            tiling=tiling,
            outputs=weights.outputs,
            weights=weights.descriptor_fields(at) | rung_fields(at),
            y_address=at(y.buffer) + first * y.item_bytes,
            y_outputs=y.channels,
            output=output,
            parameter_address=at(parameters) if parameters else 0,
            tables=tables.located(at),
        )

    for panel in layout.panels(config, weights.outputs, work.panel_slots):
        program.add(lambda at, panel=panel: job(at).panel(config, panel))
    return Layer(y, tiling, records)


def add_compression(
    program: Program, x: Rows, keep: Keep, tile_tokens: int, slots: int
) -> tuple[np.ndarray, Buffer]:
    """Adds a job that prunes ``x`` into structured form. Returns its segments and its payload."""
    config = program.config
    segments = structured_segments(config, x.tokens, x.channels, tile_tokens, slots)
    payload = program.variable("payload", int(segments[-1]) * config.act_bytes)
    program.add(
        lambda at: LinearJob(
            operation=Operation.COMPRESS,
            x=x.operand(at),
            keep=keep,
            tiling=Tiling(tile_tokens, 1),
            y_address=at(payload),
            y_slots=slots,
        )
    )
    return segments, payload


def _check_operands(
    program: Program, x: np.ndarray | Rows, weights: Weights, keep: Keep, storage: Storage
) -> int:
    """Returns the count of tokens."""
    config = program.config
    if not isinstance(x, Rows):
        limits.check_activations(x, config)
    elif x.item_bytes != config.act_bytes:
        raise InputError(f"{x.buffer.name} holds raw sums: requantise them for a layer to read")
    elif storage != Storage.DENSE:
        raise InputError(f"{x.buffer.name} is already stored dense")
    limits.check_keep(keep, config)
    tokens, inputs = (x.tokens, x.channels) if isinstance(x, Rows) else x.shape
    if inputs != weights.inputs:
        raise InputError(f"X has {inputs} channels, and W takes {weights.inputs}")
    return tokens


def _add_rungs(
    program: Program, weights: Weights, grading: Grading | None, name: str
) -> Callable[[Locate], dict[str, int]]:
    """Stores how a graded job grades, and returns the fields of its descriptor that say so."""
    if isinstance(weights.format, GradedFormat) == (grading is None):
        raise InputError("graded weights need a grading, and other weights take none")
    if grading is None:
        return lambda _: {}
    rungs = program.constant(f"{name}.rungs", pack_rungs(grading, program.config))
    block = {"last_offset": grading.m - 1} if isinstance(grading, Ranks) else {}
    return lambda at: {"directory_address": at(rungs), **block}


def _add_dense(program: Program, x: np.ndarray, name: str) -> Rows:
    buffer = program.constant(name, dense.pack_activations(x, program.config))
    return Rows(buffer, len(x), x.shape[1], program.config.act_bytes)


def _add_packed(
    program: Program, x: np.ndarray, keep: Keep, storage: Storage, tile_tokens: int, name: str
) -> _PackedRows:
    config = program.config
    slots = limits.stored_slots(keep, config) if storage == Storage.STRUCTURED else None
    segments, payload = pack_activations(
        prune(x, keep), config, storage.name.lower(), tile_tokens, slots
    )
    return _PackedRows(
        program.constant(f"{name}.segments", segments.astype("<u4").tobytes()),
        program.constant(f"{name}.payload", payload),
        Operand(tokens=len(x), inputs=x.shape[1], storage=storage, address=0, slots=slots),
    )


def _expected_density(x: np.ndarray | Rows, keep: Keep, storage: Storage) -> float:
    """The share of ``x`` that is likely to survive. It guides only the choice of tiling."""
    if storage == Storage.COMPRESSED and keep != Dense() and isinstance(x, np.ndarray):
        return np.count_nonzero(prune(x, keep)) / x.size
    if isinstance(keep, TopN):
        return keep.n / keep.m
    if isinstance(keep, Threshold) and isinstance(x, np.ndarray):
        return float(np.mean((x > keep.level) | (x < -keep.level)))
    return 1.0
