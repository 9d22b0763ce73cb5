"""The functional coverage model: every bin, and which of them a job that passed has reached."""

from collections.abc import Iterable, Mapping
from enum import Enum
from itertools import product

import numpy as np

from ...golden.graded import GradedMatrix
from ...golden.select import magnitudes
from ...spec import layout, vector
from ...spec.algebra import OPERANDS, TENSORS, AlgebraJob, Combine, Target
from ...spec.config import CODES, MAX_TOKENS, NO_CODE, PAGE_BYTES, UNITS, Config
from ...spec.descriptor import Operation, Output, Storage
from ...spec.fused import DenseResult, Form, FusedJob
from ...spec.graded import GROUP, LARGEST_SCALE
from ...spec.indexing import MAX_TERMS, Index
from ...spec.job import LinearJob
from ...spec.keep import AbsoluteThreshold, TopN
from ...spec.kinds import operations_of
from ...spec.linear import LINEAR, STATISTICS
from ...spec.registers import Fault
from ...spec.scratchpad import scratchpad
from ..sim.accesses import Kind
from ..sim.conditions import Conditions
from .case import Step
from .stimulus import Layer


def cross(group: str, *values: object) -> str:
    return f"{group}: {' × '.join(str(value).lower() for value in values)}"


def _bins(group: str, *axes: Iterable[object]) -> list[str]:
    return [cross(group, *values) for values in product(*axes)]


def _names(members: Iterable[Enum]) -> list[str]:
    return [member.name for member in members]


def _flags(group: str, flags: Mapping[str, object]) -> list[str]:
    return [cross(group, name) for name, reached in flags.items() if reached]


_RULES, _WEIGHTS = ("dense", "topn", "threshold"), ("dense", "compressed", "graded")
_GRADINGS, _EVERY_RULE = ("ladder", "ranks", "fixed"), (*_RULES, "absolutethreshold")
_STORAGES, _OUTPUTS = [s.name for s in Storage], [o.name for o in Output]
_CUTS, _SLOTS = ("one", "even", "ragged"), ("1", "2", "3", "more")
_CORRECTIONS = (
    *("channel_factor", "channel_shift", "token_shift"),
    *("token_mean", "variance_limit", "complement"),
)
_OPERATIONS = [operation.name for operation in operations_of(Config(units=UNITS))]
_MAIN = [name for name in _OPERATIONS if Operation[name] not in STATISTICS]
_WRITES_IN_FLIGHT = 16

ON_CHIP = [field.name for field in LINEAR.fields if field.name.endswith("_address")]
"""The fields of a linear job that may point into the scratchpad."""

INJECTED = (
    *("read error", "write error", "pause", "silence", "silence and reset", "abort", "reset"),
    *("start while busy", "loop", "narrow window", "corrupt descriptor", "invalid descriptor"),
)
"""The faults that apply to every kind of job."""

