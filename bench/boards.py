"""Each board's bitstream, and the real layer through its simulated UART.

    python bench/boards.py [--board NAME ...]

Rewrites those rows of ``docs/boards.md``, or all of them. Exits with 1 if a design does not fit,
misses its clock, or gives a result that differs from the golden model's.
"""

import argparse
import logging

from _pages import DOCS, Rows, rewrite_row
from engine import exact

from fiberloom.api.simulate import simulate
from fiberloom.api.synth import synth
from fiberloom.base.scratch import scratch_folder
from fiberloom.host.files import bundled
from fiberloom.spec.boards import BOARDS

TOKENS, OUTPUTS = 4, 256
"""With all 576 inputs, W alone is larger than a board's RAM."""

DESIGNS = list({board.platform: board.name for board in reversed(BOARDS.values())}.values())[::-1]
"""Revisions of a board differ only in their programmer, so the first stands for all."""

RESOURCES = {
    "LUTs": ("ICESTORM_LC", "TRELLIS_COMB", "LUT4"),
    "Block RAMs": ("ICESTORM_RAM", "DP16KD", "BSRAM"),
}


def bitstream(board: str) -> Rows:
    yield "Board", "Clock, MHz", "Fmax, MHz", *RESOURCES
    with scratch_folder() as folder:
        result = synth(None, folder, board=board)
    usage = (
        f"{entry.used:,} of {entry.available:,}"
        for names in RESOURCES.values()
        for name, entry in result.utilisation.items()
        if name in names
    )
    yield f"`{board}`", f"{result.clock_mhz:g}", f"{result.fmax_mhz:.1f}", *usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--board", action="append", choices=DESIGNS)
    logging.basicConfig(level=logging.INFO, format="(%(message)s)")
    x, w = bundled.load()
    for board in parser.parse_args().board or DESIGNS:
        exact(simulate(x[-TOKENS:], w[:OUTPUTS], board=board))
        rewrite_row(DOCS / "boards.md", "bitstreams", bitstream(board))


if __name__ == "__main__":
    main()
