"""The arguments that the commands for language models share."""

import argparse
from collections.abc import Callable
from typing import Any

from ..api.offload import BUILD_DEFAULTS, DEFAULT_CONTEXT, VALUE_THRESHOLD, is_whole
from ..api.sparsity import Options, model_defaults
from .options import add_build_flags, build_from


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face hub name, or a folder")
    add_torch_flags(parser)


def add_torch_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", default="cpu", help="where PyTorch runs: cpu (default), cuda or mps"
    )
    parser.add_argument(
        "--dtype",
        default="auto",
        help="float32, bfloat16 or float16 (default: float32 up to 2B parameters, then bfloat16)",
    )


def add_window_flags(parser: argparse.ArgumentParser, use: str, windows: int | None = None) -> None:
    """``use`` is the help of ``--windows``."""
    add = parser.add_argument
    add("--windows", type=int, default=windows, metavar="W", help=use)
    add(
        "--window-tokens",
        type=int,
        metavar="T",
        help="tokens in a text window (default 512, or the model's context if that is shorter)",
    )


def add_bits_flags(add: Callable[..., object]) -> None:
    """``add`` is the ``add_argument`` of a parser or a group."""
    add(
        "--bits",
        type=float,
        metavar="B",
        help="store the weights as planes, and read B bits of each on average (0.5 to 8)",
    )
    add(
        "--grade-by",
        metavar="WAY",
        help="what sets the planes that an activation reads: ladder (default: thresholds on its "
        "score), rank (in its block, for the same bytes every token), or fixed (2, 4, 6 or 8 bits)",
    )


def add_offload_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--offload",
        default="linear",
        metavar="WHAT",
        help="what the engine runs: linear (default), the linear layers; or all, every step of a "
        f"Llama-family model (--pes is then {BUILD_DEFAULTS['pes']} by default)",
    )


def add_offload_flags(parser: argparse.ArgumentParser, context: bool = True) -> None:
    add_offload_flag(parser)
    if context:
        parser.add_argument(
            "--context",
            type=int,
            metavar="C",
            help=f"with --offload all: tokens in the full cache (default {DEFAULT_CONTEXT:,})",
        )
    add_value_threshold_flag(parser)


def add_value_threshold_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--value-threshold",
        type=float,
        metavar="F",
        help="with --offload all: attention skips a position that adds less than this share of "
        f"the largest (default {VALUE_THRESHOLD:g})",
    )


def add_sparsity_flags(parser: argparse.ArgumentParser, act_bits: int = 16) -> None:
    """Adds the flags that :func:`sparsity_from` reads, the build's among them."""
    add = parser.add_argument_group(
        "sparsity", "A --recipe from tune takes the place of --keep, --method and --bits."
    ).add_argument
    add(
        "--keep",
        metavar="K",
        help="the activations to keep: dense, n:m (the n best of every m), P%% (by a threshold), "
        "top:P%% (of each token), or threshold:T (default: the build's pattern; dense with --bits)",
    )
    add_bits_flags(add)
    add("--decode-keep", metavar="K", help="another --keep for the tokens after the prompt")
    add(
        "--method",
        metavar="A+B",
        help="how activations are ranked and their loss made up for, such as amber+var "
        "(default act: by magnitude); docs/models.md lists the words",
    )
    add(
        "--calibration",
        metavar="F",
        help="a text file to fit --bits, P%%, s-pts, l-pts, ls, permute and wanda on",
    )
    add("--weight-sparsity", metavar="S", help="prune the weights too: N:M, or zeros such as 75%%")
    add("--weight-score", metavar="NAME", help="rank the weights by magnitude (default) or wanda")
    add("--compress-weights", action="store_true", help="have the engine skip zero weights")
    add_build_flags(parser, act_bits=act_bits)


def sparsity_from(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments that ``evaluate`` and ``run`` share."""
    act_bits = args.build_defaults["act_bits"]
    keeps, graded = (args.keep, args.decode_keep), args.bits is not None
    args.build_defaults = model_defaults(*keeps, act_bits=act_bits, graded=graded)
    if is_whole(getattr(args, "offload", "linear")):
        args.build_defaults |= BUILD_DEFAULTS
    names = (*Options.__annotations__, "calibration", "device", "dtype")
    return {name: getattr(args, name) for name in names} | {"build": build_from(args)}
