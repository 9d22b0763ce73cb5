"""An optional unit from outside the package: a job that writes ``max(x, 0)`` for a run of bytes.

``docs/architecture.md`` walks through it. Run it with ``python examples/relu_unit.py``.
"""

from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import Out, connect

from fiberloom.api.device import Driver, open_device
from fiberloom.host.program import Program
from fiberloom.hw.cells.pipeline import send
from fiberloom.hw.cells.port import Signals
from fiberloom.hw.shell.interfaces import (
    JobPart,
    Reader,
    Writer,
    reader_signature,
    writer_signature,
)
from fiberloom.hw.shell.socket import Datapath, Socket
from fiberloom.hw.units import plugged
from fiberloom.spec.config import Config, log2
from fiberloom.spec.descriptor import Field, JobKind

MOST_BEATS = 24
"""The write port takes this many beats once it has shown room, so the block needs no queue."""


class ReluOperation(IntEnum):
    RELU = 16


def implemented_bits(config: Config) -> dict[str, range]:
    address = range(log2(config.beat_bytes), config.addr_bits)
    return {"source": address, "target": address, "last_beat": range(5)}


RELU = JobKind(
    name="relu",
    unit="relu",
    operations=lambda _: list(ReluOperation),
    fields=(
        Field("source", 0x10, 8, "Address of the signed bytes."),
        Field("target", 0x18, 8, "Address of the result."),
        Field("last_beat", 0x20, 1, "Beats − 1."),
    ),
    implemented_bits=implemented_bits,
)


@dataclass(frozen=True)
class ReluJob:
    source: int
    target: int
    last_beat: int

    def encode(self, config: Config, next_address: int | None = None) -> bytes:
        return RELU.encode(config, {"operation": ReluOperation.RELU, **asdict(self)}, next_address)


class Rectifier(JobPart):
    """Reads the run in one request, and writes each beat with its negative bytes zeroed."""

    kind = RELU
    reader: Reader
    writer: Writer

    def __init__(self, config: Config) -> None:
        reader, writer = reader_signature(config, MOST_BEATS), writer_signature(config)
        super().__init__(config, {"reader": Out(reader), "writer": Out(writer)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        job, request, beats = self.job, self.reader.request, self.reader.beats
        aligned = log2(self.config.beat_bytes)
        asked = Signal()
        with m.If(~asked & self.writer.room):
            m.d.sync += [asked.eq(1), request.valid.eq(1)]
        with m.Elif(request.ready):
            m.d.sync += request.valid.eq(0)
        m.d.comb += [
            request.payload.address.eq(job.source[aligned:]),
            request.payload.last_beat.eq(job.last_beat),
        ]

        beat = beats.payload
        written = Signal(range(MOST_BEATS))
        with m.If(beats.valid):
            m.d.sync += written.eq(written + 1)
        values = (beat.data.word_select(index, 8) for index in range(self.config.beat_bytes))
        send(
            m,
            self.writer.beats,
            beats.valid,
            address=job.target[aligned:] + written,
            data=Cat(Mux(value[-1], 0, value) for value in values),
            strobe=-1,
            ends_run=beat.last,
            ends_job=beat.last,
        )
        return m


class ReluDatapath(Datapath):
    kind = RELU

    def broken_rules(self, job: Signals) -> list[Value]:
        return [job.last_beat >= MOST_BEATS]

    def attach(self, socket: Socket) -> None:
        rectifier = socket.add("rectifier", Rectifier(self.config))
        socket.read("relu", rectifier.reader)
        connect(socket.m, rectifier.writer, socket.writer)


def relu(driver: Driver, x: np.ndarray) -> np.ndarray:
    """``x`` is int8, and fills whole beats."""
    program, last_beat = Program(driver.config), x.size // driver.config.beat_bytes - 1
    source, target = program.constant("x", x.tobytes()), program.variable("y", x.size)
    program.add(lambda at: ReluJob(at(source), at(target), last_beat))
    _, [y] = driver.run(program, target)
    return np.frombuffer(y, np.int8)


if __name__ == "__main__":
    with plugged(ReluDatapath):
        config = Config(pes=2, units=("relu",))
        with open_device(config, "amaranth") as device:
            print(relu(Driver(device, config), np.arange(-8, 8, dtype=np.int8)))
