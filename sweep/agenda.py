"""The measurements that a grid needs, each once, and the outcomes so far."""

import hashlib
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

from ..api.operands import load_operands
from ..base.errors import InputError
from ..base.progress import counting
from ..host.files import bundled
from ..spec.config import Config
from ..synth.targets import TARGETS
from .grid import Grid, Workload, why_unserved
from .measure import MISSING, OK, Measurement, Simulation, Stamp, Synthesis, Task, recall, remember
from .points import Point, name_points
from .runners import Cluster, Local

DEFAULT_TOKENS = 64
MAX_LAYER_BYTES = 1 << 30

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Means:
    """How a sweep measures. ``jobs`` are the processes for what cannot leave this machine."""

    runner: Local | Cluster
    jobs: int
    timeout: float
    cached_only: bool


class Agenda(ABC):
    """What every workload has: the points, their syntheses and the cache."""

    def __init__(self, grid: Grid, points: Iterable[Point]) -> None:
        self.grid, self.points = grid, list(dict.fromkeys(points))
        self.names = name_points(self.points)
        self.stamps: dict[Task, Stamp] = {}
        self.measured = self.cached = 0
        self._outcomes: dict[Task, Measurement] = {}

    @abstractmethod
    def carry_out(self, means: Means) -> None:
        """Measures what the cache lacks."""

    def points_on(self, memory: str) -> list[Point]:
        return [point for point in self.points if not why_unserved(memory, point)]

    def syntheses(self, point: Point) -> list[Synthesis]:
        """A route for each seed, or else the area alone, or nothing."""
        if point.target is None:
            return []
        routed = "fmax" in self.grid.measure and TARGETS[point.target].family.backend
        seeds = self.grid.seeds if routed else [None]
        return [Synthesis(point.config, point.target, seed) for seed in seeds]

    def fmax(self, point: Point) -> float | None:
        """The median over the seeds that routed."""
        clocks = [self.outcome(task).get("fmax_mhz") for task in self.syntheses(point)]
        return median(filter(None, clocks)) if any(clocks) else None

    def outcome(self, task: Task) -> Measurement:
        return self._outcomes.get(task, {"status": MISSING, "message": "not in the cache"})

    def _synthesis_tasks(self) -> dict[Task, str]:
        """With their names. Every point gets one seed before any gets two."""
        tasks: dict[Task, str] = {}
        syntheses = [(task, point) for point in self.points for task in self.syntheses(point)]
        for task, point in sorted(syntheses, key=lambda pair: pair[0].seed or 0):
            seed = f", seed {task.seed}" if task.seed else ""
            tasks.setdefault(task, f"{self.names[point]}; {task.target}{seed}")
        return tasks

    def _measure(
        self, names: Mapping[Any, str], means: Means, what: str, layer: bytes = b""
    ) -> None:
        if not names:
            return
        self.stamps |= (stamps := self._stamp(names, means.runner))
        for task, stamp in stamps.items():
            for part in {task, replace(task, seed=None) if isinstance(task, Synthesis) else task}:
                if outcome := recall(part, stamp):
                    self._outcomes[part] = outcome
        wanted = {task: stamp for task, stamp in stamps.items() if task not in self._outcomes}
        self.cached += (found := len(names) - len(wanted))
        log.info("%s: %d, of which the cache has %d", what, len(names), found)
        if means.cached_only or not wanted:
            return
        log.info("measuring %d, %s", len(wanted), means.runner)
        with closing(means.runner.run(wanted, layer, means.timeout)) as outcomes:
            for task, outcome in counting(outcomes, "measured", total=len(wanted)):
                remember(task, wanted[task], outcome)
                self._outcomes[task] = outcome
                log.info("%s: %s", names[task], _summary(outcome))
        self.measured += len(wanted)

    @staticmethod
    def _stamp(tasks: Collection[Task], runner: Local | Cluster) -> dict[Task, Stamp]:
        """One look at each set of tools."""
        samples = {task.tools: task for task in tasks}
        stamps = dict(zip(samples, runner.stamps(list(samples.values())), strict=True))
        return {task: stamps[task.tools] for task in tasks}


@dataclass(frozen=True, kw_only=True)
class Layer:
    name: str
    inputs: int
    outputs: int
    sha256: str


class LayerAgenda(Agenda):
    """Each point follows its dense baseline."""

    def __init__(self, grid: Grid) -> None:
        families: dict[Point, list[Point]] = {}
        for point in grid.points:
            families.setdefault(point.baseline, [point.baseline]).append(point)
        super().__init__(grid, chain(*families.values()))
        self.layer: Layer | None = None
        self.workloads: list[Workload] = []
        self._data = b""
        if grid.workloads:
            self._load_layer(grid.layer or bundled.PATH)

    def simulation(self, point: Point, work: Workload) -> Simulation:
        assert self.layer and work.tokens
        return Simulation(
            point.config,
            point.keep,
            point.weight_sparsity,
            work.tokens,
            work.storage if point.config.has_codec and not point.budget else "dense",
            self.grid.latency_of(work.memory),
            self.layer.sha256,
            point.budget.bits if point.budget else None,
            point.budget.by if point.budget else None,
            work.memory,
        )

    def carry_out(self, means: Means) -> None:
        """Cycles are quickest, and come first."""
        tasks: dict[Task, str] = {}
        for work in self.workloads:
            for point in self.points_on(work.memory):
                tasks.setdefault(self.simulation(point, work), f"{self.names[point]}; {work}")
        self._measure(tasks | self._synthesis_tasks(), means, "measurements", self._data)

    def _load_layer(self, path: Path) -> None:
        if os.path.isfile(path) and path.stat().st_size > MAX_LAYER_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_LAYER_BYTES:,} bytes")
        held, inputs, outputs = load_operands(path, None, Config(act_bits=16, weight_bits=16)).shape
        self._data = path.read_bytes()
        self.layer = Layer(
            name=path.name if self.grid.layer else bundled.DESCRIPTION,
            inputs=inputs,
            outputs=outputs,
            sha256=hashlib.sha256(self._data).hexdigest(),
        )
        for work in self.grid.workloads:
            tokens = work.tokens or min(held, DEFAULT_TOKENS)
            if tokens > held:
                raise InputError(f"tokens {tokens}: the layer ({self.layer.name}) has {held}")
            self.workloads.append(replace(work, tokens=tokens))


def _summary(outcome: Measurement) -> str:
    if outcome["status"] != OK:
        return outcome["message"].partition("\n")[0]
    if "counters" in outcome:
        return f"{outcome['counters']['cycles']:,} cycles"
    if "perplexity" in outcome:
        return f"perplexity {outcome['perplexity']:,.2f}"
    if "area" not in outcome:
        return "done"
    area, fmax = outcome["area"], outcome["fmax_mhz"]
    size = f"{area['luts']:,} LUTs" if "luts" in area else f"{area['gates']:,} gates"
    return f"{size}, {fmax:.1f} MHz" if fmax else size
