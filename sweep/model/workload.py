"""The ``[workload]`` of a grid that names a model, and the builds that can run each recipe."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...api.build import Build
from ...api.estimate import DEFAULT_CONTEXT, DEFAULT_MHZ, MAX_CONTEXT, MAX_MHZ
from ...api.offload import BUILD_DEFAULTS, outline_plans, whole_sparsity
from ...api.sparsity import Options
from ...base.bandwidth import parse_bandwidth
from ...base.errors import InputError
from ...golden.methods.grades import Budget
from ...host.files.model_config import ModelShapes, read_model
from ...host.transformer import family
from ...spec.config import Config
from ...spec.config_file import parse_settings
from ...spec.keep import DECIMAL, parse_keep
from ...spec.memory import DDR3_MHZ, MEMORIES
from ...verif.sim.conditions import REFERENCE_LATENCY
from ..points import Point, split_target
from ..values import each, file_in, one_of, whole

RTL_TOKENS = 3
"""Steps of decoding whose mean the RTL gives."""

_NEEDS = ("n", "m", "act_bits", "weight_bits")
_RECIPES = 'a recipe\'s file, "dense", n:m such as "8:16", or bits to tune for, such as "3 bits"'


@dataclass(frozen=True, kw_only=True)
class Choice:
    """One of a grid's ``recipes``: a keep rule, a recipe's file, or bits to tune a recipe for."""

    keep: str | None = None
    file: Path | None = None
    bits: float | None = None

    @property
    def options(self) -> Options:
        return Options(keep=self.keep, recipe=self.file, bits=self.bits)


@dataclass(frozen=True)
class Scene:
    """Where a token is decoded. ``memory`` is a name, or a bandwidth as the grid has it."""

    memory: str
    context: int

    @property
    def bandwidth(self) -> float | None:
        return None if self.memory in MEMORIES else parse_bandwidth(self.memory)

    def __str__(self) -> str:
        return f"{self.memory}{' memory' * (self.memory == 'reference')}, context {self.context:,}"


@dataclass(frozen=True, kw_only=True)
class ModelWork:
    shapes: ModelShapes
    recipes: Mapping[str, Choice]
    """By the names that the report gives them."""
    needs: Mapping[str, Config]
    """For each recipe, the build that ``run --offload all`` would take."""
    scenes: tuple[Scene, ...]
    text: Path | None
    windows: int | None
    window_tokens: int | None
    calibration: Path | None
    backend: str
    mhz: float | None

    @property
    def files(self) -> list[Path | None]:
        return [self.text, self.calibration, *(choice.file for choice in self.recipes.values())]

    @property
    def positions(self) -> int:
        """That the cache must hold."""
        last = max(scene.context for scene in self.scenes)
        return last + (RTL_TOKENS if self.backend == "rtl" else 1)

    def clock(self, scene: Scene, fmax: float | None) -> float:
        """The Fmax, held down by the grid's ``mhz`` and by the memory's own clock."""
        clocks = fmax, self.mhz, DDR3_MHZ if scene.memory == "ddr3" else None
        return min(filter(None, clocks), default=DEFAULT_MHZ)

    def point(self, settings: Mapping[str, Any], *, area: bool) -> Point:
        """The build of ``settings``, with the units and the defaults that its recipe needs."""
        build, target = split_target(settings)
        needs, choice = self.needs[name := build.pop("recipe")], self.recipes[name]
        defaults: dict[str, Any] = BUILD_DEFAULTS | {key: getattr(needs, key) for key in _NEEDS}
        config = Config(**defaults | parse_settings(build))
        config = replace(config, units=(*config.units, *needs.units))
        whole_sparsity(choice.options | Options(build=Build(config)), calibrated=bool(choice.bits))
        family.check_build(family.architecture_of(self.shapes), config)
        family.choose_context(self.shapes, config, None, self.positions)
        return Point(config, target if area else None, choice.keep or "dense", recipe=name)


def parse_model_work(work: Mapping[str, Any], folder: Path, latency: int) -> ModelWork:
    shapes = read_model(_model(folder, work["model"]))
    family.architecture_of(shapes)
    text, calibration = (
        file_in(folder, key, work[key]).absolute() if key in work else None
        for key in ("text", "calibration")
    )
    choices = each("recipes", work.get("recipe", "dense"), lambda value: _choice(folder, value))
    recipes = {_name(choice, choices): choice for choice in choices}
    tuned = next((name for name, choice in recipes.items() if choice.bits), None)
    if tuned and not calibration:
        raise InputError(f'"{tuned}" is tuned on a text: give calibration, or a recipe\'s file')
    if calibration and not tuned:
        raise InputError('calibration is only for recipes that the sweep tunes, such as "3 bits"')
    backend = one_of("backend", ("estimate", "rtl"))(work.get("backend", "estimate"))
    if text is None:
        _check_unscored(work, len(recipes), backend)
    usual = max(1, min(DEFAULT_CONTEXT, shapes.context - RTL_TOKENS))
    contexts = each("context", work.get("context", usual), _context)
    memories = each("memory", work.get("memory", "reference"), _memory)
    if backend == "rtl" and (latency != REFERENCE_LATENCY or set(memories) - set(MEMORIES)):
        raise InputError('backend "rtl" takes no latency, and only the memories reference and ddr3')
    windows, window_tokens = (
        whole(key, work[key], least, 1 << 24) if key in work else None
        for key, least in (("windows", 1), ("window_tokens", 2))
    )
    return ModelWork(
        shapes=shapes,
        recipes=recipes,
        needs={name: _needs(name, choice, shapes) for name, choice in recipes.items()},
        scenes=tuple(Scene(memory, context) for memory in memories for context in contexts),
        text=text,
        windows=windows,
        window_tokens=window_tokens,
        calibration=calibration,
        backend=backend,
        mhz=_mhz(work["mhz"]) if "mhz" in work else None,
    )


def _model(folder: Path, value: Any) -> str:
    """A path from the grid's folder, or else a name on the hub."""
    if not isinstance(value, str):
        raise InputError(f"model must be one folder or one name on the hub, not {value!r}")
    path = file_in(folder, "model", value)
    is_path = os.path.exists(path) or value.strip().endswith(".json")
    return os.path.abspath(path) if is_path else value.strip()


