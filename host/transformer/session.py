"""A compiled model on a device: tokens in, candidates out."""

from collections.abc import Sequence

import numpy as np

from ...base.errors import InputError
from ...golden.transformer import sequence
from ...golden.transformer.vector import CANDIDATE
from ...spec.indexing import Indices
from ..controller import Counters
from ..driver import Driver
from .compiler import CompiledModel

_PATIENCE = 1 << 22
"""Cycles between two looks at a chain's progress. A token takes millions, and needs no host."""


class Session:
    """One sequence of tokens. After a fault it is as it was before the chain that had the fault."""

    def __init__(self, driver: Driver, compiled: CompiledModel) -> None:
        if compiled.config != driver.config:
            raise InputError("the model is compiled for another build than the device's")
        self.driver, self.compiled = driver, compiled
        self.linked = compiled.link(driver.arena)
        for address, data in self.linked.loads:
            driver.device.write_memory(address, data)
        self.position = 0
        """Tokens in the cache. Lowering it forgets the later ones."""

    def feed(self, ids: Sequence[int]) -> tuple[np.ndarray, Counters]:
        """The candidates that follow ``ids``, best first, and what the engine counted."""
        if not len(ids):
            raise InputError("there is no token to feed")
        counters, tile = Counters(), self.compiled.tile
        for first in range(0, len(ids), tile):
            tokens, chain = ids[first : first + tile], "prefill"
            if first + tile >= len(ids):
                chain = "decode" if len(tokens) == 1 else "prefill_last"
            self.driver.controller.set_indices(Indices(self.position, tokens))
            counters += self._run(chain)
            self.position += len(tokens)
        records = self.driver.read(self.compiled.variables.candidates)
        return np.frombuffer(records, CANDIDATE), counters

    def logits(self) -> np.ndarray:
        """All the float32 logits of the last :meth:`feed`."""
        self._run("logits")
        return np.frombuffer(self.driver.read(self.compiled.variables.logits), "<f4")

    def resume(self, golden: sequence.Sequence) -> None:
        """Takes over the cache of the golden model, which reads a long prompt far sooner."""
        variables = self.compiled.variables
        for buffers, cache in zip(variables.caches, golden.caches, strict=True):
            for buffer, data in zip(buffers, variables.cache_layout.pack(cache), strict=True):
                self.driver.write(buffer, data)
        self.position = golden.position

    def _run(self, name: str) -> Counters:
        chain, controller = self.linked.chains[name], self.driver.controller
        controller.start(chain.descriptor, chain.window)
        return controller.finish(_PATIENCE)
