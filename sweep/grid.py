"""A grid file: a build's TOML file in which any setting may be a list of alternatives."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mode
from typing import Any

from ..api.simulate import STORAGES
from ..base.errors import InputError
from ..base.files import StrPath
from ..base.toml import read_toml
from ..base.versions import check_version
from ..spec.config import MAX_TOKENS
from ..spec.memory import MEMORIES, check_bus
from ..synth.report import Area
from ..verif.sim.conditions import REFERENCE_LATENCY, Conditions
from .keys import AXES, LAYER_KEYS, MODEL_KEYS, OWN_KEYS, WORKLOAD_KEYS, check_axis, with_plain_keys
from .model.workload import ModelWork, parse_model_work
from .points import Point, make_point
from .values import each, file_in, listed, one_of, table_of, whole

GRID_VERSION = 1
MAX_POINTS = 1000
MAX_WORKLOADS = 16
MAX_SEEDS = 32

MEASURES = ("cycles", "area", "fmax")
AREAS = tuple(item.name for item in fields(Area))
LIMITS = (*AREAS, "perplexity", "layer_error")

_JOB_AXES = ("keep", "bits", "grade_by", "weight_sparsity")


@dataclass(frozen=True)
class Workload:
    tokens: int | None
    """The last so many of the layer. None takes up to 64."""
    storage: str
    memory: str = "reference"

    def __str__(self) -> str:
        stored = "" if self.storage == "dense" else f", X {self.storage}"
        memory = "" if self.memory == "reference" else f", {self.memory}"
        return f"{self.tokens} token{'' if self.tokens == 1 else 's'}{stored}{memory}"


@dataclass(frozen=True, kw_only=True)
class Grid:
    title: str
    points: tuple[Point, ...]
    """Those asked for, each once. Their baselines are implied."""
    skipped: tuple[str, ...] = ()
    """Why each impossible combination of settings is left out."""
    measure: tuple[str, ...] = MEASURES
    seeds: tuple[int, ...] = (1,)
    workloads: tuple[Workload, ...] = ()
    layer: Path | None = None
    latency: int = REFERENCE_LATENCY
    limits: Mapping[str, float] = field(default_factory=dict)
    quality: tuple[Path, ...] = ()
    energy_table: Path | None = None
    model: ModelWork | None = None
    """Given if the workload is a whole model, and then there are no ``workloads``."""

    def latency_of(self, memory: str) -> int:
        """DDR3 times itself."""
        return REFERENCE_LATENCY if memory == "ddr3" else self.latency


def why_unserved(memory: str, point: Point) -> str | None:
    try:
        check_bus(memory, point.config)
    except InputError as error:
        return str(error)
    return None


def read_grid(path: StrPath) -> Grid:
    table, path = read_toml(path), Path(path)
    try:
        return _parse(with_plain_keys(table, OWN_KEYS + AXES + WORKLOAD_KEYS), path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_seeds(name: str, value: Any) -> tuple[int, ...]:
    """A count, which means the seeds from 1, or a list of the seeds themselves."""
    if not isinstance(value, list):
        return tuple(range(1, whole(name, value, 1, MAX_SEEDS) + 1))
    seeds = each(name, value, lambda seed: whole("the seed", seed, 0, (1 << 31) - 1))
    if len(seeds) > MAX_SEEDS:
        raise InputError(f"it has {len(seeds)} seeds, and the limit is {MAX_SEEDS}")
    return tuple(sorted(seeds))


def _parse(table: dict[str, Any], path: Path) -> Grid:
    check_version(table.get("version", 1), GRID_VERSION)
    file, asked, work = partial(file_in, path.parent), _measures(table), _work(table)
    shared = _part({key: table[key] for key in table if key not in (*OWN_KEYS, "memory")})
    parts = [shared | _part(part) for part in listed("grid", table.get("grid", {}))]
    latency = whole("latency", work.get("latency", REFERENCE_LATENCY), 0, 1 << 30)
    latency, area, model = Conditions(latency=latency).latency, "area" in asked, None
    if "model" in work:
        _check_model_keys(table, work, parts, asked)
        model, workloads = parse_model_work(work, path.parent, latency), ()
        parts = [part | {"recipe": list(model.recipes)} for part in parts]
        points, skipped = _expand(parts, partial(model.point, area=area))
    else:
        for key in (key for key in MODEL_KEYS if key in work):
            raise InputError(f"{key} needs a model under [workload]")
        workloads = _workloads(work) if "cycles" in asked else ()
        points, skipped = _expand(parts, partial(make_point, cycles="cycles" in asked, area=area))
    pruned = any("weight_sparsity" in part for part in parts)
    if pruned and not any(point.config.has_sparse_weights for point in points):
        raise InputError('weight_sparsity needs with = "sparse-weights"')
    if len(scenes := model.scenes if model else workloads) > MAX_WORKLOADS:
        raise InputError(f"it has {len(scenes)} workloads, and the limit is {MAX_WORKLOADS}")
    if "latency" in work and {scene.memory for scene in scenes} == {"ddr3"}:
        raise InputError("latency does not apply to the memory ddr3, which times itself")
    named = table.get("quality")
    quality = tuple(each("quality", named, partial(file, "quality")) if named else ())
    scored = bool(quality or (model and model.text))
    return Grid(
        title=str(table.get("title", path.stem)),
        points=points,
        skipped=(*skipped, *_unserved(points, {scene.memory for scene in scenes})),
        measure=tuple(name for name in MEASURES if name in asked),
        seeds=parse_seeds("seeds", table.get("seeds", 1)),
        workloads=workloads,
        layer=file("layer", work["layer"]) if "layer" in work else None,
        latency=latency,
        limits=_limits(table.get("limits", {}), asked, scored, model is not None),
        quality=quality,
        energy_table=file("energy_table", table["energy_table"])
        if "energy_table" in table
        else None,
        model=model,
    )


def _work(table: dict[str, Any]) -> dict[str, Any]:
    """The memory may stand among the other axes too."""
    work = table_of("workload", table.get("workload", {}), WORKLOAD_KEYS)
    if "memory" in work and "memory" in table:
        raise InputError("memory is given twice, at the top and under [workload]")
    return work | {key: value for key, value in table.items() if key == "memory"}


def _check_model_keys(
    table: dict[str, Any], work: dict[str, Any], parts: list[dict[str, Any]], asked: set[str]
) -> None:
    for key in (*LAYER_KEYS, "quality", "energy_table"):
        if key in work or key in table:
            raise InputError(f"{key} is for a layer as the workload, and does not go with a model")
    for key in (key for key in _JOB_AXES if any(key in part for part in parts)):
        raise InputError(
            f"{key} is for a layer as the workload; a model takes recipes under [workload], "
            'such as recipes = ["dense", "8:16", "3 bits", "recipe.json"]'
        )
    if "cycles" not in asked:
        raise InputError('a model needs "cycles" in measure')


def _unserved(points: tuple[Point, ...], memories: set[str]) -> Iterator[str]:
    """Why a memory leaves some builds out. One that serves no build is a mistake."""
    for memory in sorted(memories):
        reasons = [why_unserved(memory, point) for point in points]
        if all(reasons):
            raise InputError(str(reasons[0]))
        yield from dict.fromkeys(filter(None, reasons))


def _measures(table: dict[str, Any]) -> set[str]:
    named = table.get("measure", list(MEASURES))
    asked = set(each("measure", named, one_of("measure", MEASURES)))
    if "route" in table:
        route = one_of("route", ("true", "false"))(table["route"]) == "true"
        if "measure" in table and route != ("fmax" in asked):
            raise InputError('route contradicts measure, in which "fmax" means routing')
        if not route:
            asked.discard("fmax")
    return asked | {"area"} if "fmax" in asked else asked


def _part(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"grid must be a table, [[grid]], not {value!r}")
    part = with_plain_keys(value, OWN_KEYS + AXES + WORKLOAD_KEYS)
    for key in part:
        check_axis(key)
    return part


def _expand(
    parts: list[dict[str, Any]], make: Callable[[dict[str, Any]], Point]
) -> tuple[tuple[Point, ...], tuple[str, ...]]:
    """Crosses each part's axes. A value that is of use in no combination is a mistake."""
    grids = [{key: _axis(key, value) for key, value in part.items()} for part in parts]
    count = sum(math.prod(map(len, axes.values())) for axes in grids)
    if count > MAX_POINTS:
        raise InputError(f"it has {count:,} points, and the limit is {MAX_POINTS:,}")
    points: list[Point] = []
    skipped: list[str] = []
    used: set[tuple[str, str]] = set()
    errors: dict[tuple[str, str], list[str]] = {}
    for axes in grids:
        for values in product(*axes.values()):
            settings = dict(zip(axes, values, strict=True))
            chosen = [(key, str(value)) for key, value in settings.items()]
            try:
                points.append(make(settings))
                used.update(chosen)
            except InputError as error:
                for choice in chosen:
                    errors.setdefault(choice, []).append(str(error))
                varied = (" = ".join(choice) for choice in chosen if len(axes[choice[0]]) > 1)
                skipped.append(f"{', '.join(varied)}: {error}".removeprefix(": "))
    for choice, messages in errors.items():
        if choice not in used:
            raise InputError(mode(messages))
    return tuple(dict.fromkeys(points)), tuple(skipped)


