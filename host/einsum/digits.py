"""Makes the operands of a product into *digits*: integers as wide as a weight.

With ``a = a0 + (a1 << 16)``, the product ``a, b`` is ``a0, b`` plus ``(a1, b) << 16``. Whole
numbers take the digits that make them exact. Floats are first scaled along their indices by powers
of two, so that one digit holds most of them well, and only the rest take more.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from ...golden.quantise import largest
from .space import Source, look_up

PRECISIONS = {8: 4, 16: 11, 32: 24, 64: 53}
"""For each ``float_bits``, the significant bits of the usual float of that width."""

_FULL_SHARE, _FULL_RANGE = 0.9, 8
"""A *dense factor* has this share of its places within so many bits of their scales."""
_NONE = -(1 << 20)
"""The exponent of a zero."""


@dataclass(frozen=True)
class Rounding:
    """What became of an operand's values."""

    step: float = 1.0
    """The value of a one in the first digit, at the operand's largest entry."""
    error: float = 0.0
    """The Frobenius norm of what rounding changed, over that of the operand."""
    vanished: int = 0
    """Non-zeros that became zero."""


@dataclass(frozen=True)
class Digits:
    digits: dict[int, Source]
    """Each under its shift."""
    rounding: Rounding = field(default_factory=Rounding)
    scales: tuple[str, np.ndarray, np.ndarray] | None = None
    """A group of the output's indices, its points in use, and the exponent that each gives."""

    def exponents(self, result: Source) -> np.ndarray | int:
        """What the operand's scales add to the exponent of each entry of ``result``."""
        if self.scales is None:
            return 0
        group, keys, exponents = self.scales
        return look_up(keys, exponents, result.keys(group), 0)


def fits(source: Source, bits: int) -> bool:
    """Whether ``source`` is one digit as it stands."""
    lowest, highest = source.entries.values.min(initial=0), source.entries.values.max(initial=0)
    return source.whole and -largest(bits) - 1 <= int(lowest) and int(highest) <= largest(bits)


def whole_digits(source: Source, bits: int) -> Digits:
    """Signed digits of ``bits`` bits. Those of only zeros are left out."""
    half, rest, digits, shift = 1 << bits - 1, source.entries.values, {}, 0
    while rest.any() or not digits:
        low = rest & 2 * half - 1
        borrows = (low >= half).astype(np.int64)
        if low.any() or not rest.any():
            digits[shift] = source.holding((low - 2 * half * borrows).astype(np.int64))
        rest, shift = (rest >> bits) + borrows, shift + bits
    return Digits(digits)


def rounded_digits(
    factors: Sequence[Source], output: str, bits: int, float_bits: int
) -> list[Digits]:
    """The digits of each factor. An operand of whole numbers stays exact.

    Every other non-zero keeps ``PRECISIONS[float_bits]`` bits, with two exceptions that hold while
    a digit is as wide as ``float_bits``. A dense factor has one digit. And if the last operand
    meets only dense factors and operands that gave it their whole scales, the rounding errors of
    each sum are judged together, since its entries then show the sizes of the terms.
    """
    scaled = {
        source: _Scaled(source) for source in sorted(factors, key=lambda f: _turn(f, factors))
    }
    *others, last = turns = list(scaled.values())
    for turn, mine in enumerate(turns):
        for theirs in turns[:turn:-1]:
            mine.hand_scales_to(theirs)
        mine.keep_scales(output)
    loose, precision = float_bits <= bits, PRECISIONS[float_bits]
    dense = [own for own in turns if loose and own.is_dense_factor]
    spread = [own for own in others if not set(own.source.indices) <= set(last.source.indices)]
    for own in turns:
        if own.source.whole:
            own.demand(PRECISIONS[64])
        elif own is last and loose and all(other in dense for other in spread):
            own.demand(precision, by_sum=True, may_vanish=bool(spread))
        elif own not in dense:
            own.demand(precision)
    return [scaled[source].digits(bits) for source in factors]


def _turn(source: Source, factors: Sequence[Source]) -> tuple[bool, bool, int]:
    """Scales pass from operand to operand in this order, and the last has the fewest zeros to
    spare: first come those whose indices another has too, then the dense ones."""
    inside = any(set(source.indices) < set(other.indices) for other in factors)
    sparse = len(source) < _FULL_SHARE * prod(source.entries.shape)
    return not inside, sparse, len(source.indices)


