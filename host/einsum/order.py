"""Chooses the order of a product's operands, and the kind of job for each step.

A *move* multiplies two tensors, or three in a fused job. The search makes every move from each of
the cheapest few partial plans, so its time grows with a small power of the operands. Libraries
that order contractions price them by shapes alone, and so cannot tell a sparse operand from a
dense one.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations
from math import ceil, log2

from ...base.errors import InputError
from ...spec.algebra import Target
from .costs import estimate
from .sketch import Sketch
from .space import Source, Space, View
from .stages import Hardware, Stage, Stages

_EFFORT = 200
"""The partial plans that are kept, times the square of the operands."""

# The choice adds these to the engine's cycles. They weigh it, and no estimate includes them.
_HOST_CYCLES, _HOST_CYCLES_AN_ENTRY = 500, 4
"""For a result that the host reads back and lays out again."""
_FORM_CYCLES = 200
"""For buckets or dense rows, which take more memory than fibers."""
_SAMPLED_SHARE = 0.4
"""Of the cycles of a sampled product, since its other plans store sums that the mask discards."""

_MOST_ROUNDED, _MOST_RUNS = 3, 64
"""A chain runs once for each choice of its operands' digits, so it takes few that have several."""


@dataclass(frozen=True)
class Chain:
    """Jobs that run with no step of the host between them."""

    members: tuple[int, ...]
    """The places of its operands in the product, in the order in which its jobs take them."""
    stages: tuple[Stage, ...] = ()
    cycles: tuple[float, ...] = ()
    """An estimate for each stage."""
    entries: float = 0
    """An estimate of the result's non-zeros."""

    def first(self, count: int) -> "Chain":
        members = 1 + sum(stage.operands for stage in self.stages[:count])
        return Chain(self.members[:members], self.stages[:count], self.cycles[:count])


@dataclass(frozen=True, eq=False)
class Plan:
    """A way to multiply some of the operands."""

    operands: frozenset[int]
    result: Sketch
    chain: Chain
    """The one that writes the result. An operand has one with no stages."""
    opening: Chain | None = None
    """The chain to run first, if the host must step in before ``chain``."""
    cost: float = 0
    runs: int = 1
    """Of ``chain``: the product of its operands' counts of digits."""
    rounded: int = 0
    """Operands of ``chain`` that are not whole numbers."""

    @property
    def view(self) -> View | None:
        return self.chain.stages[-1].result if self.chain.stages else None

    @property
    def host_cost(self) -> float:
        return _HOST_CYCLES + _HOST_CYCLES_AN_ENTRY * self.result.count


_State = tuple[Plan, ...]


