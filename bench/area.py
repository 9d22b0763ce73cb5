"""Area and clock of the builds that a user chooses between, on the ECP5-85F.

    python bench/area.py [--build NAME ...]

Rewrites those rows of ``docs/figures.md``, or all of them, each as it ends. It shares the cache
of sweeps, so a run resumes.
"""

import argparse
import logging
from typing import Any

from _pages import DOCS, Rows, rewrite_row

from fiberloom.api.build import resolve_build
from fiberloom.sweep.measure import OK, Synthesis, measure
from fiberloom.synth.targets import DEFAULT_TARGET

BUILDS: dict[str, dict[str, Any]] = {
    "default": {},
    "dense-only": {"dense_only": True},
    "graded": {"preset": "graded"},
    "large": {"preset": "large"},
}
COUNTS = {"LUTs": "luts", "Flip-flops": "ffs", "DSPs": "dsps", "Block RAMs": "brams"}


def chip(name: str) -> Rows:
    yield "Build", "PEs", *COUNTS, "MHz"
    config = resolve_build(**BUILDS[name]).config
    outcome = measure(Synthesis(config, DEFAULT_TARGET, seed=1))
    if outcome["status"] != OK:
        raise SystemExit(outcome["message"])
    counts = (outcome["area"][key] for key in COUNTS.values())
    yield f"`{name}`", config.pes, *counts, f"{outcome['fmax_mhz']:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build", action="append", choices=BUILDS)
    logging.basicConfig(level=logging.INFO, format="(%(message)s)")
    for name in parser.parse_args().build or BUILDS:
        rewrite_row(DOCS / "figures.md", "area", chip(name))


if __name__ == "__main__":
    main()
