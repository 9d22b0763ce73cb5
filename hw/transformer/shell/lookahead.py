"""Reads the next job's descriptor while a job runs."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from ....spec.config import Config, log2
from ....spec.descriptor import DESCRIPTOR_BYTES, DESCRIPTOR_TAG, Operation
from ...cells.pipeline import data_register, stage, strobe
from ...cells.ram import Ram
from ...shell.descriptor_reader import descriptor_reader_signature
from ...shell.interfaces import Reader, Window, fault_signature, is_outside, window_signature
from .indexer import Indexer
from .token_registers import INDEX_PORT, IndexPort


class Lookahead(wiring.Component):
    """Stands between the control and the read port, and holds one job ahead of the control.

    Once a chained job runs, the descriptor at ``next`` is read, and indexed if it is a prefix.
    The control then gets it in a beat a cycle. A ``next`` outside the window is left until the
    control asks, and a prefix's fault is kept until then, so the job before is not cut short.
    ``finished`` follows ``job_wrote_all`` once no read of the lookahead's is under way.
    Cost: a RAM for two descriptors, and the indexer.
    """

    demand: Reader
    reader: Reader
    indices: IndexPort
    window: Window
    job_runs: Signal
    chained: Signal
    next: Signal
    stop: Signal
    job_wrote_all: Signal
    finished: Signal
    fault: stream.Interface

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "demand": In(descriptor_reader_signature(config)),
                "reader": Out(descriptor_reader_signature(config)),
                "indices": Out(INDEX_PORT),
                "window": In(window_signature(config)),
                "job_runs": In(1),
                "chained": In(1),
                "next": In(config.addr_bits),
                "stop": In(1),
                "job_wrote_all": In(1),
                "finished": Out(1),
                "fault": Out(fault_signature(config)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, demand = self._config, self.demand.request
        request, beats = self.reader.request, self.reader.beats
        count = DESCRIPTOR_BYTES // config.beat_bytes
        beat_bits, aligned = log2(count), log2(DESCRIPTOR_BYTES)
        m.submodules.indexer = indexer = Indexer()
        connect(m, indexer.indices, flipped(self.indices))

        address = data_register(config.addr_bits - aligned, "address")
        beat = data_register(beat_bits + 1, "beat")  # through a prefix, then its descriptor
        prefixed = data_register(1, "prefixed")
        outside = stage(m, "outside", is_outside(self.window, self.next))
        wanted = strobe(m, "wanted", self.job_runs & self.chained & ~outside) & self.job_runs
        opening = beats.valid & (beat == 0)
        is_prefix = beats.payload.data[:24] == Operation.INDEX << 16 | DESCRIPTOR_TAG
        found_prefix = Signal(name="found_prefix")
        giving = Signal(name="giving")

        def leave_for(state: str) -> None:
            m.d.sync += request.valid.eq(0)
            m.next = state

        m.d.sync += [
            request.valid.eq(request.valid & ~request.ready),
            found_prefix.eq(0),
            indexer.start.eq(0),
            self.fault.valid.eq(0),
        ]
        with m.FSM() as fsm:
            with m.State("empty"):
                m.d.sync += [
                    address.eq(
                        Mux(self.job_runs, self.next[aligned:], demand.payload.address[beat_bits:])
                    ),
                    beat.eq(0),
                    prefixed.eq(0),
                ]
                with m.If((demand.valid | wanted) & ~self.stop):
                    m.d.sync += request.valid.eq(1)
                    m.next = "receive"
            with m.State("receive"):
                m.d.sync += found_prefix.eq(opening & is_prefix)
                with m.If(found_prefix):
                    m.d.sync += [prefixed.eq(1), address.eq(address + 1), request.valid.eq(1)]
                with m.If(beats.valid):
                    m.d.sync += beat.eq(beat + 1)
                with m.If(self.stop):
                    leave_for("empty")
                with m.Elif(beats.valid & beats.payload.last):
                    with m.If(beat[-1]):
                        m.d.sync += indexer.start.eq(1)
                        leave_for("index")
                    with m.Elif(~prefixed & ~found_prefix):
                        leave_for("hold")
            with m.State("index"):
                with m.If(indexer.failed):
                    m.d.sync += self.fault.valid.eq(demand.valid)
                with m.Elif(indexer.done):
                    m.next = "hold"
            with m.State("hold"):
                m.d.sync += beat.eq(Cat(Const(0, beat_bits), prefixed))
                m.d.comb += demand.ready.eq(1)
                with m.If(demand.valid & ~self.stop):
                    m.next = "give"
            with m.State("give"):
                m.d.comb += giving.eq(1)
                m.d.sync += beat.eq(beat + 1)
                with m.If(beat[:beat_bits].all() | self.stop):
                    m.next = "empty"
        receiving = fsm.ongoing("receive")

        wrote_all = Signal(name="wrote_all")
        m.d.sync += wrote_all.eq((self.job_wrote_all | wrote_all) & self.job_runs)
        given = self.demand.beats
        m.d.comb += [
            self.finished.eq(wrote_all & ~receiving),
            request.payload.address.eq(Cat(Const(0, beat_bits), address)),
            request.payload.last_beat.eq(count - 1),
            given.valid.eq(strobe(m, "given", giving)),
            given.payload.last.eq(stage(m, "given_last", beat[:beat_bits].all())),
            given.payload.data.eq(self._store(m, indexer, beat, receiving, giving)),
            self.fault.payload.code.eq(indexer.code),
            self.fault.payload.address.eq(demand.payload.address << log2(config.beat_bytes)),
        ]
        return m

    def _store(self, m: Module, indexer: Indexer, beat: Signal, filling: Any, giving: Any) -> Any:
        """The RAM, which the bus fills by beats and the indexer changes by words."""
        beats, lanes = self.reader.beats, self._config.bus_bits // 32
        lane, row = indexer.address[: log2(lanes)], indexer.address[log2(lanes) :]
        words = []
        for index in range(lanes):
            m.submodules[f"words_{index}"] = ram = Ram(32, 1 << len(beat))
            from_bus = beats.payload.data.word_select(index, 32)
            m.d.comb += [
                ram.write.eq(Mux(filling, beats.valid, indexer.write & (lane == index))),
                ram.write_address.eq(Mux(filling, beat, row)),
                ram.write_data.eq(Mux(filling, from_bus, indexer.new_word)),
                ram.read_address.eq(Mux(giving, beat, row)),
            ]
            words.append(ram.read_data)
        m.d.comb += indexer.word.eq(stage(m, "word", Cat(words).word_select(lane, 32)))
        return Cat(words)
