"""Evaluates any expression as chains of jobs, with the host laying results out between them.

After each chain the rest is planned again, from the true non-zeros of the chain's result.
"""

import itertools
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from ...base.errors import InputError
from ...golden.formats.entries import Entries
from ...spec.expression import Expression
from ..controller import Counters
from ..driver import Driver
from .compiler import Product, Tile, plan_sum, tiles, with_ones
from .conform import Problem
from .digits import Digits, Rounding, fits, rounded_digits, whole_digits
from .lower import Breaks, check_entries
from .order import Chain, plans
from .space import Source, Space
from .stages import Hardware
from .steps import Record
from .sums import Part, add_overlaps, add_parts

MAX_RUNS = 4096
"""Choices of digits in one product."""

Work = Generator[Tile, Entries, Source]
"""Gives tiles to run, takes the result of each, and ends with a tensor."""

Check = Callable[[Expression, Sequence[Entries], Entries], None]
"""Is shown the expression, the integer operands and the result of each chain."""


class Evaluation:
    """Touches no device: its caller runs each tile that :meth:`work` gives."""

    def __init__(
        self, problem: Problem, hardware: Hardware, float_bits: int = 16, check: Check | None = None
    ) -> None:
        self._problem, self._hardware = problem, hardware
        self._float_bits, self._check = float_bits, check
        self._bits = hardware.config.weight_bits
        self.record = Record(hardware)
        self.roundings: dict[Source, Rounding] = {}

    def work(self) -> Work:
        """The result has whole numbers of any size if every operand has, and else float64."""
        expression, operands = self._problem.expression, self._problem.operands
        for name, diagonal in self._problem.diagonals:
            self.record.host(diagonal, [name], "take the diagonal")
        output, exact = expression.output, all(operand.whole for operand in operands)
        terms = [(with_ones(own, output), term.negative) for term, own in expression.deal(operands)]
        narrow = (fits(f, self._bits if len(own) > 1 else 64) for own, _ in terms for f in own)
        if (len(terms) > 1 or len(terms[0][0]) == 1) and all(narrow):
            try:
                return (yield from self._run(plan_sum(terms, output, self._hardware), output))
            except Breaks:
                pass
        parts = []
        for factors, negative in terms:
            parts.append(Part.of((yield from self._product(factors, output)), 0, negative))
        if len(terms) == 1 < len(terms[0][0]):
            return parts[0].source
        self.record.host(output, [part.source.name for part in parts], "line up the terms")
        return (yield from add_parts(parts, exact, partial(self._run, output=output)))

    def _product(self, factors: Sequence[Source], output: str) -> Work:
        exact = all(factor.whole for factor in factors)
        while len(factors) > 1:
            best, *_ = plans(factors, output, Space(factors, output), self._hardware)
            factors = yield from self._first_chain(factors, best.opening or best.chain, output)
            if len(factors) > 1:
                *others, result = factors
                self.record.host(result.indices, [result.name], "read back and lay out again")
                values = result.entries.values
                factors = [*others, result if exact else result.holding(values.astype(np.float64))]
        [result] = factors
        if result.indices == output:
            return result
        axes = [result.indices.index(index) for index in output]
        return Source(output, result.entries.transpose(axes), result.name)

    def _first_chain(
        self, factors: Sequence[Source], chain: Chain, output: str
    ) -> Generator[Tile, Entries, list[Source]]:
        """Runs as much of ``chain`` as the engine can. Gives the factors left, then the result."""
        while True:
            product = Product.of(factors, chain)
            others = [factor for n, factor in enumerate(factors) if n not in chain.members]
            kept = chain.stages[-1].result.indices if others else output
            try:
                if all(fits(factor, self._bits) for factor in product.factors):
                    return [*others, (yield from self._run([product], kept))]
                return [*others, (yield from self._in_digits(product.factors, kept))]
            except Breaks as broken:
                if len(chain.stages) == 1:
                    return [*others, (yield from self._in_halves(product.factors, kept))]
                chain = chain.first(max(1, min(broken.stages, len(chain.stages) - 1)))

    def _in_digits(self, factors: Sequence[Source], output: str) -> Work:
        """Multiplies each choice of digits exactly, and adds the results with their shifts."""
        exact = all(factor.whole for factor in factors)
        cut = self._digits(factors, output, exact)
        parts = []
        for number, choice in enumerate(itertools.product(*(own.digits.items() for own in cut))):
            shifts, digits = zip(*choice, strict=True)
            if number:  # A later digit of a float has few entries, and meets few of the others'.
                digits = [own.reaching(d for d in digits if d is not own) for own in digits]
            if not number or all(digits):
                result = yield from self._product(digits, output)
                exponents = sum(shifts) + sum(own.exponents(result) for own in cut)
                parts.append(Part.of(result, exponents))
        return (yield from self._add_up(parts, exact))

    def _digits(self, factors: Sequence[Source], output: str, exact: bool) -> list[Digits]:
        if exact:
            cut = [whole_digits(factor, self._bits) for factor in factors]
        else:
            cut = rounded_digits(factors, output, self._bits, self._float_bits)
        subscripts = ",".join(factor.indices for factor in factors)
        if (runs := prod(len(own.digits) for own in cut)) > MAX_RUNS:
            raise InputError(
                f"the values in {subscripts} span so many decades that they need {runs:,} products "
                f"of {self._bits}-bit digits, and the limit is {MAX_RUNS:,}"
            )
        action = f"{'cut' if exact else 'scale and round'} to {self._bits}-bit digits"
        self.record.host(subscripts, [factor.name for factor in factors], action)
        self.roundings |= {source: own.rounding for source, own in zip(factors, cut, strict=True)}
        return cut

    def _in_halves(self, factors: Sequence[Source], output: str) -> Work:
        """For a fused job whose sums may pass 64 bits: each half of an operand runs by itself."""
        longest = max(factors, key=len)
        early, parts = np.arange(len(longest)) < len(longest) // 2, []
        for half in (early, ~early):
            halved = [factor.where(half) if factor is longest else factor for factor in factors]
            parts.append(Part.of((yield from self._product(halved, output))))
        return (yield from self._add_up(parts, exact=True))

    def _add_up(self, parts: Sequence[Part], exact: bool) -> Work:
        output = parts[0].source.indices

        def add(terms: list[Product]) -> Work:
            names = dict.fromkeys(part.source.name for part in parts)
            self.record.host(output, list(names), "line up the partial results")
            named = [
                replace(t, factors=[replace(t.factors[0], name="partial results")]) for t in terms
            ]
            return self._run(named, output)

        return add_overlaps(parts, exact, add)

    def _run(self, products: Sequence[Product], output: str) -> Work:
        """One chain, in as many tiles as it needs."""
        parts, count = [], 0
        for product in products:  # Only a first job's estimate comes from true non-zeros.
            if len(product.chain.stages) == 1:
                check_entries(round(product.chain.entries))
        for tile in tiles(products, output, self._hardware.config):
            parts.append((yield tile))
            check_entries(count := count + len(parts[-1].values))
        coordinates = np.hstack([part.coordinates for part in parts])
        values = np.concatenate([part.values for part in parts])
        result = Entries.collect(parts[0].shape, coordinates, values)
        if self._check:
            operands = [factor.entries for product in products for factor in product.factors]
            expression = Expression(tuple(product.term for product in products), output)
            self._check(expression, operands, result)
        return Source(output, result, self.record.chain(products, output))


class Runner:
    """Runs an evaluation's tiles on a driver, and totals what the engine counted."""

    def __init__(self, work: Work) -> None:
        """Compiles the first tile, so that most refusals do not wait for a simulator's build."""
        self._work, self._tile = work, next(work)
        self.counters, self.jobs, self.tiles = Counters(), 0, 0

    def run(self, driver: Driver) -> Entries:
        while True:
            with driver.arena.scratch():
                linked = driver.install(self._tile.program(driver.config))
                self.counters += driver.execute(linked)
                part = self._tile.result(driver.device, linked.jobs[-1])
            self.jobs, self.tiles = self.jobs + len(linked.jobs), self.tiles + 1
            try:
                self._tile = self._work.send(part)
            except StopIteration as end:
                return end.value.entries
