"""One row for each build and recipe, on each memory and at each context."""

from collections import Counter
from typing import Any

from ...api.build import Build
from ..measure import OK, Measurement
from ..points import Point
from ..rows import Row, chip_figures, view_title
from .agenda import ModelAgenda
from .tasks import COUNTERS
from .workload import Scene

STEP_GROUPS = {
    "q, k, v and o": ("q_proj", "k_proj", "v_proj", "o_proj"),
    "gate, up and down": ("gate_proj", "up_proj", "down_proj"),
    "LM head": ("lm_head", "candidates"),
    "attention": ("rope", "cache", "scores", "softmax", "values"),
    "other vector jobs": (),
}
"""A token's steps by what they are for. The last group has every step that is not named."""

_GROUP_OF = {step: group for group, steps in STEP_GROUPS.items() for step in steps}


def make_row(plan: ModelAgenda, point: Point, scene: Scene) -> Row:
    assert point.recipe is not None
    tuning, scoring = plan.tuning(point.recipe), plan.scoring(point)
    tasks = tuning, scoring, plan.costing(point, scene), plan.decoding(point, scene)
    outcomes = [task and plan.outcome(task) for task in tasks]
    _, scored, costed, decoded = (one if one and one["status"] == OK else None for one in outcomes)
    figures = chip_figures(plan, point, [one for one in outcomes if one])
    if costed and (decoded or plan.work.backend != "rtl"):
        figures |= _token(costed, decoded, plan.clock(point, scene))
    if scored:
        figures |= {"perplexity": scored["perplexity"], "kl": scored["kl"]}
        figures["bits_read"] = scored["bits"]
    return Row(
        name=plan.names[point],
        baseline=None,
        view=view_title(point.target, scene),
        target=point.target,
        tokens=None,
        storage=None,
        pattern=point.pattern,
        keep=point.keep,
        weight_sparsity=None,
        memory=scene.memory,
        context=scene.context,
        recipe=point.recipe,
        flags=point.flags,
        build=Build(point.config),
        **figures,
    )


def _token(costed: Measurement, decoded: Measurement | None, mhz: float) -> dict[str, Any]:
    counters, groups = (decoded or costed)["counters"], Counter(dict.fromkeys(STEP_GROUPS, 0))
    for step, cycles in costed["steps"].items():
        groups[_GROUP_OF.get(step, "other vector jobs")] += cycles
    return {name: counters[name] for name in COUNTERS} | {
        "counters": counters,
        "cycles_from": "rtl" if decoded else "estimate",
        "estimated_cycles": costed["counters"]["cycles"],
        "cycle_speedup": costed["speed_up"],
        "bits_read": costed["bits"],
        "clock_mhz": mhz,
        "tokens_per_second": mhz * 1e6 / counters["cycles"],
        "steps": dict(groups),
    }
