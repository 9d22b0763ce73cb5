"""What a sweep measures, and its cache. A task takes and gives plain data, so it can travel."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

from ..api.build import Build
from ..api.results import plain
from ..api.simulate import simulate
from ..api.synth import synth
from ..base.cache import cached, digest_of, find_cached
from ..base.errors import FitError
from ..base.files import write_text
from ..base.scratch import scratch_folder
from ..host.files.layer import read_layer
from ..hw import source_digest
from ..spec.config import Config
from ..synth.flow import Flow, Options
from ..synth.targets import TARGETS
from ..verif.devices import choose_simulator

VERSION = 1
"""Of requests and of stored outcomes."""

OK, MISFIT, MISMATCH, FAILED, MISSING = "ok", "does not fit", "mismatch", "failed", "not measured"

Measurement = dict[str, Any]
"""``status``, and either ``message`` or the figures."""

Stamp = dict[str, str]
"""All that an outcome depends on besides its task: this package's code, and the tools."""

_ROOT = Path(__file__).parents[1]
_NOT_RUN = ("__pycache__", "formal", "signoff")
"""Folders on which no figure depends. An installed package and a clone differ in them."""

_KIND, _FILE = "sweep", "outcome.json"


class Task(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def tools(self) -> object:
        """Equal for the tasks that have the same stamp."""
        ...

    def stamp(self) -> Stamp: ...

    def source(self) -> str: ...

    def run(self, layer: Path, /) -> Measurement: ...


@dataclass(frozen=True)
class Synthesis:
    config: Config
    target: str
    seed: int | None
    """None stops before placement, where no seed has an effect."""

    @property
    def tools(self) -> object:
        return self.target

    def stamp(self) -> Stamp:
        flow = Flow(TARGETS[self.target], Options())
        tools = {tool.name: str(tool) for tool in (flow.yosys, flow.nextpnr) if tool}
        return {"fiberloom": self.source(), **tools}

    def source(self) -> str:
        return code_digest("synth")

    def run(self, _layer: Path) -> Measurement:
        options: dict[str, Any] = {"route": False} if self.seed is None else {"seed": self.seed}
        with scratch_folder() as folder:
            try:
                result = synth(Build(self.config), folder, target=self.target, **options)
            except FitError as error:
                return {"status": MISFIT, "message": str(error)}
        return {
            "status": OK,
            "area": {name: getattr(result, name) for name in result.measures},
            "blocks": {
                block: {name: getattr(area, name) for name in result.measures}
                for block, area in result.blocks.items()
            },
            "fmax_mhz": result.fmax_mhz,
        }


@dataclass(frozen=True)
class Simulation:
    config: Config
    keep: str
    weight_sparsity: str | None
    tokens: int
    storage: str
    latency: int
    layer_sha256: str
    bits: float | None = None
    grade_by: str | None = None
    memory: str = "reference"

    @property
    def tools(self) -> object:
        return self.memory

    def stamp(self) -> Stamp:
        choose_simulator("compiled", memory=self.memory)
        return {"fiberloom": self.source()}

    def source(self) -> str:
        return code_digest("golden", "host", "verif")

    def run(self, layer: Path) -> Measurement:
        result = simulate(
            layer,
            build=Build(self.config),
            keep=self.keep,
            bits=self.bits,
            grade_by=self.grade_by,
            tokens=self.tokens,
            sim="compiled",
            memory=self.memory,
            latency=self.latency,
            storage=self.storage,
            compress_weights=self.weight_sparsity is not None,
            weight_sparsity=self.weight_sparsity,
        )
        if not result.match:
            return {"status": MISMATCH, "message": result.mismatch}
        error = self._error(layer, result.y)
        return {"status": OK, "counters": result.counters, "error": error, "bits": result.bits}

    def _error(self, path: Path, y: np.ndarray) -> float | None:
        """How far the RTL's result is from the unpruned layer in float, over that one's norm."""
        exact = read_layer(path).result(self.tokens)
        norm = np.linalg.norm(exact)
        return float(np.linalg.norm(y.reshape(exact.shape) - exact) / norm) if norm else None


def encode(task: Task, stamp: Stamp) -> str:
    request = {"version": VERSION, "kind": type(task).__name__, "task": asdict(task)}
    return json.dumps({**request, "stamp": stamp}, sort_keys=True)


def decode(text: str, *other_kinds: type[Task]) -> tuple[Task, Stamp]:
    request = json.loads(text)
    kinds = {kind.__name__: kind for kind in (Synthesis, Simulation, *other_kinds)}
    if "config" in (task := request["task"]):
        task["config"] = Config(**task["config"])
    return kinds[request["kind"]](**task), request["stamp"]


def _key(task: Task, stamp: Stamp) -> list[str]:
    """Tasks that are equal have one entry in the cache."""
    ignored = {item.name: None for item in fields(task) if not item.compare}
    return [encode(replace(task, **ignored), stamp)]


def recall(task: Task, stamp: Stamp) -> Measurement | None:
    """The outcome in this machine's cache, if it holds an undamaged one."""
    folder = find_cached(_KIND, _key(task, stamp))
    return json.loads((folder / _FILE).read_bytes()) if folder else None


def remember(task: Task, stamp: Stamp, outcome: Measurement) -> None:
    """Caches what another try would only repeat. A route also settles the area."""
    if outcome["status"] not in (OK, MISFIT):
        return
    text = json.dumps(plain(outcome))
    cached(_KIND, _key(task, stamp), lambda draft: write_text(draft / _FILE, text))
    if isinstance(task, Synthesis) and task.seed is not None and outcome["status"] == OK:
        remember(replace(task, seed=None), stamp, {**outcome, "fmax_mhz": None})


def measure(task: Task, layer: Path = Path()) -> Measurement:
    """In this process, unless the cache has it. Only a simulation needs ``layer``."""
    outcome = recall(task, stamp := task.stamp()) or task.run(layer)
    remember(task, stamp, outcome)
    return outcome


@cache
def code_digest(*folders: str) -> str:
    """Of the design, the API, this file and all of ``folders``, so that no moved file is missed."""
    files = (file for folder in ("api", "base", *folders) for file in _files(_ROOT / folder))
    return digest_of([source_digest(), *map(Path.read_bytes, (Path(__file__), *files))])[:16]


def _files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):  # This fails if the folder has moved.
        if path.name not in _NOT_RUN and not path.name.startswith("."):
            yield from _files(path) if path.is_dir() else [path]
