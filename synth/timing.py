"""Fmax and the critical path from nextpnr's report, in the design's own names."""

import re
from itertools import groupby
from typing import Any

from ..base.errors import CheckError
from .naming import Cell, lookup
from .report import Endpoint, Step, Timing

ENDPOINTS = 20


def read_timing(report: dict[str, Any], cells: list[Cell]) -> Timing:
    paths = [
        path["path"]
        for path in report["critical_paths"]
        if path["from"] == path["to"] and path["from"] != "<async>"
    ]
    if not paths or not report["fmax"]:
        raise CheckError("nextpnr found no path between two registers, so there is no Fmax")
    longest = max(paths, key=lambda path: sum(segment["delay"] for segment in path))
    fmax = min(clock["achieved"] for clock in report["fmax"].values())
    return Timing(round(fmax, 2), _steps(longest, cells), _endpoints(report, cells))


def _steps(path: list[dict[str, Any]], cells: list[Cell]) -> list[Step]:
    """One step for each run of cells that have the same name and kind, such as a carry chain."""

    def place(segment: dict[str, Any]) -> tuple[str, str]:
        cell = lookup(cells, segment["to"]["cell"])
        if cell is None:
            return "(added by nextpnr)", "carry"
        if segment["type"] in ("clk-to-q", "setup") and cell.kind in ("logic", "carry"):
            return cell.label, "flip-flop"  # An iCE40 logic cell holds both.
        return (_whole(cell.label) if cell.kind == "carry" else cell.label), cell.kind

    steps, arrival = [], 0.0
    for (name, kind), run in groupby(path, place):
        segments = list(run)
        delay = sum(segment["delay"] for segment in segments)
        routing = sum(segment["delay"] for segment in segments if segment["type"] == "routing")
        arrival += delay
        count = len({segment["to"]["cell"] for segment in segments})
        times = (round(time, 3) for time in (float(routing), delay - routing, arrival))
        steps.append(Step(name, kind, count, *times))
    return steps


def _endpoints(report: dict[str, Any], cells: list[Cell]) -> list[Endpoint]:
    """The paths next in line, one for each register however wide it is."""
    latest: dict[str, float] = {}
    for net in report.get("detailed_net_timings", ()):
        for endpoint in net["endpoints"]:
            if "<async>" not in (net["event"], endpoint["event"]) and (
                cell := lookup(cells, endpoint["cell"])
            ):
                name, delay = _whole(cell.label), endpoint["delay"]
                arrival = max(delay) if isinstance(delay, list) else delay
                latest[name] = max(latest.get(name, 0.0), round(float(arrival), 3))
    slowest = sorted(latest.items(), key=lambda item: (-item[1], item[0]))
    return [Endpoint(*item) for item in slowest[:ENDPOINTS]]


def _whole(signal: str) -> str:
    return re.sub(r"\[\d+\]$", "", signal)
