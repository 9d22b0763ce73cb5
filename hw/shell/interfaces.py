"""The ports through which a datapath meets the shell: its job, its reads and its faults."""

from typing import Any, ClassVar

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from ...spec.config import PAGE_BYTES, Config, log2
from ...spec.descriptor import JobKind, Layout
from ...spec.kinds import layout_of
from ...spec.registers import Fault
from ..cells.pipeline import flow, stage, strobe
from ..cells.port import Port, Signals


def job_signature(layout: Layout) -> wiring.Signature:
    """The running job's descriptor fields. They hold still from before the job to its end."""
    return Signals.of({field.name: Out(bits.stop) for field, bits in layout.items()})


class JobPart(wiring.Component):
    """A block of a datapath. It reads the job, and is in reset unless a job of ``kind`` runs."""

    kind: ClassVar[JobKind]
    job: Signals

    def __init__(self, config: Config, members: dict[str, Any]) -> None:
        self.config = config
        super().__init__({"job": In(job_signature(layout_of(self.kind, config))), **members})


def beat_address_bits(config: Config) -> int:
    return config.addr_bits - log2(config.beat_bytes)


def byte_address(config: Config, beat_address: Value) -> Value:
    return Cat(Const(0, log2(config.beat_bytes)), beat_address)


class Reader(Port):
    """A client of the read port. It asks only for beats that it has room for."""

    request: stream.Interface
    beats: stream.Interface


def request_signature(config: Config, longest: int) -> stream.Signature:
    """Asks for up to ``longest`` beats. The address counts beats."""
    fields = {"address": beat_address_bits(config), "last_beat": range(longest)}
    return stream.Signature(StructLayout(fields))


def beats_signature(config: Config) -> stream.Signature:
    """The answers, in order. ``last`` marks the last beat of a request."""
    return flow(StructLayout({"data": config.bus_bits, "last": 1}))


def reader_signature(config: Config, longest: int) -> wiring.Signature:
    request = request_signature(config, longest)
    return Reader.of({"request": Out(request), "beats": In(beats_signature(config))})


class BurstReader(Port):
    """A client that cuts its own bursts, one a cycle, and gets the beats of each array apart."""

    bursts: stream.Interface

    @property
    def beats(self) -> list[stream.Interface]:
        """Each is a member of its own, since Amaranth cannot flip an array of ports."""
        names = (name for name in self.signature.members if name != "bursts")
        return [getattr(self, name) for name in names]


def burst_layout(config: Config, arrays: int) -> StructLayout:
    """A burst that is ready for the bus, unless it lies ``outside`` the address window."""
    address = beat_address_bits(config)
    return StructLayout({"address": address, "last_beat": 4, "array": range(arrays), "outside": 1})


def burst_reader_signature(config: Config, arrays: int) -> wiring.Signature:
    bursts = stream.Signature(burst_layout(config, arrays))
    beats = {f"beats_{index}": In(flow(config.bus_bits)) for index in range(arrays)}
    return BurstReader.of({"bursts": Out(bursts), **beats})


WRITE_SLACK = 40
"""Beats that a writer may send after ``room`` falls, unless it asks its socket for more."""


class Writer(Port):
    """The source of the write port."""

    beats: stream.Interface
    room: Signal


def write_beat_layout(config: Config) -> StructLayout:
    """A beat to write. Unless it ends a run, the next one has the next address.

    The response to the beat with ``ends_job`` ends the job.
    """
    return StructLayout(
        {
            "address": beat_address_bits(config),
            "data": config.bus_bits,
            "strobe": config.beat_bytes,
            "ends_run": 1,
            "ends_job": 1,
        }
    )


def writer_signature(config: Config) -> wiring.Signature:
    return Writer.of({"beats": Out(flow(write_beat_layout(config))), "room": In(1)})


def fault_signature(config: Config) -> stream.Signature:
    """A report of a fault. The first one of a chain is kept."""
    return flow(StructLayout({"code": Fault, "address": config.addr_bits}))


def report(m: Module, fault: stream.Interface, condition: Any, code: Fault, address: Any) -> None:
    """Reports ``code`` on ``fault`` in the cycle after ``condition``."""
    m.d.comb += [
        fault.valid.eq(strobe(m, f"{code.name.lower()}_fault", condition)),
        fault.payload.code.eq(code),
        fault.payload.address.eq(stage(m, f"{code.name.lower()}_address", address)),
    ]


class Window(Port):
    """The first and last page that the engine may touch."""

    first: Signal
    last: Signal


def window_signature(config: Config) -> wiring.Signature:
    return Window.of(dict.fromkeys(("first", "last"), Out(config.addr_bits - log2(PAGE_BYTES))))


def is_outside(window: Window, beat_address: Value) -> Value:
    page = beat_address[len(beat_address) - len(window.first) :]
    return (page < window.first) | (page > window.last)
