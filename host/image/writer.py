"""Writes a memory image for firmware: weights, chains of descriptors, samples, and a table.

Weights and expected outputs go straight to their files, so one matrix at a time is in memory.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from ...base.errors import InputError
from ...golden.layer import Selection
from ...spec import layout
from ...spec.config import PAGE_BYTES, Config, round_up
from ...spec.descriptor import DESCRIPTOR_BYTES
from ...spec.keep import Keep
from ...spec.linear import LINEAR
from ...spec.memory import REFERENCE, Memory
from ..arena import Arena
from ..jobs import add_layer, add_y
from ..program import Buffer, Program, encode_chain
from ..weights import Matrix, Use, Weights, add_weights, choose_format
from .file import ImageFile
from .format import HEADER, IMAGE_VERSION, LAYER, MANIFEST_FORMAT, NAME_BYTES, Phase


@dataclass(frozen=True, eq=False)
class Stored:
    """A weight matrix, and where the image holds it."""

    w: Matrix
    weights: Weights


@dataclass(frozen=True, eq=False)
class Sample:
    """A layer's program on a sample of X, with the golden model's result."""

    program: Program
    parts: list[Weights]
    keep: Keep
    records: Buffer | None
    y_buffer: Buffer
    y: np.ndarray


@dataclass(frozen=True, eq=False)
class _Entry:
    program: Program
    y: Buffer
    members: dict[str, Any]
    """Of its entry in the table."""
    described: dict[str, Any]
    """Its entry in the manifest."""


def check_base(base: int, config: Config) -> None:
    if not 0 <= base < 1 << config.addr_bits:
        wider = "; raise --addr-bits" if 0 <= base < 1 << 64 else ""
        raise InputError(f"--base {base:#x}: not a {config.addr_bits}-bit address{wider}")
    if base % PAGE_BYTES:
        raise InputError(
            f"--base {base:#x}: must be a multiple of {PAGE_BYTES:#x}, because the engine is "
            "confined to whole pages (a number without 0x is decimal)"
        )


def check_reach(base: int, size: int, config: Config) -> None:
    if base + size > 1 << config.addr_bits:
        remedy = "raise --addr-bits" if size > 1 << config.addr_bits else "lower --base"
        raise InputError(
            f"--base {base:#x}: the image needs at least {size:,} bytes, which is past the end of "
            f"{config.addr_bits}-bit addresses; {remedy}"
        )


class ImageWriter:
    """Load weights, compile a sample on them, add that as a layer; and at last finish."""

    def __init__(
        self,
        config: Config,
        base: int,
        image: IO[bytes],
        expected: IO[bytes],
        memory: Memory = REFERENCE,
    ) -> None:
        check_base(base, config)
        self.config, self._base, self._expected = config, base, expected
        self._memory = memory
        self._file = ImageFile(image, base)
        self._arena = Arena(range(base, base + (1 << 64)))
        self._arena.reserve(HEADER.size)
        self._layers: list[_Entry] = []

    def load_weights(
        self, w: Matrix, weight_format: str, *, tokens: int = 1, density: float = 1.0
    ) -> Stored:
        program = Program(self.config)
        form = choose_format(w, self.config, weight_format, Use(tokens, density, self._memory))
        weights = add_weights(program, w, form, memory=self._memory)
        self._store(program)
        return Stored(w, weights)

    def place(self, values: np.ndarray, kind: str = "<f4") -> int:
        """Stores a vector for the processor's use, and returns its offset."""
        return self._append(values.astype(kind).tobytes()) - self._base

    def compile(self, samples: Sequence[Selection], parts: Sequence[Stored]) -> Sample:
        """One chain for the parts of a matrix. Their samples may differ only in their grading."""
        program, keep, first, records = Program(self.config), samples[0].keep, 0, None
        assert isinstance(keep, Keep), "a job has one threshold"
        pairs = list(zip(samples, parts, strict=True))
        expected = np.hstack([sample.times(part.w) for sample, part in pairs])
        y = add_y(program, len(expected), expected.shape[1], requantised=False, name="y")
        for sample, part in pairs:
            layer = add_layer(
                program,
                sample.x,
                part.weights,
                keep=keep,
                corrections=sample.corrections,
                grading=sample.grading,
                into=(y, first),
                name=f"from{first}",
            )
            first, records = first + part.weights.outputs, records or layer.records
        self._store(program)
        return Sample(program, [part.weights for part in parts], keep, records, y.buffer, expected)

    def add(self, name: str, phases: Phase, sample: Sample, vectors: Mapping[str, float]) -> None:
        """``vectors`` are the members of the table's entry that bring floats in and out."""
        if len(name.encode()) >= NAME_BYTES:
            raise InputError(f"{name}: a layer's name must be shorter than {NAME_BYTES} bytes")
        config, weights, records = self.config, sample.parts[0], sample.records
        tokens, outputs = sample.y.shape
        y = sample.y.astype(layout.integer_type(config.sum_bytes)).tobytes()
        shape = {
            "tokens": tokens,
            "inputs": weights.inputs,
            "outputs": outputs,
            "x_stride": layout.x_stride(config, weights.inputs),
            "y_stride": layout.y_stride(config, outputs, requantised=False),
        }
        members = {
            "name": name.encode(),
            "phases": phases,
            **shape,
            "y_crc": zlib.crc32(y),
            "jobs": sample.program.chain_bytes // DESCRIPTOR_BYTES,
            "records": 0 if records is None else self._arena.locate(records) - self._base,
            **vectors,
        }
        described = {
            "name": name,
            "phases": [str(phase.name).lower() for phase in phases],
            "keep": str(sample.keep),
            **shape,
            "weight_format": weights.format.name,
            "weight_bytes": sum(part.size for part in sample.parts),
            "expected_offset": self._expected.tell(),
            "expected_bytes": len(y),
        }
        self._expected.write(y)
        self._layers.append(_Entry(sample.program, sample.y_buffer, members, described))

    def finish(self) -> dict[str, Any]:
        """Writes the chains, the table and the header, and returns the manifest."""
        base, layers = self._base, self._layers
        chains = [self._arena.reserve(layer.program.chain_bytes) for layer in layers]
        entries = b"".join(
            LAYER.encode({**layer.members, "chain": chain - base})
            for layer, chain in zip(layers, chains, strict=True)
        )
        table = self._append(entries) - base
        work = {name: self._arena.reserve(size) - base for name, size in self._work().items()}
        sizes = {
            "file_bytes": table + len(entries),
            "memory_bytes": round_up(self._arena.used.stop - base, PAGE_BYTES),
        }
        check_reach(base, sizes["memory_bytes"], self.config)
        described = [
            layer.described | self._write_chain(layer, chain, work)
            for layer, chain in zip(layers, chains, strict=True)
        ]
        self._file.seal(self.config, {"table": table, "layers": len(layers), **sizes, **work})
        return {
            "format": MANIFEST_FORMAT,
            "version": IMAGE_VERSION,
            "base": base,
            **sizes,
            "sum_bytes": self.config.sum_bytes,
            "layers": described,
        }

    def _work(self) -> dict[str, int]:
        """Sizes of the buffers that all layers share."""
        layers, record = [layer.members for layer in self._layers], layout.token_stride(self.config)
        return {
            "chain": max(layer["jobs"] * DESCRIPTOR_BYTES for layer in layers),
            "records": max(layer["tokens"] * record * bool(layer["records"]) for layer in layers),
            "x": max(layer["tokens"] * layer["x_stride"] for layer in layers),
            "y": max(layer["tokens"] * layer["y_stride"] for layer in layers),
        }

    def _append(self, data: bytes) -> int:
        self._file.write_memory(address := self._arena.reserve(len(data)), data)
        return address

    def _store(self, program: Program) -> None:
        """Writes the constants. The variables lie in the work area, which ``finish`` lays out."""
        for buffer, data in program.buffers.items():
            if data is not None:
                self._file.write_memory(self._arena.allot(buffer), data)
        check_reach(self._base, self._arena.used.stop - self._base, self.config)

    def _write_chain(self, layer: _Entry, first: int, work: Mapping[str, int]) -> dict[str, Any]:
        """A layer's only variables are Y and the token records that its statistics jobs write."""
        for buffer, data in layer.program.buffers.items():
            if data is None:
                area = "y" if buffer is layer.y else "records"
                self._arena.addresses[buffer] = self._base + work[area]
        jobs = layer.program.jobs(self._arena.locate)
        chain = encode_chain(jobs, self.config, first)
        self._file.write_memory(first, b"".join(chain))
        return {
            "x_address": jobs[0].x.address,
            "y_address": self._arena.locate(layer.y),
            "descriptor_address": first,
            "descriptors": [_set_fields(descriptor) for descriptor in chain],
        }


def _set_fields(descriptor: bytes) -> dict[str, int]:
    """The fields that are not zero."""
    values = {
        field.name: int.from_bytes(descriptor[field.offset :][: field.size], "little")
        for field in LINEAR.all_fields
    }
    return {name: value for name, value in values.items() if value}
