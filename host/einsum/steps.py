"""The record of a plan as it ran: what the engine did, and what the host did in between."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .compiler import Product
from .costs import estimate_sum
from .stages import Hardware


@dataclass(frozen=True, kw_only=True)
class PlanStep:
    number: int
    where: str
    """``engine`` or ``host``. The host moves, cuts and scales values, but never adds or multiplies
    those of the operands, and its time is not counted."""
    expression: str
    operands: tuple[str, ...]
    action: str
    runs: int = 1
    """A step runs once for each choice of its operands' digits."""
    estimated_cycles: int = 0
    """What the planner expected of all its runs."""


class Record:
    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._steps: dict[tuple, PlanStep] = {}

    @property
    def steps(self) -> tuple[PlanStep, ...]:
        return tuple(self._steps.values())

    def host(self, expression: str, operands: Sequence[str], action: str) -> None:
        self._add("host", expression, operands, action, 0)

    def chain(self, products: Sequence[Product], output: str) -> str:
        """Adds a step for each stage and one for the sum. Gives the name of the result."""
        names = [
            self._product(product, output if len(products) == 1 else None) for product in products
        ]
        if len(products) == 1 and products[0].chain.stages:
            return names[0]
        counts = [product.chain.entries or len(product.factors[0]) for product in products]
        wide = any(abs(p.factors[0].entries.values).max(initial=0) >= 1 << 31 for p in products)
        cycles = sum(
            estimate_sum(self._hardware, sum(counts[:turn]), counts[turn], wide)
            for turn in range(len(counts) > 1, len(counts))
        )
        if len(set(names)) == 1 < len(names):
            return self._add("engine", f"{output}+…->{output}", names[:1], "add", cycles)
        terms = "".join("+-"[product.negative] + output for product in products).removeprefix("+")
        action = "add" if len(names) > 1 else "copy"
        return self._add("engine", f"{terms}->{output}", names, action, cycles)

    def _product(self, product: Product, output: str | None) -> str:
        waiting, stages = iter(product.factors), product.chain.stages
        first = next(waiting)
        indices, name = first.indices, first.name
        for stage, cycles in zip(stages, product.chain.cycles, strict=True):
            others = [next(waiting) for _ in range(stage.operands)]
            subscripts = ",".join([indices, *(other.indices for other in others)])
            indices = output if output is not None and stage is stages[-1] else stage.result.indices
            names = [name, *(other.name for other in others)]
            name = self._add("engine", f"{subscripts}->{indices}", names, str(stage), cycles)
        return name

    def _add(
        self, where: str, expression: str, operands: Sequence[str], action: str, cycles: float
    ) -> str:
        inputs, _, output = expression.partition("->")
        # The runs of one step may take its operands in different orders.
        key = *(tuple(sorted(items)) for items in (inputs.split(","), operands, output)), action
        step = self._steps.get(key) or PlanStep(
            number=len(self._steps) + 1,
            where=where,
            expression=expression,
            operands=tuple(operands),
            action=action,
            runs=0,
        )
        estimate = step.estimated_cycles + round(cycles)
        self._steps[key] = replace(step, runs=step.runs + 1, estimated_cycles=estimate)
        return f"step {step.number}"
