"""The leaders that pair fibers, and the forms in which a fused job takes its operands."""

from dataclasses import replace

import numpy as np

from ...golden.formats.entries import Entries
from ...golden.formats.fused import bucket
from ...spec.algebra import Target
from ...spec.config import ceil_div
from ...spec.fused import MAX_COLUMNS, Form
from .instructions import Matrix, Storage
from .space import Source, Space
from .stages import Stage

_MOST_CROWDING = 2
"""What columns at random give. Those that lie a power of two apart, as in a grid, give more."""


def pairs(shape: tuple[int, int], fiber: np.ndarray, right: np.ndarray, left: np.ndarray) -> Matrix:
    """The leader of an algebra job that merges. Its values are numbers of fibers, so zeros stay."""
    order = np.lexsort((right, fiber))
    return Matrix.of(Entries(shape, np.stack([fiber, right])[:, order], left[order]))


def merging_leader(stage: Stage, space: Space) -> Matrix:
    """For an algebra job: a step for each fiber of the running product."""
    numbers = space.numbers(stage.carried.rows)
    points = space.points(stage.carried.rows, numbers)
    rows = stage.result.columns if stage.target == Target.FIBER else stage.result.rows
    fiber, right = (space.number(group, points, len(numbers)) for group in (rows, stage.view.rows))
    return pairs((space.count(rows), space.count(stage.view.rows)), fiber, right, numbers)


def listed_steps(
    stage: Stage, space: Space, left: Matrix, right: Matrix, mask: Source | None
) -> Entries:
    """For a fused job: the fiber, coordinate, left and right of each step, and its factor."""
    if mask is None:
        numbers = space.numbers(stage.steps or "")
        points, factors = space.points(stage.steps or "", numbers), np.ones(len(numbers), np.int64)
    else:
        points, factors = mask.points, mask.entries.values
    coordinates = stage.result.columns if stage.target == Target.STEP else ""
    groups = stage.result.rows, coordinates, stage.carried.rows, stage.view.rows
    steps = np.stack([space.number(group, points, len(factors)) for group in groups])
    useful = (left.lengths[steps[2]] > 0) & (right.lengths[steps[3]] > 0)
    return Entries.collect([*map(space.count, groups)], steps[:, useful], factors[useful])


def in_form(stage: Stage, steps: Entries, left: Matrix, right: Matrix) -> list[Matrix]:
    """The leader, left and right as the job of ``stage`` reads them."""
    assert left.contents is not None and right.contents is not None
    if stage.form == Form.BUCKETS:
        factors = left.contents, right.contents
        if stage.target == Target.STEP and max(map(_crowding, factors)) > _MOST_CROWDING:
            factors = map(_shuffled, factors)
        steps, left, right = _in_buckets(steps, *factors)
    elif stage.form == Form.ROWS:
        factors = left.contents, right.contents
        if stage.target == Target.STEP and right.width > MAX_COLUMNS:
            steps, *factors = _in_pieces(steps, *factors)
        left, right = (Matrix.of(factor, Storage.ROWS) for factor in factors)
    return [Matrix.of(steps, Storage.STEPS), left, right]


def _in_buckets(steps: Entries, left: Entries, right: Entries) -> tuple[Entries, Matrix, Matrix]:
    """Each step walks its shorter fiber, whichever operand has it, and skips in the longer."""
    first = left.shape[0]
    both = Entries(
        (first + right.shape[0], left.shape[1]),
        np.hstack([left.coordinates, right.coordinates + np.array([[first], [0]])]),
        np.concatenate([left.values, right.values]),
    )
    lengths = np.bincount(both.coordinates[0], minlength=both.shape[0])
    mine, theirs = steps.coordinates[2], steps.coordinates[3] + first
    short, long = np.where(lengths[mine] <= lengths[theirs], [mine, theirs], [theirs, mine])
    buckets, names = bucket(both.where(np.isin(both.coordinates[0], long)))
    walked = both.where(np.isin(both.coordinates[0], short))
    listed = np.vstack([steps.coordinates[:2], short, names[long]])
    shape = *steps.shape[:2], walked.shape[0], buckets.shape[0]
    return replace(steps, shape=shape, coordinates=listed), Matrix.of(walked), Matrix.of(buckets)


def _crowding(matrix: Entries) -> float:
    """The entries in a bucket, as an entry of it sees them."""
    lengths = np.bincount(bucket(matrix)[0].coordinates[0])
    return float(lengths @ lengths) / max(1, len(matrix.values))


def _shuffled(matrix: Entries) -> Entries:
    """With its columns in an order that depends on their count alone. A dot product is the same."""
    fiber, column = matrix.coordinates
    places = np.random.default_rng(0).permutation(matrix.shape[1])
    return Entries.collect(matrix.shape, [fiber, places[column]], matrix.values)


def _in_pieces(steps: Entries, *factors: Entries) -> tuple[Entries, ...]:
    """Cuts rows that are too long for the chip. A step becomes one for each piece of its rows."""
    count = ceil_div(factors[0].shape[1], MAX_COLUMNS)
    width = ceil_div(factors[0].shape[1], count)

    def cut(factor: Entries) -> Entries:
        piece, column = np.divmod(factor.coordinates[1], width)
        coordinates = np.stack([factor.coordinates[0] * count + piece, column])
        return Entries((factor.shape[0] * count, width), coordinates, factor.values)

    listed = np.repeat(steps.coordinates, count, axis=1)
    listed[2:] = listed[2:] * count + np.tile(np.arange(count), len(steps.values))
    shape = *steps.shape[:2], *(size * count for size in steps.shape[2:])
    return Entries.collect(shape, listed, np.repeat(steps.values, count)), *map(cut, factors)
