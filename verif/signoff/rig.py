"""Starts cases on a device, and judges how they end."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...base.errors import CheckError
from ...host.driver import Driver
from ...host.program import Program
from ...spec import algebra
from ...spec.config import PAGE_BYTES, Config
from ...spec.descriptor import DESCRIPTOR_BYTES
from ...spec.memory import REFERENCE
from ...spec.registers import COUNTERS, REGISTERS, Fault
from ..sim.accesses import Kind
from ..sim.cocotb_device import CocotbDevice
from ..sim.compiled import CompiledDevice
from .case import Case, expect, require
from .draw import Draw
from .guard import guard
from .placement import ScatteredArena, widened

PATIENCE = 20_000
"""Cycles with no multiply and no beat that count as a hang."""

_END_CYCLES = 12
"""The most by which the bench's own count, from the start command to the interrupt, may differ."""


@dataclass(frozen=True)
class Ending:
    fault: Fault
    address: int
    jobs_done: int
    start_ignored: bool
    counters: dict[str, int]
    accesses: np.ndarray


class Rig(Driver):
    """One case at a time: :meth:`clear`, place its operands, :meth:`load`, then :meth:`start`."""

    def __init__(
        self, device: CompiledDevice | CocotbDevice, config: Config, draw: Draw, most_cycles: int
    ) -> None:
        super().__init__(device, config)
        self.bench, self.draw, self._most_cycles = device, draw, most_cycles
        self.memory_timing = REFERENCE  # On any memory, a case has one job for each layer.
        self.slow = isinstance(device, CocotbDevice)
        self.endings: list[tuple[int, ...]] = []
        """Each chain's fault and counters, which the seed determines."""
        self.clear()

    def clear(self) -> None:
        self.arena = self.scattered = ScatteredArena(self.device.memory, self.draw)

    def lay_out(self, program: Program) -> list[Any]:
        """Scatters and loads its buffers, and returns its jobs for a case to chain."""
        for address, data in program.place(self.arena):
            self.device.write_memory(address, data)
        return program.jobs(self.arena.locate)

    def load(self, case: Case, *, looping: bool = False) -> None:
        sizes = (DESCRIPTOR_BYTES * (2 if step.prefix else 1) for step in case.steps)
        rows = (self.scattered.reserve_rows(1, size, 0, DESCRIPTOR_BYTES) for size in sizes)
        self.descriptors = [block.start for (block,) in rows]
        """Where each step starts: at its prefix, if it has one."""
        self.links = [*self.descriptors[1:], self.descriptors[0] if looping else None]
        self.case, self.window = case, widened([self.arena.used], PAGE_BYTES)[0]
        for index, step in enumerate(case.steps):
            self.describe(index, step.descriptor(self.config, self.links[index]))

    def describe(self, index: int, descriptor: bytes) -> None:
        """Gives a step of the loaded case this descriptor."""
        self.device.write_memory(self.descriptors[index], self.case.steps[index].stored(descriptor))

    def start(self) -> None:
        if indices := self.case.indices:
            self.controller.set_indices(indices)
        self.bench.record()
        self.controller.start(self.descriptors[0], self.window)

    def array(self, block: range, kind: np.dtype) -> np.ndarray:
        """A copy of what the memory holds there."""
        return np.frombuffer(self.device.read_memory(block.start, len(block)), kind).copy()

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Afterwards, puts the case's memory back as it was."""
        before = [
            (b.start, self.device.read_memory(b.start, len(b))) for b in self.scattered.blocks
        ]
        yield
        for address, data in before:
            self.device.write_memory(address, data)

    def rehearse(self) -> Ending:
        with self.undoing():
            return self.run_exactly()

    def run_exactly(self) -> Ending:
        self.start()
        began = self._clock()
        self._await_end()
        elapsed, ending = self._clock() - began, self.finish()
        self.check_exact(ending)
        require(not ending.start_ignored, "the status says that a start was ignored")
        if not self.slow and not self.bench.conditions.stall and elapsed < PATIENCE:
            cycles = ending.counters["cycles"]
            require(abs(elapsed - cycles) <= _END_CYCLES, f"{cycles} cycles counted in {elapsed}")
        return ending

    def finish(self) -> Ending:
        """Waits for the chain's end, and checks its window and its counts of bytes."""
        self._await_end()
        read, status = self.controller.read, REGISTERS["status"]
        self.controller.write("irq_status", 1)
        word, accesses = read("status"), self.bench.accesses()
        require(not status["busy"].of(word), "the engine is busy after its interrupt")
        require(status["fault"].of(word) <= max(Fault), f"the status is {word:#x}")
        counters = {name: read(name) for name in (("macs",) if self.slow else COUNTERS)}
        for kind, name in ((Kind.READ, "bytes_read"), (Kind.WRITE, "bytes_written")):
            guard(accesses, kind, [self.window])
            if name in counters:
                expect(counters[name], accesses["bytes"][accesses["kind"] == kind].sum(), name)
        fault = Fault(status["fault"].of(word))
        self.endings.append((fault, *counters.values()))
        address, ignored = read("fault_address"), bool(status["start_ignored"].of(word))
        return Ending(fault, address, read("jobs_done"), ignored, counters, accesses)

    def check_exact(self, ending: Ending) -> None:
        expect((ending.fault, ending.address), (Fault.NONE, 0), "the fault")
        expect(ending.jobs_done, len(self.case.steps), "jobs_done")
        self.check_own_addresses(ending.accesses)
        for check in self.case.checks:
            check()
        if self.case.macs is not None:
            expect(ending.counters["macs"], self.case.macs, "the count of multiplies")
        if self.config.has_transformer:
            expect(self.controller.read("saturations"), self.case.saturations, "saturations")

    def check_own_addresses(self, accesses: np.ndarray) -> None:
        """Reads stay in the operands, to the chunk, and writes in the results, to the byte."""
        with_algebra = any(step.job.kind.unit == "algebra" for step in self.case.steps)
        chunk = algebra.ALIGNMENT if with_algebra else self.config.chunk_bytes
        # The algebra unit sends whole lines, whose last beats may have no strobe.
        line = max(self.config.beat_bytes, 16 * with_algebra)
        writes = [block for step in self.case.steps for block in step.writes]
        guard(accesses, Kind.READ, widened(self.scattered.blocks, chunk))
        guard(accesses, Kind.WRITE, widened(writes, line))
        guard(accesses, Kind.STROBED, writes)

    def _await_end(self) -> None:
        progress, waited = None, 0
        while not self.device.wait(PATIENCE):
            before, progress = progress, self.controller.progress()
            if progress == before:
                raise CheckError(f"hang: no multiply and no beat in {PATIENCE:,} cycles")
            waited += PATIENCE
            require(max(waited, self._clock()) < self._most_cycles, "hang: the chain never ends")

    def _clock(self) -> int:
        return self.bench.cycles if isinstance(self.bench, CompiledDevice) else 0


def flip(rig: Rig, block: range, bit: int | None = None) -> None:
    bit = rig.draw.randrange(8 * len(block)) if bit is None else bit
    address = block.start + bit // 8
    rig.device.write_memory(address, bytes([rig.device.read_memory(address, 1)[0] ^ 1 << bit % 8]))
