"""``compiled``: the Verilated engine and the C++ reference memory, loaded into this process."""

import ctypes
import os
from ctypes import POINTER, c_bool, c_char_p, c_double, c_uint32, c_uint64, c_void_p
from typing import Any

from ..base.errors import CheckError
from .conditions import BURSTS_IN_FLIGHT, Conditions
from .design import Design
from .simulated import InProcessDevice
from .verilate import bench_library


class _Settings(ctypes.Structure):
    _fields_ = (
        ("cells", c_void_p),
        ("dirt", c_void_p),
        ("dirt_bytes", c_uint64),
        ("base", c_uint64),
        ("bytes", c_uint64),
        ("latency", c_uint64),
        ("bursts_in_flight", c_uint64),
        ("max_burst", c_uint64),
        ("max_reads", c_uint64),
        ("seed", c_uint64),
        ("stall", c_double),
        ("waves", c_char_p),
    )


_FUNCTIONS = {
    "open": (c_void_p, [POINTER(_Settings)]),
    "close": (None, [c_void_p]),
    "violation": (c_char_p, [c_void_p]),
    "cycles": (c_uint64, [c_void_p]),
    "pause": (None, [c_void_p, c_bool]),
    "fail": (None, [c_void_p, c_bool, c_uint64, c_uint64]),
    "reset": (None, [c_void_p]),
    "run": (c_bool, [c_void_p, c_uint64]),
    "read": (c_uint32, [c_void_p, c_uint32]),
    "write": (None, [c_void_p, c_uint32, c_uint32]),
}


class CompiledDevice(InProcessDevice):
    """The reference memory. A broken AXI rule raises :class:`CheckError` and ends the run.

    ``quick`` compiles without optimisation, which pays when the jobs are tiny.
    """

    name = "compiled"
    stride = 20_000

    def __init__(self, design: Design, conditions: Conditions, quick: bool = False) -> None:
        super().__init__(conditions)
        library = bench_library(design, trace=bool(conditions.waves), quick=quick)
        self._library = ctypes.CDLL(str(library))
        for name, (result, arguments) in _FUNCTIONS.items():
            function = getattr(self._library, f"bench_{name}")
            function.restype, function.argtypes = result, arguments
        settings = _Settings(
            cells=self._contents.cells.ctypes.data,
            dirt=self._contents.dirt.ctypes.data,
            dirt_bytes=self._contents.dirt.size,
            base=conditions.memory_base,
            bytes=conditions.memory_bytes,
            latency=conditions.latency,
            bursts_in_flight=BURSTS_IN_FLIGHT,
            max_burst=design.config.max_burst,
            max_reads=design.config.max_reads,
            seed=conditions.seed,
            stall=conditions.stall,
            waves=os.fsencode(conditions.waves) if conditions.waves else None,
        )
        self._bench: int | None = self._library.bench_open(settings)
        self.reset()

    def _call(self, name: str, *arguments: int) -> Any:
        if self._bench is None:
            raise ValueError("the device is closed")
        result = getattr(self._library, f"bench_{name}")(self._bench, *arguments)
        if violation := self._library.bench_violation(self._bench):
            cycle = self._library.bench_cycles(self._bench)
            raise CheckError(f"bus rule broken in cycle {cycle}: {violation.decode()}")
        return result

    def read_register(self, offset: int) -> int:
        return self._call("read", offset)

    def write_register(self, offset: int, value: int) -> None:
        self._call("write", offset, value)

    def _run(self, cycles: int) -> bool:
        return self._call("run", cycles)

    @property
    def cycles(self) -> int:
        """Clock cycles since the device was opened, by the bench's own count."""
        return self._call("cycles")

    def fail_reads(self, addresses: range) -> None:
        """Answers SLVERR to each read beat that touches ``addresses``. An empty range ends it."""
        self._call("fail", False, addresses.start, len(addresses))

    def fail_writes(self, addresses: range) -> None:
        """Drops each write beat that touches ``addresses``, and answers its burst with SLVERR."""
        self._call("fail", True, addresses.start, len(addresses))

    def pause_memory(self, paused: bool = True) -> None:
        """While paused, the memory takes nothing and offers nothing new."""
        self._call("pause", paused)

    def reset(self) -> None:
        """Resets the design and the bus. Bursts in flight are lost; the memory's contents stay."""
        self._call("reset")

    def close(self) -> None:
        if self._bench is not None:
            self._library.bench_close(self._bench)
            self._bench = None