BINS = (
    *_bins("block and code", (4, 8, 16, 32), (*CODES, NO_CODE)),
    *_bins("bus and weights", (32, 64, 128, 256, 512), _WEIGHTS),
    *_bins("operand bits", (8, 16), (8, 16)),
    *_bins("build", (*UNITS, "all units", "no unit", "dense-only", "sums-only")),
    *_bins("build", ("1 pe", "odd pes", "over 32 pes", "256 pes", "n is 1", "n is m")),
    *_bins("build", ("rows share a beat", "rows of several beats")),
    *_bins("build", ("under 32 address bits", "64 address bits")),
    *_bins("operation", _OPERATIONS),
    *_bins("chain", _MAIN, _MAIN),
    *_bins("chain", ["reads what it wrote"]),
    *_bins("layer", _RULES, _STORAGES, _WEIGHTS, _OUTPUTS),
    *_bins("encoded", CODES),
    *_bins("decoded", CODES),
    *_bins("n:m", ("n is 1", "n is m", "m is 1", "m is the build's", "m is smaller")),
    *_bins("tiles and strips", _CUTS, _CUTS),
    *_bins("slots", _SLOTS, _WEIGHTS, _OUTPUTS),
    *_bins("shape", ("one input", "one output", "ragged band", "ragged slot", "full tile")),
    *_bins("shape", ("most inputs", "most outputs", "most tokens", "widest strip")),
    *_bins("data", ("tie at the cut", "most negative product", "token of zeros", "all zeros")),
    *_bins("data", ("saturates high", "saturates low", "empty fiber")),
    *_bins("correction and rule", _CORRECTIONS, _RULES),
    *_bins("correction and weights", _CORRECTIONS, _WEIGHTS),
    *_bins("grading and rule", _GRADINGS, _EVERY_RULE),
    *_bins("grading and tile", _GRADINGS, ("one token", "several tokens")),
    *_bins("grading and data", ("whole token", "largest scale", "zero fiber", "ragged group")),
    *_bins("absolute threshold", _WEIGHTS),
    *_bins("algebra", [how.name for how in Combine], [target.name for target in Target]),
    *_bins("algebra", ("scatter", "several cells", "dense right", "empty operand")),
    *_bins("algebra", ["wide"], TENSORS),
    *_bins("fused", [form.name for form in Form], [target.name for target in Target]),
    *_bins("fused", ("one operand", "listed", "scatter", "limbs", "dense result", "wide result")),
    *_bins("vector", _names(vector.Function), _names(vector.Combine)),
    *_bins("vector", _names(vector.XFormat), _names(vector.YFormat)),
    *_bins("peak and total", _names(vector.PeakOf), _names(vector.TotalOf)),
    *_bins("vector", vector.INPUTS, ("per row", "per element"), ("on chip", "off chip")),
    *_bins("vector", ("saturates", "in place", "strided", "backwards", "most candidates")),
    *_bins("vector bus", (32, 64, 128, 256, 512)),
    *_bins("on chip", ON_CHIP),
    *_bins("prefix", _OPERATIONS),
    *_bins("prefix", [*_names(Index), "absent token", "no term", "most terms", "moves the link"]),
    *_bins("prefix", ("first of a chain", "read ahead")),
    *_bins("litedram", (*_OPERATIONS, *_WEIGHTS, "prefix", "on chip")),
    *_bins("memory", ("latency 1", "latency 30", "latency over 99"), ("steady", "stalling")),
    *_bins("burst", ("read", "write"), ("one beat", "several beats", "ends a page", "stalled")),
    *_bins("burst", ("read", "write"), ("most in flight", "above 4 gib", "last page")),
    *_bins("burst", ("longest read", "partial strobes")),
    *_bins("backed up", ("linear", "compress", "sum", "ordered product", "scattered product")),
    *_bins("backed up", ("spread rows", "dot products", "fused fibers", "vector", "aborted")),
    *_bins("injected", INJECTED, _MAIN),
    *_bins("injected", ["corrupt metadata"], ("linear", "algebra", "fused")),
    *_bins("injected", ("past a limit", "invalid prefix"), ("linear", "vector")),
    *_bins("error response", ("read", "write"), ("slverr", "decerr")),
    *_bins("invalid metadata", (*_STORAGES[1:], "segments", "directory", "weights", *OPERANDS)),
    *_bins("invalid metadata", ["step"]),
    *_bins("overfull", ("compress", "algebra", "workspace", "factor", "dense result", "columns")),
    *_bins("ending", [fault.name for fault in Fault]),
    *_bins("registers", ("partial strobes", "unmapped", "masked interrupt")),
)


def of_build(config: Config, conditions: Conditions) -> list[str]:
    latency = "over 99" if conditions.latency > 99 else conditions.latency
    flags = dict.fromkeys(config.units, True) | {
        "all units": config.units == UNITS,
        "no unit": not config.units,
        "dense-only": config.dense_only,
        "sums-only": config.sums_only,
        "1 pe": config.pes == 1,
        "odd pes": config.pes > 1 and config.pes % 2,
        "over 32 pes": config.pes > 32,
        "256 pes": config.pes == 256,
        "n is 1": config.has_codec and config.n == 1,
        "n is m": config.has_codec and config.n == config.m,
        "rows share a beat": config.rows_per_word > 1,
        "rows of several beats": config.beats_per_word > 1,
        "under 32 address bits": config.addr_bits < 32,
        "64 address bits": config.addr_bits == 64,
    }
    return [
        *[cross("block and code", config.m, config.metadata)] * (not config.dense_only),
        cross("operand bits", config.act_bits, config.weight_bits),
        *[cross("memory", f"latency {latency}", "stalling" if conditions.stall else "steady")]
        * (conditions.memory == "reference"),
        *_flags("build", flags),
    ]


