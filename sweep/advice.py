"""Which engine to build, for one device and one workload."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from ..spec.memory import DDR3_MHZ
from .grid import AREAS, Grid, Workload
from .loss import QualityCost, quality_cost, why_ruinous
from .measure import FAILED, MISSING, OK
from .points import Point
from .quality import Quality, rank
from .rows import Row

TIE = 0.05
"""Throughputs this close count as equal: another seed moves Fmax by about as much."""


@dataclass(frozen=True, kw_only=True)
class View:
    """The rows of one device and workload, which can be compared. Picks are their names."""

    target: str | None
    tokens: int | None
    storage: str | None
    memory: str | None
    context: int | None = None
    title: str
    speed: str | None
    """A row's field that ranks it: ``gmacs``, ``macs_per_cycle`` or ``tokens_per_second``."""
    size: str
    """``luts``, ``gates``, or ``pes`` if no area was measured."""
    pick: str | None
    reason: str
    """Why the pick was chosen, and what it costs in quality."""
    quality_cost: QualityCost | None
    """The pick's."""
    scope: str | None
    """What the speed-ups were measured on, and what they leave out."""
    alternatives: dict[str, str]
    """The best by other standards, within the same limits."""
    excluded: dict[str, str]
    """Measured rows that were not considered, and why."""
    commands: list[str]
    """They make the pick."""
    soc_command: str | None = None
    """For a model on ``ddr3``, this makes a whole SoC around the pick instead."""


def advise(
    rows: Mapping[Point, Row], work: Workload | None, grid: Grid, qualities: list[Quality]
) -> tuple[View, list[Row]]:
    """The view of ``rows``, and the rows with their Pareto front marked."""
    good = [row for row in rows.values() if row.status == OK]
    speed = next((key for key in ("gmacs", "macs_per_cycle") if _known(good, key)), None)
    size = size_name(rows.values())

    def fast(row: Row) -> float:
        return getattr(row, speed) if speed else 0

    recipes = [entry for entry in qualities if entry.is_recipe]
    excluded = {
        row.name: why
        for point, row in rows.items()
        if row.status == OK and (why := _objection(point, row, grid.limits, recipes))
    }
    unlimited = not {"perplexity", "layer_error"} & grid.limits.keys()
    ruinous = {
        row.name: why
        for row in good
        if unlimited and row.name not in excluded and (why := why_ruinous(row, qualities))
    }
    excluded |= ruinous
    allowed = [row for row in good if row.name not in excluded]
    if not allowed:
        pick, alternatives = None, {}
        reason = "No build is within the limits." if good else "No build was measured in full."
    elif speed is None:
        sparse = [row for row in allowed if not row.build.config.dense_only]
        pick, alternatives = min(sparse or allowed, key=size_of), {}
        reason = f"It is the smallest {'sparse ' * bool(sparse)}build. Cycles were not measured."
    else:
        pick, reason = fastest(allowed, fast, limited=bool(excluded))
        each = {"luts": "LUT", "gates": "gate", "pes": "PE"}[size]
        best = {
            f"Most throughput a {each}": max(allowed, key=lambda row: fast(row) / size_of(row)),
            "Least estimated energy": min(allowed, key=lambda row: row.energy_j or 0),
            "Least loss of quality": min(allowed, key=lambda row: (*_loss(row), -fast(row))),
            "Smallest": min(allowed, key=lambda row: (size_of(row), -fast(row))),
        }
        alternatives = {standard: row.name for standard, row in best.items() if row is not pick}
    if cost := pick and quality_cost(pick, qualities):
        reason += f" {cost}"
    if ruinous:
        builds = "1 build" if len(ruinous) == 1 else f"{len(ruinous)} builds"
        reason += (
            f" The grid sets no limit on quality, so the default limits rule out {builds} "
            "that would likely ruin a model."
        )
    first = next(iter(rows.values()))
    view = View(
        target=first.target,
        tokens=first.tokens,
        storage=work.storage if work else None,
        memory=first.memory,
        title=first.view,
        speed=speed,
        size=size,
        pick=pick and pick.name,
        reason=reason + lacking(list(rows.values())),
        quality_cost=cost,
        scope=_scope(work, grid.latency, speed) if work and speed else None,
        alternatives=alternatives,
        excluded=excluded,
        commands=[f"fiberloom generate {pick.flags} -o rtl"] if pick else [],
    )
    front = _front([row for row in good if row.name not in ruinous], fast) if speed else set()
    return view, [replace(row, pareto=row.name in front) for row in rows.values()]


