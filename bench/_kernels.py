"""The sparse kernels that ``bench/algebra.py`` measures, each with its twin in scipy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from fiberloom.golden.formats.entries import Entries

RANK = 64
"""Columns of a factor."""
SPARSE_SHARE = 0.1
"""Of a sparse factor's places, those that are not zero."""
LARGE = 10_000
"""The non-zeros from which a fused kernel must keep the lanes busy."""


@dataclass(frozen=True)
class Kernel:
    name: str
    expression: str
    operands: tuple[Any, ...]
    reference: Callable[..., Any]
    """Takes the operands."""
    products: int = 0
    """The terms that reach the result."""
    fixed_limit: float | None = None

    def limit(self, result_nonzeros: int) -> float:
        """In cycles. Counts only the first operand's fibers, and only those that hold something."""
        if self.fixed_limit:
            return self.fixed_limit
        lists = [Entries.of(operand).coordinates for operand in self.operands]
        fibers = np.unique(lists[0][:-1], axis=1).shape[1]
        nonzeros = sum(listed.shape[1] for listed in lists) + result_nonzeros
        return 4 * (self.products + nonzeros + fibers) + 2000


class Draw:
    """Makes operands: of non-zero 8-bit integers, or with ``floats`` of normal numbers.

    Without ``signed``, it makes the same ones as the manual's bound on the error counts them.
    """

    def __init__(self, floats: bool, signed: bool = True) -> None:
        self._signed, self._sign = signed, np.positive if signed else np.abs
        self._floats, self._rng = floats, np.random.default_rng(0)

    def dense(self, *shape: int) -> np.ndarray:
        if self._floats:
            return self._sign(self._rng.normal(size=shape))
        return self._sign(self._rng.integers(1, 128, shape) * self._rng.choice([-1, 1], shape))

    def factor(self, rows: int) -> np.ndarray:
        values = self.dense(rows, RANK)
        return values if self._signed else values.max(axis=1, keepdims=True).repeat(RANK, axis=1)

    def sparse(self, *shape: int) -> Any:
        kept = self._rng.random(shape) < SPARSE_SHARE
        return scipy.sparse.csr_array(self.dense(*shape) * kept)

    def like(self, entries: Entries, moved: int = 0) -> Any:
        """The same pattern, ``moved`` round its last axis. Floats keep the file's values."""
        coordinates = entries.coordinates.copy()
        coordinates[-1] = (coordinates[-1] + moved) % entries.shape[-1]
        values = self._sign(entries.values) if self._floats else self.dense(len(entries.values))
        array = scipy.sparse.coo_array((values, tuple(coordinates)), shape=entries.shape)
        return array.tocsr() if array.ndim == 2 else array

    def pattern(self, shape: tuple[int, ...], count: int) -> Entries:
        places = np.unravel_index(self._rng.choice(np.prod(shape), count, replace=False), shape)
        return Entries.collect(shape, places, self.dense(count))


def kernels(entries: Entries, draw: Draw) -> Iterator[Kernel]:
    return (_of_matrix if len(entries.shape) == 2 else _of_tensor)(entries, draw)


def _of_matrix(entries: Entries, draw: Draw) -> Iterator[Kernel]:
    a, b, (rows, columns) = draw.like(entries), draw.like(entries, 1), entries.shape
    (row, column), marks = entries.coordinates, (a != 0).astype(np.int64)
    left, right = draw.factor(rows), draw.factor(columns)
    thin = draw.sparse(rows, RANK), draw.sparse(columns, RANK)
    products, pairs = a.nnz * RANK, int((marks.sum(axis=0) ** 2).sum())

    def sampled(a: Any, dots: np.ndarray) -> Any:
        return scipy.sparse.csr_array((a.data * dots, a.indices, a.indptr), shape=a.shape)

    def sddmm(a: Any, left: np.ndarray, right: np.ndarray) -> Any:
        return sampled(a, np.einsum("nk,nk->n", left[row], right[column]))

    def sparse_sddmm(a: Any, left: Any, right: Any) -> Any:
        return sampled(a, (left[row] * right[column]).sum(axis=1))

    limit = 2 * (a.nnz + rows + columns) + 500
    yield Kernel("SpMV", "ij,j->i", (a, draw.dense(columns)), _times, a.nnz, limit)
    limit = 2 * (a.nnz + b.nnz + rows) + 500
    yield Kernel("add", "ij+ij->ij", (a, b), lambda a, b: a + b, 0, limit)
    yield Kernel("SpGEMM", "ik,kj->ij", (a, a.T.tocsr()), _times, pairs)
    limit = _lanes_limit(products, np.count_nonzero(np.diff(a.indptr)))
    yield Kernel("SpMM", "ik,kj->ij", (a, right), _times, products, limit)
    limit = products / 4 if a.nnz >= LARGE else None
    yield Kernel("SDDMM", "ij,ik,jk->ij", (a, left, right), sddmm, products, limit)
    matches = (thin[0][row] * thin[1][column]).nnz
    yield Kernel("SDDMM, sparse", "ij,ik,jk->ij", (a, *thin), sparse_sddmm, matches)
    if rows == columns:
        closed = int((marks @ marks * marks).sum())
        yield Kernel("triangles", "ij,jk,ik->", (a, a, a), _triangles, closed, np.inf)


def _of_tensor(entries: Entries, draw: Draw) -> Iterator[Kernel]:
    """scipy has the tensor as a CSR matrix with a row for each (i, j)."""
    t, (first, second, third) = draw.like(entries), entries.shape
    flat, (_, j, k) = t.reshape((first * second, third)).tocsr(), entries.coordinates
    c, d, products = draw.factor(second), draw.factor(third), t.nnz * RANK
    thin = draw.sparse(second, RANK), draw.sparse(third, RANK)

    def ttm(_: Any, d: Any) -> np.ndarray:
        return (flat @ dense(d)).reshape(first, second, RANK)

    def mttkrp(t: Any, c: Any, d: Any) -> np.ndarray:
        return np.einsum("ijr,jr->ir", ttm(t, d), dense(c))

    limit = _lanes_limit(products, np.count_nonzero(np.diff(flat.indptr)))
    yield Kernel("TTM", "ijk,kr->ijr", (t, d), ttm, products, limit)
    limit = products / 4 if t.nnz >= LARGE else None
    yield Kernel("MTTKRP", "ijk,jr,kr->ir", (t, c, d), mttkrp, products, limit)
    matches = (thin[0][j] * thin[1][k]).nnz
    yield Kernel("MTTKRP, sparse", "ijk,jr,kr->ir", (t, *thin), mttkrp, matches)


def dense(array: Any) -> np.ndarray:
    return array.toarray() if scipy.sparse.issparse(array) else np.asarray(array)


def _lanes_limit(products: int, rows: int) -> float:
    return 1.25 * (products / 16 + rows * RANK) + 2000


def _times(a: Any, b: Any) -> Any:
    return a @ b


def _triangles(a: Any, b: Any, c: Any) -> Any:
    return (a @ b * c).sum()
