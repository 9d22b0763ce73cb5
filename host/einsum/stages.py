"""The jobs that can multiply tensors with given indices.

The host can lay a tensor out in any view, but a result stays in the view that its job wrote. So
the first job of a chain has more choices than those that follow it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...spec.algebra import Target
from ...spec.config import Config
from ...spec.fused import Form
from ...spec.memory import REFERENCE, Memory
from .space import Space, View


@dataclass(frozen=True)
class Hardware:
    """What a plan is made for."""

    config: Config
    memory: Memory = REFERENCE
    fuses: bool = True
    """Whether the engine has the fused job. Verilog from the first release lacks it."""


@dataclass(frozen=True)
class Stage:
    """One job: the running product, seen as ``carried``, times an operand, seen as ``view``."""

    carried: View
    view: View
    result: View
    target: Target
    scatter: bool = False
    steps: str | None = None
    """The indices whose points each pair a fiber of the product with one of the operand. With
    None, the running product leads, and each of its entries scales a fiber of the operand."""
    masked: bool = False
    """A third operand has the indices ``steps``. Its non-zeros are the steps, and scale them."""
    form: Form | None = None
    """That of a fused job. None stands for the algebra job."""

    @property
    def operands(self) -> int:
        """How many the job brings in."""
        return 1 + self.masked

    @property
    def looks_up(self) -> bool:
        """Whether each fiber of the operand is one entry."""
        return self.steps is None and not self.view.columns

    def __str__(self) -> str:
        if self.looks_up:
            return "look up"
        if self.steps is None:
            return "scale dense rows" if self.form == Form.ROWS else "scale fibers"
        ways = {Form.ROWS: "multiply dense rows", Form.BUCKETS: "intersect, skipping"}
        return "fused: " * self.masked + ways.get(self.form or Form.FIBERS, "intersect")


class Stages:
    """Lists the choices. ``needed`` has the indices of the output and of the operands to come."""

    def __init__(self, space: Space, fuses: bool) -> None:
        self._space, self._group, self._fuses = space, space.group, fuses

    def opening(self, mine: set[str], theirs: set[str], needed: set[str]) -> Iterator[Stage]:
        """For two tensors that the host holds."""
        group, summed = self._group, mine & theirs - needed
        if mine != theirs or not mine:
            yield from self._scalings(View(group(mine & needed), group(mine & theirs)), theirs)
        else:
            longest = self._space.flat(group(summed or mine)).columns
            for along in dict.fromkeys([longest, *("" if summed else group(mine))]):
                carried = View(group(mine - set(along)), along)
                yield from self._intersections(carried, theirs, needed)
        if mine and mine <= theirs and (summed or mine == theirs):
            along = summed or mine
            stages = self._joins(mine, theirs, theirs - along, along, needed)
            yield from (stage for stage in stages if stage.form != Form.FIBERS)

    def following(self, carried: View, theirs: set[str], needed: set[str]) -> Iterator[Stage]:
        """For the result of the job before, and a tensor that the host holds."""
        rows, columns = set(carried.rows), set(carried.columns)
        if theirs & (rows | columns) == columns and rows <= needed:
            if not columns & needed:
                yield from self._scalings(carried, theirs)
            elif theirs == columns <= needed:
                yield Stage(carried, View(carried.columns, ""), carried, Target.STEP)
        if columns <= theirs <= rows | columns:
            yield from self._intersections(carried, theirs, needed)

    def masked(
        self, left: set[str], right: set[str], mask: set[str], needed: set[str]
    ) -> Iterator[Stage]:
        """For three tensors that the host holds, if each point of ``mask`` names two fibers."""
        along = left & right - mask
        if along and mask and (left | right) - along <= mask:
            for stage in self._joins(left, right, mask, along, needed):
                yield replace(stage, masked=True)

    def _scalings(self, carried: View, theirs: set[str]) -> Iterator[Stage]:
        """Gustavson's product, or with no new index, a dot product of each fiber by look-ups."""
        new = self._group(theirs - set(carried.columns))
        view, result = View(carried.columns, new), View(carried.rows, new)
        if not new:
            yield Stage(carried, view, View("", carried.rows), Target.FIBER)
        scatter = bool(new) and not set(carried.columns) <= set(carried.rows)
        yield Stage(carried, view, result, Target.MATCH, scatter)
        if new and self._fuses:
            yield Stage(carried, view, result, Target.MATCH, form=Form.ROWS)

    def _intersections(self, carried: View, theirs: set[str], needed: set[str]) -> Iterator[Stage]:
        """Each fiber of the running product meets the operand's fiber that lines up with it."""
        rows, columns = set(carried.rows), set(carried.columns)
        view, kept = View(self._group(rows & theirs), carried.columns), self._group(rows & needed)
        if columns <= needed:
            result, scatter = View(kept, carried.columns), bool(columns) and not rows <= needed
            yield Stage(carried, view, result, Target.MATCH, scatter, steps=carried.rows)
        elif columns & needed <= rows:
            yield Stage(carried, view, View("", kept), Target.FIBER, steps=carried.rows)

    def _joins(
        self, left: set[str], right: set[str], steps: set[str], along: set[str], needed: set[str]
    ) -> Iterator[Stage]:
        """Fused jobs in which each point of ``steps`` meets two fibers that run ``along``."""
        if not self._fuses:
            return
        group, kept = self._group, steps & needed
        views = View(group(left - along), group(along)), View(group(right - along), group(along))
        for form in Form:
            if along <= needed:
                scatter = form != Form.ROWS and kept != steps
                result = View(group(kept), group(along))
                yield Stage(*views, result, Target.MATCH, scatter, group(steps), form=form)
            elif not along & needed:
                for columns in dict.fromkeys([group(kept), *group(kept)]):
                    result = View(group(kept - set(columns)), columns)
                    yield Stage(*views, result, Target.STEP, steps=group(steps), form=form)
