"""Runs layers on a device: lays out the operands, chains the jobs, reads the results back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..base.errors import InputError
from ..golden import images
from ..golden.select import prune
from ..golden.stream import pack_activations
from ..spec import layout
from ..spec.config import Config, ceil_div, round_up
from ..spec.corrections import Corrections
from ..spec.descriptor import DESCRIPTOR_BYTES, Output, Storage
from ..spec.job import Job, Operand, Tiling
from ..spec.keep import Dense, Keep, Threshold, TopN
from ..spec.requantise import Requantise
from ..spec.tiling import Workload, choose_tiling
from . import operands
from .arena import Arena
from .controller import Controller, Counters
from .device import Device

Encode = Callable[[Config, int | None], bytes]
"""Makes a descriptor, given the build and the address of the next one."""


@dataclass(frozen=True)
class Weights:
    """A weight matrix in the device's memory."""

    address: int
    outputs: int
    inputs: int


@dataclass(frozen=True, eq=False)
class Run:
    y: np.ndarray
    """int64 ``[tokens, outputs]``, read back from the device's memory."""
    counters: Counters
    tiling: Tiling


@dataclass(frozen=True, eq=False)
class Compressed:
    """Activations that the engine pruned and encoded. ``golden.stream`` describes the bytes."""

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
        self.arena = Arena(device)

    def load_weights(self, w: np.ndarray) -> Weights:
        """Stores ``w``, ``[outputs, inputs]``, for any number of later jobs."""
        operands.check_weights(w, self.config)
        return Weights(self.arena.place(images.weight_image(w, self.config)), *w.shape)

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
    ) -> Run:
        """``P(x) @ w.T``. With a packed ``storage``, the engine is handed X already pruned."""
        config, stored = self.config, self._storage(storage)
        operands.check_activations(x, config)
        operands.check_keep(keep, config)
        tokens, inputs = x.shape
        if inputs != weights.inputs:
            raise InputError(f"X has {inputs} channels, and W takes {weights.inputs}")
        if corrections is not None:
            raise InputError("this build has no corrections unit: add --with corrections")
        work = Workload(
            tokens=tokens,
            inputs=inputs,
            outputs=weights.outputs,
            density=_expected_density(x, keep),
            storage=stored,
            requantised=requantise is not None,
        )
        tiling = tiling or choose_tiling(config, work)
        y_bytes = tokens * layout.y_stride(config, weights.outputs, work.requantised)
        with self.arena.scratch():
            job = Job(
                x=self._place_activations(x, keep, stored, tiling.tile_tokens),
                keep=keep if stored == Storage.DENSE or keep == Dense() else Threshold(0),
                tiling=tiling,
                outputs=weights.outputs,
                w_address=weights.address,
                y_address=self.arena.reserve(y_bytes),
            )
            if requantise is not None:
                operands.check_requantise(requantise, weights.outputs)
                job = replace(
                    job,
                    output=Output.RECTIFIED if requantise.relu else Output.REQUANTISED,
                    parameter_address=self.arena.place(images.parameter_image(requantise, config)),
                )
            counters = self.run([job.encode])
            image = self.device.read_memory(job.y_address, y_bytes)
        size = config.act_bytes if work.requantised else config.sum_bytes
        return Run(images.read_rows(image, tokens, weights.outputs, size), counters, tiling)

    def compress(
        self, x: np.ndarray, keep: Keep, *, tile_tokens: int = 1, slots: int | None = None
    ) -> Compressed:
        """Has the engine prune ``x`` and write it in structured form, ``slots`` values a block."""
        config = self.config
        self._storage("structured")
        operands.check_activations(x, config)
        operands.check_keep(keep, config)
        slots = slots or operands.stored_slots(keep, config)
        segments = structured_segments(config, *x.shape, tile_tokens, slots)
        size = int(segments[-1]) * config.act_bytes
        with self.arena.scratch():
            job = Job(
                x=self._place_activations(x, keep, Storage.DENSE, tile_tokens),
                keep=keep,
                tiling=Tiling(tile_tokens, 1),
                y_address=self.arena.reserve(size),
                y_slots=slots,
            )
            counters = self.run([job.encode])
            payload = self.device.read_memory(job.y_address, size)
        return Compressed(segments, payload, tile_tokens, slots, counters)

    def run(self, jobs: Sequence[Encode]) -> Counters:
        """Runs ``jobs`` as one chain, which may touch only what the arena has handed out."""
        with self.arena.scratch():
            first = self.arena.reserve(len(jobs) * DESCRIPTOR_BYTES)
            links = [first + DESCRIPTOR_BYTES * index for index in range(1, len(jobs))]
            chain = (job(self.config, link) for job, link in zip(jobs, [*links, None], strict=True))
            self.device.write_memory(first, b"".join(chain))
            self.controller.start(first, self.arena.used)
            return self.controller.finish()

    def _storage(self, name: str) -> Storage:
        choices = {storage.name.lower(): storage for storage in Storage}
        if name not in choices:
            raise InputError(f"--storage {name}: choose from {', '.join(choices)}")
        if self.config.dense_only and choices[name] != Storage.DENSE:
            raise InputError("a --dense-only build neither reads nor writes packed activations")
        return choices[name]

    def _place_activations(
        self, x: np.ndarray, keep: Keep, storage: Storage, tile_tokens: int
    ) -> Operand:
        config, (tokens, inputs) = self.config, x.shape
        if storage == Storage.DENSE:
            address = self.arena.place(images.activation_image(x, config))
            return Operand(tokens=tokens, inputs=inputs, address=address)
        slots = operands.stored_slots(keep, config) if storage == Storage.STRUCTURED else None
        segments, payload = pack_activations(
            prune(x, keep), config, storage.name.lower(), tile_tokens, slots
        )
        return Operand(
            tokens=tokens,
            inputs=inputs,
            storage=storage,
            address=self.arena.place(segments.astype("<u4").tobytes()),
            payload_address=self.arena.place(payload),
            slots=slots,
        )


def structured_segments(
    config: Config, tokens: int, inputs: int, tile_tokens: int, slots: int
) -> np.ndarray:
    """The segment array of structured activations. It follows from the shape alone."""
    header_units = config.record_blocks * config.code_bits // config.act_bits
    sizes = [0]
    for first in range(0, tokens, tile_tokens):
        blocks = min(tile_tokens, tokens - first) * round_up(inputs, config.window) // config.m
        sizes.append(ceil_div(blocks, config.record_blocks) * header_units + blocks * slots)
    return np.cumsum(sizes).astype(np.uint32)


def _expected_density(x: np.ndarray, keep: Keep) -> float:
    """Guides the tiling only."""
    match keep:
        case TopN(n, m):
            return n / m
        case Threshold(level):
            return float(np.mean((x > level) | (x < -level))) if level < 1 << 15 else 0.5
        case _:
            return 1.0
