"""Runs programs on a device, and layers as programs of their own."""

from dataclasses import dataclass

import numpy as np

from ..base.errors import InputError
from ..spec.config import Config
from ..spec.corrections import Corrections
from ..spec.graded import Grading
from ..spec.indexing import Indices
from ..spec.job import Tiling
from ..spec.keep import Dense, Keep
from ..spec.memory import REFERENCE, Memory
from ..spec.requantise import Requantise
from ..spec.scratchpad import usable_memory
from . import limits
from .arena import Arena
from .controller import Controller, Counters
from .device import Device
from .jobs import Layer, add_activations, add_compression, add_layer
from .program import Buffer, Linked, Program
from .weights import Matrix, Use, WeightFormat, Weights, add_weights, choose_format


@dataclass(frozen=True, eq=False)
class Run:
    y: np.ndarray
    """int64 ``[tokens, outputs]``, read back from the device's memory."""
    counters: Counters
    tiling: Tiling


@dataclass(frozen=True, eq=False)
class Compressed:
    """What the engine pruned and encoded, in the bytes of ``formats.packed_activations``."""

    segments: np.ndarray
    payload: bytes
    tile_tokens: int
    slots: int
    counters: Counters


class Driver:
    """One engine, on a simulator or a board. Operands are integer arrays."""

    def __init__(self, device: Device, config: Config) -> None:
        self.device, self.config = device, config
        self.controller = Controller(device, config)
        self.arena = Arena(usable_memory(config, device.memory))
        self.memory_timing: Memory = getattr(device, "memory_timing", REFERENCE)

    def run(self, program: Program, *results: Buffer) -> tuple[Counters, list[bytes]]:
        """Runs ``program`` once, reads the buffers ``results``, and frees its memory."""
        with self.arena.scratch():
            counters = self.execute(self.install(program))
            return counters, [self.read(buffer) for buffer in results]

    def install(self, program: Program) -> Linked:
        """Links and loads ``program`` to stay, for many runs or for later programs to use."""
        if program.config != self.config:
            raise InputError("the program is for another build than the device's")
        linked = program.link(self.arena)
        for address, data in linked.loads:
            self.device.write_memory(address, data)
        return linked

    def execute(self, linked: Linked, indices: Indices | None = None) -> Counters:
        """Starts an installed program, confined to its window, and waits for its end."""
        if not linked.jobs:
            raise InputError("the program has no job to run")
        if indices is not None:
            self.controller.set_indices(indices)
        self.controller.start(linked.descriptor, linked.window)
        return self.controller.finish()

    def read(self, buffer: Buffer) -> bytes:
        return self.device.read_memory(self.arena.locate(buffer), buffer.size)

    def write(self, buffer: Buffer, data: bytes) -> None:
        """Changes the start of an installed buffer, between runs."""
        if len(data) > buffer.size:
            raise InputError(f"{buffer.name} holds {buffer.size:,} bytes, not {len(data):,}")
        self.device.write_memory(self.arena.locate(buffer), data)

    def load_weights(
        self,
        w: Matrix,
        weight_format: str = "dense",
        *,
        tokens: int = 1,
        density: float = 1.0,
        storage: str = "dense",
    ) -> Weights:
        """Stores ``w``, ``[outputs, inputs]``, for any number of later jobs.

        The format is ``dense``, ``compressed``, or ``auto``: whichever costs less in a job of
        ``tokens`` tokens in ``storage`` that keeps the share ``density`` of its activations. A
        ``GradedMatrix`` is stored as planes, and each job on it then takes a ``grading``.
        """
        form = choose_format(w, self.config, weight_format, self._use(tokens, density, storage))
        return self._install_weights(w, form)

    def linear(
        self,
        x: np.ndarray,
        weights: Weights,
        *,
        keep: Keep,
        corrections: Corrections | None = None,
        requantise: Requantise | None = None,
        storage: str = "dense",
        tiling: Tiling | None = None,
        grading: Grading | None = None,
    ) -> Run:
        """``P(x) @ w.T``. With a packed ``storage``, the engine is handed X already pruned."""
        program = Program(self.config)
        layer = add_layer(
            program,
            x,
            weights,
            keep=keep,
            corrections=corrections,
            requantise=requantise,
            storage=limits.check_storage(storage, self.config),
            tiling=tiling,
            grading=grading,
        )
        return self._run_layer(program, layer)

    def low_rank(
        self,
        x: np.ndarray,
        down: Weights,
        up: Weights,
        *,
        keep: Keep,
        corrections: Corrections | None,
        requantise: Requantise,
    ) -> Run:
        """Two layers as one chain: the second reads, dense, what the first requantised."""
        program = Program(self.config)
        first = add_layer(
            program, x, down, keep=keep, corrections=corrections, requantise=requantise, name="down"
        )
        return self._run_layer(program, add_layer(program, first.y, up, keep=Dense(), name="up"))

    def compress(
        self, x: np.ndarray, keep: Keep, *, tile_tokens: int = 1, slots: int | None = None
    ) -> Compressed:
        """Has the engine prune ``x`` and write it in structured form, ``slots`` values a block."""
        program = Program(self.config)
        rows = add_activations(program, x)
        limits.check_storage("structured", self.config)
        limits.check_keep(keep, self.config)
        slots = slots or limits.stored_slots(keep, self.config)
        segments, buffer = add_compression(program, rows, keep, tile_tokens, slots)
        counters, [payload] = self.run(program, buffer)
        return Compressed(segments, payload, tile_tokens, slots, counters)

    def _use(self, tokens: int, density: float, storage: str) -> Use:
        return Use(tokens, density, self.memory_timing, limits.check_storage(storage, self.config))

    def _install_weights(self, w: Matrix, form: WeightFormat) -> Weights:
        program = Program(self.config)
        weights = add_weights(program, w, form, memory=self.memory_timing)
        self.install(program)
        return weights

    def _run_layer(self, program: Program, layer: Layer) -> Run:
        counters, [y] = self.run(program, layer.y.buffer)
        return Run(layer.y.unpack(y), counters, layer.tiling)
