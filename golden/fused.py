"""What one fused job of the algebra unit computes, in exact integers."""

import numpy as np
import scipy.sparse

from ..spec.algebra import COORDINATE_BITS, Target
from .formats.entries import Entries
from .formats.fused import Steps


def fused(steps: Steps, left: Entries | None, right: Entries, target: Target) -> Entries:
    """The result's non-zeros, as :mod:`fiberloom.spec.fused` defines them.

    The form in which the operands are stored changes nothing, so ``steps.right`` numbers whole
    fibers, never buckets. A result by step has room for every coordinate.
    """
    terms = _chosen(right, steps.right)
    if left is not None:
        terms = terms.multiply(_chosen(left, steps.left))
    terms = scipy.sparse.coo_array(terms)
    step, match = terms.coords
    fiber = steps.fiber[step]
    shape, coordinates = {
        Target.MATCH: ((steps.fibers, right.shape[1]), (fiber, match)),
        Target.STEP: ((steps.fibers, 1 << COORDINATE_BITS), (fiber, steps.coordinate[step])),
        Target.FIBER: ((1, steps.fibers), (np.zeros_like(fiber), fiber)),
    }[target]
    return Entries.collect(shape, coordinates, terms.data * steps.value[step])


def _chosen(matrix: Entries, numbers: np.ndarray) -> scipy.sparse.csr_array:
    """A row for each of ``numbers``, which is that fiber of ``matrix``."""
    return scipy.sparse.csr_array(matrix.to_scipy(), dtype=np.int64)[numbers]
