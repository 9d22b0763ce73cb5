"""Cases of the algebra unit: whole expressions, through the einsum compiler."""

from math import prod

import numpy as np

from ...base.errors import InputError
from ...golden.einsum import einsum
from ...golden.formats.entries import Entries
from ...host.einsum.compiler import Tile, compile_einsum
from ...spec import algebra
from ...spec.algebra import OPERANDS, SEGMENT, AlgebraJob, Fibers, entry_type
from ...spec.config import Config
from ...spec.expression import Expression, parse_expression
from . import functional
from .case import Case, Step, require
from .draw import Draw
from .rig import Rig

_SUMS = ("ij+ij->ij", "ij-ij->ij", "ij+ij-ij->ij")
_PRODUCTS = (
    *("ij,j->i", "ij,i->j", "ik,kj->ij", "ik,jk->ij", "ij,ij->ij", "i-ij,j->i", "ijk,ijk->"),
    *("ij,ik,kj->ij", "ijk,k->ij", "ijl,kl->ijk", "ikl,jk,jl->ij", "ij->i", "i,j->ij", "ij,ij->i"),
    *("i,ij,j->", "ij,jk,kl->il", "ij+ik,kj->ij", "ij,ij,ij->ij", "ij,jk,kl,lm->im", "ij,j->ij"),
)
_ENTRIES = {"tiny": 6, "usual": 60, "long": 1000}
_SIZES = {"tiny": (1, 2, 3), "usual": (1, 2, 7, 19), "long": (2, 3, 300)}
_MOST_PRODUCTS = 10_000


def expression_case(rig: Rig, size: str) -> Case:
    expression, operands, tiles = _compiled(rig.draw, rig.config, size)
    rig.scattered.alignment = algebra.ALIGNMENT
    chains = [rig.lay_out(tile.program(rig.config)) for tile in tiles]

    def check() -> None:
        parts = [t.result(rig.device, jobs[-1]) for t, jobs in zip(tiles, chains, strict=True)]
        wanted, points = einsum(expression, operands), np.hstack([p.coordinates for p in parts])
        found = Entries.collect(wanted.shape, points, np.concatenate([p.values for p in parts]))
        same = np.array_equal(found.coordinates, wanted.coordinates)
        require(same and np.array_equal(found.values, wanted.values), f"{expression} is wrong")

    jobs = [job for chain in chains for job in chain]
    return Case(
        [Step(job, arrays(job.result)) for job in jobs],
        [check],
        None,
        [hit for job in jobs for hit in functional.of_algebra(job)],
        [block for job in jobs for block in _operand_arrays(job) if block],
    )


def arrays(tensor: Fibers) -> list[range]:
    """The addresses of the tensor's entries, then those of its segments if it has any."""
    entry_bytes = tensor.capacity * entry_type(tensor.wide).itemsize
    blocks = [range(tensor.entries, tensor.entries + entry_bytes)]
    if (first := tensor.segments) is not None:
        blocks.append(range(first, first + (tensor.count + 1) * SEGMENT.itemsize))
    return blocks


def _operand_arrays(job: AlgebraJob) -> list[range]:
    return [
        block for name in OPERANDS if (tensor := getattr(job, name)) for block in arrays(tensor)
    ]


def _compiled(
    draw: Draw, config: Config, size: str
) -> tuple[Expression, list[Entries], list[Tile]]:
    """A random expression, its operands and its tiles. Draws again if the build refuses it."""
    while True:
        text = draw.choice(_SUMS if draw.chance(0.2) else _PRODUCTS)
        expression = parse_expression(text)
        sizes = {index: draw.choice(_SIZES[size]) for index in sorted(filter(str.isalpha, text))}
        if prod(sizes.values()) > _MOST_PRODUCTS:
            continue
        bits = (
            draw.among(8, 31, 40, 61) if text in _SUMS else min(config.act_bits, config.weight_bits)
        )
        # Element-wise work keeps its coordinates, so spreading them out reaches all their bits.
        stretch = 1 + draw.scale(1 << 21) if text in (*_SUMS, "ij,ij->ij") else 1
        operands = [
            _operand(draw, [sizes[index] for index in indices], _ENTRIES[size], bits, stretch)
            for indices in expression.subscripts
        ]
        try:
            tiles = compile_einsum(expression, operands, config)
        except InputError:
            continue
        if len(tiles) <= 8:
            return expression, operands, tiles


def _operand(draw: Draw, shape: list[int], most: int, bits: int, stretch: int) -> Entries:
    cells = prod(shape)
    count = draw.among(min(most, cells), draw.count(0, min(most, cells)))
    points = np.array(np.unravel_index(draw.numpy.choice(cells, count, replace=False), shape))
    wider = [size * stretch for size in shape]
    return Entries.collect(wider, points * stretch, draw.values(count, bits))
