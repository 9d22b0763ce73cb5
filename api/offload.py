"""``--offload all``: from a checkpoint and its options to a model that the engine runs whole."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from ..base.errors import InputError
from ..base.files import StrPath
from ..golden.methods.plan import HEAD, AbsoluteShare, Plan
from ..golden.methods.pricing import fixed_plan
from ..golden.transformer.model import (
    VALUE_THRESHOLD,
    Architecture,
    QuantisedModel,
    outline_model,
)
from ..host.driver import Driver
from ..host.files.model_config import ModelShapes, shapes_of
from ..host.files.recipe import Recipe
from ..host.transformer import family
from ..host.transformer.compiler import CompiledModel
from ..host.transformer.session import Session
from ..spec import graded
from ..spec.config import PAGE_BYTES, round_up
from ..spec.keep import Dense, Share, TopN
from ..spec.memory import DDR3_BYTES, MEMORIES, check_bus, memory_name
from .build import Build, resolve_build
from .extras import require_extra
from .sparsify import load_planned
from .sparsity import Options, Sparsity, model_defaults

if TYPE_CHECKING:
    from ..llm.checkpoint import Checkpoint

OFFLOADS = ("linear", "all")
BUILD_DEFAULTS = {"pes": 32}
"""With fewer lanes, a decode step waits for them and not for the memory."""
DEFAULT_CONTEXT = family.DEFAULT_CONTEXT

log = logging.getLogger(__name__)


def is_whole(offload: str, **only_whole: object) -> bool:
    """Whether ``offload`` is ``all``. Without it, the settings in ``only_whole`` must be None."""
    if (word := offload.strip().lower()) not in OFFLOADS:
        raise InputError(f"--offload {offload}: choose from {', '.join(OFFLOADS)}")
    for name, value in only_whole.items():
        if value is not None and word != "all":
            raise InputError(f"--{name.replace('_', '-')} needs --offload all")
    return word == "all"


def choose_value_threshold(asked: float | None) -> float:
    if not 0 <= (threshold := VALUE_THRESHOLD if asked is None else asked) < 1:
        raise InputError(f"--value-threshold {threshold:g}: must be at least 0, and under 1")
    return threshold


def warn_of_saturations(count: int) -> None:
    if count:
        log.warning("%s values passed the range of their format, and were clipped", f"{count:,}")


def chat_build(recipe: StrPath | None = None) -> Build:
    """The preset ``chat``, with the blocks that ``recipe`` needs."""
    return resolve_build(preset="chat", recipe=recipe)


def whole_sparsity(options: Options, *, calibrated: bool) -> Sparsity:
    """Refuses the options that need the host, and gives the build the units for the others."""
    keeps, recipe = (options.get("keep"), options.get("decode_keep")), options.get("recipe")
    defaults = model_defaults(*keeps) | BUILD_DEFAULTS
    build = options.get("build") or resolve_build(defaults=defaults, recipe=recipe)
    if options.get("compress_weights"):
        family.refuse("--compress-weights")
    sparsity = Sparsity.choose({**options, "build": build}, "golden", calibrated=calibrated)
    for plan in sparsity.outlines:
        family.check_plan(plan, calibrating=calibrated and recipe is None)
    absolute = any(isinstance(plan.keep, Share | AbsoluteShare) for plan in sparsity.outlines)
    return replace(
        sparsity, build=sparsity.build.with_units("transformer", *[graded.UNIT] * absolute)
    )


def outline_plans(sparsity: Sparsity, shapes: ModelShapes) -> dict[str, Plan]:
    """The plans as far as they are known before calibration, which changes a size but little."""
    matrices = shapes.matrices | ({HEAD: shapes.head} if sparsity.is_graded else {})
    if isinstance(recipe := sparsity.source, Recipe):
        recipe.check_shapes(matrices)
        return dict(zip(recipe.matrices, sparsity.outlines, strict=True))
    [plan] = sparsity.outlines
    if sparsity.budget:
        keep = plan.keep if isinstance(plan.keep, TopN) else Dense()
        planes = min(max(round(sparsity.budget.bits / graded.PLANE_BITS), 1), graded.PLANES)
        budget = replace(sparsity.budget, bits=planes * graded.PLANE_BITS)
        return {name: fixed_plan(shape[0], budget, keep) for name, shape in matrices.items()}
    if isinstance(plan.keep, Share):
        plan = replace(plan, keep=AbsoluteShare(plan.keep.percent, 0.0))
    return dict.fromkeys(matrices, plan)


class Loaded(NamedTuple):
    model: QuantisedModel
    torch_model: Any
    """With its own float layers."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Offload:
    """A checkpoint that the engine can run whole. Choosing it reads no weight."""

    checkpoint: "Checkpoint"
    shapes: ModelShapes
    architecture: Architecture
    sparsity: Sparsity
    calibration: StrPath | None
    memory: str
    context: int
    value_threshold: float

    @classmethod
    def choose(
        cls,
        model: StrPath,
        *,
        memory: str = "reference",
        context: int | None = None,
        value_threshold: float | None = None,
        calibration: StrPath | None = None,
        device: str = "cpu",
        dtype: str = "auto",
        **options: Unpack[Options],
    ) -> "Offload":
        threshold = choose_value_threshold(value_threshold)
        sparsity = whole_sparsity(options, calibrated=calibration is not None)
        config = sparsity.build.config
        check_bus(memory := memory_name(memory), config)
        require_extra("llm")
        from ..llm.checkpoint import Checkpoint

        checkpoint = Checkpoint(model, device=device, dtype=dtype)
        shapes = shapes_of(checkpoint.name, checkpoint.config.to_dict())
        architecture = family.architecture_of(shapes)
        family.check_build(architecture, config)
        outline_plans(sparsity, shapes)
        return cls(
            checkpoint=checkpoint,
            shapes=shapes,
            architecture=architecture,
            sparsity=sparsity,
            calibration=calibration,
            memory=memory,
            context=family.choose_context(shapes, config, context),
            value_threshold=threshold,
        )

    @property
    def build(self) -> Build:
        return self.sparsity.build

    @cached_property
    def outline(self) -> CompiledModel:
        """Has the sizes and the steps, and no weights."""
        return self._compiled(self._outlined(outline_plans(self.sparsity, self.shapes)))

    def holding(self, tokens: int, asked: int | None) -> "Offload":
        """The same with room for ``tokens`` tokens. ``asked`` is the context that the user set."""
        context = family.choose_context(self.shapes, self.build.config, asked, tokens)
        return replace(self, context=context)

    def load(self, tokens: int = 1) -> Loaded:
        """``tokens`` is the most that one pass will score, for the check of free memory."""
        from ..llm.whole import quantise

        model, plans = load_planned(self.checkpoint, self.sparsity, self.calibration, tokens)
        return Loaded(quantise(model, self._outlined(plans), self.build.config), model)

    def compile(self, loaded: Loaded) -> CompiledModel:
        return self._compiled(loaded.model)

    def check_simulation(self) -> None:
        """Raises if the simulator is missing, or if its memory cannot hold the model."""
        from ..verif.devices import choose_simulator

        choose_simulator("compiled", memory=self.memory)
        log.info("the model and its cache take %.1f MB", self.outline.memory_bytes / 1e6)

    @contextmanager
    def simulating(self, loaded: Loaded) -> Iterator[Session]:
        """The model on the simulated design."""
        from ..verif.devices import open_device

        compiled = self.compile(loaded)
        size = round_up(compiled.memory_bytes, PAGE_BYTES)
        with open_device(
            self.build, "compiled", memory=self.memory, memory_base=0, memory_bytes=size
        ) as device:
            yield Session(Driver(device, self.build.config), compiled)

    def _outlined(self, plans: Mapping[str, Plan]) -> QuantisedModel:
        config = self.build.config
        return outline_model(self.architecture, plans, config, self.context, self.value_threshold)

    def _compiled(self, model: QuantisedModel) -> CompiledModel:
        compiled = CompiledModel(model, self.build.config, MEMORIES[self.memory])
        if self.memory == "ddr3" and compiled.memory_bytes > DDR3_BYTES:
            raise InputError(
                f"the model and its cache take {compiled.memory_bytes / 2**20:,.0f} MiB, and "
                f"--memory ddr3 holds {DDR3_BYTES >> 20}"
            )
        return compiled
