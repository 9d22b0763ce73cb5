"""The engine's own top level, with its datapaths left out.

The registers, the control and both ports are real, and wired by ``hw.shell``. So nothing is
assumed here about stopping, resetting or the window's registers.
"""

from typing import Any
from unittest.mock import patch

from amaranth import Cat

from ...hw.engine import Engine
from ...hw.lanes.lanes import Lanes
from ...hw.shell.share import Share
from ...hw.shell.socket import Socket
from ...spec.config import Config
from ...spec.registers import Fault
from .axi_rules import ReadRules, WriteRules
from .bench import Bench, free_outputs, leave_out
from .model_shell import model_shell_lemmas
from .ports import read_lemmas, write_lemmas
from .probes import Probe, add_probed
from .sources import sound_gathered_burst


def _leave_out_all_but_the_shell(bench: Bench) -> None:
    add = Socket.add

    def add_left_out(socket: Socket, name: str, block: Any) -> Any:
        return add(socket, name, leave_out(block))

    bench.changes.enter_context(patch.object(Socket, "add", add_left_out))
    for block in (Lanes, Share):
        bench.changes.enter_context(patch.object(block, "elaborate", free_outputs))


def engine(bench: Bench, config: Config) -> None:
    bench.from_power_up()
    bench.forgets_rams, bench.induction = True, 5
    _leave_out_all_but_the_shell(bench)
    top = Engine(config)
    inner = add_probed(bench, "engine", top)
    control, read_port = inner.inside("control").part, inner.inside("read_port").part
    bus, window, command = top.m_axi, inner.inside("registers").part.window, control.command

    def in_reset(clear: Any) -> Any:
        return ~bench.past(~clear)

    for socket in inner["shell"].sockets:
        resting = in_reset(socket.resting)
        for name in socket.readers:
            silent = ~read_port.client(name).request.valid
            bench.assume(f"{name}_asks_nothing_in_reset", silent, resting)
        if not socket.burst_readers:
            continue
        bursts = read_port.gather.bursts
        bench.assume(f"{socket.kind.name}_asks_nothing_in_reset", ~bursts.valid, resting)
        sound_gathered_burst(bench, bench.assume, config, bursts, window)
        bench.cover("gathered", bench.past(bursts.valid & bursts.ready, 2) & bus.arvalid)

    reads, writes = ReadRules(bench, config, bus, window), WriteRules(bench, config, bus, window)
    bench.claim("nothing_outlives_a_chain", reads.quiet & writes.quiet, when=~command.running)
    bench.claim("no_write_is_cut_short", writes.quiet, when=control.clear)
    read_lemmas(bench, config, inner.inside("read_port"), reads)
    write_lemmas(bench, inner.inside("write_port"), writes)
    at_rest = _control_lemmas(bench, inner.inside("control"), inner.inside("read_port"))
    if config.has_transformer:
        model_shell_lemmas(bench, config, inner, at_rest)

    def ended(fault: Fault) -> Any:
        return command.done & (command.fault == fault)

    cut_off = bench.ever("stopped_in_a_write", control.stop & bus.awvalid & bus.wvalid)
    bench.cover("aborted_in_a_write", ended(Fault.ABORTED) & cut_off)
    bench.cover("read_refused", ended(Fault.READ_WINDOW))
    bench.cover("write_refused", ended(Fault.WRITE_WINDOW))
    bench.cover("read_failed", ended(Fault.READ_RESPONSE))
    bench.cover("write_failed", ended(Fault.WRITE_RESPONSE))
    bench.cover("finished", ended(Fault.NONE))


def _control_lemmas(bench: Bench, inner: Probe, read_port: Probe) -> Any:
    """Gives whether the control is between jobs."""
    control, state = inner.part, inner.in_state
    at_rest = state("wipe_after_reset", "idle", "decide", "wipe")
    bench.claim("control_state_is_valid", at_rest | state("fetch", "run", "stop"))
    bench.claim("running", control.command.running, when=~state("wipe_after_reset", "idle"))
    bench.claim("stopping", control.stop == state("stop", "decide"))
    clears = Cat(control.clear, control.resting)
    bench.claim("cleared", clears.all(), when=at_rest | state("fetch"))
    asking = control.reader.request.valid | inner.inside("descriptor").part.fetch
    reading = asking | ~read_port.in_state("choose") | (read_port["count"] != 0)
    bench.claim("no_read_at_rest", ~reading, when=at_rest)
    return at_rest
