"""Static timing of one clock, from the delays that nextpnr writes as SDF.

It serves a family for which nextpnr lacks some delays, and so drops paths from its own timing.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

Pin = tuple[str, str]
"""A cell's name and one of its ports."""

_SLOWEST = r"\(\d+:\d+:(\d+)\)"
_WIRE = re.compile(rf"\(INTERCONNECT (\S+)/(\S+) (\S+)/(\S+) {_SLOWEST}")
_CELL = re.compile(r'"(\w+)"\)\s+\(INSTANCE (.*)\)')
_ARC = re.compile(rf"\(IOPATH (\S+) (\S+) {_SLOWEST}")
_SETUP = re.compile(rf"\(SETUPHOLD \(posedge (\S+)\) \(\w+ \w+\) {_SLOWEST}")
_CLOCK = "clock"


class _Arc(NamedTuple):
    source: Pin | None
    """None for a clock edge."""
    kind: str
    ns: float


def timing_report(sdf: str, assumed_ns: Mapping[str, float]) -> dict[str, Any]:
    """The timing part of a report, in nextpnr's own form. The clock has no skew.

    ``assumed_ns`` has a delay from any input to any output, for each type of cell that has none.
    """
    arcs, setups = read_delays(sdf, assumed_ns)
    latest: dict[Pin, tuple[float, _Arc]] = {}
    sources = {pin: [arc.source for arc in into if arc.source] for pin, into in arcs.items()}
    for pin in TopologicalSorter(sources).static_order():
        timed = [arc for arc in arcs.get(pin, ()) if not arc.source or arc.source in latest]
        times = [((latest[arc.source][0] if arc.source else 0) + arc.ns, arc) for arc in timed]
        if times:
            latest[pin] = max(times, key=lambda time: time[0])

    ends = [pin for pin in setups if pin in latest]
    if not ends:
        return {"critical_paths": [], "fmax": {}}
    last = max(ends, key=lambda pin: latest[pin][0] + setups[pin])
    path, at = [{"type": "setup", "delay": setups[last], "to": {"cell": last[0]}}], last
    while at:
        arc = latest[at][1]
        path.append({"type": arc.kind, "delay": arc.ns, "to": {"cell": at[0]}})
        at = arc.source
    endpoints = [{"cell": pin[0], "delay": latest[pin][0], "event": _CLOCK} for pin in ends]
    return {
        "critical_paths": [{"from": _CLOCK, "to": _CLOCK, "path": path[::-1]}],
        "fmax": {_CLOCK: {"achieved": 1000 / (latest[last][0] + setups[last])}},
        "detailed_net_timings": [{"event": _CLOCK, "endpoints": endpoints}],
    }


def read_delays(
    sdf: str, assumed_ns: Mapping[str, float]
) -> tuple[dict[Pin, list[_Arc]], dict[Pin, float]]:
    """The arcs into each pin, and the set-up time of each pin at which a path ends."""
    sdf = sdf.replace("\\", "")
    arcs: dict[Pin, list[_Arc]] = defaultdict(list)
    inputs: dict[str, list[str]] = defaultdict(list)
    outputs: dict[str, list[str]] = defaultdict(list)
    for driver, output, cell, port, ps in _WIRE.findall(sdf):
        arcs[cell, port].append(_Arc((driver, output), "routing", int(ps) / 1000))
        inputs[cell].append(port)
        outputs[driver].append(output)

    setups: dict[Pin, float] = {}
    for text in sdf.split("(CELLTYPE ")[1:]:
        [(kind, cell)] = _CELL.findall(text)
        through = set()
        for port, output, ps in _ARC.findall(text):
            through.add(port)
            source = None if port.startswith("CLK") else (cell, port)
            arcs[cell, output].append(
                _Arc(source, "logic" if source else "clk-to-q", int(ps) / 1e3)
            )
        if kind in assumed_ns:
            for output in dict.fromkeys(outputs[cell]):
                arcs[cell, output] += [
                    _Arc((cell, port), "logic", assumed_ns[kind]) for port in inputs[cell]
                ]
        # A clocked cell stores every input that does not lead through it, listed or not.
        if listed := {port: int(ps) / 1000 for port, ps in _SETUP.findall(text)}:
            stored = (p for p in inputs[cell] if p not in through and not p.startswith("CLK"))
            setups |= {(cell, port): listed.get(port, max(listed.values())) for port in stored}
    return arcs, setups
