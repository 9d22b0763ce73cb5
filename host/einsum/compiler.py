"""From a sum of planned products of integers to chains of jobs: one chain for each tile."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ...base.errors import InputError
from ...golden.formats.entries import Entries
from ...spec.algebra import AlgebraJob, Combine
from ...spec.config import Config
from ...spec.expression import Expression, Term
from ...spec.fused import FusedJob
from ..device import Device
from ..program import Program
from .instructions import Instruction, Matrix, add_instructions, read_back
from .lower import Breaks, Lowering, TooWide
from .order import Chain, plans
from .space import Source, Space, View, tally
from .stages import Hardware


@dataclass(frozen=True)
class Product:
    """A term of a sum. ``chain`` has no stages if the term is a lone operand."""

    factors: Sequence[Source]
    """In the order in which the chain takes them."""
    chain: Chain = Chain((0,))  # noqa: RUF009
    negative: bool = False

    @classmethod
    def of(cls, factors: Sequence[Source], chain: Chain, negative: bool = False) -> "Product":
        return cls([factors[member] for member in chain.members], chain, negative)

    @property
    def term(self) -> Term:
        return Term(tuple(factor.indices for factor in self.factors), self.negative)


@dataclass(frozen=True)
class Tile:
    instructions: list[Instruction]
    restore: Callable[[Entries], Entries]
    """From the fibers that the program wrote to its part of the result."""

    def program(self, config: Config) -> Program:
        program = Program(config)
        add_instructions(program, self.instructions)
        return program

    def result(self, device: Device, last: AlgebraJob | FusedJob) -> Entries:
        """The tile's part of the result, as the program's ``last`` job wrote it."""
        return self.restore(read_back(device, last.result, self.instructions[-1].result.width))


def compile_einsum(
    expression: Expression, operands: Sequence[Entries], config: Config
) -> list[Tile]:
    """Programs of algebra jobs alone, for an expression that needs no step of the host.

    ``operands`` agree in size, and those of a product are int64 that fit a weight.
    """
    sources, output = list(map(Source, expression.subscripts, operands)), expression.output
    terms = [(with_ones(own, output), term.negative) for term, own in expression.deal(sources)]
    try:
        return list(tiles(plan_sum(terms, output, Hardware(config, fuses=False)), output, config))
    except Breaks:
        raise InputError(f"{expression} needs the host between its jobs") from None


def with_ones(factors: Sequence[Source], output: str) -> list[Source]:
    """Makes a sum over an index that only one operand has into a product with ones."""
    mentions, ones = output + "".join(source.indices for source in factors), []
    for source in factors:
        if axes := [axis for axis, i in enumerate(source.indices) if mentions.count(i) == 1]:
            shape, points = (
                [source.entries.shape[axis] for axis in axes],
                source.entries.coordinates,
            )
            used = Entries.collect(shape, points[axes], np.ones(len(source), np.int64))
            indices = "".join(source.indices[axis] for axis in axes)
            ones.append(Source(indices, replace(used, values=np.sign(used.values)), "ones"))
    return [*factors, *ones]


def plan_sum(
    terms: Sequence[tuple[Sequence[Source], bool]], output: str, hardware: Hardware
) -> list[Product]:
    """Plans products and their signs as one chain, in which all of them end in the same view.

    Raises :class:`Breaks` if a product is much cheaper with a step of the host.
    """
    space = Space([source for factors, _ in terms for source in factors], output)
    choices = {}
    for number, (factors, _) in enumerate(terms):
        if len(factors) > 1:
            best, *_ = found = plans(factors, output, space, hardware)
            whole = (p for p in found if not p.opening and p.cost <= best.cost + best.host_cost)
            choices[number] = {plan.view: plan for plan in whole}
    if not choices:
        return [Product(factors, negative=negative) for factors, negative in terms]
    views = [
        view for view in next(iter(choices.values())) if all(view in c for c in choices.values())
    ]
    if not views:
        raise Breaks(0)
    view = min(views, key=lambda view: sum(choice[view].cost for choice in choices.values()))
    return [
        Product.of(factors, choices[number][view].chain if number in choices else Chain((0,)), sign)
        for number, (factors, sign) in enumerate(terms)
    ]


def tiles(products: Sequence[Product], output: str, config: Config) -> Iterator[Tile]:
    """Cuts the output until the lanes hold a fiber of every result. Each tile is compiled when it
    is asked for."""
    sources = [source for product in products for source in product.factors]
    stages = [stage for product in products for stage in product.chain.stages]
    space = Space(sources, output)
    view = stages[-1].result if stages else space.flat(output)
    # Fibers that are only merged, and with their like, keep their own coordinates.
    alongs = {stage.view.columns for stage in stages} or {view.columns}
    merged = all(s.steps is not None and s.form is None and not s.scatter for s in stages)
    if merged and len(alongs) == 1 and len({frozenset(s.indices) for s in sources}) == 1:
        space = Space(sources, output, verbatim=alongs.pop())
    try:
        tile = _compile(products, view, output, space, config)
    except TooWide as wide:
        index, edges = _cuts(wide, output, space)
    else:
        yield tile
        return
    for low, high in pairwise(edges):
        cut = [replace(p, factors=_cut(p.factors, index, low, high)) for p in products]
        yield from tiles(cut, output, config)


def _compile(
    products: Sequence[Product], view: View, output: str, space: Space, config: Config
) -> Tile:
    lowering, total = Lowering(space, config), None
    for product in products:
        if product.chain.stages:
            part = lowering.product(product.factors, product.chain.stages)
        else:
            part = lowering.operand(product.factors[0], view)
        if total is None and (product.negative or (part.contents and len(products) == 1)):
            total = Matrix.of(
                Entries.collect((len(part.lengths), part.width), [], part.lengths[:0])
            )
        combine = Combine.SUBTRACT if product.negative else Combine.ADD
        total = part if total is None else lowering.add(total, part, combine)
    return Tile(lowering.finish(), partial(_restore, space, view, output))


def _restore(space: Space, view: View, output: str, fibers: Entries) -> Entries:
    rows, columns = fibers.coordinates
    points = space.points(view.rows, rows) | space.points(view.columns, columns)
    coordinates = np.array([points[index] for index in output], np.int64)
    shape = tuple(space.sizes[index] for index in output)
    return Entries(shape, coordinates.reshape(len(output), len(rows)), fibers.values)


def _cuts(wide: TooWide, output: str, space: Space) -> tuple[str, list[int]]:
    """An index of the output, and edges along it with about the lanes' points between."""
    points = space.points(wide.columns, space.numbers(wide.columns))
    for index in (index for index in wide.columns if index in output):
        along = np.sort(points[index])
        if len(later := along[along > along[0]]):
            edges, _ = tally(np.maximum(along[wide.limit :: wide.limit], later[0]))
            return index, [0, *edges.tolist(), space.sizes[index]]
    raise Breaks(wide.stages)


def _cut(factors: Sequence[Source], index: str, low: int, high: int) -> list[Source]:
    """A product's tile ``low <= index < high``.

    An operand without that index loses the slices that lie wholly outside the tile, so that it is
    not read in full once for each tile.
    """
    cut = {
        source: source.where((low <= source.points[index]) & (source.points[index] < high))
        for source in factors
        if index in source.indices
    }
    return [cut[source] if source in cut else source.reaching(cut.values()) for source in factors]
