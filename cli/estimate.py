"""``fiberloom estimate``."""

import argparse
from collections.abc import Callable
from math import floor, log10

from ..api.estimate import (
    DEFAULT_CONTEXT,
    DEFAULT_MHZ,
    Energy,
    Estimate,
    LeftOut,
    Projection,
    estimate,
)
from ..api.offload import BUILD_DEFAULTS, is_whole
from ..api.simulate import REFERENCE_LATENCY
from ..api.sparsity import model_defaults
from .model_options import add_bits_flags, add_offload_flag, add_value_threshold_flag
from .options import add_build_flags, add_memory_flag, build_from
from .output import emit, table

_PREFIXES = ("p", "n", "µ", "m", "", "k", "M", "G", "T")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a config.json, a folder with one, or a hub name")
    add_offload_flag(parser)
    add_memory_flag(add)
    add(
        "--bandwidth",
        metavar="B",
        help="what the memory sustains, such as 1.6GB/s (default: all that the bus can carry)",
    )
    add(
        "--mhz",
        type=float,
        default=DEFAULT_MHZ,
        metavar="F",
        help="the engine's clock (default %(default)g)",
    )
    add_latency_flag(add)
    add(
        "--tokens",
        type=int,
        default=1,
        metavar="T",
        help="1 estimates a step of decoding (default), and more a prompt of that length",
    )
    add(
        "--context",
        type=int,
        metavar="T",
        help=f"earlier tokens that attention reads (default {DEFAULT_CONTEXT}; for a prompt half "
        "its length, or with --offload all none before it)",
    )
    add_value_threshold_flag(parser)
    add(
        "--value-share",
        type=float,
        metavar="S",
        help="with --offload all, the share of the cached values that a token reads, from 0 to 1 "
        "(default: as in SmolLM2-135M)",
    )
    add(
        "--keep",
        metavar="K",
        help="activations to keep: n:m, a share like 50%%, or dense (default: --pattern, or dense "
        "with --bits)",
    )
    add_bits_flags(add)
    add("--calibration", metavar="F", help="a text file to fit --bits on, which loads the weights")
    add("--method", metavar="A+B", help="a score and corrections, such as amber+var (default act)")
    add("--weight-sparsity", metavar="S", help="prune the weights too: N:M, or zeros such as 75%%")
    add("--compress-weights", action="store_true", help="have the engine skip zero weights")
    add_energy_flag(parser)
    add_build_flags(parser)


def add_latency_flag(add: Callable[..., object]) -> None:
    add(
        "--latency",
        type=int,
        default=REFERENCE_LATENCY,
        metavar="C",
        help="cycles that the memory takes to answer (default %(default)s)",
    )


def add_energy_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--energy-table",
        metavar="F.toml",
        help="a file with your own energy for each event, and your own CPU to compare with",
    )


def run(args: argparse.Namespace) -> None:
    args.build_defaults = model_defaults(args.keep, act_bits=8, graded=args.bits is not None)
    if is_whole(args.offload):
        args.build_defaults = model_defaults(args.keep) | BUILD_DEFAULTS
    names = ("bandwidth", "mhz", "latency", "tokens", "context", "keep", "method", "recipe")
    names += ("bits", "grade_by", "calibration", "weight_sparsity", "compress_weights")
    names += ("value_threshold", "value_share")
    result = estimate(
        args.model,
        **{name: getattr(args, name) for name in names},
        offload=args.offload,
        memory=args.memory,
        build=build_from(args),
        energy_table=args.energy_table,
    )
    rest = [_host(result.left_out), _cpu(result)] if result.left_out else [_steps(result)]
    emit(args, result, _setting(result), _costs(result), _notes(result), *rest)


def energy_rows(energy: Energy) -> list[tuple[str, str]]:
    """Rows for a table of numbers. The unit goes with the name, so that the column aligns."""
    prefix, scale = _scale(energy.total_j)
    parts = {"on chip": energy.on_chip_j, "off chip": energy.off_chip_j}
    return [
        (f"estimated energy {part}, {prefix}J", f"{joules / scale:,.2f}")
        for part, joules in parts.items()
    ]


def _setting(result: Estimate) -> str:
    work = (
        f"a token of a {result.tokens:,}-token prompt" if result.tokens > 1 else "a decoded token"
    )
    weights = f"{result.weights / 1e6:,.0f} million weights in linear layers"
    memory = f"{_quantity(result.bandwidth, 'B/s')}, latency {result.latency} cycles"
    if result.latency is None:
        memory = f"LiteDRAM and {result.memory}, {_quantity(result.bandwidth, 'B/s')} at its peak"
    return table(
        [
            ("model", f"{result.model} ({result.architecture}, {weights})"),
            ("estimate", f"for {work}; nothing was run"),
            ("keep", result.sparsity),
            ("build", f"{result.build} at {result.mhz:g} MHz"),
            ("memory", memory),
            ("bits", f"{result.bits:.2f} read for each weight, by a token that is decoded alone"),
            *([("grades", result.grades)] if result.grades else []),
            *([("values", result.values)] if result.values else []),
            ("energies", result.sparse.energy.table),
        ]
    )