def _axis(key: str, value: Any) -> list[Any]:
    return ["none"] if key == "with" and value == [] else listed(key, value)


def _workloads(work: dict[str, Any]) -> tuple[Workload, ...]:
    tokens: Iterable[int | None] = [None]
    if "tokens" in work:
        tokens = each("tokens", work["tokens"], lambda n: whole("tokens", n, 1, MAX_TOKENS))
    storages = each("storage", work.get("storage", "dense"), one_of("storage", (*STORAGES,)))
    memories = each("memory", work.get("memory", "reference"), one_of("memory", (*MEMORIES,)))
    choices = product(memories, storages, tokens)
    return tuple(Workload(count, storage, memory) for memory, storage, count in choices)


def _limits(given: Any, measure: set[str], scored: bool, model: bool) -> dict[str, float]:
    limits = table_of("limits", given, LIMITS)
    for name, value in limits.items():
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise InputError(f"the limit on {name} must be a number from 0 up, not {value!r}")
        if (needed := "area" if name in AREAS else "cycles") not in measure:
            raise InputError(f'a limit on {name} needs "{needed}" in measure')
        if name == "perplexity" and not scored:
            source = "a text under [workload]" if model else "quality: files from `evaluate --json`"
            raise InputError(f"a limit on perplexity needs {source}")
        if name == "layer_error" and model:
            raise InputError("a model has no layer_error: limit its perplexity")
    return limits
