"""What the transformer unit adds to the shell: the lookahead, and the reserved addresses."""

from typing import Any
from unittest.mock import patch

from amaranth import ResetInserter, Signal
from amaranth.lib.wiring import connect

from ...hw.shell.control import Control
from ...hw.transformer.shell.indexer import Indexer
from ...hw.transformer.shell.lookahead import Lookahead
from ...spec.config import Config
from ...spec.descriptor import DESCRIPTOR_BYTES
from ...spec.linear import LINEAR
from ...spec.registers import Fault
from ...spec.scratchpad import RESERVED
from .bench import Bench, free_outputs
from .ports import fixed_window
from .probes import Probe


def model_shell_lemmas(bench: Bench, config: Config, engine: Probe, at_rest: Any) -> None:
    """For the proof of the whole engine, in which the datapaths ask for any address."""

    def reserved(address: Any) -> Any:
        return (address >= RESERVED.start) & (address < RESERVED.stop)

    bus, written = engine.part.m_axi, engine.inside("write_port").part.writer.beats
    bench.claim("no_reserved_read", ~reserved(bus.araddr), when=bus.arvalid)
    address = written.payload.address * config.beat_bytes
    bench.claim("no_reserved_write", ~reserved(address), when=written.valid)

    lookahead = engine.inside("lookahead")
    receiving = lookahead.in_state("receive")
    bench.claim("asks_only_to_receive", receiving, when=lookahead.part.reader.request.valid)
    bench.claim("nothing_is_read_ahead_at_rest", ~receiving, when=at_rest)


def lookahead(bench: Bench, config: Config) -> None:
    """The control and the lookahead, under any aborts, faults, descriptors and delays."""
    bench.from_power_up()
    bench.forgets_rams = True
    bench.changes.enter_context(patch.object(Indexer, "elaborate", free_outputs))
    m, count = bench.m, DESCRIPTOR_BYTES // config.beat_bytes
    control = bench.add("control", Control(config, {LINEAR: lambda _: []}, faults=1))
    ahead, running = Lookahead(config), control.command.running
    bench.add("lookahead", ahead, ResetInserter(~running)(ahead))
    connect(m, control.reader, ahead.demand)
    connect(m, ahead.fault, control.faults[0])
    fixed_window(bench, ahead.window)
    m.d.comb += [
        ahead.job_runs.eq(~control.clear),
        ahead.chained.eq(control.header.chained),
        ahead.next.eq(control.header.next),
        ahead.stop.eq(control.stop),
        control.finished.eq(ahead.finished),
    ]

    # The read port answers each request in full, and is idle only once it has.
    request, beats, demand = ahead.reader.request, ahead.reader.beats, ahead.demand.request
    asked = request.valid & request.ready & ~control.stop
    owed = bench.count("owed", 2 * count, asked * count, beats.valid)
    bench.assume("beats_were_asked_for", owed != 0, when=beats.valid)
    bench.assume("last_ends_a_request", beats.payload.last == (owed % count == 1), beats.valid)
    bench.assume("idle_owes_nothing", owed == 0, when=control.ports_idle)
    bench.assume(
        "a_wipe_takes_time", bench.past(bench.past(control.wipe) & control.wipe), when=control.wiped
    )

    unused, source = Signal(name="unused"), Signal.like(request.payload.address, name="source")
    taken = demand.valid & demand.ready
    m.d.sync += unused.eq((unused | asked) & ~taken & running)
    with m.If(~unused):
        m.d.sync += source.eq(request.payload.address)
    wanted = taken & ~control.stop
    bench.claim("was_read_in_this_chain", unused & (owed == 0), when=wanted)
    bench.claim("is_the_descriptor_asked_for", source == demand.payload.address, when=wanted)
    bench.claim("nothing_outlives_a_chain", (owed == 0) & ~request.valid, when=~running)

    aborted = control.command.done & (control.command.fault == Fault.ABORTED)
    cut_off = bench.ever("stopped_while_ahead", control.stop & ~control.clear & (owed != 0))
    bench.cover("aborted_while_reading_ahead", aborted & cut_off)
    bench.cover("given_at_once", wanted & bench.ever("read_ahead", asked & ~control.clear))
