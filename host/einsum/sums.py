"""Adds tensors of any width or scale on the engine. The host only shifts and cuts their bits."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...base.errors import InputError
from ...golden.formats.entries import Entries, run_starts
from ...spec.algebra import VALUE_BITS
from .compiler import Product
from .space import Source, look_up, tally

Adding = Generator[Any, Any, Source]
"""Work for the engine, which ends with a tensor."""

Add = Callable[[list[Product]], Adding]
"""Adds lone operands of int64, whose sum fits."""


@dataclass(frozen=True)
class Part:
    """Each value of ``source`` times two to its exponent."""

    source: Source
    exponents: np.ndarray
    negative: bool = False

    @classmethod
    def of(cls, source: Source, exponents: np.ndarray | int = 0, negative: bool = False) -> "Part":
        return cls(source, np.broadcast_to(exponents, len(source)), negative)

    def where(self, kept: np.ndarray) -> "Part":
        return replace(self, source=self.source.where(kept), exponents=self.exponents[kept])


def add_parts(parts: Sequence[Part], exact: bool, add: Add) -> Adding:
    """The sum of tensors with the same indices: whole numbers if ``exact``, else float64."""
    if exact:
        return (yield from _add_whole(parts, add))
    total = yield from _add_real(parts, add)
    return _to_floats(total)


def add_overlaps(parts: Sequence[Part], exact: bool, add: Add) -> Adding:
    """As :func:`add_parts`, but only the places that several parts have go to the engine.

    The first value at each such place is in one tensor, the second in the next, and so on.
    """
    listed = _joined(parts)
    if len(parts) > 1:
        keys = listed.source.keys(listed.source.indices)
        order = np.argsort(keys, kind="stable")
        listed, starts = listed.where(order), run_starts(keys[order][None])
        firsts = np.flatnonzero(starts)
        depths = np.diff(firsts, append=len(keys))
        layer = np.arange(len(keys)) - np.repeat(firsts, depths)
        shared = np.repeat(depths > 1, depths)
        if shared.any():
            layers = [listed.where(shared & (layer == n)) for n in range(depths.max())][::-1]
            if exact:
                total = Part.of((yield from _add_whole(layers, add)))
            else:
                total = yield from _add_real(layers, add)
            listed = _joined([total, listed.where(~shared)])
    return _sorted(_shifted(listed) if exact else _to_floats(listed))


def _add_real(parts: Sequence[Part], add: Add) -> Generator[Any, Any, Part]:
    """The values at each place move to one exponent, which leaves the largest over 53 bits."""
    indices = parts[0].source.indices
    floats = [np.frexp(part.source.entries.values.astype(np.float64)) for part in parts]
    exponents = [part.exponents + own for part, (_, own) in zip(parts, floats, strict=True)]
    keys = [part.source.keys(indices) for part in parts]
    places, _ = tally(np.concatenate(keys))
    units = np.full(len(places), np.iinfo(np.int32).min, np.int64)
    found = [np.searchsorted(places, own) for own in keys]
    for place, own in zip(found, exponents, strict=True):
        units[place] = np.maximum(units[place], own - _room(len(parts)))
    terms = []
    for part, (mantissas, _), own, place in zip(parts, floats, exponents, found, strict=True):
        aligned = np.rint(np.ldexp(mantissas, own - units[place])).astype(np.int64)
        terms.append(Product([part.source.holding(aligned)], negative=part.negative))
    total = yield from add(terms)
    return Part(total, look_up(places, units, total.keys(indices), 0))


def _add_whole(parts: Sequence[Part], add: Add) -> Adding:
    """Sums that may pass 64 bits go a slice at a time, and each hands its carry to the next."""
    terms, bits = [_shifted(part) for part in parts], _room(len(parts) + 1)
    slices, carry = [], []
    while True:
        last = all(_width(term.entries.values) <= bits for term in terms)
        lows = (
            term.entries.values if last else term.entries.values & (1 << bits) - 1 for term in terms
        )
        total = yield from add(
            [
                Product([term.holding(low.astype(np.int64))], negative=part.negative)
                for term, low, part in zip(terms, lows, parts, strict=True)
            ]
            + carry
        )
        if last:
            return _side_by_side([*slices, total], bits)
        slices.append(total.holding(total.entries.values & (1 << bits) - 1))
        carry = [Product([total.holding(total.entries.values >> bits)])]
        terms = [term.holding(term.entries.values >> bits) for term in terms]


def _side_by_side(slices: Sequence[Source], bits: int) -> Source:
    """The numbers that have these slices of bits, the lowest first."""
    if len(slices) == 1:
        return slices[0]
    listed = _shifted(_joined([Part.of(own, n * bits) for n, own in enumerate(slices)]))
    listed = _sorted(listed)
    starts = run_starts(listed.entries.coordinates)
    values = np.bitwise_or.reduceat(listed.entries.values, np.flatnonzero(starts))
    return listed.where(starts).holding(values)


def _room(count: int) -> int:
    """The bits that each of ``count`` magnitudes may have, for their sum to fit the engine's."""
    return VALUE_BITS - 1 - count.bit_length()


def _width(values: np.ndarray) -> int:
    return max(-int(values.min(initial=0)), int(values.max(initial=0))).bit_length()


def _joined(parts: Sequence[Part]) -> Part:
    """All their entries in one list, which is in no order and may repeat a place."""
    first, lists = parts[0].source, [part.source.entries for part in parts]
    entries = Entries(
        first.entries.shape,
        np.hstack([entries.coordinates for entries in lists]),
        np.concatenate([entries.values for entries in lists]),
    )
    return Part(replace(first, entries=entries), np.concatenate([p.exponents for p in parts]))


def _sorted(source: Source) -> Source:
    return source.where(np.argsort(source.keys(source.indices), kind="stable"))


def _shifted(part: Part) -> Source:
    """The part as int64 if that surely holds it, and else as Python's integers."""
    values, exponents = part.source.entries.values, part.exponents
    kind = np.int64 if _width(values) + int(exponents.max(initial=0)) < VALUE_BITS else object
    return part.source.holding(values.astype(kind) << exponents.astype(kind))


def _to_floats(part: Part) -> Source:
    """Refuses an infinity, and a tensor of which every value is too small for float64."""
    with np.errstate(over="ignore"):
        values = np.ldexp(part.source.entries.values.astype(np.float64), part.exponents)
    too_small = np.full(len(values), not values.any())
    for lost, fault in ((np.isinf(values), "large"), (too_small, "close to zero")):
        if lost.any():
            place = tuple(part.source.entries.coordinates[:, lost.argmax()].tolist())
            raise InputError(f"a result at {place} is too {fault} for float64")
    return part.source.holding(values)
