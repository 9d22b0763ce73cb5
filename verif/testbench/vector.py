"""A vector of the exported bench: a program, and what it must leave in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...golden.formats.entries import Entries
from ...host.program import Buffer, Program
from ...spec.algebra import SEGMENT, entry_type
from ...spec.config import PAGE_BYTES, round_up

_FILLER = 0xA5
"""Stands in every byte that the host does not write."""
_TIMINGS = ({"latency": 1}, {"latency": 3, "stall": 0.3}, {"latency": 12})
"""The vectors take these in turn."""


@dataclass(frozen=True, eq=False)
class Result:
    """An array that a job writes. ``expected`` has the type that its elements have in memory."""

    name: str
    expected: np.ndarray
    axes: Sequence[str]
    """A word for each index."""
    buffer: Buffer
    strides: Sequence[int]
    offset: int = 0


def fiber_results(
    matrix: Entries, segments: Buffer, entries: Buffer, *, wide: bool
) -> list[Result]:
    """The arrays of a matrix that the algebra unit writes as compressed fibers."""
    (fiber, coordinate), entry = matrix.coordinates, entry_type(wide)
    edges = np.searchsorted(fiber, np.arange(matrix.shape[0] + 1)).astype(SEGMENT)
    results = [Result("segments", edges, ["fiber"], segments, edges.strides)]
    fields: Any = entry.fields
    for name, column in (("coordinate", coordinate), ("value", matrix.values)):
        kind, offset = fields[name][:2]
        place = entries, [entry.itemsize], offset
        results.append(Result(f"{name}s", column.astype(kind), ["entry"], *place))
    return results


@dataclass(eq=False)
class Vector:
    name: str
    program: Program
    results: list[Result] = field(default_factory=list)
    macs: int | None = None
    """The multiplies that the engine must count, where the golden model knows them."""
    address_bits: int = 64
    """The most that its jobs have."""

    def link(self, number: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its entry in ``vectors.json``, and its arrays. ``number`` varies its place and timing."""
        program = self.program
        size = round_up(program.size, PAGE_BYTES)
        end = 1 << min(self.address_bits, program.config.addr_bits)
        # Between them, the two patterns set and clear each bit of an address.
        base = min(end // 3 << number % 2 & -PAGE_BYTES, max(0, end - size))
        linked = program.link(base)
        memory = np.full(size, _FILLER, np.uint8)
        for address, data in linked.loads:
            memory[address - base :][: len(data)] = np.frombuffer(data, np.uint8)
        arrays = {f"{self.name}.{result.name}": result.expected for result in self.results}
        # A build with few beats in flight waits out the memory's latency again and again.
        cycles_a_byte = 8 if program.config.max_burst * program.config.max_reads >= 32 else 32
        entry = {
            "name": self.name,
            "timing": {**_TIMINGS[number % len(_TIMINGS)], "seed": number},
            "max_cycles": 20_000 + cycles_a_byte * size,
            "base": base,
            "descriptor": linked.descriptor,
            "memory": f"{self.name}.memory",
            "buffers": [
                {
                    "name": buffer.name,
                    "address": address,
                    "bytes": buffer.size,
                    "written": program.buffers[buffer] is None,
                }
                for buffer, address in linked.addresses.items()
            ],
            "results": [
                {
                    "name": result.name,
                    "array": key,
                    "address": linked.addresses[result.buffer] + result.offset,
                    "strides": list(result.strides),
                    "axes": list(result.axes),
                }
                for key, result in zip(arrays, self.results, strict=True)
            ],
            "counts": {"jobs_done": len(linked.jobs)}
            | ({} if self.macs is None else {"macs": self.macs}),
        }
        return entry, {entry["memory"]: memory, **arrays}
