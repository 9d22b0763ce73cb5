"""``fiberloom einsum``."""

import argparse

from ..api.einsum import Contraction, einsum
from ..base.errors import CheckError
from .options import add_build_flags, build_from
from .output import emit, share_rows, table
from .simulate import add_simulator_flags, memory_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "expression",
        metavar="SPEC",
        help="the expression, such as 'ij,j->i', 'ij+ij->ij' or 'i-ij,j->i'",
    )
    add(
        "operands",
        nargs="+",
        metavar="OPERAND",
        help=".mtx or .tns (compressed too), .npy, .npz or .safetensors",
    )
    add("--out", metavar="F", help="save the result as .mtx, .tns or .npy")
    add(
        "--float-bits",
        type=int,
        metavar="B",
        help="be as precise as a float of 8, 16, 32 or 64 bits (default: --weight-bits, or 16)",
    )
    add_simulator_flags(parser)
    add_build_flags(parser)


def run(args: argparse.Namespace) -> None:
    build = build_from(args)
    usual_bits = build.config.weight_bits if args.weight_bits else 16
    result = einsum(
        args.expression,
        *args.operands,
        build=build,
        float_bits=usual_bits if args.float_bits is None else args.float_bits,
        sim=args.sim,
        memory=args.memory,
        latency=args.latency,
        stall=args.stall,
        seed=args.seed,
        out=args.out,
        waves=args.waves,
    )
    emit(args, result, _operands(result), _plan(result), _outcome(result), _counts(result))
    if result.mismatch:
        raise CheckError(f"mismatch: {result.mismatch}")


def _operands(result: Contraction) -> str:
    rows = (
        (
            operand.name,
            _shape(operand.shape),
            operand.nonzeros,
            "none: exact" if operand.exact else f"{operand.quantisation_error:.2g} of its norm",
            operand.vanished,
        )
        for operand in result.operands
    )
    return table(rows, ("operand", "shape", "non-zeros", "quantisation error", "vanished"))


def _plan(result: Contraction) -> str:
    rows = (
        (
            step.number,
            step.where,
            step.expression or "scalar",
            ", ".join(step.operands),
            step.action + f", {step.runs:,} times" * (step.runs > 1),
            step.estimated_cycles or None,
        )
        for step in result.plan
    )
    return table(rows, ("step", "on", "expression", "of", "does", "estimated cycles"))


def _outcome(result: Contraction) -> str:
    value = f"{_shape(result.shape)}, {result.nonzeros:,} non-zeros" if result.shape else result.y
    return table(
        [
            (result.expression, str(value)),
            ("build", result.build),
            ("simulator", f"{result.simulator}, {memory_text(result.memory, result.latency)}"),
            ("result", "bit-exact against the golden model" if result.match else "MISMATCH"),
        ]
    )


def _counts(result: Contraction) -> str:
    return table(
        [
            ("jobs", result.jobs),
            ("steps of the host (not timed)", result.host_steps),
            ("cycles", result.cycles),
            ("multiplies", result.macs),
            ("bytes read", result.bytes_read),
            ("bytes written", result.bytes_written),
            *share_rows(result.peak_share),
        ]
    )


def _shape(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{size:,}" for size in shape) or "scalar"
