"""Gives each cell of a flat netlist back to the module that it came from, and a readable name.

A register, RAM, DSP or adder drives a signal that kept its name, and belongs to the module that
computes that signal. Most LUTs have lost their names, and may hold logic from both sides of a
boundary: each belongs to the module that it feeds most.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .hierarchy import Hierarchy, Scope, pins
from .targets import Family
from .wrapper import CAPTURED, DRIVEN, INSTANCE
from .yosys import REGION, WHOLE_DESIGN

WRAPPER_SCOPE: Scope = ("(wrapper)",)
TOP_SCOPE: Scope = ("(top)",)


@dataclass(frozen=True)
class Cell:
    scope: Scope
    kind: str
    signal: str | None
    """What it drives or stores, in the design's own names, if that has a name."""

    @property
    def label(self) -> str:
        return self.signal or ".".join(self.scope)


def name_cells(module: dict[str, Any], hierarchy: Hierarchy, family: Family) -> list[Cell]:
    """Renames the cells and nets of a JSON module, and returns the cells for :func:`lookup`."""
    signals = _signals(module["netnames"], hierarchy)
    raw: dict[str, Any] = module["cells"]
    regions = {name: cell["attributes"].get(REGION) for name, cell in raw.items()}
    known: dict[str, tuple[Scope, str | None]] = {}
    for name, cell in raw.items():
        named = [signals[bit] for bit in pins(cell, "output") if bit in signals]
        if regions[name] is None:
            known[name] = (WRAPPER_SCOPE, named[0][1] if named else None)
        elif found := _by_cell_name(name, hierarchy) or (named and named[0]):
            known[name] = found
    inside = {name: cell for name, cell in raw.items() if regions[name] is not None}
    scopes = spread({name: scope for name, (scope, _) in known.items()}, inside)
    labels = {name: signal for name, (_, signal) in known.items()}
    # A LUT that feeds one flip-flop alone takes its name: the two may be packed as one cell.
    for name, fed in _edges(inside)[1].items():
        kinds = [family.kind(raw[each]["type"]) for each in (name, *fed)]
        if kinds == ["logic", "flip-flop"] and labels.get(fed[0]):
            labels[name] = labels[fed[0]]

    cells, renamed, nets = [], {}, {}
    for index, (name, cell) in enumerate(raw.items()):
        scope = WRAPPER_SCOPE if regions[name] is None else scopes.get(name)
        if regions[name] not in (None, WHOLE_DESIGN) and (scope or ())[:1] != (regions[name],):
            scope = (regions[name],)
        cells.append(Cell(scope or TOP_SCOPE, family.kind(cell["type"]), labels.get(name)))
        unique = f"{cells[-1].label}~{index}"
        renamed[unique] = {**cell, "hide_name": 0}
        for number, bit in enumerate(pins(cell, "output")):
            nets[f"{unique}.{number}"] = {"hide_name": 0, "bits": [bit], "attributes": {}}
    module["cells"] = renamed
    module["netnames"] = {name: module["netnames"][name] for name in module["ports"]} | nets
    return cells


def lookup(cells: list[Cell], name: str) -> Cell | None:
    """The cell that nextpnr made ``name`` from, or None for one that nextpnr added."""
    match = re.search(r"~(\d+)", name)
    return cells[int(match[1])] if match else None


def spread(known: Mapping[str, Scope], cells: Mapping[str, Any]) -> dict[str, Scope]:
    """Scopes for the other ``cells``: from those they feed, or else from those that feed them."""
    scopes = dict(known)
    for onward in _edges(cells):
        wave: Iterable[str] = list(scopes)
        while wave:
            votes: dict[str, Counter[Scope]] = defaultdict(Counter)
            for name in wave:
                for neighbour in onward[name]:
                    if neighbour not in scopes:
                        votes[neighbour][scopes[name]] += 1
            scopes |= {name: tally.most_common(1)[0][0] for name, tally in votes.items()}
            wave = votes
    return scopes


def _edges(cells: Mapping[str, Any]) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """For each cell, those that feed it, and those that it feeds."""
    drivers = {bit: name for name, cell in cells.items() for bit in pins(cell, "output")}
    sources: dict[str, list[str]] = defaultdict(list)
    sinks: dict[str, list[str]] = defaultdict(list)
    for name, cell in cells.items():
        for bit in pins(cell, "input"):
            if bit in drivers:
                sources[name].append(drivers[bit])
                sinks[drivers[bit]].append(name)
    return sources, sinks


def _signals(nets: dict[str, Any], hierarchy: Hierarchy) -> dict[int, tuple[Scope, str | None]]:
    """For each net, the module that computes it and its best name there."""
    candidates: dict[int, list[tuple[Scope, str, str]]] = defaultdict(list)
    for bit, scope, name, suffix in _named_bits(nets, hierarchy):
        candidates[bit].append((scope, name, suffix))
    signals = {}
    for bit, found in candidates.items():
        scope, name, suffix = min(found, key=lambda entry: _awkwardness(entry[1]))
        signals[bit] = (scope, None if _is_temporary(name) else name + suffix)
    return signals


def _named_bits(
    nets: dict[str, Any], hierarchy: Hierarchy
) -> Iterator[tuple[int, Scope, str, str]]:
    for full_name, net in nets.items():
        name = full_name.removeprefix(f"{INSTANCE}.")
        for index, bit in enumerate(net["bits"]):
            suffix = f"[{index}]" if len(net["bits"]) > 1 else ""
            if name == full_name and name.startswith((DRIVEN, CAPTURED)):
                yield bit, WRAPPER_SCOPE, f"port:{name.partition('_')[2]}", suffix
            elif name != full_name and (name, index) in hierarchy.origins:
                yield bit, hierarchy.origins[name, index], name, suffix


def _is_temporary(name: str) -> bool:
    return bool(re.search(r"(^|\.)(\\?\$\w*|_\d+_)$", name))


def _awkwardness(name: str) -> tuple[bool, bool, bool, int]:
    """Prefers a signal's own name to a stream member or a numbered copy that it is wired to."""
    return _is_temporary(name), "__" in name, "$" in name, len(name)


def _by_cell_name(name: str, hierarchy: Hierarchy) -> tuple[Scope, str] | None:
    """A RAM or an instantiated primitive keeps its path as its name."""
    if not name.startswith(f"{INSTANCE}."):
        return None
    path = re.sub(r"(\.\d+)+$", "", name.removeprefix(f"{INSTANCE}."))
    scope = tuple(path.split("."))
    while scope not in hierarchy.modules:
        scope = scope[:-1]
    return scope, path
