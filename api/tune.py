"""``tune``: a pattern and a method for each matrix of a model, or the grades of its weights."""

import hashlib
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import InputError
from ..base.files import StrPath, write_files
from ..base.outputs import check_outputs
from ..golden.methods.grades import Budget
from ..golden.methods.plan import HEAD
from ..host.files.recipe import Entry, Recipe
from ..spec.graded import UNIT
from ..spec.keep import Dense, TopN
from .build import Build
from .extras import require_extra
from .sparsity import model_build

__all__ = ["Tuning", "tune"]

DEFAULT_DENSITY, DEFAULT_WINDOWS, DEFAULT_STEPS = 0.5, 8, 64
MAX_STEPS = 100_000


@dataclass(frozen=True)
class Tuning:
    recipe: Path
    heat_map: Path
    model: str
    density: float
    bits: float | None
    """Of graded weights: read for each weight by the calibration's tokens, but for the first."""
    projections: dict[str, float]
    """The mean n or the mean bits of each projection, over the blocks."""
    methods: dict[str, int]
    """How many matrices took each method."""
    seconds: float
    build: Build


def tune(
    model: StrPath,
    *,
    text: StrPath,
    out: StrPath,
    density: float = DEFAULT_DENSITY,
    bits: float | None = None,
    grade_by: str | None = None,
    build: Build | None = None,
    windows: int = DEFAULT_WINDOWS,
    window_tokens: int | None = None,
    steps: int = DEFAULT_STEPS,
    device: str = "cpu",
    dtype: str = "auto",
) -> Tuning:
    """Writes the recipe ``out`` and its heat map. The same call resumes an interrupted one.

    Sensitivities are measured on ``windows`` windows spread over the text, and the output scales
    are trained for ``steps`` steps on any part of it. With ``bits`` the weights are graded
    instead, the LM head's too, and nothing is trained.
    """
    start, out, budget = time.monotonic(), Path(out), Budget.parse(bits, grade_by)
    build = build or model_build(graded=bool(budget))
    _check(build, density, steps, budget)
    units = ["corrections", UNIT] if budget else ["corrections"]
    build = build.with_units(*units)
    require_extra("llm")
    from ..llm import grading, tuner
    from ..llm.checkpoint import Checkpoint
    from ..llm.heatmap import bits_map, heat_map
    from ..llm.journal import Journal
    from ..llm.matrices import find_matrices, fingerprint, with_head
    from ..llm.model_files import model_files
    from ..llm.text import POOL_TOKENS, read_windows

    progress, picture = (Path(f"{out}.{end}") for end in ("progress", "png"))
    check_outputs([out, progress, picture], [text, *build.files, *model_files(model)])
    checkpoint, config = Checkpoint(model, device=device, dtype=dtype), build.config
    pool = read_windows(checkpoint, text, windows, window_tokens, most=POOL_TOKENS)
    working = (grading if budget else tuner).working_bytes(checkpoint, pool.shape[1])
    loaded = checkpoint.load(working_bytes=working)
    matrices = find_matrices(loaded)
    weights, tokens = fingerprint(matrices), hashlib.sha256(pool.numpy().tobytes()).hexdigest()
    key = (weights, tokens, pool.shape[1], checkpoint.dtype, config.m)
    key += (budget, windows, config.act_bits) if budget else (density, windows, steps)
    shared = {"windows": windows, "config": config, "journal": Journal(progress, str(key))}
    if budget:
        plans = grading.grade_model(loaded, pool, budget=budget, keep=Dense(), **shared)
        entries = {
            name: Entry(
                each.shape, plans[name], trained_keep=Dense() if plans[name].method.ls else None
            )
            for name, each in with_head(loaded).items()
        }
    else:
        first = checkpoint.encoder.start
        tuned = tuner.tune(loaded, pool, start=first, steps=steps, density=density, **shared)
        entries = {
            name: Entry(matrices[name].shape, plan, tuned.sensitivity[name], plan.keep)
            for name, plan in tuned.plans.items()
        }
    needs = {
        "pattern": f"{config.n}:{config.m}",
        "act_bits": config.act_bits,
        "weight_bits": config.weight_bits,
        "with": units,
        **({"pes": config.pes} if budget else {}),
    }
    recipe = Recipe(model=checkpoint.name, fingerprint=weights, build=needs, matrices=entries)
    places = {name: matrix.place for name, matrix in matrices.items()}
    draw = bits_map if budget else heat_map
    write_files({out: recipe.to_json(), picture: draw(recipe, places)})
    progress.unlink(missing_ok=True)

    amounts: dict[str, list[float]] = {}
    for name, entry in entries.items():
        amounts.setdefault(HEAD if name == HEAD else places[name][1], []).append(_amount(entry))
    return Tuning(
        recipe=out,
        heat_map=picture,
        model=checkpoint.name,
        density=recipe.density,
        bits=recipe.bits,
        projections={projection: sum(n) / len(n) for projection, n in amounts.items()},
        methods=dict(Counter(str(entry.plan.method) for entry in entries.values()).most_common()),
        seconds=time.monotonic() - start,
        build=build,
    )


def _amount(entry: Entry) -> float:
    """A matrix's bits, or else its n."""
    if entry.plan.grades:
        return entry.plan.grades.bits
    assert isinstance(entry.plan.keep, TopN)
    return entry.plan.keep.n


def _check(build: Build, density: float, steps: int, budget: Budget | None) -> None:
    m = build.config.m
    if budget and (density, steps) != (DEFAULT_DENSITY, DEFAULT_STEPS):
        raise InputError("--bits sets the budget and trains nothing: drop --density and --steps")
    if build.config.dense_only:
        raise InputError("a --dense-only build has nothing to tune")
    if not budget and not 1 / m <= density <= 1:
        raise InputError(f"--density {density:g}: must be from {1 / m:g} (1 of {m}) to 1")
    if not 0 <= steps <= MAX_STEPS:
        raise InputError(f"--steps {steps}: must be from 0 to {MAX_STEPS:,}")