def _choice(folder: Path, value: Any) -> Choice:
    if not isinstance(value, str):
        raise InputError(f"recipes {value!r}: give {_RECIPES}")
    word = value.strip().lower()
    if graded := re.fullmatch(rf"({DECIMAL})[\s-]*bits?", word):
        Budget.parse(bits := float(graded[1]), None)
        return Choice(bits=bits)
    if re.fullmatch(r"dense|\d+\s*:\s*\d+", word):
        return Choice(keep=str(parse_keep(word)))
    if not os.path.isfile(path := file_in(folder, "recipes", value)):
        raise InputError(f"recipes {value!r}: there is no file {path}; give {_RECIPES}")
    return Choice(file=Path(os.path.abspath(path)))


def _name(choice: Choice, choices: list[Choice]) -> str:
    """A file goes by its own name, unless another has that too."""
    if choice.file is None:
        return choice.keep or f"{choice.bits:g} bits"
    names = [other.file.name if other.file else _name(other, []) for other in choices]
    return choice.file.name if names.count(choice.file.name) == 1 else str(choice.file)


def _needs(name: str, choice: Choice, shapes: ModelShapes) -> Config:
    try:
        sparsity = whole_sparsity(choice.options, calibrated=bool(choice.bits))
        outline_plans(sparsity, shapes)
    except InputError as error:
        raise InputError(f"recipes {name!r}: {error}") from None
    return sparsity.build.config


def _check_unscored(work: Mapping[str, Any], recipes: int, backend: str) -> None:
    if recipes > 1:
        raise InputError("recipes are compared by their perplexity: give [workload] a text")
    if backend == "rtl":
        raise InputError('backend "rtl" decodes the tokens of a text: give [workload] a text')
    for key in work.keys() & {"windows", "window_tokens"}:
        raise InputError(f"{key} needs a text")


def _context(value: Any) -> int:
    return whole("context", value, 1, MAX_CONTEXT)


def _memory(value: Any) -> str:
    if (word := str(value).strip()).lower() in MEMORIES:
        return word.lower()
    try:
        rate = parse_bandwidth(word)
    except InputError:
        raise InputError(
            f'memory {value!r}: give {", ".join(MEMORIES)} or a bandwidth, such as "1.6GB/s"'
        ) from None
    return f"{rate / 1e9:g} GB/s"


def _mhz(value: Any) -> float:
    if not re.fullmatch(DECIMAL, word := str(value).strip()) or not 1 <= float(word) <= MAX_MHZ:
        raise InputError(f"mhz {value!r}: must be one number from 1 to {MAX_MHZ:,}")
    return float(word)
