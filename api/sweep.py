"""``sweep``: many builds measured, and one report that says which to choose."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.files import StrPath, make_folder
from ..base.outputs import check_outputs
from ..golden.energy import EnergyTable, read_energy_table
from ..sweep.advice import View, advise
from ..sweep.agenda import Agenda, LayerAgenda, Means
from ..sweep.grid import parse_seeds, read_grid
from ..sweep.model import advice as model_advice
from ..sweep.model.agenda import ModelAgenda
from ..sweep.model.rows import make_row
from ..sweep.quality import Quality, read_quality
from ..sweep.report import possible_files, report_files, write_report
from ..sweep.result import SweepResult
from ..sweep.rows import Row, make_rows
from ..sweep.runners import Cluster, Local
from ..sweep.values import whole

__all__ = ["Row", "SweepResult", "View", "sweep"]

DEFAULT_TIMEOUT = 4 * 3600

log = logging.getLogger(__name__)


def sweep(
    grid: StrPath,
    folder: StrPath,
    *,
    seeds: int | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    cached_only: bool = False,
) -> SweepResult:
    """Measures the points of a grid file, and writes CSV, JSON and HTML in ``folder``.

    Measurements run in ``jobs`` local processes, or on the Dask cluster at ``scheduler``, for up to
    ``timeout`` seconds each. Each is cached as it ends, so the same call resumes an interrupted
    one. ``cached_only`` reports what the cache holds and measures nothing.
    """
    asked = read_grid(grid)
    if seeds is not None:
        asked = replace(asked, seeds=parse_seeds("--seeds", seeds))
    if jobs is not None and scheduler is not None:
        raise InputError("--jobs is for local processes; a cluster's workers set their own number")
    jobs = whole("--jobs", _cores() if jobs is None else jobs, 1, 1024)
    if not 0 < timeout < math.inf:
        raise InputError(f"--timeout {timeout:g}: must be a positive number of seconds")
    inputs = grid, asked.layer, asked.energy_table, *asked.quality
    inputs += tuple(asked.model.files if asked.model else ())
    check_outputs(possible_files(Path(folder)), inputs)
    qualities, table = read_quality(asked.quality), read_energy_table(asked.energy_table)
    plan = ModelAgenda(asked, asked.model, Path(folder)) if asked.model else LayerAgenda(asked)
    _warn(plan, qualities)
    folder = make_folder(folder)
    with closing(Local(jobs) if scheduler is None else Cluster(scheduler)) as runner:
        plan.carry_out(Means(runner=runner, jobs=jobs, timeout=timeout, cached_only=cached_only))

    compared = list(_compare(plan, qualities, table))
    rows, stamps = [row for _, marked in compared for row in marked], plan.stamps.values()
    result = SweepResult(
        title=asked.title,
        measure=asked.measure,
        seeds=len(asked.seeds),
        latency=asked.latency,
        limits=dict(asked.limits),
        energy_table=table.name,
        **_workload(plan, qualities),
        tools=sorted({tool for each in stamps for key, tool in each.items() if key != "fiberloom"}),
        measured=plan.measured,
        cached=plan.cached,
        views=[view for view, _ in compared],
        rows=rows,
        skipped=asked.skipped,
        files=report_files(folder, rows),
    )
    write_report(result, folder)
    return result


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def _warn(plan: Agenda, qualities: list[Quality]) -> None:
    for reason in plan.grid.skipped:
        log.info("leaving out %s", reason)
    if len(plan.grid.seeds) > 1 and "fmax" not in plan.grid.measure:
        log.warning('seeds change only Fmax, and the grid\'s measure has no "fmax"')
    for entry in qualities:
        if not any(map(entry.suits, plan.points)):
            log.warning("no point suits %s: %s", entry.file, entry.demands)


def _workload(plan: LayerAgenda | ModelAgenda, qualities: list[Quality]) -> dict[str, Any]:
    if isinstance(plan, LayerAgenda):
        model = qualities[0].model if qualities else None
        return {"layer": plan.layer, "model": model, "recipes": {}, "scored": None}
    return {
        "layer": None,
        "model": plan.work.shapes.name,
        "recipes": {name: plan.recipe_files.get(name) for name in plan.work.recipes},
        "scored": model_advice.scored_text(plan),
    }


def _compare(
    plan: LayerAgenda | ModelAgenda, qualities: list[Quality], table: EnergyTable
) -> Iterator[tuple[View, list[Row]]]:
    """A view for each device and workload that has a point."""
    targets = dict.fromkeys(point.target for point in plan.points)
    if isinstance(plan, ModelAgenda):
        for target, scene in product(targets, plan.work.scenes):
            if points := [p for p in plan.points_on(scene.memory) if p.target == target]:
                rows = {point: make_row(plan, point, scene) for point in points}
                yield model_advice.advise(plan, rows, scene)
        return
    by_work = {work: make_rows(plan, work, qualities, table) for work in plan.workloads or [None]}
    for target, (work, made) in product(targets, by_work.items()):
        if peers := {point: row for point, row in made.items() if point.target == target}:
            yield advise(peers, work, plan.grid, qualities)
