"""The memory on the chip, and its answers to the read port."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from ....spec.config import Config, log2
from ....spec.scratchpad import RESERVED, scratchpad
from ...cells import axi
from ...cells.fifo import Fifo
from ...cells.pipeline import data_register, delay, flow, strobe
from ...cells.registered_ram import RegisteredRam
from ...shell.read_port import Answer

_RAM_LATENCY = 2
_WAITING_BURSTS = 16


def lies_in(config: Config, addresses: range, beat_address: Value) -> Value:
    """``addresses`` are a power of two of bytes, at a multiple of that."""
    size = addresses.stop - addresses.start
    return beat_address[log2(size // config.beat_bytes) :] == addresses.start // size


def scratchpad_beats(config: Config) -> int:
    return config.scratchpad_bytes // config.beat_bytes


def write_signature(config: Config) -> wiring.Signature:
    """Writes the bytes of ``strobe`` in every cycle."""
    place = {"address": range(scratchpad_beats(config)), "strobe": config.beat_bytes}
    return flow(StructLayout({**place, "data": config.bus_bits}))


class Scratchpad(wiring.Component):
    """A RAM for each byte of a beat. It is the read port's ``Diversion``.

    It reads a beat in each cycle in which none ``arrived`` from the bus, and delays the bus's
    beats as long as its own take, so the two never meet and neither waits in a queue.
    Cost: the RAMs, a queue of bursts, and two registers and a multiplexer for a beat.
    """

    writes: stream.Interface
    bursts: stream.Interface
    room: Signal
    idle: Signal
    arrived: stream.Interface
    answers: stream.Interface

    def __init__(self, config: Config, clients: int) -> None:
        self._config = config
        tag = {"client": range(clients), "last": 1}
        place = {
            "address": range(scratchpad_beats(config)),
            "last_beat": max(1, axi.burst_bits(config, config.max_burst)),
        }
        answer = flow(StructLayout({**tag, "data": config.bus_bits}))
        super().__init__(
            {
                "writes": In(write_signature(config)),
                "bursts": In(flow(StructLayout({**tag, **place}))),
                "room": Out(1),
                "idle": Out(1),
                "arrived": In(answer),
                "answers": Out(answer),
            }
        )

    def reserves(self, beat_address: Value) -> Value:
        return lies_in(self._config, RESERVED, beat_address)

    def holds(self, beat_address: Value) -> Value:
        return lies_in(self._config, scratchpad(self._config), beat_address)

    def ask(self, m: Module, valid: Value, **burst: Value) -> None:
        m.d.comb += self.bursts.valid.eq(valid)
        m.d.comb += [self.bursts.payload[name].eq(value) for name, value in burst.items()]

    def merge(self, m: Module, from_bus: Answer) -> Answer:
        names = Answer._fields[1:]
        m.d.comb += self.arrived.valid.eq(from_bus.valid)
        m.d.comb += [self.arrived.payload[name].eq(getattr(from_bus, name)) for name in names]
        return Answer(self.answers.valid, *(self.answers.payload[name] for name in names))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, shape = self._config, self.bursts.payload.shape()
        m.submodules.waiting = waiting = Fifo(shape, depth=_WAITING_BURSTS, slack=2, in_luts=True)
        wiring.connect(m, wiring.flipped(self.bursts), waiting.i)

        burst, active = data_register(shape, "burst"), Signal(name="active")
        at_end = data_register(1, "at_end")
        reads = active & ~self.arrived.valid
        vacant = ~active | reads & at_end
        m.d.comb += [self.room.eq(waiting.room), waiting.o.ready.eq(vacant)]
        with m.If(vacant):
            m.d.sync += [
                active.eq(waiting.o.valid),
                burst.eq(waiting.o.payload),
                at_end.eq(waiting.o.payload.last_beat == 0),
            ]
        with m.Elif(reads):
            m.d.sync += [
                burst.address.eq(burst.address + 1),
                burst.last_beat.eq(burst.last_beat - 1),
                at_end.eq(burst.last_beat == 1),
            ]
        # A burst takes two cycles to reach the head of its queue.
        queued = strobe(m, "queued", self.bursts.valid)
        m.d.comb += self.idle.eq(~(queued | waiting.o.valid | active))

        write, own_bytes = self.writes.payload, []
        for byte in range(config.beat_bytes):
            m.submodules[f"bytes_{byte}"] = ram = RegisteredRam(8, scratchpad_beats(config))
            m.d.comb += [
                ram.write.eq(self.writes.valid & write.strobe[byte]),
                ram.write_address.eq(write.address),
                ram.write_data.eq(write.data.word_select(byte, 8)),
                ram.read_address.eq(burst.address),
            ]
            own_bytes.append(ram.read_data)

        arrived, answer = self.arrived, self.answers.payload
        client = Mux(arrived.valid, arrived.payload.client, burst.client)
        last = Mux(arrived.valid, arrived.payload.last, burst.last & at_end)
        from_bus = delay(m, "from_bus", arrived.valid, _RAM_LATENCY)
        bus_data = delay(m, "bus_data", arrived.payload.data, _RAM_LATENCY)
        m.d.comb += [
            self.answers.valid.eq(strobe(m, "answering", arrived.valid | active, _RAM_LATENCY)),
            answer.client.eq(delay(m, "client", client, _RAM_LATENCY)),
            answer.last.eq(delay(m, "last", last, _RAM_LATENCY)),
            answer.data.eq(Mux(from_bus, bus_data, Cat(own_bytes))),
        ]
        return m
