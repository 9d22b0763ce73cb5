"""Chooses the grades of any number of matrices, with one price for a bit.

An error ``e`` in a matrix's outputs adds about ``sum(fisher * e**2) / 2`` to the KL divergence from
the dense model, where ``fisher`` is each output's mean squared gradient. An activation's part of
that is its squared score times a number that depends only on the grade. It reads a plane when the
divergence that the plane removes is worth the plane's bits.
"""

from dataclasses import replace

import numpy as np

from ...base.errors import InputError
from ...spec.graded import PLANE_BITS, PLANES, Fixed, Ranks
from ...spec.keep import Dense, Share, Threshold, TopN
from .graded_method import threshold_floors
from .grades import Budget, Grades, Levels, Part, plane_bits
from .plan import AbsoluteShare, Method, Plan, Rule
from .survey import EDGES, Survey, survey

LEAST_SHIFT_TOKENS = 32
"""The median of fewer tokens holds much of each token itself."""
THRESHOLD_ROUNDS = 3
"""``threshold:T`` counts a token's steps, which a ladder can widen, so the two are set in turn."""


def block_size(keep: Rule, m: int) -> int:
    """Ranks share the block of an n:m rule. Otherwise they take the build's ``m``."""
    return keep.m if isinstance(keep, TopN) else m