class _Scaled:
    """An operand whose entry is ``mantissa * 2 ** exponent``, once scales are taken out of it."""

    def __init__(self, source: Source) -> None:
        self.source, self._values = source, source.entries.values.astype(np.float64)
        self._mantissas, exponents = np.frexp(self._values)
        self._given = exponents.astype(np.int64)
        self._exponents = self._given.copy()
        self._live = np.ones(len(source), bool)  # An entry that meets only zeros sets no scale.
        self._precision: int | None = None

    @property
    def is_dense_factor(self) -> bool:
        good = int(np.count_nonzero(~self._live | (self._exponents > -_FULL_RANGE)))
        return good >= _FULL_SHARE * prod(self.source.entries.shape)

    def hand_scales_to(self, other: "_Scaled") -> None:
        """Moves the largest exponent of each slice to the same slice of ``other``."""
        if group := "".join(i for i in self.source.indices if i in other.source.indices):
            keys, peaks, _ = self._take_scales(group)
            taken = look_up(keys, peaks, other.source.keys(group), _NONE)
            other._live &= taken != _NONE
            other._exponents += np.where(other._live, taken, 0)

    def keep_scales(self, output: str) -> None:
        """Takes out the scales that the result's entries will carry."""
        group = "".join(index for index in self.source.indices if index in output)
        keys, peaks, self._sum = self._take_scales(group)
        self._scales = group, keys, peaks
        self._exponents[~self._live] = 0

    def demand(self, precision: int, by_sum: bool = False, may_vanish: bool = False) -> None:
        self._precision, self._by_sum, self._may_vanish = precision, by_sum, may_vanish

    def digits(self, bits: int) -> Digits:
        """Each digit rounds what those before it left, for the entries that still need it."""
        rest, digits, shift = self._mantissas.copy(), {}, 0
        wanting, lost = np.arange(len(rest)), np.zeros(len(rest), bool)
        while len(wanting):
            top = int((np.frexp(rest[wanting])[1] + self._exponents[wanting]).max())
            shift = min(shift, top) - (bits - 1)
            places = self._exponents[wanting] - shift
            digit = np.clip(np.rint(np.ldexp(rest[wanting], places)), -largest(bits), largest(bits))
            rest[wanting] -= np.ldexp(digit, -places)
            lost[wanting[digit == 0]] |= not digits
            # The zeros at the low end of every value would only cost limbs.
            integers = digit.astype(np.int64)
            common = int(np.bitwise_or.reduce(integers))
            spare = max(0, (common & -common).bit_length() - 1)
            chosen = np.zeros(len(rest), np.int64)
            chosen[wanting] = integers >> spare
            digits[shift + spare] = self.source.holding(chosen)
            wanting = np.flatnonzero(self._wants_more(rest, lost))
        return Digits(
            digits or {0: self.source.holding(lost.astype(np.int64))},
            self._rounding(rest, bits),
            self._scales,
        )

    def _wants_more(self, rest: np.ndarray, lost: np.ndarray) -> np.ndarray:
        """``lost`` marks the entries whose first digit is zero."""
        if self._precision is None:
            return np.zeros(len(rest), bool)
        excess = np.abs(rest) - np.ldexp(np.abs(self._mantissas), -self._precision)
        if not self._by_sum:
            return (excess > 0) & (self._live | self.source.whole)
        by_sum = np.bincount(self._sum, np.ldexp(excess, self._exponents) * self._live)
        failing = (by_sum[self._sum] > 0) | (lost & (not self._may_vanish))
        return (excess > 0) & self._live & failing

    def _rounding(self, rest: np.ndarray, bits: int) -> Rounding:
        if not len(rest):
            return Rounding()
        top = int(np.abs(self._values).argmax())
        error, whole = (
            np.ldexp(v, self._given - self._given[top]) for v in (rest, self._mantissas)
        )
        step = np.ldexp(1.0, min(1023, self._given[top] - self._exponents[top] - (bits - 1)))
        return Rounding(
            1.0 if self.source.whole else float(step),
            float(np.linalg.norm(error) / np.linalg.norm(whole)),
            int(np.count_nonzero(rest == self._mantissas)),
        )

    def _take_scales(self, group: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The group's points, the largest exponent at each, and the point of each entry."""
        keys, point = np.unique(self.source.keys(group), return_inverse=True)
        peaks = np.full(len(keys), _NONE)
        np.maximum.at(peaks, point[self._live], self._exponents[self._live])
        self._exponents -= np.where(self._live, peaks[point], 0)
        return keys, peaks, point
