"""What the sign-off does with each kind of job. Every kind of ``spec.kinds`` needs an entry."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...spec.algebra import ALGEBRA, Combine, Target
from ...spec.config import Config
from ...spec.descriptor import JobKind, Operation, Output, Packing, Storage, last_rule
from ...spec.fused import FUSED
from ...spec.linear import LINEAR
from ...spec.vector import VECTOR
from .case import Case
from .expressions import expression_case
from .fiber_refusals import FIBER_REFUSALS
from .fibers import fibers_case
from .fused import fused_case
from .fused_refusals import broken_fused_rules, fused_refusals
from .layers import compress_case, dependent_case, layer_case
from .on_chip import on_chip_case
from .refusals import refusals
from .rig import Ending, Rig
from .stimulus import draw_layer
from .vectors import VECTOR_REFUSALS, broken_vector_rules, vector_case


class KindChecks(NamedTuple):
    draw_case: Callable[[Rig, str], Case]
    """Places a random valid case of the given size."""
    refusals: Callable[[Config], Sequence[Callable[[Rig], Ending]]]
    """Runs with operands that the engine must refuse."""
    broken_rules: Callable[[Operation, Config], list[dict[str, int]]]
    """Changes to a valid descriptor that each break one rule."""


def _linear_case(rig: Rig, size: str) -> Case:
    config, draw = rig.config, rig.draw
    if config.has_transformer and size != "long" and draw.chance(0.25):
        return on_chip_case(rig, size)
    if config.has_codec and draw.chance(0.1):
        return compress_case(rig, size)
    if not config.sums_only and size != "long" and draw.chance(0.08):
        return dependent_case(rig, size)
    return layer_case(rig, draw_layer(draw, config, size))


def _broken_linear_rules(operation: Operation, config: Config) -> list[dict[str, int]]:
    rules: list[dict[str, int]] = [
        {"output": max(Output) + 1},
        {"last_channel": config.max_inputs},
        {"tail_last_lane": config.pes} if config.pes < 256 else {},
        {"rule": last_rule(config) + 1},
        {"last_offset": 2},
        {"last_rank": config.m // 2, "last_offset": config.m // 2 - 1},
    ]
    if operation != Operation.LINEAR:
        rules += [{"output": 1}, {"compressed_weights": 1}, {"last_strip": 1}]
    if operation in (Operation.MEAN, Operation.VARIANCE):
        rules += [{"last_token": 1}, {"tail_last_token": 1}]
    if config.rows_per_word > 1:
        rules.append({"last_strip": 1, "last_slot": config.rows_per_word - 2})
    if config.max_table_slots < config.max_slots:
        rules.append({"output": 1, "tail_last_slot": config.max_table_slots})
    if config.has_graded_weights:
        graded: dict[str, int] = {"compressed_weights": Packing.GRADED}
        rules.append({"compressed_weights": max(Packing) + 1})
        rules += [graded] * (operation != Operation.LINEAR)
        rules.append(graded | {"last_strip": 0, "last_slot": 0, "tail_last_slot": 1})
        if (short := config.graded_slots - 2) >= 0:
            rules.append(graded | {"last_strip": 1, "last_slot": short, "tail_last_slot": 0})
    if config.metadata != "bitmask":
        wrong = (config.m - config.n + 1) % config.m
        rules.append({"storage": Storage.STRUCTURED, "x_spare": wrong})
        rules += [{"y_spare": wrong}] * (operation == Operation.COMPRESS)
    return rules


def _algebra_case(rig: Rig, size: str) -> Case:
    return (fibers_case if rig.draw.chance(0.5) else expression_case)(rig, size)


def _broken_algebra_rules(operation: Operation, config: Config) -> list[dict[str, int]]:
    summing = ({"scatter": 1, "combine": how} for how in (Combine.ADD, Combine.SUBTRACT))
    return [{"target": max(Target) + 1}, *summing]


KIND_CHECKS: dict[JobKind, KindChecks] = {
    LINEAR: KindChecks(_linear_case, refusals, _broken_linear_rules),
    ALGEBRA: KindChecks(_algebra_case, lambda _: FIBER_REFUSALS, _broken_algebra_rules),
    FUSED: KindChecks(fused_case, fused_refusals, broken_fused_rules),
    VECTOR: KindChecks(vector_case, lambda _: VECTOR_REFUSALS, broken_vector_rules),
}
