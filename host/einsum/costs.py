"""Counts the work of a job from sketches of its operands, and prices it with the cycle model."""

from dataclasses import dataclass, replace
from math import ceil, log2

import numpy as np

from ...golden.cycles.algebra import AlgebraWork, algebra_cycles
from ...spec.algebra import (
    FACTOR_BITS,
    NARROW_ENTRY,
    VALUE_BITS,
    Target,
    entry_type,
    workspace_cells,
)
from ...spec.config import Config, next_power_of_two
from ...spec.fused import STEP_ENTRY, Form, most_columns, most_limbs, row_bytes
from .sketch import Sketch, occupied, product_sketch
from .stages import Hardware, Stage

_LEAST_FILL = {False: 0.4, True: 1 / 64}
"""The share of non-zeros that a dense row needs, without a mask and with one. A plain product of
sparse tensors thus multiplies no zero, and no tensor takes more than 64 places for a non-zero."""


@dataclass(frozen=True)
class Estimate:
    cycles: float
    result: Sketch


def estimate(
    stage: Stage, hardware: Hardware, carried: Sketch, operand: Sketch, mask: Sketch | None = None
) -> Estimate | None:
    """None if the job does not suit these tensors, or their values are too wide for it."""
    config, rows = hardware.config, stage.form == Form.ROWS
    if stage.steps is None:
        work, result = _scaling(stage, carried, operand, config)
    else:
        work, result = _intersection(stage, carried, operand, mask, config)
    if carried.peak >= 1 << FACTOR_BITS - 1 or result.peak >= 1 << VALUE_BITS - 1:
        return None
    right_bytes = operand.count * NARROW_ENTRY.itemsize
    if rows:
        right_bytes = operand.fibers(stage.view.rows) * row_bytes(config, work.columns)
    work = replace(
        work,
        form=stage.form,
        target=stage.target,
        scatter=stage.scatter,
        right_bytes=right_bytes,
        # Dense rows end a chain more often than not, and then the result has no coordinates.
        result_bytes=_entry_bytes(result) // (2 if rows and stage.target == Target.MATCH else 1),
    )
    widest = workspace_cells(config) // next_power_of_two(work.limbs) if stage.scatter else 0
    if rows:
        if not _suits_rows(stage, config, carried, operand, mask):
            return None
        if stage.target == Target.MATCH:
            widest = most_columns(config, work.limbs if work.left is None else 2)
    tiles = ceil(work.columns / widest) if widest else 1
    if tiles > 1:
        work = _tile(work, tiles)
    return Estimate(tiles * algebra_cycles(work, config, hardware.memory), result)


def estimate_sum(hardware: Hardware, left: float, right: float, wide: bool) -> float:
    """The cycles of the union of two long fibers with these counts of non-zeros, of which
    half of the fewer coincide."""
    size = entry_type(wide).itemsize
    work = AlgebraWork(
        fibers=1,
        steps=1,
        left=left,
        left_bytes=size,
        right=right,
        terms=left + right,
        results=max(left, right) + min(left, right) / 2,
        result_bytes=size,
    )
    return algebra_cycles(work, hardware.config, hardware.memory)


def _scaling(
    stage: Stage, carried: Sketch, operand: Sketch, config: Config
) -> tuple[AlgebraWork, Sketch]:
    rows, steps = carried.fibers(stage.carried.rows), carried.count
    terms = steps * float(np.mean(carried.meets(operand, carried.indices, stage.view.rows)))
    width = operand.fibers(stage.view.columns)
    count = occupied(rows=rows, width=width, steps=steps, terms=terms)
    if not stage.looks_up and not set(stage.carried.columns) <= set(stage.carried.rows):
        count = carried.results(operand, stage.carried.rows, stage.view.columns, terms) or count
    result = product_sketch([carried, operand], stage.result.indices, terms, count)
    if set(stage.carried.rows) <= operand.indices:  # Each of the operand's rows is a fiber too.
        rows = max(rows, operand.fibers(stage.carried.rows))
    work = AlgebraWork(
        fibers=rows,
        steps=steps,
        step_bytes=_entry_bytes(carried),
        fiber_steps=carried.lengths(stage.carried.rows) if stage.form == Form.ROWS else None,
        right=steps if stage.looks_up else terms,
        looks_up=stage.looks_up,
        columns=ceil(width),
        terms=terms,
        limbs=_limbs(carried.peak, config, every=stage.form == Form.ROWS),
        results=result.count,
    )
    return work, result


