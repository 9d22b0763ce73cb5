"""Which build and which recipe to choose, for one device, memory and context."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...host.transformer.family import DEFAULT_CONTEXT
from ...spec.memory import DDR3_MHZ, MEMORIES
from ..advice import View, fastest, lacking, over_limit, size_name, size_of
from ..loss import QualityCost
from ..measure import OK
from ..points import Point
from ..rows import Row
from .agenda import ModelAgenda
from .workload import RTL_TOKENS, Scene

MOST_PERPLEXITY_RATIO = 1.25
"""The default limit, over the model's own perplexity in floats."""

_BASE = "0x80100000"


@dataclass(frozen=True, kw_only=True)
class Scored:
    """The text that every recipe was scored on."""

    text: str
    tokens: int
    dense_perplexity: float
    """Of the model's own float layers."""


def scored_text(plan: ModelAgenda) -> Scored | None:
    outcomes = (plan.outcome(task) for task in map(plan.scoring, plan.points) if task)
    if not (plan.work.text and (one := next((o for o in outcomes if o["status"] == OK), None))):
        return None
    figures = {name: one[name] for name in ("tokens", "dense_perplexity")}
    return Scored(text=plan.work.text.name, **figures)


def advise(plan: ModelAgenda, rows: Mapping[Point, Row], scene: Scene) -> tuple[View, list[Row]]:
    """The view of ``rows``, and the rows with their Pareto front marked."""
    good, limits = [row for row in rows.values() if row.status == OK], plan.grid.limits
    dense = scored.dense_perplexity if (scored := scored_text(plan)) else None
    excluded = {row.name: why for row in good if (why := over_limit(row, limits))}
    ruinous = {
        row.name: f"perplexity {row.perplexity:,.1f} is over the default limit of "
        f"{MOST_PERPLEXITY_RATIO} times the float model's {dense:,.1f}"
        for row in good
        if dense and row.name not in excluded and "perplexity" not in limits
        if (row.perplexity or 0) > MOST_PERPLEXITY_RATIO * dense
    }
    excluded |= ruinous
    allowed = [row for row in good if row.name not in excluded]
    pick, alternatives, cost, commands = None, {}, None, []
    reason = "Nothing is within the limits." if good else "Nothing was measured in full."
    if allowed:
        pick, reason = fastest(allowed, _speed, limited=bool(excluded))
        best = {
            "Best perplexity": min(allowed, key=lambda row: (row.perplexity or 0, -_speed(row))),
            "Smallest": min(allowed, key=lambda row: (size_of(row), -_speed(row))),
            "Fastest for its size": max(allowed, key=lambda row: _speed(row) / size_of(row)),
        }
        alternatives = {standard: row.name for standard, row in best.items() if row is not pick}
        cost = QualityCost(perplexity=pick.perplexity, dense_perplexity=dense)
        reason += f" {cost}" if dense else " Its quality was not measured: give the grid a text."
        commands = _commands(plan, pick, scene)
    if ruinous:
        reason += (
            f" The grid sets no limit on perplexity, so {MOST_PERPLEXITY_RATIO} times the float "
            f"model's rules out {len(ruinous)} of the {len(rows)}."
        )
    first = next(iter(rows.values()))
    view = View(
        target=first.target,
        tokens=None,
        storage=None,
        memory=scene.memory,
        context=scene.context,
        title=first.view,
        speed="tokens_per_second",
        size=size_name(rows.values()),
        pick=pick and pick.name,
        reason=reason + lacking(list(rows.values())),
        quality_cost=cost,
        scope=_scope(plan, scene),
        alternatives=alternatives,
        excluded=excluded,
        commands=commands,
        soc_command=_soc_command(plan, pick, scene) if pick and scene.memory == "ddr3" else None,
    )
    front = {row.name for row in good if not any(_beats(other, row) for other in good)}
    return view, [replace(row, pareto=row.name in front) for row in rows.values()]


def _speed(row: Row) -> float:
    return row.tokens_per_second or 0


def _beats(one: Row, other: Row) -> bool:
    ours, theirs = ((-_speed(row), row.perplexity or 0, size_of(row)) for row in (one, other))
    return ours != theirs and all(a <= b for a, b in zip(ours, theirs, strict=True))


def _scope(plan: ModelAgenda, scene: Scene) -> str:
    source = "an estimate from the cycle model, for the mean step of decoding"
    if plan.work.backend == "rtl":
        source = f"from the RTL's own count of {RTL_TOKENS} steps of decoding"
    memory = "LiteDRAM and DDR3"
    if scene.memory != "ddr3":
        limit = f"{scene.memory} and " * (scene.memory not in MEMORIES)
        memory = f"a memory with {limit}{plan.grid.latency:,} cycles of latency"
    clock = f"at {plan.work.clock(scene, None):g} MHz, which no route has checked"
    if any(map(plan.fmax, plan.points)):
        most = plan.work.mhz or scene.memory == "ddr3"
        clock = "at each build's Fmax" + f", up to {plan.work.clock(scene, None):g} MHz" * bool(
            most
        )
    return (
        f"Tokens a second are {source} after {scene.context:,} tokens, on {memory}, {clock}. "
        "They leave out the host's sampling. Speed-ups are estimates, against dense 8-bit weights "
        "on the same build."
    )


def _model_words(plan: ModelAgenda, row: Row, scene: Scene) -> list[str]:
    file = plan.recipe_files.get(row.recipe or "")
    model = plan.work.shapes.name.removesuffix(f"{os.sep}config.json")
    words = [model, *(("--recipe", str(file)) if file else ("--keep", row.keep))]
    return words + ["--context", str(scene.context + 1)] * (scene.context >= DEFAULT_CONTEXT)


def _commands(plan: ModelAgenda, row: Row, scene: Scene) -> list[str]:
    """They write the Verilog, and the model's image with its C driver."""
    words = ["fiberloom", "pack", *_model_words(plan, row, scene), "--offload", "all"]
    words += ["--memory", "ddr3"] * (scene.memory == "ddr3")
    pack = shlex.join([*words, "--build", "rtl", "--base", _BASE, "-o", "image"])
    return [f"fiberloom generate {row.flags} -o rtl", pack]


def _soc_command(plan: ModelAgenda, row: Row, scene: Scene) -> str:
    """``soc`` has defaults of its own, which the preset and the width take back."""
    build = f"--preset default {row.flags}" + " --act-bits 8" * (row.build.config.act_bits == 8)
    clock = f" --mhz {int(row.clock_mhz or 0)}" * (row.clock_mhz != DDR3_MHZ)
    return f"fiberloom soc {shlex.join(_model_words(plan, row, scene))} {build}{clock} -o soc"
