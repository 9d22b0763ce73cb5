"""Verilator's line and toggle coverage of the generated Verilog."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...base.scratch import scratch_folder
from ...hw.export.design import Design
from ..sim.compiled import CompiledDevice
from ..sim.verilate import bench_library
from .episode import Episode

_POINT = re.compile(r"^C '(.*)' (\d+)$", re.MULTILINE)


@dataclass(frozen=True)
class Point:
    kind: str
    """``line``, which takes in both arms of each branch, or ``toggle``."""
    block: str
    """The path of its module."""
    what: str
    """A bit and its direction, or a line of the Verilog."""
    hit: bool


def measure(episodes: Sequence[Episode]) -> list[Point]:
    """Each coverage point, and whether the episodes, which are all of one build, reach it."""
    hits: dict[str, bool] = {}
    with scratch_folder() as folder:
        counts = Path(folder, "coverage.dat")
        library = bench_library(Design(episodes[0].config), coverage=True)
        for episode in episodes:
            episode.run(partial(CompiledDevice, library, episode.config, coverage=counts))
            for key, count in _POINT.findall(counts.read_text()):
                hits[key] = hits.get(key) or count != "0"
    return [_point(key, hit) for key, hit in hits.items()]


def _point(key: str, hit: bool) -> Point:
    fields = dict(field.split("\2") for field in key.split("\1")[1:])
    block = fields["h"].removeprefix("fiberloom").strip(".")
    if fields["page"].startswith("v_toggle"):
        return Point("toggle", block, fields["o"], hit)
    return Point("line", block, f"{fields['l']} {fields['o']}", hit)
