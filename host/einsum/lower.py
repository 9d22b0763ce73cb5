"""Turns stages into instructions, and bounds the size and the values of each result.

The bounds come from lengths of fibers and the largest magnitudes alone. They choose the room for
a result and the width of its values, and they show that no sum can overflow.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ...base.errors import InputError
from ...golden.formats.entries import run_starts
from ...spec.algebra import FACTOR_BITS, POSITION_BITS, Combine, Target, workspace_cells
from ...spec.config import Config
from ...spec.fused import Form, most_columns, most_limbs
from . import joins
from .instructions import Instruction, Matrix, Storage
from .space import Source, Space, View
from .stages import Stage


class Breaks(Exception):
    """A chain cannot go on after its first ``stages``: a value or an intermediate is too large."""

    def __init__(self, stages: int) -> None:
        self.stages = stages


class TooWide(Breaks):
    """The last of ``stages`` has more points of ``columns`` than the ``limit`` that lanes hold."""

    def __init__(self, stages: int, columns: str, limit: int) -> None:
        super().__init__(stages)
        self.columns, self.limit = columns, limit


class Lowering:
    def __init__(self, space: Space, config: Config) -> None:
        self._space, self._config = space, config
        self._instructions: list[Instruction] = []
        self._done = 0  # stages of the current product

    def operand(self, source: Source, view: View, storage: Storage = Storage.FIBERS) -> Matrix:
        return Matrix.of(self._space.matrix(source, view), storage)

    def product(self, factors: Sequence[Source], stages: Sequence[Stage]) -> Matrix:
        """``factors`` are in the order in which ``stages`` take them."""
        waiting = iter(factors)
        carried = self.operand(next(waiting), stages[0].carried)
        for self._done, stage in enumerate(stages):
            if stage.steps is None:
                carried = self._scale(stage, carried, next(waiting))
            else:
                right = self.operand(next(waiting), stage.view)
                mask = next(waiting) if stage.masked else None
                carried = self._intersect(stage, carried, right, mask)
        return carried

    def add(self, left: Matrix, right: Matrix, combine: Combine = Combine.ADD) -> Matrix:
        fiber = np.arange(len(left.lengths))
        peak = left.peak + right.peak
        result = Matrix(
            left.width, np.minimum(left.lengths + right.lengths, left.width), -peak, peak
        )
        leader = joins.pairs((len(fiber), len(fiber)), fiber, fiber, fiber)
        return self._emit(Instruction(combine, Target.MATCH, leader, left, right, result))

    def finish(self) -> list[Instruction]:
        """The chain. No job reads its last result, so dense rows need no coordinates there."""
        *others, last = self._instructions
        rows = replace(last.result, storage=Storage.ROWS)
        if last.form == Form.ROWS and last.target == Target.MATCH and rows.fits:
            last = replace(last, result=rows)
        return [*others, last]

    def _scale(self, stage: Stage, leader: Matrix, operand: Source) -> Matrix:
        storage = Storage.ROWS if stage.form == Form.ROWS else Storage.FIBERS
        right = self.operand(operand, stage.view, Storage.LOOKUPS if stage.looks_up else storage)
        jobs = []
        for part in self._split(stage, leader, leader.peak, right):
            if part.contents is None:
                by_fiber = part.lengths * int(right.lengths.max())
            else:
                fiber, coordinate = part.contents.coordinates
                by_fiber = _totals(fiber, right.lengths[coordinate], len(part.lengths))
            result = self._result(stage, part, by_fiber, part.peak * right.peak, 1)
            jobs.append(Instruction(Combine.SCALE, stage.target, part, None, right, result))
        return self._run(stage, jobs, leader.lowest, leader.highest)

    def _intersect(self, stage: Stage, left: Matrix, right: Matrix, mask: Source | None) -> Matrix:
        if stage.form is None:
            leader, scale = joins.merging_leader(stage, self._space), 1
        else:
            steps = joins.listed_steps(stage, self._space, left, right, mask)
            leader, left, right = joins.in_form(stage, steps, left, right)
            scale = leader.peak
        first, jobs = scale * left.peak, []
        for part in self._split(stage, leader, first, right):
            fiber, matches, most = _matches(stage, part, left, right)
            by_fiber = _totals(fiber, matches, len(part.lengths))
            result = self._result(stage, part, by_fiber, first * right.peak, most)
            jobs.append(Instruction(Combine.INTERSECT, stage.target, part, left, right, result))
        lowest, highest = (left.lowest, left.highest) if mask is None else (-first, first)
        return self._run(stage, jobs, lowest, highest)

    def _split(self, stage: Stage, leader: Matrix, first: int, right: Matrix) -> list[Matrix]:
        """Leaders that add up to ``leader``, whose fibers are too short to overflow a lane's sum.

        ``first`` bounds the first factor.
        """
        config = self._config
        if not _sums_in_lanes(stage):
            return [leader]
        product = max(1, min(first, 1 << config.act_bits - 1) * right.peak)
        limit = ((1 << config.accumulator_bits - 1) - 1) // product
        if stage.form == Form.ROWS and stage.steps is not None:
            limit = config.max_inputs
        if leader.lengths.max() <= limit:
            return [leader]
        if leader.contents is None:
            raise Breaks(self._done)
        fiber = leader.contents.coordinates[0]
        part = (np.arange(len(fiber)) - np.searchsorted(fiber, fiber)) // limit
        return [
            Matrix.of(leader.contents.where(part == index), leader.storage)
            for index in range(part.max() + 1)
        ]

    def _result(
        self, stage: Stage, leader: Matrix, terms: np.ndarray, term_peak: int, at_a_step: int
    ) -> Matrix:
        """``terms`` bounds those of each fiber of the leader, and ``at_a_step`` those that the
        steps with one coordinate give."""
        width = self._space.count(stage.result.columns)
        lengths, terms_in_a_sum = {
            Target.MATCH: (np.minimum(terms, width), leader.lengths.max()),
            Target.STEP: (np.minimum(leader.lengths, width), at_a_step),
            Target.FIBER: (np.array([np.count_nonzero(terms)]), terms.max()),
        }[stage.target]
        peak = term_peak * int(terms_in_a_sum)
        return Matrix(width, lengths, -peak, peak)

    def _run(self, stage: Stage, jobs: list[Instruction], lowest: int, highest: int) -> Matrix:
        """Emits the parts of a stage and adds them. Its first factor has the range given."""
        config, limbs = self._config, self._limbs(lowest, highest)
        settings, limit = {"form": stage.form, "scatter": stage.scatter}, 0
        if stage.scatter:
            settings["limb_bits"] = (limbs - 1).bit_length()
            limit = workspace_cells(config) >> settings["limb_bits"]
        elif _sums_in_lanes(stage) and stage.steps is None:
            if limbs > most_limbs(config):
                raise Breaks(self._done)
            settings["limbs"], limit = limbs, most_columns(config, limbs)
        elif _sums_in_lanes(stage):
            limit = most_columns(config, 2)
        if _sums_in_lanes(stage) and jobs[0].result.width > limit:
            raise TooWide(self._done + 1, stage.result.columns, limit)
        return reduce(self.add, (self._emit(replace(job, **settings)) for job in jobs))

    def _limbs(self, lowest: int, highest: int) -> int:
        """Signed digits that hold any value of a factor."""
        bits = self._config.act_bits
        half, ones = 1 << bits - 1, 0
        for count in range(1, FACTOR_BITS // bits + 1):
            ones = ones << bits | 1
            if -half * ones <= lowest and highest <= (half - 1) * ones:
                return count
        raise Breaks(self._done)

    def _emit(self, instruction: Instruction) -> Matrix:
        large = [matrix for matrix in instruction.matrices.values() if not matrix.fits]
        if large and not self._done:
            check_entries(max(large[0].capacity, len(large[0].lengths)))
        if large or instruction.result.peak >= 1 << 63:
            raise Breaks(self._done)
        self._instructions.append(instruction)
        return instruction.result


def check_entries(count: int) -> None:
    if count >= 1 << POSITION_BITS:
        raise InputError(
            f"a tensor of this expression may hold {count:,} entries, "
            f"and the limit is {(1 << POSITION_BITS) - 1:,}"
        )


def _sums_in_lanes(stage: Stage) -> bool:
    return stage.scatter or (stage.form == Form.ROWS and stage.target == Target.MATCH)


def _matches(
    stage: Stage, leader: Matrix, left: Matrix, right: Matrix
) -> tuple[np.ndarray, np.ndarray, int]:
    """Each step's fiber and most matches, and the most matches at one coordinate of a fiber."""
    assert leader.contents is not None
    coordinates = leader.contents.coordinates
    mine, theirs = (
        coordinates[2:] if stage.form is not None else (leader.contents.values, coordinates[1])
    )
    matches = left.lengths[mine]
    if stage.form != Form.BUCKETS:
        matches = np.minimum(matches, right.lengths[theirs])
    place = np.cumsum(run_starts(coordinates[:2])) - 1
    return coordinates[0], matches, int(_totals(place, matches, 1).max())


def _totals(groups: np.ndarray, counts: np.ndarray, least: int) -> np.ndarray:
    return np.bincount(groups, counts, least).astype(np.int64)
