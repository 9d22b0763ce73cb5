"""Runs jobs through a driver, and holds each result against the golden model."""

from typing import Any

import numpy as np

from ...golden import layer
from ...golden.einsum import einsum
from ...golden.formats.packed_activations import pack_activations
from ...golden.select import prune
from ...host import limits
from ...host.driver import Compressed, Run
from ...host.jobs import add_layer
from ...host.program import Program
from ...host.weights import Matrix, Use, add_weights, choose_format
from ...spec.corrections import Corrections
from ...spec.graded import Grading
from ...spec.keep import Keep
from ...spec.requantise import Requantise
from .driver import AsyncDriver, Contracted, integer_problem
from .runtime.checks import check_equal


class Scoreboard:
    """Each call returns what the driver's does, or raises ``BenchError``. There is no tolerance."""

    def __init__(self, driver: AsyncDriver) -> None:
        self._driver, self._config = driver, driver.config
        self.checked = 0
        """The results that have matched."""

    async def linear(
        self,
        x: np.ndarray,
        w: Matrix,
        *,
        keep: Keep,
        storage: str = "dense",
        weight_format: str = "dense",
        corrections: Corrections | None = None,
        requantise: Requantise | None = None,
        grading: Grading | None = None,
    ) -> Run:
        """Checks Y, and the count of multiplies. ``w`` leaves the memory afterwards."""
        config, program = self._config, Program(self._config)
        model: dict[str, Any] = {"keep": keep, "corrections": corrections, "grading": grading}
        form = choose_format(w, config, weight_format, Use(len(x)))
        weights, stored = add_weights(program, w, form), limits.check_storage(storage, config)
        added = add_layer(program, x, weights, storage=stored, requantise=requantise, **model)
        counters, [data] = await self._driver.run(program, added.y.buffer)
        run = Run(added.y.unpack(data), counters, added.tiling)
        selection = layer.select(x, act_bits=config.act_bits, **model)
        self._check("y", run.y, selection.times(w, requantise), "token", "output")
        check_equal("the counter macs", counters.macs, selection.counts @ form.multiplies(w))
        return run

    def check_linear(
        self,
        y: np.ndarray,
        x: np.ndarray,
        w: Matrix,
        *,
        keep: Keep,
        corrections: Corrections | None = None,
        requantise: Requantise | None = None,
        grading: Grading | None = None,
    ) -> None:
        """Checks a Y that came some other way, such as from firmware in the same simulation."""
        model: dict[str, Any] = {"keep": keep, "corrections": corrections, "grading": grading}
        selection = layer.select(x, act_bits=self._config.act_bits, **model)
        self._check("y", y, selection.times(w, requantise), "token", "output")

    async def compress(self, x: np.ndarray, keep: Keep, *, tile_tokens: int = 1) -> Compressed:
        found = await self._driver.compress(x, keep, tile_tokens=tile_tokens)
        pruned = prune(x, keep)
        _, payload = pack_activations(pruned, self._config, "structured", tile_tokens, found.slots)
        written, expected = (np.frombuffer(data, np.uint8) for data in (found.payload, payload))
        self._check("the payload", written, expected, "byte")
        return found

    async def einsum(self, expression: str, *operands: Any) -> Contracted:
        found = await self._driver.einsum(expression, *operands)
        problem = integer_problem(expression, operands, self._config)
        parsed, tensors = problem.expression, [source.entries for source in problem.operands]
        self._check(str(parsed), found.y, einsum(parsed, tensors).to_numpy(), *parsed.output)
        return found

    def _check(self, name: str, found: np.ndarray, expected: np.ndarray, *axes: str) -> None:
        check_equal(name, found, expected, axes)
        self.checked += 1
