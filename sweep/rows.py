"""One row for each point and workload: what was measured, and what follows from it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

from ..api.build import Build
from ..golden.energy import EnergyTable, estimate_energy
from ..spec.memory import DDR3_MHZ
from .agenda import Agenda, LayerAgenda
from .grid import Workload
from .measure import FAILED, MISFIT, MISMATCH, MISSING, OK, Measurement
from .points import Point
from .quality import Quality, best_quality

GROUPS = {
    "lanes": ("lanes", "drain"),
    "buffers": ("activation_reader", "dispatcher", "feeder"),
    "ports": ("read_port", "write_port", "fiber_fetcher"),
    "output": ("output_stage", "packer"),
    "control": (),
    "selector": ("scorer", "selector"),
    "codec": ("decoder", "divider", "encoder", "switch"),
    "units": (
        *("corrections", "directory", "interleaver", "scatter", "algebra", "share"),
        *("grader", "locator", "plane_ring", "joiner"),
    ),
    "transformer": ("vector", "scratchpad", "lookahead", "token_registers", "write_splitter"),
}
"""The engine's blocks by what they are for. Any block that is not named is control."""

_GROUP_OF = {block: group for group, blocks in GROUPS.items() for block in blocks}
_WORST_FIRST = (MISMATCH, MISFIT, FAILED, MISSING, OK)

Counts = dict[str, int]


@dataclass(frozen=True, kw_only=True)
class Row:
    """None is a figure that was not asked for, or could not be measured."""

    name: str
    baseline: str | None
    """The name of its dense baseline, which is a row too. A model's rows have none."""
    view: str
    """The title of the view that it is compared in."""
    target: str | None
    tokens: int | None
    storage: str | None
    """What ran: a build with no codec, and a graded job, read dense X under every workload."""
    status: str
    pattern: str
    keep: str
    weight_sparsity: str | None
    bits: float | None = None
    """As the grid asked, if the weights are graded."""
    grade_by: str | None = None
    memory: str | None = None

    context: int | None = None
    """This group is for a model as the workload. The counters below are then a token's."""
    recipe: str | None = None
    tokens_per_second: float | None = None
    clock_mhz: float | None = None
    cycles_from: str | None = None
    """``estimate`` or ``rtl``."""
    estimated_cycles: int | None = None
    kl: float | None = None

    luts: int | None = None
    ffs: int | None = None
    dsps: int | None = None
    brams: int | None = None
    gates: int | None = None
    ram_bits: int | None = None
    fmax_mhz: float | None = None
    """The median over the seeds."""
    fmax_min_mhz: float | None = None
    fmax_max_mhz: float | None = None

    cycles: int | None = None
    macs: int | None = None
    bytes_read: int | None = None
    bytes_written: int | None = None
    bits_read: float | None = None
    """Measured: ``simulate``'s ``bits``."""
    macs_per_cycle: float | None = None
    """Dense-equivalent: the whole layer's multiplies, skipped or not."""
    gmacs: float | None = None
    """``macs_per_cycle`` at the median Fmax, in 10⁹ a second. DDR3 holds the clock to its own."""
    gmacs_min: float | None = None
    gmacs_max: float | None = None
    energy_j: float | None = None
    """An estimate, on chip and off."""
    on_chip_j: float | None = None

    area_ratio: float | None = None
    """LUTs or gates over the baseline's. In the other ratios too, more than 1 means more."""
    cycle_speedup: float | None = None
    speedup: float | None = None
    """In time, each at its own median Fmax."""
    energy_gain: float | None = None
    energy_delay_gain: float | None = None

    layer_error: float | None = None
    """‖Y − X·Wᵀ‖ / ‖X·Wᵀ‖ for the RTL's Y: what pruning and rounding cost this layer."""
    perplexity: float | None = None
    accuracy: float | None = None
    quality: str | None = None
    """The setting that the two scores above were measured with."""
    pareto: bool = False
    """No other row of its device and workload is both as fast and as small.

    A layer's rows over the default limits on quality do not count. For a model, the other row
    must also have as low a perplexity.
    """

    flags: str
    message: str | None
    build: Build
    fmax_by_seed: dict[int, float] = field(default_factory=dict)
    groups: dict[str, Counts] = field(default_factory=dict)
    blocks: dict[str, Counts] = field(default_factory=dict)
    energy_parts_j: dict[str, float] = field(default_factory=dict)
    counters: Counts = field(default_factory=dict)
    steps: Counts = field(default_factory=dict)
    """A token's estimated cycles, by group of steps."""

    @property
    def logic(self) -> int | None:
        return self.gates if self.luts is None else self.luts


def view_title(target: str | None, work: object) -> str:
    return ", ".join(str(part) for part in (target, work) if part)


def make_rows(
    plan: LayerAgenda, work: Workload | None, qualities: list[Quality], table: EnergyTable
) -> dict[Point, Row]:
    points = plan.points_on(work.memory) if work else plan.points
    rows = {point: _row(plan, point, work, qualities, table) for point in points}
    return {point: _compare(row, rows[point.baseline]) for point, row in rows.items()}


