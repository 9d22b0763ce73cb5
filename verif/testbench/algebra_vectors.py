"""The vectors of the algebra unit: each way to combine fibers, and each target."""

from collections.abc import Iterator

import numpy as np

from ...golden.einsum import einsum
from ...golden.formats.entries import Entries
from ...golden.select import prune
from ...host.einsum.compiler import Tile, compile_einsum
from ...host.limits import signed_range
from ...spec.config import Config, ceil_div
from ...spec.expression import parse_expression
from ...spec.keep import TopN
from .linear_vectors import real_operands
from .vector import Vector, fiber_results


def algebra_vectors(config: Config) -> Iterator[Vector]:
    if not config.has_algebra:
        return
    w = real_operands(config, 1, 8, 70)[1].astype(np.int64)
    sparse = prune(w, TopN(3, 8))
    a, b, c = sparse[:4], prune(w[4:8], TopN(5, 8)), sparse[8:16]
    a[2] = 0  # An empty fiber.
    # The product of this many of the lowest weight passes 32 bits, so its entries are wide.
    factors = w[: ceil_div(32, config.weight_bits - 1)].copy()
    factors[:, 0] = signed_range(config.weight_bits)[0]
    expressions = {
        "product": ("ij,jk->ik", a, c),
        "matrix_vector": ("ij,j->i", a, w[16]),
        "many_fibers": ("ij,j->i", sparse, w[16]),
        "intersection": ("ij,ij->ij", a, b),
        "sum": ("ij+ij->ij", a, b),
        "difference": ("ij-ij->ij", a, b),
        "sampled_product": ("ij,ik,jk->ij", np.eye(6, dtype=np.int64), w[:6], w[6:12]),
        "long_product": (",".join("i" * len(factors)) + "->i", *factors),
    }
    for name, (text, *arrays) in expressions.items():
        expression, operands = parse_expression(text), [Entries.of(array) for array in arrays]
        result = einsum(expression, operands).to_numpy()
        for number, tile in enumerate(compile_einsum(expression, operands, config)):
            yield _vector(f"algebra_{name}" + f"_{number}" * bool(number), tile, result, config)


def _vector(name: str, tile: Tile, result: np.ndarray, config: Config) -> Vector:
    program, written = tile.program(config), tile.instructions[-1].result
    # Numbering the places of the last job's fibers shows where the tile puts each in the result.
    fibers = np.zeros((len(written.lengths), written.width), np.int64)
    numbers = tile.restore(Entries.of(np.arange(1, fibers.size + 1).reshape(fibers.shape)))
    fibers.flat[numbers.values - 1] = result[tuple(numbers.coordinates)]

    buffers = list(program.buffers)
    stored = program.jobs(buffers.index)[-1].result
    arrays = buffers[stored.segments], buffers[stored.entries]
    return Vector(name, program, fiber_results(Entries.of(fibers), *arrays, wide=written.wide))
