"""What a sparse tensor expression equals, in exact integers. Sparse operands stay sparse."""

from collections.abc import Sequence
from itertools import combinations
from math import prod

import numpy as np
import scipy.sparse

from ..spec.expression import Expression
from .formats.entries import Entries, run_starts

_Labelled = tuple[str, Entries]

_BATCH = 1 << 20
"""Values that are gathered from a dense operand at a time."""


def einsum(expression: Expression, operands: Sequence[Entries]) -> Entries:
    """Matches ``numpy.einsum`` on each term of int64 operands, and adds the terms."""
    parts, values = [], []
    for term, factors in expression.deal(operands):
        part = _product(list(zip(term.factors, factors, strict=True)), expression.output)
        parts.append(part)
        values.append(-part.values if term.negative else part.values)
    coordinates = np.hstack([part.coordinates for part in parts])
    return Entries.collect(parts[0].shape, coordinates, np.concatenate(values))


def _product(factors: list[_Labelled], output: str) -> Entries:
    """Contracts the pair with the fewest products until one tensor is left."""
    if len(factors) == 3:
        turns = (factors[first:] + factors[:first] for first in range(3))
        sampled = (_with_dense_rows(mask, others, output) for mask, *others in turns)
        if found := next(filter(None, sampled), None):
            factors = [found]
    while len(factors) > 1:
        pairs = list(combinations(range(len(factors)), 2))
        first, second = min(pairs, key=lambda pair: _products(*(factors[i] for i in pair)))
        b, a = factors.pop(second), factors.pop(first)
        factors.append(_contract(a, b, output + "".join(labels for labels, _ in factors)))
    labels, entries = factors[0]
    shape = [entries.shape[labels.index(index)] for index in output]
    return Entries.collect(shape, _along(factors[0], output), entries.values)


def _with_dense_rows(mask: _Labelled, others: list[_Labelled], output: str) -> _Labelled | None:
    """The product, if each entry of ``mask`` picks one row from each of some dense operands.

    A product of pairs would list an entry for every term.
    """
    along = "".join(index for index in others[0][0] if index not in mask[0])
    for labels, entries in others:
        same = {index for index in labels if index not in mask[0]} == set(along)
        if not same or not 0 < prod(entries.shape) <= 4 * len(entries.values):
            return None
    sizes = dict(zip(others[0][0] + mask[0], others[0][1].shape + mask[1].shape, strict=True))
    rows, kept = ("".join(i for i in own if i in output) for own in (mask[0], along))
    points, point = _number(_along(mask, rows))
    sums = np.zeros((points.shape[1], *(sizes[index] for index in kept)), np.int64)
    tables = []
    for labels, entries in others:
        picked = "".join(index for index in labels if index not in along)
        table = entries.to_numpy().transpose([labels.index(index) for index in picked + along])
        tables.append((table[None], [np.zeros_like(point), *_along(mask, picked)]))
    step = max(1, _BATCH // prod(sizes[index] for index in along))
    for batch in (slice(first, first + step) for first in range(0, len(point), step)):
        terms = prod(table[tuple(axis[batch] for axis in place)] for table, place in tables)
        terms = np.sum(terms, tuple(n + 1 for n, index in enumerate(along) if index not in kept))
        np.add.at(sums, point[batch], (terms.T * mask[1].values[batch]).T)
    listed = Entries.of(sums)
    coordinates = np.vstack([points[:, listed.coordinates[0]], listed.coordinates[1:]])
    return rows + kept, Entries(tuple(sizes[i] for i in rows + kept), coordinates, listed.values)


def _products(a: _Labelled, b: _Labelled) -> float:
    left, right, count = _join_keys(a, b)
    return float(np.bincount(left, minlength=count) @ np.bincount(right, minlength=count))


def _contract(a: _Labelled, b: _Labelled, needed: str) -> _Labelled:
    """One scipy matrix product. An index that both have and is still needed joins the rows."""
    row_labels = "".join(index for index in a[0] if index in needed)
    column_labels = "".join(index for index in b[0] if index in needed and index not in a[0])
    rows, row = _number(_along(a, row_labels))
    columns, column = _number(_along(b, column_labels))
    left, right, count = _join_keys(a, b)
    first = scipy.sparse.csr_array((a[1].values, (row, left)), shape=(rows.shape[1], count))
    second = scipy.sparse.csr_array((b[1].values, (right, column)), shape=(count, columns.shape[1]))
    product = scipy.sparse.coo_array(first @ second)
    sizes = dict(zip(a[0] + b[0], a[1].shape + b[1].shape, strict=True))
    labels = row_labels + column_labels
    coordinates = np.vstack([rows[:, product.row], columns[:, product.col]])
    return labels, Entries.collect([sizes[index] for index in labels], coordinates, product.data)


def _join_keys(a: _Labelled, b: _Labelled) -> tuple[np.ndarray, np.ndarray, int]:
    """A number for each entry, equal where the shared indices are, and the count of numbers."""
    shared = "".join(index for index in a[0] if index in b[0])
    keys, number = _number(np.hstack([_along(a, shared), _along(b, shared)]))
    return number[: len(a[1].values)], number[len(a[1].values) :], keys.shape[1]


def _number(coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct columns, and which of them each column is."""
    order = np.lexsort(coordinates) if len(coordinates) else np.arange(coordinates.shape[1])
    starts = run_starts(coordinates[:, order])
    number = np.empty(len(order), np.int64)
    number[order] = np.cumsum(starts) - 1
    return coordinates[:, order[starts]], number


def _along(tensor: _Labelled, indices: str) -> np.ndarray:
    labels, entries = tensor
    return entries.coordinates[[labels.index(index) for index in indices]]
