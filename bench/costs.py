"""What each N:M pattern and metadata code costs, and whether it pays.

    python bench/costs.py [--jobs N] [--cached-only]

Sweeps ``examples/grids/costs.toml`` into ``build/costs``, then writes ``docs/data/costs.csv``, its
plot, and the manual's picture of a sweep. It resumes after an interruption.
"""

import argparse
import csv
import io
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from _pages import DOCS, rewrite, write_data
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

from fiberloom.api.sweep import Row, SweepResult, sweep
from fiberloom.base import tools
from fiberloom.base.files import write_bytes

ROOT, PICTURE = DOCS.parent, DOCS / "sweep.png"
PARTS = ("selector", "codec", "buffers")
GAINS = ("speedup", "energy_gain", "energy_delay_gain")


@dataclass(frozen=True)
class Engine:
    """One build: on the ECP5 under each workload, and in generic gates."""

    jobs: list[Row]
    generic: Row

    @property
    def chip(self) -> Row:
        return self.jobs[0]

    def least(self, key: str) -> float | None:
        values = [getattr(job, key) for job in self.jobs]
        return None if None in values else min(values)


def gather(result: SweepResult) -> list[Engine]:
    """The dense baseline first."""
    for row in result.rows:
        if row.status not in ("ok", "not measured"):
            raise SystemExit(f"{row.name} on {row.target}: {row.message}")
    chips = [row for row in result.rows if row.target != "generic"]
    generic = {row.name: row for row in result.rows if row.target == "generic"}
    return [Engine([r for r in chips if r.name == name], row) for name, row in generic.items()]


def rounded(value: float | None, digits: int = 2) -> float | None:
    return value and round(value, digits)


def area(row: Row, measure: str) -> dict[str, int | None]:
    """The total, and the share of each of ``PARTS``. All are None until they are measured."""
    total = getattr(row, measure)
    parts = {part: total and row.groups.get(part, {}).get(measure, 0) for part in PARTS}
    return {measure: total, **{f"{part}_{measure}": count for part, count in parts.items()}}


def record(engine: Engine, dense: Engine) -> dict[str, Any]:
    """A line of the data file. Each gain is the least over the jobs."""
    chip, config = engine.chip, engine.chip.build.config
    on_chip = engine.least("speedup") and min(
        job.speedup * base.on_chip_j / job.on_chip_j
        for job, base in zip(engine.jobs, dense.jobs, strict=True)
    )
    return {
        "pattern": chip.pattern,
        "code": "" if config.dense_only else config.metadata,
        "code_bits": 0 if config.dense_only else config.code_bits,
        **area(chip, "luts"),
        "ffs": chip.ffs,
        "brams": chip.brams,
        "fmax_mhz": rounded(chip.fmax_mhz, 1),
        "fmax_by_seed": " ".join(f"{mhz:.1f}" for _, mhz in sorted(chip.fmax_by_seed.items())),
        **area(engine.generic, "gates"),
        "ram_bits": engine.generic.ram_bits,
        "layer_error": None if config.dense_only else rounded(chip.layer_error, 3),
        "cycle_speedup": rounded(engine.least("cycle_speedup"), 3),
        **{key: rounded(engine.least(key)) for key in GAINS},
        "on_chip_energy_delay_gain": rounded(on_chip),
    }


def draw() -> bytes:
    """From the data file: each build's LUTs by part, beside its gain in time."""
    with (DOCS / "data" / "costs.csv").open(encoding="utf-8") as file:
        lines = list(csv.DictReader(file))

    def column(key: str) -> np.ndarray:
        return np.array([float(line[key] or "nan") for line in lines])

    names = [f"{line['pattern']} {line['code']}".strip() for line in lines]
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    size, speed = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    start = column("luts") - sum(column(f"{part}_luts") for part in PARTS)
    bars = size.barh(names, start, color="#cccccc", label="the rest")
    for part in reversed(PARTS):
        bars = size.barh(names, column(f"{part}_luts"), left=start, label=part)
        start = start + column(f"{part}_luts")
    size.bar_label(bars, [f"{luts:,.0f}" for luts in start], padding=3)
    size.set_xlabel("LUTs of an ECP5-85F")
    size.invert_yaxis()
    bars = speed.barh(names, column("speedup"), color="#888888")
    clocks = zip(column("speedup"), column("fmax_mhz"), strict=True)
    speed.bar_label(bars, [f"{gain:.2f}× at {mhz:.0f} MHz" for gain, mhz in clocks], padding=3)
    speed.set_xlabel("Speed-up in time over the dense build")
    size.margins(x=0.17, y=0.02)
    speed.margins(x=0.9, y=0.02)
    figure.legend(loc="outside upper left", ncols=len(PARTS) + 1, frameon=False)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=100)
    return picture.getvalue()


def photograph(page: Path) -> bytes:
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        chromium = tools.require("chromium").path
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        tab = browser.new_page(viewport={"width": 1100, "height": 1440}, offline=True)
        tab.goto(page.as_uri())
        bottom = tab.evaluate("document.getElementById('fmax').getBoundingClientRect().bottom")
        tab.set_viewport_size({"width": 1100, "height": round(bottom) + 12})
        return tab.screenshot()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, metavar="N", help="processes (default: one a core)")
    parser.add_argument("--cached-only", action="store_true", help="measure nothing more")
    logging.basicConfig(level=logging.INFO, format="(%(message)s)")
    grid = ROOT / "examples" / "grids" / "costs.toml"
    result = sweep(grid, ROOT / "build" / "costs", **vars(parser.parse_args()))
    engines = gather(result)
    if not engines[0].chip.fmax_mhz:
        raise SystemExit("the dense baseline has not been routed")
    records = [record(engine, engines[0]) for engine in engines]
    write_data("costs", [records[0], *(each.values() for each in records)])
    write_bytes(DOCS / "costs.png", draw())
    rewrite(DOCS / "figures.md", "costs", f"The tools were {' and '.join(result.tools)}.\n")
    write_bytes(PICTURE, photograph(result.files[0]))


if __name__ == "__main__":
    main()
