"""``fiberloom simulate``."""

import argparse

from ..api.simulate import REFERENCE_LATENCY, SIMULATORS, STORAGES, Simulation, simulate
from ..base.errors import CheckError
from .options import add_build_flags, build_from
from .output import emit, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("x", nargs="?", metavar="X", help="[tokens, in], or a capture (default: the bundled layer)")
    add("w", nargs="?", metavar="W", help="[out, in]; each is .npy, .npz or .safetensors")
    add("--keep", metavar="K", help="n:m, threshold:T, P%% or dense (default: the build's pattern)")
    add("--tokens", type=int, metavar="T", help="take the last T tokens")
    add("--compress-activations", action="store_true", help="hand X over pruned and encoded")
    add("--storage", metavar="FORMAT", help=f"how X is stored: {', '.join(STORAGES)}")
    add("--compress-weights", action="store_true", help="skip W's zeros, if that costs less")
    add("--weight-sparsity", metavar="S", help="prune W by magnitude: N:M, or zeros such as 75%%")
    add("--out", metavar="Y.npy", help="save the result")
    add_simulator_flags(parser)
    add_build_flags(parser)


def add_simulator_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("simulator").add_argument
    add("--sim", default="auto", metavar="S", help=f"auto (default), {', '.join(SIMULATORS)}")
    add(
        "--latency",
        type=int,
        default=REFERENCE_LATENCY,
        metavar="C",
        help="cycles that the memory takes to answer (default %(default)s)",
    )
    add("--stall", type=float, default=0.0, metavar="P", help="chance that an AXI channel pauses")
    add("--seed", type=int, default=0, metavar="I", help="seed of the pauses and the dirty memory")
    add("--waves", metavar="F.vcd", help="record waveforms")


def run(args: argparse.Namespace) -> None:
    result = simulate(
        args.x,
        args.w,
        build=build_from(args),
        keep=args.keep,
        tokens=args.tokens,
        sim=args.sim,
        latency=args.latency,
        stall=args.stall,
        seed=args.seed,
        compress_activations=args.compress_activations,
        storage=args.storage,
        compress_weights=args.compress_weights,
        weight_sparsity=args.weight_sparsity,
        out=args.out,
        waves=args.waves,
    )
    emit(args, result, _setting(result), _counts(result))
    if result.mismatch:
        raise CheckError(f"mismatch: {result.mismatch}")


def _setting(result: Simulation) -> str:
    tokens = f"{result.tokens:,} token{'s' if result.tokens > 1 else ''}"
    stalls = f", stall {result.stall:g}, seed {result.seed}" if result.stall else ""
    return table(
        [
            ("layer", f"a slice of {result.layer}" if result.slice else result.layer),
            ("shape", f"{tokens}, {result.inputs:,} inputs, {result.outputs:,} outputs"),
            ("keep", f"{result.keep}, with X stored {result.storage}"),
            ("weights", f"{result.weight_bytes:,} bytes, stored {result.weight_format}"),
            ("build", result.build),
            ("simulator", f"{result.simulator}, latency {result.latency}{stalls}"),
            ("result", "bit-exact against the golden model" if result.match else "MISMATCH"),
        ]
    )


def _counts(result: Simulation) -> str:
    return table(
        [
            ("cycles", result.cycles),
            ("multiplies", result.macs),
            ("utilisation", f"{100 * result.utilisation:.1f} %"),
            ("bytes read", result.bytes_read),
            ("bytes written", result.bytes_written),
            *((f"stall cycles: {cause}", cycles) for cause, cycles in result.stalls.items()),
        ]
    )
