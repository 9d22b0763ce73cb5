"""The AXI4 read master that all readers share."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from ...spec.config import Config, next_power_of_two
from ...spec.registers import Fault
from ..cells import axi
from ..cells.fifo import Fifo
from ..cells.pipeline import data_register, stage, strobe
from ..cells.port import Signals
from .interfaces import (
    BurstReader,
    Reader,
    Window,
    beat_address_bits,
    burst_reader_signature,
    byte_address,
    fault_signature,
    is_outside,
    report,
    window_signature,
)


class Answer(NamedTuple):
    """A beat on its way to a client."""

    valid: Any
    client: Any
    last: Any
    data: Any


class Diversion(Protocol):
    """A memory on the chip that answers some of the read port's bursts."""

    room: Signal
    """It takes a burst in this cycle."""
    idle: Signal

    def reserves(self, beat_address: Value) -> Value:
        """Whether the address is never put on the bus."""
        ...

    def holds(self, beat_address: Value) -> Value: ...

    def ask(self, m: Module, valid: Value, **burst: Value) -> None:
        """Hands over a burst: its ``client``, ``address``, ``last_beat`` and ``last``."""
        ...

    def merge(self, m: Module, from_bus: Answer) -> Answer:
        """The bus's answers, with the memory's own in the gaps."""
        ...


