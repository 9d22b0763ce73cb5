"""A whole model as constants, variables and four chains, which have no addresses until linked.

The host writes ``position``, ``last_token`` and ``token_ids``, and starts one of the chains:

================  =============================================================================
``decode``        one token, and then the candidates for the next
``prefill``       1 to ``tile`` tokens, of which only the keys and values remain
``prefill_last``  the same, and then the candidates that follow the last of them
``logits``        after a chain that gave candidates, writes all its logits as float32
================  =============================================================================
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

from ...base.errors import InputError
from ...golden.transformer.model import QuantisedModel
from ...spec.config import Config, round_up
from ...spec.descriptor import DESCRIPTOR_BYTES
from ...spec.indexing import Indices
from ...spec.job import LinearJob
from ...spec.memory import REFERENCE, Memory
from ...spec.registers import TOKEN_SLOTS
from ...spec.scratchpad import RESERVED, SCRATCHPAD_BASE
from ...spec.vector import VectorJob
from ..arena import ALIGNMENT, Arena
from ..program import Buffer, Linked, Load, Locate
from .chains import Variables, build_chains
from .family import check_build
from .space import Placement, place
from .steps import Step
from .store import Store

TILE = TOKEN_SLOTS
"""Tokens of a prompt that one chain takes. As many as the lanes can hold share a pass over W."""


@dataclass(frozen=True, eq=False)
class Chain:
    steps: list[Step]
    placement: Placement

    @property
    def offsets(self) -> list[int]:
        """Of each descriptor, and then of the chain's end."""
        sizes = (DESCRIPTOR_BYTES << step.is_indexed for step in self.steps)
        return list(accumulate(sizes, initial=0))


@dataclass(frozen=True, eq=False)
class LinkedModel:
    loads: list[Load]
    """The constants and the descriptors, in the order of their addresses."""
    window: range
    chains: Mapping[str, Linked]
    candidates: int
    logits: int
    """Each is an address."""


class CompiledModel:
    """Compiled from an outline, it has its sizes and its steps, but cannot be linked."""

    def __init__(
        self, model: QuantisedModel, config: Config, memory: Memory = REFERENCE, tile: int = TILE
    ) -> None:
        check_build(model.architecture, config)
        self.model, self.config, self.tile = model, config, tile
        store = Store(config, memory, model.is_outline)
        self.constants, self.variables = store.program, Variables(model, store)
        self.chains = {
            name: Chain(steps, place(steps, config.scratchpad_bytes))
            for name, steps in build_chains(model, store, self.variables, tile).items()
        }
        spilled = max(chain.placement.workspace_bytes for chain in self.chains.values())
        self._workspace = self.variables.program.variable("workspace", spilled)
        if self.memory_bytes > RESERVED.start:
            raise InputError(
                f"the model needs {self.memory_bytes / 1e9:.1f} GB, and --offload all reaches "
                "only 4.2 GB; --offload linear reaches more"
            )

    @property
    def context(self) -> int:
        return self.model.context

    @property
    def vocabulary(self) -> int:
        return self.model.architecture.vocabulary

    @property
    def candidate_count(self) -> int:
        return self.variables.candidate_count

    @property
    def stored_bytes(self) -> int:
        """Of the constants and the descriptors, which come first."""
        descriptors = (round_up(chain.offsets[-1], ALIGNMENT) for chain in self.chains.values())
        return self.constants.size + sum(descriptors)

    @property
    def memory_bytes(self) -> int:
        return self.stored_bytes + self.variables.program.size

    def jobs(self, name: str, indices: Indices, base: int = 0) -> list[VectorJob | LinearJob]:
        """Each step of a chain as the engine runs it under ``indices``, if linked at ``base``."""
        arena = self._arena(base)
        self._place(arena)
        at = self._locator(self.chains[name], arena)
        return [step.resolved(at, indices) for step in self.chains[name].steps]

    def link(self, where: Arena | int, gap: int = 0) -> LinkedModel:
        """Lays the model out in an arena, or from an address on. It touches no device.

        ``gap`` bytes stay free between the descriptors and the variables.
        """
        assert not self.model.is_outline, "an outline has no weights to link"
        arena = where if isinstance(where, Arena) else self._arena(where, gap)
        base = arena.used.stop
        loads, firsts = self._place(arena, gap)
        window, chains = range(base, arena.used.stop), {}
        for (name, chain), first in zip(self.chains.items(), firsts, strict=True):
            at = self._locator(chain, arena)
            jobs = [step.job(at) for step in chain.steps]
            links = [*(first + offset for offset in chain.offsets[1:-1]), None]
            pairs = zip(jobs, links, strict=True)
            loads.append(Load(first, b"".join(job.encode(self.config, to) for job, to in pairs)))
            chains[name] = Linked(loads[-1:], first, window, {}, jobs)
        results = (arena.locate(self.variables.candidates), arena.locate(self.variables.logits))
        return LinkedModel(loads, window, chains, *results)

    def _arena(self, base: int, gap: int = 0) -> Arena:
        if base < 0 or base % ALIGNMENT:
            raise InputError(
                f"a model cannot start at {base:#x}, only at a multiple of {ALIGNMENT}"
            )
        return Arena(range(base, base + self.memory_bytes + round_up(gap, ALIGNMENT)))

    def _place(self, arena: Arena, gap: int = 0) -> tuple[list[Load], list[int]]:
        """Returns the constants' loads, and the address of each chain."""
        if (base := arena.used.stop) + self.memory_bytes + gap > RESERVED.start:
            raise InputError(
                f"from {base:#x} the model's {self.memory_bytes:,} bytes pass {RESERVED.start:#x}, "
                "where the addresses of a build with the transformer unit end"
            )
        loads = self.constants.place(arena)
        firsts = [arena.reserve(chain.offsets[-1]) for chain in self.chains.values()]
        arena.reserve(gap)
        self.variables.program.place(arena)
        return loads, firsts

    def _locator(self, chain: Chain, arena: Arena) -> Locate:
        placement, workspace = chain.placement, arena.locate(self._workspace)
        own = {buffer: SCRATCHPAD_BASE + offset for buffer, offset in placement.on_chip.items()}
        own |= {buffer: workspace + offset for buffer, offset in placement.in_memory.items()}

        def at(buffer: Buffer) -> int:
            return own[buffer] if buffer in own else arena.locate(buffer)

        return at
