"""Hands out a memory's addresses, and remembers which buffer lies where."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..base.errors import InputError
from ..spec import algebra
from ..spec.config import round_up
from ..spec.descriptor import DESCRIPTOR_BYTES

ALIGNMENT = max(DESCRIPTOR_BYTES, algebra.ALIGNMENT)
"""Satisfies every address in a descriptor, in every build."""


class MemoryFullError(InputError):
    """A program does not fit the device's memory."""


@dataclass(frozen=True, eq=False)
class Buffer:
    """Bytes that jobs read or write. It has no address until an arena gives it one."""

    name: str
    size: int


@dataclass(frozen=True, eq=False)
class OnChip(Buffer):
    """Bytes of the scratchpad, which only jobs can reach. Two such buffers may overlap."""

    address: int


class Arena:
    """A stack of allocations from the bottom of ``memory``. It reads and writes nothing."""

    def __init__(self, memory: range) -> None:
        self.memory = memory
        self.addresses: dict[Buffer, int] = {}
        self._top = memory.start

    @property
    def used(self) -> range:
        return range(self.memory.start, self._top)

    def reserve(self, size: int) -> int:
        address, memory = self._top, self.memory
        top = address + round_up(size, ALIGNMENT)
        if top > memory.stop:
            raise MemoryFullError(
                f"the job needs at least {top - memory.start:,} bytes of memory, "
                f"and the device has {memory.stop - memory.start:,}"
            )
        self._top = top
        return address

    def allot(self, buffer: Buffer) -> int:
        """Gives ``buffer`` the next free address."""
        address = self.addresses[buffer] = self.reserve(buffer.size)
        return address

    def locate(self, buffer: Buffer) -> int:
        if isinstance(buffer, OnChip):
            return buffer.address
        if buffer not in self.addresses:
            raise InputError(
                f"the buffer {buffer.name} is not in this memory: "
                "it belongs to another device, or to a program that is not loaded"
            )
        return self.addresses[buffer]

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Gives back, on exit, what was allocated inside."""
        top, addresses = self._top, dict(self.addresses)
        try:
            yield
        finally:
            self._top, self.addresses = top, addresses
