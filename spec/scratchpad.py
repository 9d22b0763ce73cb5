"""Where the transformer unit's on-chip memory lies among the engine's addresses.

Any operand of a linear or a vector job may lie in the scratchpad, and each lies wholly in it or
wholly outside. The arrays of a packed X count as one operand. The scratchpad keeps its contents
from job to job, the host cannot reach it, and the address window does not apply to it.
"""

from .config import Config

RESERVED = range(0xFFF0_0000, 1 << 32)
"""A build with the unit never puts these addresses on the bus. Those that the scratchpad does not
hold count as outside the window, so that no run of bytes passes from memory into it."""

SCRATCHPAD_BASE = 0xFFF8_0000


def usable_memory(config: Config, memory: range) -> range:
    """The part of ``memory`` that jobs can reach: it ends at the reserved addresses, if any."""
    if not config.has_transformer or memory.start >= RESERVED.stop:
        return memory
    return range(memory.start, max(memory.start, min(memory.stop, RESERVED.start)))


def scratchpad(config: Config) -> range:
    """Its addresses: none, in a build without the unit."""
    size = config.scratchpad_bytes if config.has_transformer else 0
    return range(SCRATCHPAD_BASE, SCRATCHPAD_BASE + size)
