"""What a model is asked to run: a pattern and a method, or a recipe. Checked without PyTorch."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypedDict

from ..base.errors import InputError
from ..base.files import StrPath
from ..golden.methods.calibration import deal_again
from ..golden.methods.grades import Budget
from ..golden.methods.plan import AbsoluteShare, Method, Plan, Rule, TopShare, parse_rule
from ..golden.methods.pricing import check_graded_keep, fixed_plan
from ..golden.methods.pruning import parse_sparsity
from ..host.files.recipe import Recipe, read_recipe
from ..host.limits import check_keep, native_keep
from ..spec.graded import UNIT, Ranks
from ..spec.keep import Dense, Share, Threshold, TopN
from .build import PRESETS, Build, resolve_build

if TYPE_CHECKING:
    from torch import Tensor

    from ..llm.matrices import Matrix

WEIGHT_SCORES = ("magnitude", "wanda")
BACKENDS = ("float", "golden", "rtl")
CALIBRATION_WINDOWS = 8
GRADED_PES = PRESETS["graded"]["pes"]
"""With fewer, the tiler cuts narrow strips, and each reads its own tables and a beat of scales."""

log = logging.getLogger(__name__)


def model_defaults(*keeps: str | None, act_bits: int = 16, graded: bool = False) -> dict[str, Any]:
    """Build settings for whole models: wide activations, and blocks that fit ``keeps``.

    ``graded`` says that the job has ``--bits``. It then gets the PEs that a graded recipe asks for.
    """
    rules = [parse_rule(keep) for keep in keeps if keep is not None]
    wide = any(isinstance(rule, TopN) and rule.m > 16 for rule in rules)
    blocks, pes = {"n": 16, "m": 32} if wide else {}, {"pes": GRADED_PES} if graded else {}
    return {"act_bits": act_bits, **blocks, **pes}


def backend_name(typed: str) -> str:
    return _word("--backend", typed, BACKENDS)


def model_build(
    *keeps: str | None, recipe: StrPath | None = None, act_bits: int = 16, graded: bool = False
) -> Build:
    defaults = model_defaults(*keeps, act_bits=act_bits, graded=graded)
    return resolve_build(defaults=defaults, recipe=recipe)


class Options(TypedDict, total=False):
    """The keyword arguments that ``sparsify``, ``evaluate`` and ``run`` share, as their flags."""

    keep: str | None
    decode_keep: str | None
    method: str | None
    recipe: StrPath | None
    bits: float | None
    grade_by: str | None
    weight_sparsity: str | None
    weight_score: str | None
    compress_weights: bool
    build: Build | None


@dataclass(frozen=True)
class Sparsity:
    """One plan for every matrix, or a recipe, with a build and a back end that can run it."""

    source: Plan | Recipe
    overlay: dict[str, Any]
    """Fields that every plan takes on top."""
    wanda: bool
    backend: str
    build: Build
    budget: Budget | None = None
    """Given with ``--bits``: calibration then grades the weights of every plan."""

    @classmethod
    def choose(cls, options: Options, backend: str, *, calibrated: bool) -> "Sparsity":
        """``calibrated``: there is text to calibrate on."""
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        backend = backend_name(backend)
        score = _word("--weight-score", options.get("weight_score") or "magnitude", WEIGHT_SCORES)
        keeps = options.get("keep"), options.get("decode_keep")
        budget, recipe = (
            Budget.parse(options.get("bits"), options.get("grade_by")),
            options.get("recipe"),
        )
        build = options.get("build") or model_build(*keeps, recipe=recipe, graded=bool(budget))
        source, overlay = _source(options, build), _overlay(options)
        chosen = cls(source, overlay, score == "wanda", backend, build, budget)
        plans = chosen.outlines
        if chosen.is_graded:
            chosen._check_graded(options)
        chosen._check_overlay()
        if chosen.wanda and not plans[0].weight_keep:
            raise InputError("--weight-score wanda needs --weight-sparsity")
        if chosen.needs_calibration and not calibrated:
            raise InputError(f"{chosen} is fitted on text: give --calibration")
        chosen._check_rules(plan.rule(decoding) for plan in plans for decoding in (False, True))
        pruning = [plan for plan in plans if {plan.rule(), plan.rule(True)} != {Dense()}]
        units = {unit for plan in pruning for unit in plan.method.units}
        if options.get("compress_weights"):
            units.add("sparse-weights")
        if chosen.is_graded:
            units |= {"corrections", UNIT}
        return replace(chosen, build=build.with_units(*sorted(units)))

    @property
    def outlines(self) -> list[Plan]:
        """The plans as far as they are known with no model at hand."""
        return [replace(plan, **self.overlay) for plan in self._listed()]

    @property
    def needs_calibration(self) -> bool:
        if self.budget:
            return self.budget.by != "fixed" or self._has_shares
        return self.wanda or self._is_unfitted

    @property
    def uses_calibration(self) -> bool:
        """A share and a fixed grade are better for a calibration text, but run without one."""
        return self.needs_calibration or self._has_shares or self.budget is not None

    @property
    def is_graded(self) -> bool:
        return self.budget is not None or any(plan.grades for plan in self._listed())

    @property
    def prunes_weights(self) -> bool:
        return "weight_keep" in self.overlay or any(plan.weight_keep for plan in self._listed())

    def check_model(self, matrices: "Mapping[str, Matrix]") -> None:
        """Needs no weights, so it can come before they are loaded."""
        if isinstance(self.source, Recipe):
            self.source.check_shapes({name: matrix.shape for name, matrix in matrices.items()})
        limit = self.build.config.max_inputs
        for name, matrix in matrices.items():
            if self.backend != "float" and matrix.shape[1] > limit:
                raise InputError(
                    f"{name} has {matrix.shape[1]:,} inputs, and the build takes {limit:,}: "
                    "raise --max-inputs"
                )

    def plans(self, model: Any, calibration: "Tensor | None") -> dict[str, Plan]:
        """A plan for every matrix, and for the LM head if the weights are graded.

        ``calibration`` is token ids, ``[windows, tokens]``.
        """
        from ..llm.calibration import calibrate_model, check_windows
        from ..llm.matrices import find_matrices, fingerprint, with_head

        matrices = find_matrices(model)
        self.check_model(with_head(model) if self.is_graded else matrices)
        calibration = calibration if self.uses_calibration else None
        if calibration is not None:
            check_windows(model, calibration)
        if self.budget:
            return self._graded_plans(model, calibration, self.budget)
        if isinstance(self.source, Recipe):
            self.source.check_fingerprint(fingerprint(matrices))
            plans = {name: entry.plan for name, entry in self.source.matrices.items()}
        else:
            plans = dict.fromkeys(matrices, self.source)
        plans = {name: self._overlaid(plan) for name, plan in plans.items()}
        if calibration is None:
            if self._has_shares:
                log.info("with no --calibration, each token finds its own threshold and job")
            return plans
        fit = self._is_unfitted or self._has_shares
        return calibrate_model(model, plans, calibration, methods=fit, wanda=self.wanda)

    def __str__(self) -> str:
        plan = replace(self._listed()[0], **self.overlay)
        if isinstance(self.source, Recipe):
            parts = ["recipe"]
        else:
            plain = plan.keep == Dense() and plan.method == Method()
            parts = ["dense" if plain else f"{plan.keep} {plan.method}"]
        if self.is_graded:
            parts.append(str(self.budget or "graded"))
        if "decode_keep" in self.overlay:
            parts.append(f"{plan.decode_keep} in decode")
        if isinstance(plan.rule(), TopShare) or isinstance(plan.rule(True), TopShare):
            parts.append("software only")
        if plan.weight_keep:
            parts.append(f"weights {plan.weight_keep} by {WEIGHT_SCORES[self.wanda]}")
        return ", ".join(parts)

    @property
    def _is_unfitted(self) -> bool:
        return isinstance(self.source, Plan) and bool(self.source.method.vectors)

    @property
    def _has_shares(self) -> bool:
        """A recipe's shares stay those of each token, as do CLACT's."""
        if isinstance(self.source, Recipe) or self.source.method.score == "clact":
            return False
        rules = self.source.keep, self.overlay.get("decode_keep")
        return any(isinstance(rule, Share) for rule in rules)

    def _graded_plans(self, model: Any, pool: "Tensor | None", budget: Budget) -> dict[str, Plan]:
        from ..llm.grading import grade_model
        from ..llm.journal import Journal
        from ..llm.matrices import with_head

        keep, config = self._listed()[0].keep, self.build.config
        if pool is None:
            assert isinstance(keep, Dense | TopN | Threshold)
            matrices = with_head(model).items()
            return {name: fixed_plan(matrix.shape[0], budget, keep) for name, matrix in matrices}
        windows = min(len(pool), CALIBRATION_WINDOWS)
        return grade_model(
            model, pool, windows=windows, budget=budget, keep=keep, config=config, journal=Journal()
        )

    def _check_graded(self, options: Options) -> None:
        for name in ("method", "decode_keep", "weight_sparsity", "compress_weights"):
            if options.get(name):
                flag = "--" + name.replace("_", "-")
                raise InputError(f"{flag} does not go with graded weights")
        config = self.build.config
        if config.dense_only:
            raise InputError("a --dense-only build cannot grade its weights")
        for plan in self._listed():
            if self.budget:
                check_graded_keep(plan.keep)
            for part in plan.grades.parts if plan.grades else ():
                if isinstance(part.grading, Ranks) and part.grading.m > config.m:
                    raise InputError(
                        f"the recipe ranks blocks of {part.grading.m}, and the build's M is "
                        f"{config.m}: use --pattern {part.grading.m // 2}:{part.grading.m}"
                    )

    def _listed(self) -> list[Plan]:
        if isinstance(self.source, Plan):
            return [self.source]
        return [entry.plan for entry in self.source.matrices.values()]

    def _overlaid(self, plan: Plan) -> Plan:
        """A recipe's order of channels is fitted to the smaller blocks of a ``--decode-keep``."""
        keep, decode, order = plan.keep, self.overlay.get("decode_keep"), plan.order
        if order is not None and isinstance(keep, TopN) and isinstance(decode, TopN):
            order = deal_again(order, keep.m, decode.m) if decode.m < keep.m else order
        return replace(plan, order=order, **self.overlay)

    def _check_overlay(self) -> None:
        """A flag must not silently undo what the method or the recipe was made for."""
        plans, decode = self._listed(), self.overlay.get("decode_keep")
        if "weight_keep" in self.overlay and plans[0].weight_keep:
            raise InputError("--method wt prunes the weights by --keep: drop --weight-sparsity")
        if decode in (None, Dense()):
            return
        method = plans[0].method
        if (
            self._is_unfitted
            and plans[0].keep == Dense()
            and (method.ls or method.shift == "l-pts")
        ):
            raise InputError(f"--method {method} is trained under --keep, which cannot be dense")

    def _check_rules(self, rules: Iterable[Rule]) -> None:
        for rule in dict.fromkeys(rules):
            if isinstance(rule, TopShare) and self.backend == "rtl":
                raise InputError(
                    f"--keep {rule} is software only; the engine's nearest rule is the threshold "
                    f"--keep {rule.percent:g}%"
                )
            if not isinstance(rule, Share | TopShare | AbsoluteShare):
                check_keep(rule, self.build.config)
            elif self.build.config.dense_only:
                raise InputError(f"--keep {rule}: a --dense-only build runs only dense")


