"""``fiberloom tune``."""

import argparse

from ..api.errors import InputError
from ..api.sparsity import model_defaults
from ..api.tune import DEFAULT_DENSITY, DEFAULT_STEPS, DEFAULT_WINDOWS, tune
from .model_options import add_bits_flags, add_model_flags, add_window_flags
from .options import add_build_flags, build_from
from .output import emit, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add = parser.add_argument
    add(
        "--text",
        required=True,
        metavar="F",
        help="a text file to tune on; keep your test text apart",
    )
    add(
        "--density",
        type=float,
        metavar="D",
        help="the share of the decoder's multiplies to keep (default 0.5)",
    )
    add_bits_flags(add)
    add(
        "-o",
        "--out",
        required=True,
        metavar="RECIPE",
        help="the JSON file to write; its heat map goes to RECIPE.png",
    )
    use = f"text windows that measure each matrix's sensitivity (default {DEFAULT_WINDOWS})"
    add_window_flags(parser, use, DEFAULT_WINDOWS)
    add(
        "--steps",
        type=int,
        default=DEFAULT_STEPS,
        metavar="S",
        help=f"steps that train the output scales (default {DEFAULT_STEPS})",
    )
    add_build_flags(parser, **model_defaults())


def run(args: argparse.Namespace) -> None:
    if args.bits is not None and args.density is not None:
        raise InputError("--bits and --density are two budgets: give one")
    args.build_defaults = model_defaults(graded=args.bits is not None)
    result = tune(
        args.model,
        text=args.text,
        out=args.out,
        density=DEFAULT_DENSITY if args.density is None else args.density,
        bits=args.bits,
        grade_by=args.grade_by,
        build=build_from(args),
        windows=args.windows,
        window_tokens=args.window_tokens,
        steps=args.steps,
        device=args.device,
        dtype=args.dtype,
    )
    summary = [
        ("model", result.model),
        ("build", result.build),
        ("density", f"{result.density:.4f}"),
        *([] if result.bits is None else [("bits", result.bits)]),
        ("recipe", result.recipe),
        ("heat map", result.heat_map),
        ("time", f"{result.seconds:.0f} s"),
    ]
    amount = f"mean n of {result.build.config.m}" if result.bits is None else "mean bits"
    emit(
        args,
        result,
        table(summary),
        table(result.projections.items(), ("projection", amount)),
        table(result.methods.items(), ("method", "matrices")),
    )