class Bidder:
    """One matrix: the grades that it takes at any price. ``counts`` are from its survey."""

    def __init__(
        self, found: Survey, counts: np.ndarray, budget: Budget, keep: Rule, first_share: float
    ) -> None:
        """``first_share`` of the tokens begin a sequence and read every plane."""
        self._found, self._budget, self._keep = found, budget, keep
        self._first_share = 0.0 if budget.by == "fixed" else first_share
        shares, self._cut = counts / counts.sum(), 0.0
        if isinstance(keep, TopN):
            shares[keep.n :] = 0
        self._above = np.pad(shares[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
        """``[m, edges]``: the share of all activations that has this rank and passes this edge."""
        self._passing = self._above.sum(axis=0)
        self._highest = 2 * float(EDGES[np.flatnonzero(counts.sum(axis=0))[-1] + 1])
        if isinstance(keep, Share):
            self._cut = float(np.interp(-keep.percent / 100, -self._passing, EDGES))
            self._keep = AbsoluteShare(keep.percent, self._cut * found.unit)
        elif isinstance(keep, Threshold):  # what it prunes was counted in the lowest bin
            self._cut = float(EDGES[1])
        self._ranks = np.array([np.interp(self._cut, EDGES, row) for row in self._above])
        shares[:, EDGES[1:] <= self._cut] = 0
        squares = shares @ (EDGES[1:] * EDGES[:-1]) / np.maximum(shares.sum(axis=1), 1e-30)
        self._rank_squares = np.minimum.accumulate(squares)
        self._worths = [
            _worths(errors * found.unit**2, plane_bits(size))
            for errors, size in zip(found.errors, found.sizes, strict=True)
        ]
        self.size = sum(found.sizes) * len(found.factor)

    def parts(self, price: float) -> tuple[Part, ...]:
        pairs = zip(self._found.sizes, self._worths, strict=True)
        return tuple(self._part(size, price / worths) for size, worths in pairs)

    def bits(self, price: float) -> float:
        """In all, for the mean token."""
        usual = sum(part.bits * part.outputs for part in self.parts(price))
        whole = self._ranks.sum() * sum(plane_bits(size).sum() for size in self._found.sizes)
        return float(usual + self._first_share * (whole - usual)) * len(self._found.factor)

    def plan(self, price: float) -> Plan:
        found = self._found
        in_blocks = self._budget.by == "rank" or isinstance(self._keep, TopN)
        order = found.order if in_blocks else None
        shift = None if found.shift is None else "s-pts"
        return Plan(
            keep=self._keep,
            method=Method(score="fisher", shift=shift, permute=order is not None),
            order=order,
            factor=found.factor,
            shift=found.shift,
            grades=Grades(self.parts(price), found.row_scale, self._first_share > 0),
        )

    def _part(self, outputs: int, squares: np.ndarray) -> Part:
        """``squares`` are the squared scores from which each plane pays."""
        if self._budget.by == "fixed":
            return fixed_part(outputs, self._budget, float(self._ranks.sum()))
        if self._budget.by == "rank":
            counts = (self._rank_squares > squares[:, None]).sum(axis=1).tolist()
            shares = tuple(float(self._ranks[:count].sum()) for count in counts)
            return Part(outputs, Ranks(tuple(counts), len(self._ranks)), shares)
        levels = np.sqrt(squares).clip(float(EDGES[1]), self._highest)
        passing = np.interp(np.maximum(levels, self._cut), EDGES, self._passing)
        ladder = Levels(tuple((levels * self._found.unit).tolist()))
        return Part(outputs, ladder, tuple(passing.tolist()))


def _worths(errors: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """The error that each plane removes for a bit. One that pays less than the next joins it."""
    spent = np.append(0, bits.cumsum())

    def slope(low: int, high: int) -> float:
        return (errors[low] - errors[high]) / (spent[high] - spent[low])

    worths = [
        min(
            max(slope(low, high) for high in range(plane + 1, PLANES + 1))
            for low in range(plane + 1)
        )
        for plane in range(PLANES)
    ]
    return np.maximum(worths, 1e-100)


def fixed_part(outputs: int, budget: Budget, density: float) -> Part:
    planes = int(budget.bits) // PLANE_BITS
    shares = tuple(density * (plane < planes) for plane in range(PLANES))
    return Part(outputs, Fixed(int(budget.bits)), shares)


def spend(bidders: list[Bidder], budget: Budget, keep: Rule, spare: float = 0.0) -> list[Plan]:
    """The plans at the lowest price that keeps the matrices within ``budget`` together.

    The share ``spare`` of the budget is left unspent.
    """
    size = sum(bidder.size for bidder in bidders)

    def bits(exponent: float) -> float:
        return sum(bidder.bits(10.0**exponent) for bidder in bidders) / size

    low, high, aim = -150.0, 150.0, budget.bits * (1 - spare)
    if budget.by != "fixed":
        if (least := bits(high)) > budget.bits:
            raise InputError(
                f"--bits {budget.bits:g}: the first token of each text window reads every plane, "
                f"which is {least:.2f} bits on average already; use longer windows or more bits"
            )
        if keep != Dense() and (most := bits(low)) < 0.98 * budget.bits:
            raise InputError(
                f"--bits {budget.bits:g}: what --keep {keep} leaves can read only {most:.2f} bits"
            )
        while high - low > 1e-5:
            middle = (low + high) / 2
            low, high = (middle, high) if bits(middle) > aim else (low, middle)
    return [bidder.plan(10.0**high) for bidder in bidders]


def check_graded_keep(keep: Rule) -> None:
    if not isinstance(keep, Dense | TopN | Threshold | Share | AbsoluteShare):
        raise InputError(
            f"--keep {keep}: graded weights take dense, n:m, threshold:T or a share, such as 50%"
        )


def grade_layer(
    x: np.ndarray, w: np.ndarray, budget: Budget, keep: Rule, m: int, act_bits: int = 16
) -> Plan:
    """The plan that gives ``x @ w.T`` its least squared error on a build of ``m`` and ``act_bits``.

    The channels keep their order, and no token counts as the first of a sequence.
    """
    check_graded_keep(keep)
    shift = np.median(x, axis=0) if len(x) >= LEAST_SHIFT_TOKENS else None
    found = survey(w, np.ones(len(w)), x, shift, sizes=[len(w)], m=None)
    plan = Plan(keep=keep, shift=shift)
    for _ in range(pricing_rounds(keep)):
        counts = found.count(x, block_size(keep, m), threshold_floors(x, plan, act_bits))
        [plan] = spend([Bidder(found, counts, budget, keep, first_share=0)], budget, keep)
    return plan


def pricing_rounds(keep: Rule) -> int:
    return THRESHOLD_ROUNDS if isinstance(keep, Threshold) else 1


def fixed_plan(outputs: int, budget: Budget, keep: Dense | TopN | Threshold) -> Plan:
    """A fixed grade with no calibration."""
    plan = Plan(keep=keep)
    density = plan.density((outputs, 1), decoding=False, measured=1.0)
    return replace(plan, grades=Grades((fixed_part(outputs, budget, density),)))
