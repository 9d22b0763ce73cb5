"""All that a sweep found, and its CSV form."""

import csv
import io
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from .advice import View
from .agenda import Layer
from .model.advice import Scored
from .rows import Row

REPORT_VERSION = 1

_NESTED = ("build", "fmax_by_seed", "groups", "blocks", "energy_parts_j", "counters", "steps")
_OF_MODELS = "context recipe tokens_per_second clock_mhz cycles_from estimated_cycles kl".split()
_OF_LAYERS = """baseline tokens storage keep weight_sparsity bits grade_by macs_per_cycle gmacs
gmacs_min gmacs_max energy_j on_chip_j area_ratio speedup energy_gain energy_delay_gain layer_error
accuracy quality""".split()


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    version: int = REPORT_VERSION
    title: str
    measure: tuple[str, ...]
    seeds: int
    layer: Layer | None
    latency: int
    limits: dict[str, float]
    energy_table: str
    model: str | None
    """The workload, or else the model that the quality files are about."""
    recipes: dict[str, Path | None]
    """If a model is the workload: each recipe's name, and its file if it has one."""
    scored: Scored | None
    tools: list[str]
    measured: int
    """Measurements that this run made."""
    cached: int
    """Those that it found in the cache."""
    views: list[View]
    rows: list[Row]
    skipped: tuple[str, ...]
    """Combinations of settings that are no build, and why."""
    files: list[Path]

    def rows_of(self, view: View) -> list[Row]:
        return [row for row in self.rows if row.view == view.title]


def as_csv(result: SweepResult) -> str:
    """A line for each row: its plain fields, its build's hash and settings, and its memory."""
    lines = [_line(row) for row in result.rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(lines[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue()


def _line(row: Row) -> dict[str, Any]:
    config = row.build.config
    # `flags` start with a dash, which a spreadsheet would take for a formula.
    left_out = (*_NESTED, "flags", "memory", *(_OF_LAYERS if row.recipe else _OF_MODELS))
    line = {item.name: getattr(row, item.name) for item in fields(row) if item.name not in left_out}
    line |= {"hash": f"{config.hash:08x}", **config.as_dict(), "units": ",".join(config.units)}
    line["memory"] = row.memory
    return {name: _cell(value) for name, value in line.items()}


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str):
        value = " ".join(value.split())
        return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value
    return value
