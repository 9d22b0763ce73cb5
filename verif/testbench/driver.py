"""Runs jobs from a cocotb test, on an engine inside any top level."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import astuple, dataclass, fields
from math import prod
from typing import Any, cast

import numpy as np
from cocotb.triggers import Lock

from ...base.errors import InputError
from ...golden.formats.entries import Entries
from ...host import limits
from ...host.arena import Arena
from ...host.controller import Counters
from ...host.device import Device
from ...host.driver import Compressed, Run
from ...host.einsum.conform import Problem, conform, to_result
from ...host.einsum.digits import fits
from ...host.einsum.evaluation import Evaluation
from ...host.einsum.stages import Hardware
from ...host.files.sparse import MAX_DENSE_RESULT, Operand
from ...host.jobs import add_activations, add_compression, add_layer
from ...host.program import Buffer, Linked, Program
from ...host.weights import Matrix, Use, Weights, add_weights, choose_format
from ...hw.export.design import Design
from ...spec.config import Config
from ...spec.corrections import Corrections
from ...spec.description import runs_kind
from ...spec.expression import parse_expression
from ...spec.fused import FUSED
from ...spec.graded import Grading
from ...spec.keep import Keep
from ...spec.requantise import Requantise
from ...spec.scratchpad import usable_memory
from ..sim.conditions import Conditions, default_memory
from .export import register_map
from .runtime.control import Control
from .runtime.memory import DirtyMemory
from .runtime.monitor import Monitor
from .runtime.ports import Ports


@dataclass(frozen=True, eq=False)
class Contracted:
    y: np.ndarray
    """int64, read back from the memory."""
    counters: Counters


class AsyncDriver:
    """The calls of ``Driver`` as coroutines, on the pins of ``dut``. The caller runs the clock.

    ``clock``, ``reset`` and ``interrupt`` are signals or their names. With no interrupt, the driver
    polls. ``registers`` is the prefix of an AXI4-Lite port, or a cocotbext-axi master, behind which
    the registers start at ``register_base``. ``memory`` is the prefix of an AXI4 port, which gets a
    memory of garbage, or the caller's own model: anything with ``read(address, size)`` and
    ``write(address, data)``, blocking or not, at the engine's addresses. Jobs use ``memory_bytes``
    from ``memory_base``. ``latency``, ``stall`` and ``monitor`` apply to a port given as a prefix.

    A job fails after ``patience`` cycles without progress, or ``max_cycles`` in all.
    """

    def __init__(
        self,
        dut: Any,
        build: Design | Config,
        *,
        clock: Any = "clk",
        reset: Any = "rst",
        reset_active_level: bool = True,
        interrupt: Any = "irq",
        registers: Any = "s_axil",
        register_base: int = 0,
        memory: Any = "m_axi",
        memory_base: int | None = None,
        memory_bytes: int | None = None,
        latency: int = 1,
        stall: float = 0.0,
        seed: int = 0,
        monitor: bool = True,
        patience: int = 20_000,
        max_cycles: int = 10_000_000,
    ) -> None:
        self.config = config = build if isinstance(build, Config) else build.config
        verilog = None if isinstance(build, Config) else build.verilog_path
        self._hardware = Hardware(config, fuses=runs_kind(verilog, FUSED))
        port = memory if isinstance(memory, str) else None
        if port is None and None in (memory_base, memory_bytes):
            raise InputError("a memory of your own needs memory_base and memory_bytes")
        if min(patience, max_cycles) < 1:
            raise InputError("patience and max_cycles must be at least one cycle")
        usual = default_memory(config, memory_base)
        size = len(usual) if memory_bytes is None else memory_bytes
        timing: dict[str, Any] = {"latency": latency, "stall": stall, "seed": seed}
        conditions = Conditions(memory_base=usual.start, memory_bytes=size, **timing)
        conditions.check_reach(config)
        self._ports = Ports(
            dut,
            memory if port is None else DirtyMemory(conditions.addresses, seed),
            clock=clock,
            reset=reset,
            reset_active_level=reset_active_level,
            interrupt=interrupt,
            registers=registers,
            register_base=register_base,
            memory_port=port,
            monitor=Monitor(config.max_burst, config.max_reads) if monitor else None,
            **timing,
        )
        counters = (counter.name for counter in fields(Counters))
        self._control = Control(self._ports, register_map(config, counters), patience)
        self._arena = Arena(usable_memory(config, conditions.addresses))
        self._max_cycles = max_cycles
        self._turn, self._started = Lock(), False

    async def start(self, *, reset: bool = True) -> None:
        """Resets the design unless told not to, checks its build, and waits until it is ready."""
        await self._ports.start(reset=reset)
        await self._control.connect(self.config.accumulator_depth)
        self._started = True

    async def load_weights(
        self, w: Matrix, weight_format: str = "dense", *, tokens: int = 1, density: float = 1.0
    ) -> Weights:
        """Stores ``w``, ``[outputs, inputs]``, for any number of later jobs.

        A ``GradedMatrix`` is stored as planes, and each job on it then takes a ``grading``.
        """
        program = Program(self.config)
        form = choose_format(w, self.config, weight_format, Use(tokens, density))
        weights = add_weights(program, w, form)
        async with self._turn:
            await self._install(program)
        return weights

    async def linear(
        self,
        x: np.ndarray,
        weights: Weights,
        *,
        keep: Keep,
        storage: str = "dense",
        corrections: Corrections | None = None,
        requantise: Requantise | None = None,
        grading: Grading | None = None,
    ) -> Run:
        """``P(x) @ w.T``. With a packed ``storage``, the engine is handed X already pruned."""
        program, stored = Program(self.config), limits.check_storage(storage, self.config)
        options: dict[str, Any] = {"corrections": corrections, "requantise": requantise}
        layer = add_layer(
            program, x, weights, keep=keep, storage=stored, grading=grading, **options
        )
        counters, [y] = await self.run(program, layer.y.buffer)
        return Run(layer.y.unpack(y), counters, layer.tiling)

    async def compress(self, x: np.ndarray, keep: Keep, *, tile_tokens: int = 1) -> Compressed:
        """Has the engine prune ``x`` and write it in structured form."""
        program, slots = Program(self.config), limits.stored_slots(keep, self.config)
        rows = add_activations(program, x)
        segments, buffer = add_compression(program, rows, keep, tile_tokens, slots)
        counters, [payload] = await self.run(program, buffer)
        return Compressed(segments, payload, tile_tokens, slots, counters)

    async def einsum(self, expression: str, *operands: Any) -> Contracted:
        """Runs an expression on numpy or scipy.sparse arrays of integers as wide as a weight."""
        problem = integer_problem(expression, operands, self.config)
        work, total = Evaluation(problem, self._hardware).work(), Counters()
        tile = next(work)
        while True:
            async with self._executed(tile.program(self.config)) as (linked, counters):
                last = linked.jobs[-1]
                written = {
                    address: await self._read(buffer)
                    for buffer, address in linked.addresses.items()
                    if buffer.size and address in astuple(last.result)
                }
            total += counters
            try:
                tile = work.send(tile.result(cast(Device, _Copy(written)), last))
            except StopIteration as end:
                return Contracted(to_result(end.value.entries, False).to_numpy(), total)

    async def run(self, program: Program, *results: Buffer) -> tuple[Counters, list[bytes]]:
        """Runs ``program`` once, reads the buffers ``results``, and frees its memory."""
        async with self._executed(program) as (_, counters):
            return counters, [await self._read(buffer) for buffer in results]

    @asynccontextmanager
    async def _executed(self, program: Program) -> AsyncIterator[tuple[Linked, Counters]]:
        """The program's buffers stay in memory, and other tasks wait, until the body ends."""
        if not self._started:
            raise InputError("the driver has not started: `await driver.start()` first")
        async with self._turn:
            with self._arena.scratch():
                linked = await self._install(program)
                counts = await self._control.run(linked.descriptor, linked.window, self._max_cycles)
                yield linked, Counters(**counts)

    async def _install(self, program: Program) -> Linked:
        linked = program.link(self._arena)
        for address, data in linked.loads:
            await self._ports.write_memory(address, data)
        return linked

    async def _read(self, buffer: Buffer) -> bytes:
        return await self._ports.read_memory(self._arena.locate(buffer), buffer.size)


@dataclass(frozen=True)
class _Copy:
    """Buffers that were read back, by their addresses, for a reader that cannot wait."""

    buffers: dict[int, bytes]

    def read_memory(self, address: int, size: int) -> bytes:
        return self.buffers[address][:size] if size else b""


def integer_problem(expression: str, operands: Sequence[Any], config: Config) -> Problem:
    """Checks an expression's operands against the build."""
    if not config.has_algebra:
        raise InputError("this build has no algebra unit: add --with algebra")
    parsed, names = parse_expression(expression), [f"operand {i + 1}" for i in range(len(operands))]
    problem = conform(parsed, [Operand(Entries.of(operand)) for operand in operands], names)
    for source in problem.operands:
        if not fits(source, config.weight_bits):
            raise InputError(
                f"{source.name} must hold whole numbers that fit {config.weight_bits} bits"
            )
    if (size := prod(problem.shape)) > MAX_DENSE_RESULT:
        raise InputError(f"the result has {size:,} elements; the limit is {MAX_DENSE_RESULT:,}")
    return problem