def _costs(result: Estimate) -> str:
    sparse, dense = result.sparse, result.dense
    counts = {
        "cycles": "cycles",
        "  without the LM head": "decoder_cycles",
        "multiplies": "macs",
        "bytes read": "bytes_read",
        "bytes written": "bytes_written",
    }
    rows: list[tuple[object, ...]] = []
    for label, name in counts.items():
        ours, theirs = getattr(sparse, name), getattr(dense, name)
        rows.append((label, ours, theirs, _ratio(theirs, ours)))
    prefix, scale = _scale(sparse.energy.total_j)
    for label, name in (("", "total_j"), ("  on chip", "on_chip_j"), ("  off chip", "off_chip_j")):
        ours, theirs = getattr(sparse.energy, name) / scale, getattr(dense.energy, name) / scale
        rows.append((label or f"energy, {prefix}J", ours, theirs, _ratio(theirs, ours)))
    rate = "tokens a second, at most" if result.left_out else "tokens a second"
    labels = (rate, "multipliers busy", "bandwidth used")
    rows += zip(labels, _rates(sparse), _rates(dense), ("", "", ""), strict=True)
    return table(
        rows,
        ("the engine, a token", "sparse", "dense-only" if result.left_out else "dense", "saving"),
    )


def _rates(one: Projection) -> tuple[str, ...]:
    digits = max(0, 2 - floor(log10(one.tokens_per_second)))
    shares = (f"{100 * share:.1f} %" for share in (one.utilisation, one.bandwidth_used))
    return f"{one.tokens_per_second:,.{digits}f}", *shares


def _notes(result: Estimate) -> str:
    other = "with --dense-only and no units" if result.left_out else "with dense weights"
    layers = "the linear layers'" if result.left_out else "the"
    return table(
        [
            ("speed-up", f"{result.speed_up:.2f}× over the same build {other}"),
            ("  scope", result.scope),
            ("  quality", result.quality),
            ("skipped", f"{100 * result.skipped:.1f} % of {layers} multiplies"),
        ]
    )


def _steps(result: Estimate) -> str:
    whole = result.sparse.cycles
    rows = [
        (step.name, step.cycles, f"{100 * step.cycles / whole:.1f} %", step.bytes_read)
        for step in result.steps
    ]
    return table(rows, (f"step, after {result.context:,} tokens", "cycles", "share", "bytes read"))


def _host(left_out: LeftOut) -> str:
    attention = (
        f"multiplies in attention over {left_out.context:,} tokens "
        f"({100 * left_out.macs_share:.1f} % of the model's)"
    )
    rows = [
        ("operations, at least", left_out.operations),
        (f"  {attention}", left_out.macs),
        *((f"  values in {step}", count) for step, count in left_out.values.items()),
        ("bytes read from the key-value cache", left_out.cache_bytes),
        ("bytes written for the engine", left_out.bytes_to_engine),
        ("bytes read from the engine", left_out.bytes_from_engine),
        ("round trips to the engine", f"{left_out.round_trips:,.2f}".removesuffix(".00")),
    ]
    return table(rows, ("left out above: the host's share", "a token"))


def _cpu(result: Estimate) -> str:
    cpu, sparse = result.cpu, result.sparse
    speed, energy = _ratio(cpu.seconds, sparse.seconds), _ratio(sparse.energy.total_j, cpu.energy_j)
    cost = f"{_quantity(cpu.seconds, 's')} and {_quantity(cpu.energy_j, 'J')}"
    return table(
        [
            ("CPU", cpu.name),
            ("", f"{cost} for the same layers, unpruned"),
            ("", f"the engine, without its host, has {speed} that speed, at {energy} that energy"),
        ]
    )


def _ratio(value: float, base: float) -> str:
    if not base:
        return "-"
    return f"{value / base:,.{2 if value >= base / 10 else 4}f}×"


def _scale(value: float) -> tuple[str, float]:
    step = min(max(floor(log10(value) / 3), -4), 4) if value else 0
    return _PREFIXES[step + 4], 1000.0**step


def _quantity(value: float, unit: str) -> str:
    prefix, scale = _scale(value)
    return f"{value / scale:.4g} {prefix}{unit}"
