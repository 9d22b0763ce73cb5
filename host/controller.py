"""Drives the engine's registers: start a chain, wait for it, read what happened."""

from dataclasses import astuple, dataclass, fields

from ..base.errors import CheckError
from ..spec.config import Config
from ..spec.indexing import Indices
from ..spec.registers import (
    FAULT_MEANINGS,
    IDENTITY,
    REGISTER_MAP_VERSION,
    REGISTERS,
    Fault,
)
from .device import Device

_PATIENCE = 200_000
"""Cycles without a multiply or a beat after which the engine counts as stuck."""


@dataclass(frozen=True)
class Counters:
    """The engine's own counters. ``spec.registers`` says what each means."""

    cycles: int = 0
    macs: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    stall_activations: int = 0
    stall_weights: int = 0
    stall_output: int = 0
    stall_hazard: int = 0
    lane_rows: int = 0
    drained_rows: int = 0
    scored: int = 0
    survivors: int = 0
    decoded: int = 0
    saturations: int = 0

    @property
    def bytes_moved(self) -> int:
        return self.bytes_read + self.bytes_written

    def __add__(self, other: "Counters") -> "Counters":
        return Counters(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


class FaultError(CheckError):
    """A job ended in a fault. The engine is ready for the next."""

    def __init__(self, fault: Fault, address: int) -> None:
        super().__init__(f"fault {fault.name} at {address:#x}: {FAULT_MEANINGS[fault]}")
        self.fault, self.address = fault, address


class Controller:
    def __init__(self, device: Device, config: Config) -> None:
        """Checks that ``device`` holds the build ``config``, and waits until it is ready."""
        self._device = device
        expected = {
            "identity": range(IDENTITY, IDENTITY + 1),
            "version": range(1, REGISTER_MAP_VERSION + 1),
            "build_hash": range(config.hash, config.hash + 1),
        }
        for name, values in expected.items():
            if (found := self.read(name)) not in values:
                raise CheckError(
                    f"the device holds another build: its {name} register reads {found:08x}, "
                    f"not {values[-1]:08x}"
                )
        self.write("irq_enable", 1)
        self._await_ready(config)

    def read(self, name: str) -> int:
        register = REGISTERS[name]
        words = (self._device.read_register(register.offset + 4 * i) for i in range(register.words))
        return sum(word << 32 * index for index, word in enumerate(words))

    def write(self, name: str, value: int) -> None:
        register = REGISTERS[name]
        for index in range(register.words):
            self._device.write_register(
                register.offset + 4 * index, value >> 32 * index & 0xFFFFFFFF
            )

    def start(self, descriptor: int, window: range) -> None:
        """Starts the chain at ``descriptor``, confined to the pages that ``window`` touches."""
        self.write("window_first", window.start)
        self.write("window_last", window.stop - 1)
        self.write("descriptor", descriptor)
        self.write("control", REGISTERS["control"].pack(start=1))

    def set_indices(self, indices: Indices) -> None:
        """Gives the next chain its position and its tokens."""
        self.write("position", indices.position)
        self.write("last_token", indices.last_token)
        for slot, token in enumerate(indices.token_ids):
            self._device.write_register(REGISTERS["token_ids"].offset + 4 * slot, int(token))

    def abort(self) -> None:
        self.write("control", REGISTERS["control"].pack(abort=1))

    def progress(self) -> list[int]:
        """Changes as long as a chain multiplies, moves data or finishes jobs."""
        return [self.read(name) for name in ("macs", "bytes_read", "bytes_written", "jobs_done")]

    def finish(self, patience: int = _PATIENCE) -> Counters:
        """Waits for the chain's end, for as long as it makes progress."""
        progress = None
        while not self._device.wait(patience):
            before, progress = progress, self.progress()
            if progress == before:
                self.abort()
                raise CheckError(
                    f"timed out: no multiply and no bus transfer in {patience:,} cycles, "
                    "so the job was aborted. Has the memory stopped answering?"
                )
        self.write("irq_status", 1)
        if fault := REGISTERS["status"]["fault"].of(self.read("status")):
            raise FaultError(Fault(fault), self.read("fault_address"))
        return Counters(**{field.name: self.read(field.name) for field in fields(Counters)})

    def _await_ready(self, config: Config) -> None:
        """After reset the engine clears one row of accumulators a cycle."""
        self.write("irq_status", 1)
        self._device.wait(config.accumulator_depth)
        if REGISTERS["status"]["busy"].of(self.read("status")):
            raise CheckError("the engine is busy with a job that another program started")
