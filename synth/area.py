"""Counts cells by block, and checks that they fit the device."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import astuple
from math import prod
from typing import Any

from ..base.errors import FitError
from .family import Family, Target
from .hierarchy import Scope
from .naming import TOP_SCOPE, WRAPPER_SCOPE, Cell, lookup, spread
from .report import Area, Usage

_COUNTED = {"flip-flop": "ffs", "DSP": "dsps", "block RAM": "brams"}


def count_area(
    cells: list[Cell], packed: dict[str, Any], luts: tuple[str, ...], depth: int
) -> tuple[dict[str, Area], Area]:
    """The area of each module down to ``depth``, the largest first, and that of the wrapper.

    LUTs are counted after packing, which adds some to enter and leave carry chains, and up to two
    that drive constants.
    """
    counts: dict[Scope, Counter[str]] = defaultdict(Counter)
    for cell in cells:
        if cell.kind in _COUNTED:
            counts[cell.scope[:depth]][_COUNTED[cell.kind]] += 1
    [module] = packed["modules"].values()
    known = {name: cell.scope for name in module["cells"] if (cell := lookup(cells, name))}
    scopes = spread(known, module["cells"])
    scopes |= {name: TOP_SCOPE for name in scopes if name.startswith("$PACKER_")}
    for name, cell in module["cells"].items():
        if cell["type"] in luts:
            counts[scopes.get(name, TOP_SCOPE)[:depth]]["luts"] += 1
    return _by_block(counts)


def count_mapped(
    cells: list[Cell], module: dict[str, Any], family: Family, depth: int
) -> tuple[dict[str, Area], Area]:
    """As :func:`count_area`, from Yosys's own cells, for a family that nothing packs."""
    counts: dict[Scope, Counter[str]] = defaultdict(Counter)
    for cell, raw in zip(cells, module["cells"].values(), strict=True):
        for prefix, measure, amount in family.costs:
            if raw["type"].startswith(prefix):
                if measure == "ram_bits":
                    amount *= prod(int(raw["parameters"][key], 2) for key in ("WIDTH", "SIZE"))
                counts[cell.scope[:depth]][measure] += amount
    return _by_block(counts)


def _by_block(counts: dict[Scope, Counter[str]]) -> tuple[dict[str, Area], Area]:
    wrapper = Area(**counts.pop(WRAPPER_SCOPE, {}))
    logic = {scope: count["luts"] + count["gates"] for scope, count in counts.items()}
    ordered = sorted(counts, key=lambda scope: (-logic[scope], scope))
    return {".".join(scope): Area(**counts[scope]) for scope in ordered}, wrapper


def total(areas: Iterable[Area]) -> Area:
    return Area(*map(sum, zip(*map(astuple, areas), strict=True)))


def check_fit(report: dict[str, Any], target: Target) -> dict[str, Usage]:
    """What nextpnr's report says is used, or an error that names each resource that ran out."""
    usage = {name: Usage(**entry) for name, entry in report["utilization"].items()}
    resources = target.family.backend.resources if target.family.backend else {}
    # A kind of cell with no sites at all is one of nextpnr's own place-holders.
    short = [
        f"{entry.used:,} {resources.get(name, 'cells')} ({name}) of {entry.available:,}"
        for name, entry in usage.items()
        if entry.used > entry.available and (entry.available or name in resources)
    ]
    if short:
        raise FitError(
            f"the design does not fit {target.name}: in all it needs {' and '.join(short)}. "
            "Try fewer --pes, --preset tiny or a larger device"
        )
    return {name: entry for name, entry in usage.items() if name in resources}
