"""The C driver, compiled for this machine, with a simulated device behind its port.

The processor gets its own copy of the memory, which meets the device's only through the cache
hooks. So a missing clean or invalidate gives a wrong answer, as it may on a board.
"""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, byref, c_bool, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from ...base import tools
from ...host.arena import ALIGNMENT
from .compiled import CompiledDevice

WARNINGS = (
    *("-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wshadow", "-Wcast-align", "-Wcast-qual"),
    *("-Wundef", "-Werror"),
)
C_FLAGS = ("-std=c99", "-ffreestanding", "-Wmissing-prototypes", *WARNINGS)
RV32_FLAGS = ("-march=rv32im", "-mabi=ilp32")
"""What LiteX's default core runs: no compressed instructions and no floating point."""

POLL_CYCLES = 50
"""What the processor spends between two looks at its clock."""

CHAT_HERTZ = 10_000_000
NOTHING, HUNG_UP = -1, -2
"""What the chat firmware's ``receive`` gives in place of a byte."""

_HOOKS = {
    "read": CFUNCTYPE(c_uint32, c_void_p, c_uint32),
    "write": CFUNCTYPE(None, c_void_p, c_uint32, c_uint32),
    "now": CFUNCTYPE(c_uint32, c_void_p),
    "sleep": CFUNCTYPE(None, c_void_p, c_uint32),
    "clean": CFUNCTYPE(None, c_void_p, c_void_p, c_size_t),
    "invalidate": CFUNCTYPE(None, c_void_p, c_void_p, c_size_t),
}
_RECEIVE = CFUNCTYPE(ctypes.c_int, c_void_p)
_SEND = CFUNCTYPE(None, c_void_p, ctypes.c_uint8)
_RETURNED = {
    **dict.fromkeys(("layer_at", "find", "x", "gain", "y"), c_void_p),
    "interrupt": c_bool,
    "counter": c_uint64,
}


class _Port(ctypes.Structure):
    _fields_ = (("context", c_void_p), ("timeout", c_uint32), *_HOOKS.items())


class _Memory(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("address", c_uint64), ("bytes", c_size_t))


class _Engine(ctypes.Structure):
    _fields_ = (("port", c_void_p), ("fault", c_uint32), ("fault_address", c_uint64))


class _Image(ctypes.Structure):
    _fields_ = (
        ("engine", c_void_p),
        ("header", c_void_p),
        ("memory", _Memory),
        ("y_bytes", c_size_t),
    )


class _Model(ctypes.Structure):
    _fields_ = (
        ("image", c_void_p),
        ("network", c_void_p),
        ("position", c_uint32),
        ("candidates", c_void_p),
        ("ids", c_void_p),
        *((name, c_uint32) for name in ("count", "given", "phase")),
    )


class _Board(ctypes.Structure):
    _fields_ = (
        ("port", _Port),
        ("ticks_per_second", c_uint32),
        ("memory", _Memory),
        ("receive", _RECEIVE),
        ("send", _SEND),
        ("load", c_void_p),
        ("preloaded", c_void_p),
    )


def compile_driver(folder: Path, flags: Sequence[str] = ("-O1",)) -> Path:
    """A shared library of the C files that ``pack`` wrote in ``folder``."""
    sources = sorted(path.name for path in folder.glob("*.c"))
    output = ("-shared", "-fPIC", "-o", "driver.so")
    tools.require("cc").run(*C_FLAGS, *flags, *sources, *output, cwd=folder, timeout=120)
    return folder / "driver.so"


class Processor:
    """Calls the driver. Its clock is the device's, and ``memory`` is all that it can see."""

    def __init__(
        self,
        library: Path,
        device: CompiledDevice,
        memory: range,
        *,
        interrupts: bool = False,
        timeout: int = 10_000_000,
    ) -> None:
        self.device, self.memory = device, memory
        self.interrupts_taken = 0
        self._library, self._error = ctypes.CDLL(str(library)), None
        self._library.fiberloom_describe.restype = c_char_p
        cells = np.full(len(memory) + ALIGNMENT, 0xEE, np.uint8)
        self._cells = cells[-cells.ctypes.data % ALIGNMENT :][: len(memory)]
        names = [name for name in _HOOKS if interrupts or name != "sleep"]
        hooks = {name: _HOOKS[name](self._guarded(getattr(self, f"_{name}"))) for name in names}
        self.port = _Port(timeout=timeout, **hooks)
        self.engine = _Engine(port=ctypes.addressof(self.port))
        self.image, self.model = _Image(), _Model()

    def call(self, name: str, *arguments: Any) -> Any:
        """``fiberloom_<name>``. Structures and arrays go by address, and a result is its words."""
        function = getattr(self._library, f"fiberloom_{name}")
        function.restype = _RETURNED.get(name, ctypes.c_int)
        result = function(*map(_argument, arguments))
        if error := self._error:
            self._error = None
            raise error
        if name not in _RETURNED:
            return self._library.fiberloom_describe(result).decode()
        return c_void_p(result) if result and function.restype is c_void_p else result

    def chat(self, receive: Callable[[], int], send: Callable[[int], object]) -> None:
        """Runs the chat firmware on these hooks of a serial line, until ``receive`` hangs up."""
        hooks = _RECEIVE(lambda _: receive()), _SEND(lambda _, byte: send(byte))
        self.call("chat", _Board(self.port, CHAT_HERTZ, self.region(self.memory), *hooks))

    def region(self, addresses: range) -> _Memory:
        data = self._cells[addresses.start - self.memory.start :].ctypes.data
        return _Memory(data, addresses.start, len(addresses))

    def view(self, place: int | c_void_p, dtype: Any, count: int) -> np.ndarray:
        """The processor's copy of what lies at an engine's address, or at a pointer."""
        start = place - self.memory.start if isinstance(place, int) else self._offset(place.value)
        return self._cells[start:][: count * np.dtype(dtype).itemsize].view(dtype)

    def load(self, address: int, data: bytes) -> None:
        self.view(address, np.uint8, len(data))[:] = np.frombuffer(data, np.uint8)

    def _offset(self, pointer: int | None) -> int:
        return (pointer or 0) - self._cells.ctypes.data

    def _guarded(self, hook: Callable[..., int | None]) -> Callable[..., int]:
        """An exception cannot pass through C. Reading zeros, the driver finds the engine idle."""

        def guarded(_context: int, *arguments: int) -> int:
            try:
                return 0 if self._error else hook(*arguments) or 0
            except BaseException as error:
                self._error = error
                return 0

        return guarded

    def _read(self, offset: int) -> int:
        return self.device.read_register(offset)

    def _write(self, offset: int, value: int) -> None:
        self.device.write_register(offset, value)

    def _now(self) -> int:
        """Starts just short of 2**32, so that it soon wraps."""
        self.device.wait(POLL_CYCLES)
        return self.device.cycles - 2000 & 0xFFFFFFFF

    def _sleep(self, ticks: int) -> None:
        if self.device.wait(ticks):
            self.interrupts_taken += self.call("interrupt", self.engine)

    def _clean(self, pointer: int, size: int) -> None:
        offset = self._offset(pointer)
        self.device.write_memory(self.memory[offset], self._cells[offset:][:size].tobytes())

    def _invalidate(self, pointer: int, size: int) -> None:
        address = self.memory[self._offset(pointer)]
        self.load(address, self.device.read_memory(address, size))


def _argument(value: Any) -> Any:
    if isinstance(value, ctypes.Structure):
        return byref(value)
    if isinstance(value, np.ndarray):
        return c_void_p(value.ctypes.data)
    return value.encode() if isinstance(value, str) else value