def of_layer(config: Config, layer: Layer, job: LinearJob, y: np.ndarray) -> list[str]:
    (tokens, inputs), outputs, tiling = layer.x.shape, len(layer.w), job.tiling
    rule, weights = (
        type(layer.keep).__name__,
        _WEIGHTS[2 if layer.grading else layer.compressed_weights],
    )
    slots, width = layout.layer_slots(config, outputs), tiling.strip_slots
    shape = {
        "one input": inputs == 1,
        "one output": outputs == 1,
        "ragged band": inputs % config.band,
        "ragged slot": outputs % config.pes,
        "full tile": min(tokens, tiling.tile_tokens) * width == config.tile_slots,
        "most inputs": inputs == config.max_inputs,
        "most outputs": outputs == config.max_outputs,
        "most tokens": tokens == MAX_TOKENS,
        "widest strip": width == config.max_slots,
    }
    chosen = [getattr(layer.corrections, name, None) for name in _CORRECTIONS]
    used = [
        n for n, v in zip(_CORRECTIONS, chosen, strict=True) if v is not None and v is not False
    ]
    plain = [cross("layer", rule, layer.storage.name, weights, job.output.name)]
    plain += [cross("correction and rule", name, rule) for name in used]
    absolute = isinstance(layer.keep, AbsoluteThreshold)
    return [
        *([cross("absolute threshold", weights)] if absolute else plain),
        *_of_grading(layer, min(tokens, tiling.tile_tokens)),
        cross("bus and weights", config.bus_bits, weights),
        cross("tiles and strips", _cut(tokens, tiling.tile_tokens), _cut(slots, width)),
        cross("slots", _SLOTS[min(width, 4) - 1], weights, job.output.name),
        *[cross("decoded", config.metadata)] * (layer.storage == Storage.STRUCTURED),
        *_flags("shape", shape),
        *_of_data(config, layer, y),
        *_of_blocks(config, layer),
        *(cross("correction and weights", name, weights) for name in used),
    ]


def _cut(total: int, part: int) -> str:
    return "one" if total <= part else "ragged" if total % part else "even"


def _of_grading(layer: Layer, tile_tokens: int) -> list[str]:
    if not isinstance(w := layer.w, GradedMatrix):
        return []
    how, whole = type(layer.grading).__name__, getattr(layer.corrections, "token_whole", None)
    flags = {
        "whole token": whole is not None and whole.any(),
        "largest scale": w.scales.max() == LARGEST_SCALE,
        "zero fiber": not w.scales.any(axis=0).all(),
        "ragged group": len(w) % GROUP,
    }
    return [
        cross("grading and rule", how, type(layer.keep).__name__),
        cross("grading and tile", how, "several tokens" if tile_tokens > 1 else "one token"),
        *_flags("grading and data", flags),
    ]


def _of_data(config: Config, layer: Layer, y: np.ndarray) -> list[str]:
    x, low = layer.x, -(1 << config.act_bits - 1)
    w = layer.w.codes if isinstance(layer.w, GradedMatrix) else layer.w
    extreme = (x == low).any(axis=0) & (w == -(1 << config.weight_bits - 1)).any(axis=0)
    flags = {
        "most negative product": extreme.any() and not layer.corrections,
        "token of zeros": x.any() and not x.any(axis=1).all(),
        "all zeros": not x.any(),
        "saturates high": layer.requantise and y.max() == ~low,
        "saturates low": layer.requantise and y.min() == low,
        "empty fiber": layer.compressed_weights and not w.any(axis=0).all(),
    }
    return _flags("data", flags)


def _of_blocks(config: Config, layer: Layer) -> list[str]:
    if not isinstance(keep := layer.keep, TopN) or layer.storage != Storage.DENSE:
        return []
    n, m = keep.n, keep.m
    flags = {"n is 1": n == 1, "n is m": n == m, "m is 1": m == 1}
    flags |= {"m is the build's": m == config.m, "m is smaller": m < config.m}
    ranked = np.sort(magnitudes(layer.x[0, :m]))[::-1]
    tied = not layer.corrections and len(ranked) > n and ranked[n - 1] == ranked[n] != 0
    return _flags("n:m", flags) + _flags("data", {"tie at the cut": tied})


