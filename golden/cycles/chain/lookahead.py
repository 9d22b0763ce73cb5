"""How long the next job's descriptor takes to be ready. A shorter job waits for it."""

from collections.abc import Sequence
from functools import lru_cache

from ....spec.config import Config
from ....spec.indexing import Index, Indices, Term
from ....spec.memory import Memory
from .bus import chain_bus

_LIMITS, _TERM, _TOKEN_ID = 18, 16, 4
"""The indexer's cycles for a prefix, for each term besides its bits, and to check a token's id."""


def descriptor_cycles(
    config: Config, memory: Memory, terms: Sequence[Term] | None, indices: Indices
) -> int:
    """From the end of the job before the one that runs. Without ``terms`` there is no prefix."""
    if terms is None:
        return _reading(config, memory, 1)
    bits = (t.shift + min(t.bits, (indices[t.index] >> t.shift).bit_length()) for t in terms)
    checks = sum(term.index >= Index.TOKEN for term in terms)
    return (
        _reading(config, memory, 2) + _LIMITS + _TERM * len(terms) + sum(bits) + _TOKEN_ID * checks
    )


@lru_cache(maxsize=16)
def _reading(config: Config, memory: Memory, descriptors: int) -> int:
    return round(chain_bus(config, memory, descriptors).finished())
