"""What N:M patterns and optional units cost in standard cells.

    python bench/silicon.py [F.lib ...] [--dont-use GLOB] [--pes N]

With no argument it takes Debian's OSU 180 nm cells, and rewrites the table of ``docs/figures.md``.
With any, it only prints it. Each build is cached, so it resumes after an interruption.
"""

import argparse
import logging
import sys
from pathlib import Path
from typing import Any

from _pages import DOCS, markdown, rewrite_row

from fiberloom.api.build import UNITS, resolve_build
from fiberloom.api.errors import FiberloomError
from fiberloom.api.synth import CellResult, synth

FOLDER = DOCS.parent / "build" / "silicon"
OSU = "usr/share/qflow/tech/osu018/osu018_stdcells.lib"
HEADER = ("Build", "Logic, µm²", "Of dense", "RAM bits", "MHz")
BUILDS: dict[str, dict[str, Any]] = {
    "dense-only": {"dense_only": True},
    **{pattern: {"pattern": pattern} for pattern in ("2:4", "8:16", "16:32")},
    "8:16, enumerative": {"metadata": "enumerative"},
    **{f"8:16 with `{unit}`": {"units": [unit]} for unit in UNITS},
}


def osu_cells() -> Path:
    """Where ``make install`` unpacks them, or else where Debian installs them."""
    unpacked = Path(sys.prefix, OSU)
    return unpacked if unpacked.is_file() else Path("/", OSU)


def row(name: str, result: CellResult, dense: CellResult) -> tuple[object, ...]:
    ratio = f"{result.area_um2 / dense.area_um2:.2f}×"
    return name, round(result.area_um2), ratio, result.ram_bits, f"{result.fmax_mhz:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("liberty", nargs="*", type=Path, metavar="F.lib")
    parser.add_argument("--dont-use", action="append", default=[], metavar="GLOB")
    parser.add_argument("--pes", type=int, default=8, metavar="N")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="(%(message)s)")

    results: dict[str, CellResult] = {}
    rows = []
    for name, settings in BUILDS.items():
        try:
            build = resolve_build(pes=args.pes, **settings)
            folder, liberty = FOLDER / f"{build.config.hash:08x}", args.liberty or osu_cells()
            results[name] = synth(build, folder, liberty=liberty, dont_use=args.dont_use)
        except FiberloomError as error:
            raise SystemExit(str(error)) from error
        rows.append(row(name, results[name], results["dense-only"]))
        if not sys.argv[1:]:
            rewrite_row(DOCS / "figures.md", "silicon", [HEADER, rows[-1]])
    print(markdown([HEADER, *rows]))


if __name__ == "__main__":
    main()