def of_algebra(job: AlgebraJob) -> list[str]:
    flags = {
        "scatter": job.scatter,
        "several cells": job.limb_bits,
        "dense right": job.right.segments is None,
        "empty operand": not (job.leader.capacity and job.right.capacity),
    }
    wide = [name for name in TENSORS if (tensor := getattr(job, name)) and tensor.wide]
    return [
        cross("algebra", job.combine.name, job.target.name),
        *_flags("algebra", flags),
        *(cross("algebra", "wide", name) for name in wide),
    ]


def of_fused(job: FusedJob) -> list[str]:
    flags = {
        "one operand": job.left is None,
        "listed": job.listed,
        "scatter": job.scatter,
        "limbs": job.limbs > 1,
        "dense result": isinstance(job.result, DenseResult),
        "wide result": job.result.wide,
    }
    return [cross("fused", job.form.name, job.target.name), *_flags("fused", flags)]


def of_vector(job: vector.VectorJob, config: Config, saturations: int) -> list[str]:
    fields, best = job.fields(), job.y_format == vector.YFormat.CANDIDATES
    peak, total = vector.PeakOf(fields["peak_of"]), vector.TotalOf(fields["total_of"])
    flags = {
        "saturates": saturations,
        "in place": job.y == job.x,
        "strided": job.element_stride,
        "backwards": job.rows > 1 and job.x.row_stride < 0,
        "most candidates": best and job.candidates == vector.MOST_CANDIDATES,
    }
    hits = [
        cross("vector", job.function.name, job.combine.name),
        cross("vector", job.x_format.name, vector.YFormat(fields["y_format"]).name),
        cross("peak and total", peak.name, total.name),
        cross("vector bus", config.bus_bits),
    ]
    for name in vector.INPUTS:
        if array := getattr(job, name):
            where = "on chip" if array.address in scratchpad(config) else "off chip"
            hits.append(cross("vector", name, "per row" if array.per_row else "per element", where))
    return hits + _flags("vector", flags)


def of_prefixes(steps: list[Step]) -> list[str]:
    hits = []
    for place, step in enumerate(steps):
        if prefix := step.prefix:
            indices = [term[1] for term in prefix.terms]
            flags = {
                step.operation: True,
                "read ahead" if place else "first of a chain": True,
                "absent token": max(indices, default=0) > Index.TOKEN + prefix.indices.last_token,
                "no term": not indices,
                "most terms": len(indices) == MAX_TERMS,
                "moves the link": any(4 * t[0] == LINEAR["next"].offset for t in prefix.terms),
                **{Index(min(index, Index.TOKEN)).name: True for index in indices},
            }
            hits += _flags("prefix", flags)
    return hits


def on_litedram(hits: Iterable[str]) -> list[str]:
    """The bins of LiteDRAM that an episode on it reaches with these others."""
    pairs = [hit.split(": ") for hit in hits]
    names = [group for group, _ in pairs if group in ("prefix", "on chip")]
    names += [
        name.split(" × ")[-1] for group, name in pairs if group in ("operation", "bus and weights")
    ]
    return [cross("litedram", name) for name in names]


def of_traffic(config: Config, accesses: np.ndarray) -> list[str]:
    """The coverage bins that the accesses on the bus have reached."""
    hits, beat = [], config.beat_bytes
    for kind, most in ((Kind.READ, config.max_reads), (Kind.WRITE, _WRITES_IN_FLIGHT)):
        seen = accesses[accesses["kind"] == kind]
        address, size = seen["address"], seen["bytes"]
        flags = {
            "one beat": size == beat,
            "several beats": size > beat,
            "ends a page": (address + size) % PAGE_BYTES == 0,
            "stalled": seen["waited"],
            "most in flight": seen["in_flight"] >= max(most, 2),
            "above 4 gib": address >> 32,
            "last page": address >= (1 << config.addr_bits) - PAGE_BYTES,
        }
        hits += [cross("burst", kind.name, name) for name, flag in flags.items() if flag.any()]
    kinds, sizes = accesses["kind"], accesses["bytes"]
    flags = {
        "longest read": config.max_burst > 1
        and config.max_burst * beat in sizes[kinds == Kind.READ],
        "partial strobes": (sizes[kinds == Kind.STROBED] < beat).any(),
    }
    return hits + _flags("burst", flags)
