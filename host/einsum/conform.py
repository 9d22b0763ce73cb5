"""Makes an expression plain: a letter for each axis, no repeats, and sizes that agree."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...base.errors import InputError
from ...golden.formats.entries import Entries
from ...spec.expression import Expression
from ..files.sparse import Operand
from ..files.sparse_text import check_shape
from .space import Source


@dataclass(frozen=True)
class Problem:
    """An expression with no ellipsis, repeated index or broadcast axis, and its operands."""

    expression: Expression
    operands: list[Source]
    """Whole numbers are int64, and all others float64."""
    shape: tuple[int, ...]
    """Of the result."""
    given: list[Entries]
    """The operands before any diagonal was taken or axis dropped."""
    diagonals: list[tuple[str, str]]
    """The name of each operand that repeats an index, and what it became, such as ``ii->i``."""


def conform(expression: Expression, operands: Sequence[Operand], names: Sequence[str]) -> Problem:
    """Checks orders, sizes and values. A matrix of one row or column may stand for a vector."""
    if len(operands) != len(expression.subscripts):
        raise InputError(
            f"{expression} takes {len(expression.subscripts)} operands, not {len(operands)}"
        )
    expression = expression.spelled_out([len(operand.entries.shape) for operand in operands])
    given = [
        _Given(name, indices, _checked(operand.entries, indices, name), operand.sized)
        for operand, indices, name in zip(operands, expression.subscripts, names, strict=True)
    ]
    sizes = _sizes([own for _, own in expression.deal(given)])
    tensors = [
        operand.entries
        if operand.sized
        else replace(operand.entries, shape=check_shape([sizes[i] for i in operand.indices]))
        for operand in given
    ]
    sources = [
        _plain(operand, tensor, sizes) for operand, tensor in zip(given, tensors, strict=True)
    ]
    return Problem(
        expression.with_subscripts([source.indices for source in sources]),
        sources,
        check_shape([sizes[index] for index in expression.output]),
        tensors,
        [
            (operand.name, f"{operand.indices}->{source.indices}")
            for operand, source in zip(given, sources, strict=True)
            if len(set(operand.indices)) < len(operand.indices)
        ],
    )


def to_result(result: Entries, may_be_float: bool) -> Entries:
    """Whole numbers as int64. ``may_be_float`` lets those that are too large become float64."""
    if result.values.dtype != object:
        return result
    if result.fits_int64():
        return replace(result, values=result.values.astype(np.int64))
    worst = int(np.abs(result.values).argmax())
    place, value = tuple(result.coordinates[:, worst].tolist()), result.values[worst]
    if abs(value) > sys.float_info.max:
        raise InputError(f"the result at {place} is too large for float64")
    if not may_be_float:
        raise InputError(
            f"the result at {place} is {value:,}, which does not fit int64; give an operand as "
            "floats to get float64"
        )
    return replace(result, values=result.values.astype(np.float64))


def _is_whole(entries: Entries) -> bool:
    """Whether all values are whole numbers that fit int64."""
    values = entries.values
    if values.dtype.kind == "f" and not np.array_equal(values, np.rint(values)):
        return False
    return entries.fits_int64()


@dataclass(frozen=True)
class _Given:
    name: str
    indices: str
    entries: Entries
    sized: bool

    def size(self, index: str) -> int:
        sizes = [n for i, n in zip(self.indices, self.entries.shape, strict=True) if i == index]
        if self.sized and len(set(sizes)) > 1:
            raise InputError(
                f"{self.name} has shape {self.entries.shape}, so its subscripts "
                f"{self.indices!r} cannot repeat {index}"
            )
        return max(sizes)


def _sizes(products: Sequence[Sequence[_Given]]) -> dict[str, int]:
    """Within a product, an axis of one stands for any size. An unsized axis may grow."""
    claims: dict[str, list[_Given]] = {}
    for product in products:
        for index in dict.fromkeys("".join(operand.indices for operand in product)):
            owners = [operand for operand in product if index in operand.indices]
            firm = [owner for owner in owners if owner.size(index) != 1]
            claims.setdefault(index, []).extend(firm or owners)
    sizes = {}
    for index, owners in claims.items():
        longest = max(owners, key=lambda owner: owner.size(index))
        sizes[index] = longest.size(index)
        for owner in owners:
            if owner.sized and owner.size(index) != sizes[index]:
                raise InputError(
                    f"index {index} has size {owner.size(index)} in {owner.name}, "
                    f"but {sizes[index]} in {longest.name}"
                )
    return sizes


def _plain(operand: _Given, entries: Entries, sizes: dict[str, int]) -> Source:
    """Takes the diagonal of each repeated index, and drops each axis that is broadcast."""
    indices = operand.indices
    firsts = [indices.index(index) for index in indices]
    if len(set(indices)) < len(indices):
        entries = entries.where((entries.coordinates == entries.coordinates[firsts]).all(axis=0))
    axes = [axis for axis in sorted(set(firsts)) if entries.shape[axis] == sizes[indices[axis]]]
    values = entries.values.astype(np.int64 if _is_whole(entries) else np.float64, copy=False)
    shape = tuple(entries.shape[axis] for axis in axes)
    letters = "".join(indices[axis] for axis in axes)
    return Source(letters, Entries(shape, entries.coordinates[axes], values), operand.name)


def _checked(entries: Entries, indices: str, name: str) -> Entries:
    if entries.values.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {entries.values.dtype.name} values, not real numbers")
    if not np.isfinite(entries.values).all():
        raise InputError(f"{name} holds NaN or infinity")
    if entries.values.dtype.kind == "u" and not entries.fits_int64():
        raise InputError(f"{name} holds {entries.values.max():,}, which does not fit int64")
    axes = list(range(len(entries.shape)))
    for axis in axes[::-1]:
        if len(indices) < len(axes) <= 2 and entries.shape[axis] == 1:
            axes.remove(axis)
    if len(axes) != len(indices):
        raise InputError(
            f"{name} has shape {entries.shape}, but its subscripts {indices!r} "
            f"ask for order {len(indices)}"
        )
    shape = tuple(entries.shape[axis] for axis in axes)
    return Entries(shape, entries.coordinates[axes], entries.values)
