"""``fiberloom soc``."""

import argparse
import shlex

from ..api.offload import DEFAULT_CONTEXT
from ..api.soc import DEFAULT_MHZ, PRESET, soc
from .model_options import add_model_flags, add_sparsity_flags, sparsity_from
from .output import emit, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"The build starts from --preset {PRESET}."
    add_model_flags(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="DIR", help="folder for all that is made")
    add("--board", default="ecpix5", metavar="NAME", help="ecpix5 (default) or ecpix5-r03")
    add(
        "--no-route",
        action="store_true",
        help="make no bitstream: only what `chat --simulate` needs",
    )
    add(
        "--mhz",
        type=float,
        default=DEFAULT_MHZ,
        metavar="F",
        help=f"the clock, or the nearest that the PLL makes (default {DEFAULT_MHZ:g})",
    )
    add(
        "--context",
        type=int,
        metavar="C",
        help=f"the most tokens of a conversation (default {DEFAULT_CONTEXT:,})",
    )
    add("--seed", type=int, default=1, metavar="I", help="the placer's seed")
    add("--program", action="store_true", help="load the bitstream into the board")
    add_sparsity_flags(parser)


def run(args: argparse.Namespace) -> None:
    if args.preset is None and args.build is None:
        args.preset = PRESET
    result = soc(
        args.model,
        out=args.output,
        board=args.board,
        mhz=args.mhz,
        context=args.context,
        route=not args.no_route,
        seed=args.seed,
        program=args.program,
        **sparsity_from(args),
    )
    summary = [
        ("model", result.model),
        ("sparsity", result.sparsity),
        ("build", result.build),
        ("board", f"{result.board} at {result.clock_mhz:g} MHz"),
        ("DRAM", f"{result.memory_bytes:,} bytes"),
    ]
    after = f"To chat in simulation: fiberloom chat {shlex.quote(args.output)} --simulate"
    if result.bitstream:
        area = f"{result.luts:,} LUTs, {result.brams} block RAMs, {result.dsps} DSPs"
        fmax = f"{result.fmax_mhz:g} MHz at plain speed 8, {result.board_fmax_mhz:g} on this board"
        summary += [("area", area), ("Fmax", fmax)]
        after += "\nFor the board, copy boot.bin to a FAT32 SD card, and load the bitstream."
    files = [(str(path), path.stat().st_size) for path in result.files]
    emit(args, result, table(summary), table(files, ("file", "bytes")), after)
