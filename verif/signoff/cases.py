"""Any case that a build can run, alone or in a chain."""

from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import add

from ...host.arena import MemoryFullError
from ...spec.kinds import kinds_of
from ...spec.vector import VECTOR
from . import functional
from .case import Case
from .kinds import KIND_CHECKS
from .layers import layer_case
from .prefixes import draw_indices, draw_prefix
from .rig import Rig
from .stimulus import draw_layer

_LONGEST_CHAIN = 300


def draw_case(rig: Rig, size: str) -> Case:
    """Forgets the case before, and places the operands of a new one."""
    rig.clear()
    try:
        case = _one(rig, size)
    except MemoryFullError:  # The longest layers pass a small address space.
        return draw_case(rig, size)
    while size in ("tiny", "usual") and rig.draw.chance(0.1 if size == "tiny" else 0.2):
        case += _one(rig, size)
    if rig.config.has_transformer and rig.draw.chance(0.5):
        add_prefixes(rig, case, rig.draw.among(0.5, 1))
    operations = [step.operation for step in case.steps]
    case.hits += [f"operation: {operation}" for operation in operations]
    case.hits += [functional.cross("chain", *pair) for pair in pairwise(operations)]
    return case


def add_prefixes(rig: Rig, case: Case, share: float) -> None:
    draw, indices = rig.draw, draw_indices(rig.draw)
    case.steps = [
        replace(step, prefix=draw_prefix(draw, indices) if draw.chance(share) else None)
        for step in case.steps
    ]
    case.hits += functional.of_prefixes(case.steps)


def _one(rig: Rig, size: str) -> Case:
    config, draw = rig.config, rig.draw
    if size == "longest":
        return layer_case(rig, draw_layer(draw, config, size))
    if size == "long" and draw.chance(0.1):
        return _repeated(rig)
    first, *others = kinds_of(config)
    kind = next((kind for kind in others if draw.chance(0.5 if kind is VECTOR else 0.3)), first)
    return KIND_CHECKS[kind].draw_case(rig, size)


def _repeated(rig: Rig) -> Case:
    """A long chain of one case, which must be right each time that it runs."""
    case = _one(rig, "tiny")
    return reduce(add, [case] * rig.draw.count(2, _LONGEST_CHAIN))
