"""A program: a chain of jobs over named buffers, which has no addresses until it is linked.

::

    program = Program(config)
    source, result = program.constant("source", data), program.variable("result", 64)
    program.add(lambda at: CopyJob(source=at(source), result=at(result)))

    counters, [copied] = driver.run(program, result)    # on a device
    linked = program.link(0x1000)                       # or for a bench of your own
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

from ..base.errors import InputError
from ..spec.config import Config, round_up
from ..spec.scratchpad import scratchpad, usable_memory
from .arena import ALIGNMENT, Arena, Buffer, OnChip

__all__ = ["Buffer", "Job", "Linked", "Load", "Locate", "Program", "Step"]


class Job(Protocol):
    """A job of any kind, with addresses."""

    def encode(self, config: Config, next_address: int | None, /) -> bytes:
        """Its descriptor, whose length depends on no address. None ends the chain."""
        ...


Locate = Callable[[Buffer], int]
"""Gives a buffer's address."""

Step = Callable[[Locate], Job]
"""Makes a job, once it can ask where the buffers lie."""


class Load(NamedTuple):
    address: int
    data: bytes


@dataclass(frozen=True, eq=False)
class Linked:
    """A program at its addresses. Write ``loads``, then start at ``descriptor``, many times."""

    loads: list[Load]
    """The constants, and then the descriptors."""
    descriptor: int
    """The address of the first descriptor."""
    window: range
    """Holds every address that the chain reads or writes."""
    addresses: Mapping[Buffer, int]
    """Of the program's own buffers."""
    jobs: list[Any]


class Program:
    """Its jobs run in the order of :meth:`add`, and its buffers lie in the order of their making.

    A job may also use the buffers of a program that was linked earlier in the same arena, which
    is how weights stay in memory. No job may write a constant, so every run starts alike.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.buffers: dict[Buffer, bytes | None] = {}
        """With the contents of those that are constant."""
        self._steps: list[Step] = []

    def constant(self, name: str, data: bytes) -> Buffer:
        """A buffer that holds ``data`` once the program is loaded."""
        self.buffers[buffer := Buffer(name, len(data))] = data
        return buffer

    def variable(self, name: str, size: int) -> Buffer:
        """A buffer that a job writes, or that the host writes before a run."""
        self.buffers[buffer := Buffer(name, size)] = None
        return buffer

    def on_chip(self, name: str, size: int, offset: int) -> Buffer:
        """A buffer at ``offset`` in the scratchpad. The caller decides which may share bytes."""
        addresses = scratchpad(self.config)
        if not 0 <= offset <= len(addresses) - size:
            raise InputError(
                f"{name} needs bytes {offset:,} to {offset + size:,} of the scratchpad, "
                f"which has {len(addresses):,}"
            )
        return OnChip(name, size, addresses.start + offset)

    def add(self, step: Step) -> None:
        self._steps.append(step)

    @property
    def size(self) -> int:
        """Bytes that linking takes from an arena, for its own buffers and its descriptors."""
        sizes = [*(buffer.size for buffer in self.buffers), self.chain_bytes]
        return sum(round_up(size, ALIGNMENT) for size in sizes)

    @property
    def chain_bytes(self) -> int:
        return sum(len(job.encode(self.config, None)) for job in self.jobs(lambda _: 0))

    def jobs(self, at: Locate) -> list[Any]:
        return [step(at) for step in self._steps]

    def place(self, arena: Arena) -> list[Load]:
        """Gives each buffer an address, and returns what the constants need written."""
        placed = [(arena.allot(buffer), data) for buffer, data in self.buffers.items()]
        return [Load(address, data) for address, data in placed if data]

    def link(self, where: Arena | int) -> Linked:
        """Lays the program out in an arena, or from an address on. It touches no device."""
        arena = where if isinstance(where, Arena) else self._arena_from(where)
        loads = self.place(arena)
        jobs, first = self.jobs(arena.locate), arena.used.stop
        if jobs:
            first = arena.reserve(self.chain_bytes)
            loads.append(Load(first, b"".join(encode_chain(jobs, self.config, first))))
        addresses = {buffer: arena.locate(buffer) for buffer in self.buffers}
        return Linked(loads, first, arena.used, addresses, jobs)

    def _arena_from(self, base: int) -> Arena:
        memory = range(1 << self.config.addr_bits)
        if base not in memory or base % ALIGNMENT:
            raise InputError(
                f"a program cannot start at {base:#x}: it needs a multiple of {ALIGNMENT:#x} "
                f"that has at most {self.config.addr_bits} bits"
            )
        return Arena(usable_memory(self.config, memory[base:]))


def encode_chain(jobs: Sequence[Job], config: Config, first: int) -> list[bytes]:
    """The descriptors of ``jobs``, to lie end to end from the address ``first``."""
    lengths = (len(job.encode(config, None)) for job in jobs[:-1])
    links = [*(first + offset for offset in accumulate(lengths)), None]
    return [job.encode(config, link) for job, link in zip(jobs, links, strict=True)]
