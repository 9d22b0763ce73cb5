"""Sends each written beat to the scratchpad or to the write port."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ....spec.config import Config
from ....spec.registers import Fault
from ....spec.scratchpad import RESERVED, scratchpad
from ...cells.pipeline import stage, strobe
from ...shell.interfaces import Writer, byte_address, fault_signature, report, writer_signature
from ...shell.write_port import MOST_BURSTS, ends_burst
from .scratchpad import lies_in, write_signature


class WriteSplitter(wiring.Component):
    """Passes a beat on in one cycle, by its address.

    If a job's last beat goes to the scratchpad, ``finished`` pulses once the memory has
    ``answered`` all the job's bursts. Cost: a register for a beat, and a count of bursts.
    """

    i: Writer
    to_memory: Writer
    to_scratchpad: stream.Interface
    answered: Signal
    finished: Signal
    fault: stream.Interface

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "i": In(writer_signature(config)),
                "to_memory": Out(writer_signature(config)),
                "to_scratchpad": Out(write_signature(config)),
                "answered": In(1),
                "finished": Out(1),
                "fault": Out(fault_signature(config)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, offered = self._config, self.i.beats
        reserved = lies_in(config, RESERVED, offered.payload.address)
        held = lies_in(config, scratchpad(config), offered.payload.address)
        beat = stage(m, "beat", offered.payload)
        outgoing = strobe(m, "outgoing", offered.valid & ~reserved)
        kept = strobe(m, "kept", offered.valid & held)
        astray = strobe(m, "astray", offered.valid & reserved & ~held)
        m.d.comb += [
            self.i.room.eq(self.to_memory.room),
            self.to_memory.beats.valid.eq(outgoing),
            self.to_memory.beats.payload.eq(beat),
            self.to_scratchpad.valid.eq(kept),
            self.to_scratchpad.payload.address.eq(beat.address),
            self.to_scratchpad.payload.strobe.eq(beat.strobe),
            self.to_scratchpad.payload.data.eq(beat.data),
        ]
        report(m, self.fault, astray, Fault.WRITE_WINDOW, byte_address(config, beat.address))

        unanswered = Signal(range(MOST_BURSTS + 1), name="unanswered")
        sent = outgoing & ends_burst(config, beat)
        answered = strobe(m, "answered", self.answered)
        with m.If(sent != answered):
            m.d.sync += unanswered.eq(unanswered + Mux(sent, 1, -1))
        closing = Signal(name="closing")
        m.d.sync += closing.eq(kept & beat.ends_job | closing & ~self.finished)
        m.d.comb += self.finished.eq(closing & (unanswered == 0))
        return m
