"""The build flags that every command with an engine shares."""

import argparse
from collections.abc import Callable
from typing import Any

from ..api.build import CODES, PRESETS, UNITS, Build, Config, resolve_build

_VALUE_FLAGS = {
    "pattern": ("N:M", "keep N of every M activations; a job may choose another N, or a smaller M"),
    "pes": ("P", "processing elements, each one multiplier: 1 to 256"),
    "bus_bits": ("B", "AXI4 data width, 32 to 512"),
    "act_bits": ("B", "activation width, 8 or 16"),
    "weight_bits": ("B", "weight width, 8 or 16"),
    "metadata": ("CODE", f"how pruned X says which values it kept: {', '.join(CODES)} or none"),
    "addr_bits": ("B", "AXI4 address width, 16 to 64"),
    "max_burst": ("BEATS", "longest burst; 16 suits an AXI3 port"),
    "max_reads": ("BURSTS", "AXI4 reads that may wait for an answer at once"),
    "accumulator_depth": ("SUMS", "partial sums that each PE holds"),
    "weight_depth": ("WORDS", "size of the buffer of weights read ahead"),
    "activation_depth": ("CHUNKS", "size of the buffer of activations read ahead"),
    "survivor_depth": ("VALUES", "size of the queue of kept activations"),
    "max_inputs": ("N", "the most input channels that a layer may have"),
    "max_outputs": ("N", "the most output channels that a layer may have"),
    "scratchpad_bytes": ("BYTES", "on-chip memory of the transformer unit"),
}


def add_build_flags(parser: argparse.ArgumentParser, **defaults: Any) -> None:
    """Adds the flags that :func:`build_from` reads. ``defaults`` replace those of ``Config``."""
    config = Config(**defaults)
    shown = {**config.as_dict(), "pattern": f"{config.n}:{config.m}"}
    parser.set_defaults(build_defaults=defaults)
    add = parser.add_argument_group(
        "build",
        "The hardware to use. Each setting has a default. A flag wins over --config, that over "
        "--preset, and that over --recipe.",
    )
    for name, (metavar, text) in _VALUE_FLAGS.items():
        flag = "--" + name.replace("_", "-")
        add.add_argument(flag, metavar=metavar, help=f"{text} (default {shown[name]})")
    add.add_argument(
        "--with",
        dest="units",
        action="append",
        metavar="A,B",
        help=f"optional units: {', '.join(UNITS)}",
    )
    add.add_argument(
        "--dense-only",
        action=argparse.BooleanOptionalAction,
        help="leave all sparsity logic out: the baseline to compare with",
    )
    add.add_argument(
        "--sums-only",
        action=argparse.BooleanOptionalAction,
        help="leave the requantiser out: every job writes raw sums",
    )
    add.add_argument("--config", metavar="F.toml", help="read these settings from a file")
    add.add_argument(
        "--preset", metavar="NAME", help=f"start from {', '.join(PRESETS)}, or a board's"
    )
    add.add_argument("--recipe", metavar="F", help="a recipe from tune, and the build it needs")
    add.add_argument("--build", metavar="DIR", help="use the Verilog that generate wrote in DIR")


def add_memory_flag(add: Callable[..., object]) -> None:
    add(
        "--memory",
        default="reference",
        metavar="M",
        help="reference (default) is an ideal memory, and ddr3 is LiteDRAM with the DDR3 of an "
        "ECPIX-5 at 100 MHz",
    )


def build_from(args: argparse.Namespace, board: str | None = None) -> Build:
    """The build that the parsed flags describe. They start from the preset of ``board``."""
    flags = {name: getattr(args, name) for name in (*_VALUE_FLAGS, "dense_only", "sums_only")}
    flags["units"] = args.units and ",".join(args.units)
    return resolve_build(
        board=board,
        preset=args.preset,
        config_file=args.config,
        recipe=args.recipe,
        build_dir=args.build,
        defaults=args.build_defaults,
        graded=getattr(args, "bits", None) is not None,
        **{name: value for name, value in flags.items() if value is not None},
    )