def _row(
    plan: LayerAgenda,
    point: Point,
    work: Workload | None,
    qualities: list[Quality],
    table: EnergyTable,
) -> Row:
    runs = [plan.outcome(plan.simulation(point, work))] if work else []
    figures = chip_figures(plan, point, runs)
    if work and runs[0]["status"] == OK:
        assert plan.layer and work.tokens
        multiplies = work.tokens * plan.layer.inputs * plan.layer.outputs
        figures |= _job(point, work, runs[0], multiplies, figures, table)
    if quality := best_quality(qualities, point):
        scores = {"perplexity": quality.perplexity, "accuracy": quality.accuracy}
        figures |= {**scores, "quality": quality.setting}
    return Row(
        name=plan.names[point],
        baseline=plan.names[point.baseline],
        view=view_title(point.target, work),
        target=point.target,
        tokens=work.tokens if work else None,
        storage=plan.simulation(point, work).storage if work else None,
        memory=work.memory if work else None,
        pattern=point.pattern,
        keep=point.keep,
        weight_sparsity=point.weight_sparsity,
        bits=point.budget.bits if point.budget else None,
        grade_by=point.budget.by if point.budget else None,
        flags=point.flags,
        build=Build(point.config),
        **figures,
    )


def chip_figures(plan: Agenda, point: Point, runs: list[Measurement]) -> dict[str, Any]:
    """A row's area and clock, and its status, which ``runs`` count in too."""
    syntheses = plan.syntheses(point)
    routes = {task.seed: plan.outcome(task) for task in syntheses}
    packs = [plan.outcome(replace(task, seed=None)) for task in syntheses[:1]]
    status, message = _status(runs, routes, packs)
    figures = _area([*routes.values(), *packs]) | _clock(routes, plan.fmax(point))
    return figures | {"status": status, "message": message}


def _status(
    runs: list[Measurement], routes: Mapping[int | None, Measurement], packs: list[Measurement]
) -> tuple[str, str | None]:
    """The worst outcome. One seed that routes is enough, and the message names the others."""
    lost = {seed: route for seed, route in routes.items() if route["status"] != OK}
    misfits = [pack for pack in packs if pack["status"] == MISFIT]
    decisive = [*runs, *misfits, *(lost.values() if len(lost) == len(routes) else ())]
    worst = min(decisive, key=lambda outcome: _WORST_FIRST.index(outcome["status"]), default=None)
    if worst and worst["status"] != OK:
        return worst["status"], worst["message"]
    return OK, "; ".join(f"seed {seed}: {route['message']}" for seed, route in lost.items()) or None


def _area(outcomes: list[Measurement]) -> dict[str, Any]:
    if (found := next((each for each in outcomes if each["status"] == OK), None)) is None:
        return {}
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for block, counts in found["blocks"].items():
        sums[_GROUP_OF.get(block, "control")].update(counts)
    groups = {group: dict(sums[group]) for group in GROUPS if group in sums}
    return {**found["area"], "blocks": found["blocks"], "groups": groups}


def _clock(routes: Mapping[int | None, Measurement], fmax: float | None) -> dict[str, Any]:
    by_seed = {seed: route["fmax_mhz"] for seed, route in routes.items() if route.get("fmax_mhz")}
    if not (clocks := list(by_seed.values())):
        return {}
    return {
        "fmax_by_seed": by_seed,
        "fmax_mhz": fmax,
        "fmax_min_mhz": min(clocks),
        "fmax_max_mhz": max(clocks),
    }


def _job(
    point: Point,
    work: Workload,
    run: Measurement,
    multiplies: int,
    chip: dict[str, Any],
    table: EnergyTable,
) -> dict[str, Any]:
    counters = run["counters"]
    rate = multiplies / counters["cycles"]
    energy = estimate_energy(point.config, counters, table)
    figures = {name: counters[name] for name in ("cycles", "macs", "bytes_read", "bytes_written")}
    if "fmax_mhz" in chip:
        most = DDR3_MHZ if work.memory == "ddr3" else inf
        for end in ("", "_min", "_max"):
            figures[f"gmacs{end}"] = rate * min(most, chip[f"fmax{end}_mhz"]) / 1000
    return figures | {
        "counters": counters,
        "bits_read": run["bits"],
        "macs_per_cycle": rate,
        "layer_error": run["error"],
        "energy_j": energy.total_j,
        "on_chip_j": energy.on_chip_j,
        "energy_parts_j": {**energy.on_chip, "off_chip": energy.off_chip_j},
    }


def _compare(row: Row, dense: Row) -> Row:
    speedup, energy_gain = _ratio(row.gmacs, dense.gmacs), _ratio(dense.energy_j, row.energy_j)
    return replace(
        row,
        area_ratio=_ratio(row.logic, dense.logic),
        cycle_speedup=_ratio(dense.cycles, row.cycles),
        speedup=speedup,
        energy_gain=energy_gain,
        energy_delay_gain=speedup and energy_gain and speedup * energy_gain,
    )


def _ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None