class ReadPort(wiring.Component):
    """Reads memory for all clients: cuts each request into AXI4 bursts, and returns its beats.

    Earlier clients have priority. One ID keeps the answers in order, and clients reserve room
    before they ask, so RREADY is always high. A burst every three cycles; a beat reaches its
    client two cycles after the bus. Under ``stop`` no burst starts and requests are dropped.
    Cost: a queue of ``max_reads`` tags, and an address multiplexer with a leg for each client.

    With ``arrays``, one more client brings ``gather`` a finished burst every cycle. That client
    goes before all the others.

    With a ``diversion``, the bursts for a memory on the chip go there, and not on the bus.
    """

    gather: BurstReader
    bus: Signals
    window: Window
    stop: Signal
    idle: Signal
    beat: Signal
    window_fault: stream.Interface
    response_fault: stream.Interface

    def __init__(
        self,
        config: Config,
        clients: Mapping[str, wiring.Signature],
        *,
        arrays: int = 0,
        diversion: "Diversion | None" = None,
    ) -> None:
        self._config, self._clients, self._arrays = config, tuple(clients), arrays
        self._diversion = diversion
        super().__init__(
            {
                **{name: In(signature) for name, signature in clients.items()},
                **({"gather": In(burst_reader_signature(config, arrays))} if arrays else {}),
                "bus": Out(Signals.of(axi.read_members(config))),
                "window": In(window_signature(config)),
                "stop": In(1),
                "idle": Out(1),
                "beat": Out(1),
                "window_fault": Out(fault_signature(config)),
                "response_fault": Out(fault_signature(config)),
            }
        )

    def client(self, name: str) -> Reader:
        return getattr(self, name)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        clients = len(self._clients) + self._arrays
        tag = StructLayout(
            {"client": range(clients), "last": 1, "address": beat_address_bits(config)}
        )
        # A tag takes up to three cycles to reach the head of its queue. No beat arrives sooner.
        depth = max(2, next_power_of_two(config.max_reads))
        m.submodules.in_flight = in_flight = Fifo(tag, depth=depth)
        issue, retire = in_flight.i.valid, in_flight.o.ready
        count = Signal(range(config.max_reads + 1))
        with m.If(issue != retire):
            m.d.sync += count.eq(count + Mux(issue, 1, -1))
        idle = self.stop & (count == 0)
        m.d.sync += self.idle.eq(idle & self._diversion.idle if self._diversion else idle)
        full = count == config.max_reads
        if self._arrays:
            full |= issue & (count == config.max_reads - 1)
        self._ask(m, in_flight.i, strobe(m, "in_credit", ~full))
        self._answer(m, in_flight.o)
        return m

    def _ask(self, m: Module, tags: stream.Interface, in_credit: Signal) -> None:
        bus, config, diversion = self.bus, self._config, self._diversion
        requests = [self.client(name).request for name in self._clients]
        client = data_register(range(len(requests)), "client")
        address = data_register(beat_address_bits(config), "address")
        last_beat = data_register(max(len(one.payload.last_beat) for one in requests), "last_beat")
        boundary = axi.burst_bits(config, config.max_burst)
        to_boundary = ~address[:boundary]
        fits = stage(m, "fits", last_beat <= to_boundary)
        outside = stage(m, "outside", self._off_the_bus(address, is_outside(self.window, address)))

        def move_on() -> None:
            m.d.sync += [
                address.eq(Cat(Const(0, boundary), address[boundary:] + 1)),
                last_beat.eq(last_beat - to_boundary - 1),
            ]
            with m.If(fits):
                m.next = "choose"
            with m.Else():
                m.next = "measure"

        refused, diverted = Signal(name="refused"), Signal(name="diverted")
        on_chip = stage(m, "on_chip", diversion.holds(address)) if diversion else 0
        taken = bus.arvalid | self.gather.bursts.valid if self._arrays else bus.arvalid
        with m.FSM():
            with m.State("choose"):
                for index, request in reversed(list(enumerate(requests))):
                    earlier = Cat(other.valid for other in requests[:index])
                    m.d.comb += request.ready.eq(~earlier.any())
                    with m.If(request.valid | (index == len(requests) - 1)):
                        m.d.sync += [
                            client.eq(index),
                            address.eq(request.payload.address),
                            last_beat.eq(request.payload.last_beat),
                        ]
                with m.If(Cat(request.valid for request in requests).any() & ~self.stop):
                    m.next = "measure"
            with m.State("measure"):
                m.next = "issue"
            with m.State("issue"):
                with m.If(self.stop):
                    m.next = "choose"
                if diversion:
                    with m.Elif(on_chip), m.If(diversion.room):
                        m.d.comb += diverted.eq(1)
                        move_on()
                with m.Elif(outside):
                    m.d.comb += refused.eq(1)
                with m.Elif(in_credit & ~taken):
                    m.d.comb += tags.valid.eq(1)
                    move_on()

        burst_last, vacant = Mux(fits, last_beat[:boundary], to_boundary), ~bus.arvalid
        if diversion:
            diversion.ask(
                m, diverted, client=client, address=address, last_beat=burst_last, last=fits
            )
        if self._arrays:
            bursts, burst = self.gather.bursts, self.gather.bursts.payload
            barred = self._off_the_bus(burst.address, burst.outside)
            vacant |= bus.arready
            m.d.comb += bursts.ready.eq(vacant & in_credit & ~self.stop & ~barred)
            with m.If(bursts.valid):
                m.d.comb += [tags.valid.eq(bursts.ready), refused.eq(barred)]
            client = Mux(bursts.valid, len(requests) + burst.array, client)
            address = Mux(bursts.valid, burst.address, address)
            burst_last = Mux(bursts.valid, burst.last_beat, burst_last)
        m.d.comb += [
            tags.payload.client.eq(client),
            tags.payload.last.eq(fits),
            tags.payload.address.eq(address),
            bus.araddr.eq(byte_address(config, stage(m, "burst_address", address, vacant))),
            bus.arlen.eq(stage(m, "burst_last", burst_last, vacant)),
        ]
        m.d.sync += bus.arvalid.eq(tags.valid | bus.arvalid & ~bus.arready)
        axi.tie_address_channel(m, bus, "ar", config)
        report(m, self.window_fault, refused, Fault.READ_WINDOW, byte_address(config, address))

    def _off_the_bus(self, address: Value, outside: Value) -> Value:
        return outside | self._diversion.reserves(address) if self._diversion else outside

    def _answer(self, m: Module, tags: stream.Interface) -> None:
        bus, tag = self.bus, tags.payload
        arrived = strobe(m, "arrived", bus.rvalid)
        ends_burst = strobe(m, "ends_burst", bus.rvalid & bus.rlast)
        failed = strobe(m, "failed", bus.rvalid & bus.rresp[1])
        bus_data = stage(m, "bus_data", bus.rdata, bus.rvalid)
        answer = Answer(arrived & ~failed, tag.client, ends_burst & tag.last, bus_data)
        if self._diversion:
            answer = self._diversion.merge(m, answer)
        data, last = stage(m, "data", answer.data), stage(m, "last", answer.last)
        m.d.comb += [bus.rready.eq(1), tags.ready.eq(ends_burst), self.beat.eq(arrived)]
        for index, name in enumerate(self._clients):
            beats = self.client(name).beats
            m.d.comb += [
                beats.valid.eq(strobe(m, f"for_{name}", answer.valid & (answer.client == index))),
                beats.payload.data.eq(data),
                beats.payload.last.eq(last),
            ]
        for index in range(self._arrays):
            beats = self.gather.beats[index]
            mine = answer.valid & (answer.client == len(self._clients) + index)
            m.d.comb += [
                beats.valid.eq(strobe(m, f"for_array_{index}", mine)),
                beats.payload.eq(data),
            ]
        address = byte_address(self._config, tag.address)
        report(m, self.response_fault, failed, Fault.READ_RESPONSE, address)