def plans(factors: Sequence[Source], output: str, space: Space, hardware: Hardware) -> list[Plan]:
    """The best plan for each view that the product can end in, the cheapest first.

    Each index of ``factors`` is in the output or in a second factor.
    """
    moves, count = _Moves(factors, output, space, hardware), len(factors)
    width = max(2, _EFFORT // count**2)
    reached: dict[int, list[tuple[float, _State, _State, Plan]]] = {n: [] for n in range(count)}
    states = [moves.operands]
    for left in range(count - 1, 0, -1):
        for state in states:
            rank = sum(map(_rank, state))
            for used, plan in moves.all(state):
                after = rank - sum(map(_rank, used)) + _rank(plan)
                reached[len(state) - len(used) + 1].append((after, state, used, plan))
        distinct: dict[frozenset, _State] = {}
        for _, state, used, plan in heapq.nsmallest(8 * width, reached.pop(left), lambda r: r[0]):
            after = (*(other for other in state if other not in used), plan)
            distinct.setdefault(frozenset((p.operands, p.view) for p in after), after)
        states = list(distinct.values())[: max(width, 8 * (left == 1))]
    if not states:
        raise InputError("every order of this product has an intermediate shape that passes 2^63")
    return sorted((plan for [plan] in states), key=lambda plan: plan.cost)


def _rank(plan: Plan) -> float:
    """A later job must at least read an intermediate result."""
    return plan.cost + (plan.result.count if plan.chain.stages else 0)


class _Moves:
    def __init__(
        self, factors: Sequence[Source], output: str, space: Space, hardware: Hardware
    ) -> None:
        self._output, self._space, self._hardware = output, space, hardware
        self._stages = Stages(space, hardware.fuses)
        self._exact = all(factor.whole for factor in factors)
        self._owners = {
            index: {place for place, factor in enumerate(factors) if index in factor.indices}
            for index in space.sizes
        }
        self._pair, self._triple = cache(self._pair), cache(self._triple)
        self._held = cache(self._held)
        self.operands = tuple(map(self._operand, range(len(factors)), factors))

    def all(self, state: _State) -> Iterator[tuple[_State, Plan]]:
        """Each move, with the tensors that it uses up."""
        indices = {plan: plan.result.indices for plan in state}
        for left, right in permutations(state, 2):
            yield from (((left, right), plan) for plan in self._pair(left, right))
            shared = indices[left] & indices[right]
            if self._hardware.fuses and shared:
                own = indices[left] ^ indices[right]
                for mask in state:
                    fits = own <= indices[mask] and not shared <= indices[mask]
                    if fits and mask not in (left, right):
                        used = left, right, mask
                        yield from ((used, plan) for plan in self._triple(*used))

    def _pair(self, left: Plan, right: Plan) -> list[Plan]:
        mine, theirs, needed = left.result.indices, right.result.indices, self._needed(left, right)
        held = self._held(left), self._held(right)
        found = [self._run(stage, *held) for stage in self._stages.opening(mine, theirs, needed)]
        if left.view and self._may_join(left, held[1]):
            stages = self._stages.following(left.view, theirs, needed)
            found += [self._run(stage, left, held[1]) for stage in stages]
        return _cheapest(found)

    def _triple(self, *used: Plan) -> list[Plan]:
        left, right, mask = (plan.result.indices for plan in used)
        stages = self._stages.masked(left, right, mask, self._needed(*used))
        return _cheapest([self._run(stage, *map(self._held, used)) for stage in stages])

    def _run(self, stage: Stage, carried: Plan, *others: Plan) -> Plan | None:
        """``carried``, with one more job in its chain."""
        used = (carried, *others)
        if self._space.cells(stage.result.indices) >= 1 << 63:
            return None
        if not (found := estimate(stage, self._hardware, *(plan.result for plan in used))):
            return None
        runs, weight = carried.runs, found.cycles + _FORM_CYCLES * bool(stage.form)
        for other in others:
            runs *= other.runs
        if stage.masked and stage.target == Target.STEP and stage.carried.rows and stage.view.rows:
            weight *= _SAMPLED_SHARE
        cost = sum(plan.cost for plan in used) + runs * weight
        if runs > carried.runs:  # The jobs so far run more often, and their results are added.
            cost += (runs - carried.runs) * sum(carried.chain.cycles) + runs * found.result.count
        chain = Chain(
            tuple(member for plan in used for member in plan.chain.members),
            (*carried.chain.stages, stage),
            (*carried.chain.cycles, found.cycles),
            found.result.count,
        )
        operands = frozenset().union(*(plan.operands for plan in used))
        opening = next((plan.opening for plan in used if plan.opening), None)
        rounded = sum(plan.rounded for plan in used)
        return Plan(operands, found.result, chain, opening, cost, runs, rounded)

    def _needed(self, *used: Plan) -> set[str]:
        done = frozenset().union(*(plan.operands for plan in used))
        indices = (index for plan in used for index in plan.result.indices)
        return {i for i in indices if i in self._output or not self._owners[i] <= done}

    def _may_join(self, chain: Plan, operand: Plan) -> bool:
        few_runs = operand.runs == 1 or chain.runs * operand.runs <= _MOST_RUNS
        return few_runs and chain.rounded + operand.rounded <= _MOST_ROUNDED

    def _operand(self, place: int, source: Source) -> Plan:
        values = source.entries.values
        peak = max(-int(values.min(initial=0)), int(values.max(initial=0)) + 1)
        plan = Plan(frozenset([place]), Sketch.of(source, peak), Chain((place,)))
        return self._in_digits(plan, source.whole)

    def _held(self, plan: Plan) -> Plan:
        """The result of ``plan`` once the host has it."""
        if not plan.chain.stages:
            return plan
        opening, cost = plan.opening or plan.chain, plan.cost + plan.host_cost
        read_back = Plan(plan.operands, plan.result, Chain((-1,)), opening, cost)
        return self._in_digits(read_back, self._exact)

    def _in_digits(self, plan: Plan, whole: bool) -> Plan:
        bits, peak = self._hardware.config.weight_bits, plan.result.peak
        digit = replace(plan.result, peak=min(peak, 1 << bits - 1) if whole else 1 << bits - 1)
        runs = ceil((log2(max(1, peak)) + 1) / bits) if whole else 1
        return replace(plan, result=digit, runs=runs, rounded=not whole)


def _cheapest(found: Sequence[Plan | None]) -> list[Plan]:
    """The cheapest for each view."""
    best: dict[View | None, Plan] = {}
    for plan in sorted(filter(None, found), key=lambda plan: plan.cost):
        best.setdefault(plan.view, plan)
    return list(best.values())
