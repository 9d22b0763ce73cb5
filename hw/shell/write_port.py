"""The AXI4 write master."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from ...spec.config import Config
from ...spec.registers import Fault
from ..cells import axi
from ..cells.fifo import Fifo
from ..cells.pipeline import stage, strobe
from ..cells.port import Signals
from .interfaces import (
    WRITE_SLACK,
    Window,
    Writer,
    beat_address_bits,
    byte_address,
    fault_signature,
    is_outside,
    report,
    window_signature,
    writer_signature,
)

_LONGEST_BURST = 16  # a burst waits for its last beat, so longer ones only delay the job's end
_IN_FLIGHT = 16
_QUEUED = 128
MOST_BURSTS = _QUEUED + _IN_FLIGHT + 2
"""Bursts that the port may hold, from their last beat to their response."""
SPARE_SLACK = 4
"""Places in the queue of beats beyond what the sources ask for."""


def write_burst_bits(config: Config) -> int:
    return axi.burst_bits(config, _LONGEST_BURST)


def ends_burst(config: Config, beat: Any) -> Any:
    return beat.ends_run | beat.address[: write_burst_bits(config)].all()


class WritePort(wiring.Component):
    """Writes beats to memory in AXI4 bursts, a beat a cycle.

    A burst's address is offered only once all its data is queued. Cost: two queues in block RAM.
    ``finished`` pulses on the response to the burst that ends the job. Under ``stop`` no burst
    starts; those under way complete, and then ``idle`` says that the port may be reset. The
    writer may send ``slack`` beats after ``room`` falls.
    """

    writer: Writer
    bus: Signals
    window: Window
    stop: Signal
    idle: Signal
    finished: Signal
    beat: Signal
    window_fault: stream.Interface
    response_fault: stream.Interface

    def __init__(self, config: Config, slack: int = WRITE_SLACK) -> None:
        self._config, self._slack = config, slack
        super().__init__(
            {
                "writer": In(writer_signature(config)),
                "bus": Out(Signals.of(axi.write_members(config))),
                "window": In(window_signature(config)),
                "stop": In(1),
                "idle": Out(1, init=1),
                "finished": Out(1),
                "beat": Out(1),
                "window_fault": Out(fault_signature(config)),
                "response_fault": Out(fault_signature(config)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, bus, offered = self._config, self.bus, self.writer.beats
        address_bits, boundary = beat_address_bits(config), write_burst_bits(config)
        data = StructLayout({"data": config.bus_bits, "strobe": config.beat_bytes, "last": 1})
        burst = StructLayout({"address": address_bits, "last_beat": boundary, "ends_job": 1})
        sent = StructLayout({"address": address_bits, "ends_job": 1})
        # There are never more bursts than beats, so the room of one queue speaks for both.
        m.submodules.beats = beats = Fifo(data, depth=_QUEUED, slack=self._slack + SPARE_SLACK)
        m.submodules.bursts = bursts = Fifo(burst, depth=_QUEUED)
        # `idle` needs a burst to show at the head of this one as AWVALID falls.
        m.submodules.in_flight = in_flight = Fifo(sent, depth=_IN_FLIGHT, in_luts=True)
        m.d.comb += self.writer.room.eq(beats.room)

        beat = offered.payload
        gathered = Signal(boundary)
        last = ends_burst(config, beat)
        with m.If(offered.valid):
            m.d.sync += gathered.eq(Mux(last, 0, gathered + 1))
        first_low = (beat.address[:boundary] - gathered)[:boundary]
        m.d.comb += [
            beats.i.valid.eq(offered.valid),
            beats.i.payload.data.eq(beat.data),
            beats.i.payload.strobe.eq(beat.strobe),
            beats.i.payload.last.eq(last),
            bursts.i.valid.eq(offered.valid & last),
            bursts.i.payload.address.eq(Cat(first_low, beat.address[boundary:])),
            bursts.i.payload.last_beat.eq(gathered),
            bursts.i.payload.ends_job.eq(beat.ends_job),
        ]

        head = bursts.o.payload
        head_address = byte_address(config, head.address)
        outside = stage(m, "outside", is_outside(self.window, head.address))
        measured = strobe(m, "measured", bursts.o.valid & ~bursts.o.ready)
        issue = measured & ~outside & ~bus.awvalid & in_flight.room & ~self.stop
        m.d.sync += bus.awvalid.eq(issue | bus.awvalid & ~bus.awready)
        m.d.comb += [
            bus.awaddr.eq(head_address),
            bus.awlen.eq(head.last_beat),
            bursts.o.ready.eq(bus.awvalid & bus.awready),
            in_flight.i.valid.eq(issue),
            in_flight.i.payload.address.eq(head.address),
            in_flight.i.payload.ends_job.eq(head.ends_job),
        ]
        axi.tie_address_channel(m, bus, "aw", config)
        report(m, self.window_fault, measured & outside, Fault.WRITE_WINDOW, head_address)

        # Data follows AWVALID, not AWREADY: a slave may wait for both before it takes either.
        owed = Signal(range(_IN_FLIGHT + 2))
        owing = Signal()
        paid = bus.wvalid & bus.wready & bus.wlast
        with m.If(issue != paid):
            m.d.sync += [owed.eq(owed + Mux(issue, 1, -1)), owing.eq(issue | (owed != 1))]
        m.d.comb += [
            bus.wvalid.eq(beats.o.valid & owing),
            bus.wdata.eq(beats.o.payload.data),
            bus.wstrb.eq(beats.o.payload.strobe),
            bus.wlast.eq(beats.o.payload.last),
            beats.o.ready.eq(bus.wready & owing),
            self.beat.eq(strobe(m, "written", bus.wvalid & bus.wready)),
        ]

        answered = strobe(m, "answered", bus.bvalid)
        failed = strobe(m, "failed", bus.bvalid & bus.bresp[1])
        m.d.comb += [
            bus.bready.eq(1),
            in_flight.o.ready.eq(answered),
            self.finished.eq(answered & in_flight.o.payload.ends_job),
        ]
        m.d.sync += self.idle.eq(self.stop & ~owing & ~bus.awvalid & ~in_flight.o.valid)
        address = byte_address(config, in_flight.o.payload.address)
        report(m, self.response_fault, failed, Fault.WRITE_RESPONSE, address)
        return m