def _scope(work: Workload, latency: int, speed: str) -> str:
    unit = "time, at each build's own Fmax" if speed == "gmacs" else "cycles"
    memory = f"a simulated memory with {latency:,} cycles of latency"
    if work.memory == "ddr3":
        memory = "simulated LiteDRAM and DDR3"
        unit += f" up to {DDR3_MHZ} MHz" * (speed == "gmacs")
    return (
        f"Speed-ups are in {unit}, against each build's dense baseline. They are for one layer "
        f"({work}) on {memory}, and leave out the "
        "rest of the model, the host's work and the cycles of any method's corrections."
    )


def _known(rows: Iterable[Row], key: str) -> bool:
    return any(getattr(row, key) is not None for row in rows)


def size_name(rows: Collection[Row]) -> str:
    return next((key for key in ("luts", "gates") if _known(rows, key)), "pes")


def size_of(row: Row) -> int:
    return row.logic or row.build.config.pes


def lacking(rows: list[Row]) -> str:
    """A sentence to add to a view's reason, if it compares only some of its rows."""
    unknown = sum(row.status in (FAILED, MISSING) for row in rows)
    if not (unknown and any(row.status == OK for row in rows)):
        return ""
    return f" {unknown} of the {len(rows)} builds lack figures, and were not compared."


def over_limit(row: Row, limits: Mapping[str, float]) -> str | None:
    for name, limit in limits.items():
        value = getattr(row, name)
        if value is None and name not in AREAS:  # a device may have no such resource
            return f"its {name} is not known"
        if value is not None and value > limit:
            return f"{name} {value:,.6g} is over the limit of {limit:,g}"
    return None


def _objection(
    point: Point, row: Row, limits: Mapping[str, float], recipes: list[Quality]
) -> str | None:
    if why := over_limit(row, limits):
        return why
    if recipes and not any(recipe.suits(point) for recipe in recipes):
        return f"it does not suit {' or '.join(recipe.file for recipe in recipes)}"
    return None


def fastest(rows: list[Row], fast: Callable[[Row], float], limited: bool) -> tuple[Row, str]:
    """The pick, and why."""
    top = max(map(fast, rows))
    tied = [row for row in rows if fast(row) >= (1 - TIE) * top]
    pick = min(tied, key=lambda row: (*_loss(row), size_of(row), -fast(row)))
    best = "the fastest within the limits" if limited else "the fastest"
    if len(tied) == 1:
        return pick, f"It is {best}."
    alike = [row for row in tied if _loss(row) == _loss(pick)]
    merits = []
    if len(alike) < len(tied):
        scored = pick.perplexity is not None or pick.accuracy is not None
        merits.append(
            "has the best model quality" if scored else "has the least error on the layer"
        )
    if len(alike) > 1:
        merits.append("is the smallest that does" if merits else "is the smallest")
    close = f"Of the {len(tied)} builds within {100 * TIE:g} % of {best}"
    return pick, f"{close}, it {', and '.join(merits)}."


def _loss(row: Row) -> tuple[float, ...]:
    """The layer's error counts to a percentage point, so that rounding decides nothing."""
    return *rank(row.perplexity, row.accuracy), round(row.layer_error or 0, 2)


def _front(rows: list[Row], fast: Callable[[Row], float]) -> set[str]:
    front, best = set(), (0.0, 0)
    for row in sorted(rows, key=lambda row: (size_of(row), -fast(row))):
        if fast(row) > best[0] or (fast(row), size_of(row)) == best:
            front.add(row.name)
            best = fast(row), size_of(row)
    return front