def _intersection(
    stage: Stage, left: Sketch, right: Sketch, mask: Sketch | None, config: Config
) -> tuple[AlgebraWork, Sketch]:
    points, along = stage.steps or "", stage.view.columns
    lister = mask or (left if set(points) <= left.indices else right)
    mine = lister.meets(left, points, stage.carried.rows)
    theirs = lister.meets(right, points, stage.view.rows)
    listed, width = lister.fibers(points), max(left.fibers(along), right.fibers(along))
    if mask is None:
        shared = left.indices & right.indices
        terms = left.count * float(np.mean(left.meets(right, left.indices, shared)))
    else:
        matches = mask.matches(left, right, along, listed * float(np.mean(mine + theirs)))
        terms = listed * (matches or float(np.mean(mine * theirs)) / width)
    count = occupied(
        rows=lister.fibers(set(stage.result.indices) & set(points)),
        width=width if stage.target == Target.MATCH else 1,
        steps=listed,
        terms=terms,
    )
    factors = [left, right, *([mask] if mask else [])]
    result = product_sketch(factors, stage.result.indices, terms, count)

    def total(lengths: np.ndarray) -> float:
        """A fused job has no step for a pair of which one fiber is empty."""
        runs = 1 if stage.form is None else (mine > 0) & (theirs > 0)
        return listed * float(np.mean(lengths * runs))

    steps, fetched = total(np.ones(1)), total(mine)
    first = left.peak * (mask.peak if mask else 1)
    by_fiber = stage.result.columns if stage.target == Target.FIBER else stage.result.rows
    if stage.form == Form.BUCKETS:
        fetched = total(np.minimum(mine, theirs))
    elif stage.form == Form.ROWS:
        fetched = min(steps, lister.fibers(_held_for(stage)))
        first = left.peak * right.peak * width**0.5
    work = AlgebraWork(
        fibers=lister.fibers(by_fiber),
        steps=steps,
        step_bytes=NARROW_ENTRY.itemsize if stage.form is None else STEP_ENTRY.itemsize,
        left=fetched,
        left_bytes=_entry_bytes(left),
        right=total(theirs) if mask or stage.form else max(total(theirs), right.count),
        columns=ceil(width),
        terms=terms,
        limbs=_limbs(first, config),
        results=result.count,
    )
    return work, result


def _held_for(stage: Stage) -> str:
    """The indices of which a change makes a fused job fetch its left row again."""
    order = stage.result.rows + stage.result.columns * (stage.target == Target.STEP)
    order = "".join(dict.fromkeys(order + stage.carried.rows))
    return order[: max(map(order.index, stage.carried.rows), default=-1) + 1]


def _suits_rows(
    stage: Stage, config: Config, carried: Sketch, operand: Sketch, mask: Sketch | None
) -> bool:
    stored = [(operand, stage.view)] + [(carried, stage.carried)] * (stage.steps is not None)
    width = max(tensor.fibers(view.columns) for tensor, view in stored)
    for tensor, view in stored:
        rows = max(tensor.fibers(view.rows), mask.fibers(view.rows) / 4 if mask else 0)
        if tensor.count < _LEAST_FILL[stage.masked] * rows * width:
            return False
    if stage.steps is None:
        return _limbs(carried.peak, config, every=True) <= most_limbs(config)
    return not mask or stage.target != Target.MATCH or mask.peak <= 1 << config.act_bits - 1


def _tile(work: AlgebraWork, tiles: int) -> AlgebraWork:
    """One of the tiles that share out the columns. Each takes the steps that reach it."""
    reach = 1 if work.form == Form.ROWS else min(1, work.right / max(1, work.steps) / tiles)
    return replace(
        work,
        steps=work.steps * reach,
        left=work.left and work.left / (1 if work.form == Form.ROWS else tiles),
        right=work.right / tiles,
        columns=ceil(work.columns / tiles),
        terms=work.terms / tiles,
        results=work.results / tiles,
    )


def _limbs(peak: float, config: Config, every: bool = False) -> int:
    """The limbs of a typical factor, which is a quarter of the largest, or of ``every`` factor."""
    return ceil(max(1, log2(max(1, peak)) + (1 if every else -1)) / config.act_bits)


def _entry_bytes(tensor: Sketch) -> int:
    return entry_type(tensor.peak >= 1 << 31).itemsize
