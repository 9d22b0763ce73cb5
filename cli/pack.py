"""``fiberloom pack``."""

import argparse
from pathlib import Path

from ..api.offload import is_whole
from ..api.pack import DEFAULT_TOKENS, Packed, pack, pack_model
from ..api.sparsity import model_defaults
from ..base.errors import InputError
from .model_options import add_offload_flags, add_sparsity_flags, add_torch_flags, sparsity_from
from .options import build_from
from .output import emit, table

_ARRAY_FILES = (".npy", ".npz", ".safetensors")
_MODEL_FILES = (".json", ".gguf")
_MODEL_FLAGS = (
    "decode_keep",
    "method",
    "calibration",
    "weight_score",
    "context",
    "value_threshold",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A model loses less with --act-bits 16, as a recipe and --offload all have it."
    add = parser.add_argument
    add(
        "source",
        nargs="?",
        metavar="X|MODEL",
        help="a file of sample activations, [tokens, in]; a layer that capture saved; or a model's "
        "hub name or folder (default: the bundled layer)",
    )
    add("w", nargs="?", metavar="W", help="a file of weights, [out, in]: .npy, .npz, .safetensors")
    add(
        "--base",
        required=True,
        type=_address,
        metavar="ADDR",
        help="where the engine will see the image: a multiple of 0x1000",
    )
    add("-o", "--output", required=True, metavar="DIR", help="folder for the image and the driver")
    add(
        "--tokens",
        type=int,
        metavar="T",
        help="the most tokens that the firmware may run at once "
        f"(default: all of X, or {DEFAULT_TOKENS} for a model)",
    )
    add("--layer", metavar="NAME", help="which matrix of --recipe X and W are, if they are arrays")
    add(
        "--memory",
        default="reference",
        metavar="M",
        help="the memory to lay weights out and tile jobs for: reference (default) or ddr3",
    )
    add_offload_flags(parser)
    add_torch_flags(parser)
    add_sparsity_flags(parser, act_bits=8)


def run(args: argparse.Namespace) -> None:
    result = _pack_model(args) if _is_model(args) else _pack_layer(args)
    summary = [
        ("source", result.source),
        ("sparsity", result.sparsity),
        ("build", result.build),
        ("context", f"{result.model['context']:,} tokens")
        if result.model
        else ("matrices", f"{len({layer['name'] for layer in result.layers}):,}"),
        ("load at", f"{result.base:#x}"),
        ("memory", f"{result.memory_bytes:,} bytes, to {result.base + result.memory_bytes - 1:#x}"),
    ]
    files = [(str(path), path.stat().st_size) for path in result.files]
    emit(args, result, table(summary), table(files, ("file", "bytes")))


def _is_model(args: argparse.Namespace) -> bool:
    if args.source is None or args.w is not None:
        return False
    path = Path(args.source)
    if path.is_file():
        return path.suffix.lower() in _MODEL_FILES
    return path.is_dir() or path.suffix.lower() not in _ARRAY_FILES


def _pack_model(args: argparse.Namespace) -> Packed:
    if args.layer is not None:
        raise InputError("--layer is for one layer's X and W; a model is packed whole")
    tokens = DEFAULT_TOKENS if args.tokens is None else args.tokens
    if is_whole(args.offload):
        args.build_defaults = model_defaults()
    options = sparsity_from(args)
    options |= {name: getattr(args, name) for name in ("offload", "context", "value_threshold")}
    return pack_model(
        args.source, base=args.base, out=args.output, tokens=tokens, memory=args.memory, **options
    )


def _pack_layer(args: argparse.Namespace) -> Packed:
    if is_whole(args.offload):
        raise InputError("--offload all is for a model, not for one layer")
    for name in _MODEL_FLAGS:
        if getattr(args, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} is for a model, not for one layer")
    return pack(
        args.source,
        args.w,
        base=args.base,
        out=args.output,
        build=build_from(args),
        memory=args.memory,
        keep=args.keep,
        bits=args.bits,
        grade_by=args.grade_by,
        recipe=args.recipe,
        layer=args.layer,
        tokens=args.tokens,
        compress_weights=args.compress_weights,
        weight_sparsity=args.weight_sparsity,
    )


def _address(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not an address, such as 0x80000000"
        ) from None