def _source(options: Options, build: Build) -> Plan | Recipe:
    keep, words, config = options.get("keep"), options.get("method"), build.config
    if (recipe := options.get("recipe")) is not None:
        if keep is not None or words is not None:
            raise InputError("a recipe sets each pattern and method: drop --keep and --method")
        if options.get("bits") is not None:
            raise InputError("a recipe sets its own bits: drop --bits, or tune again")
        return read_recipe(recipe)
    native = native_keep(config) if options.get("bits") is None else Dense()
    rule = native if keep is None else parse_rule(keep)
    if words is not None and words.strip().lower() == "wt":
        if not isinstance(rule, TopN | Share | TopShare):
            raise InputError(f"--keep {rule}: with wt give n:m or a share, such as 50%")
        return Plan(
            keep=Dense(), weight_keep=rule if isinstance(rule, TopN) else TopShare(rule.percent)
        )
    method = Method() if words is None else Method.parse(words)
    if method.score == "fisher":
        raise InputError("the fisher score needs gradients: `fiberloom tune` puts it in a recipe")
    return Plan(keep=rule, method=method)


def _overlay(options: Options) -> dict[str, Any]:
    overlay = {}
    if (keep := options.get("decode_keep")) is not None:
        overlay["decode_keep"] = parse_rule(keep)
    if (sparsity := options.get("weight_sparsity")) is not None:
        overlay["weight_keep"] = parse_sparsity(sparsity)
    return overlay


def _word(flag: str, typed: str, choices: tuple[str, ...]) -> str:
    if (word := typed.strip().lower()) not in choices:
        raise InputError(f"{flag} {typed}: choose from {', '.join(choices)}")
    return word
