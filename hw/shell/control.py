"""Runs a chain of jobs, and ends it cleanly whatever happens."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from ...spec.config import Config, log2
from ...spec.descriptor import DESCRIPTOR_BYTES, JobKind
from ...spec.registers import Fault
from ..cells.pipeline import data_register, stage, strobe
from ..cells.port import Port, Signals
from .descriptor_reader import DescriptorReader, Rules, descriptor_reader_signature, job_members
from .interfaces import Reader, fault_signature


class Command(Port):
    """The registers' commands to the control, and the control's status."""

    start: Signal
    abort: Signal
    descriptor: Signal
    running: Signal
    busy: Signal
    done: Signal
    fault: Signal
    fault_address: Signal
    jobs_done: Signal


def command_signature(config: Config) -> wiring.Signature:
    return Command.of(
        {
            "start": Out(1),
            "abort": Out(1),
            "descriptor": Out(config.addr_bits),
            "running": In(1),
            "busy": In(1),
            "done": In(1),
            "fault": In(Fault),
            "fault_address": In(config.addr_bits),
            "jobs_done": In(16),
        }
    )


class Control(wiring.Component):
    """Runs a chain of jobs: fetches each descriptor, starts its datapath, and waits for its end.

    A job's datapath leaves reset (its bit of ``resting``), and the others stay in it. Every job
    ends the same way: ``stop`` keeps the ports from starting bursts, and once they are idle the
    datapath and the write port (``clear``) return to reset. After a fault the accumulators are
    wiped too. So nothing of one job, however it ended, reaches the next.

    ``faults`` carry their own address. ``rejected`` and ``overfull`` get the descriptor's.
    Cost: the descriptor's registers, and an address multiplexer with a leg for each fault.
    """

    command: Command
    reader: Reader
    clear: Signal
    resting: Signal
    stop: Signal
    ports_idle: Signal
    finished: Signal
    wipe: Signal
    wiped: Signal
    faults: list[stream.Interface]
    rejected: Signal
    overfull: Signal
    restart: Signal
    timing: Signal

    def __init__(self, config: Config, rules: Rules, *, faults: int) -> None:
        self._config, self._rules = config, rules
        super().__init__(
            {
                "command": In(command_signature(config)),
                "reader": Out(descriptor_reader_signature(config)),
                **job_members(config, rules),
                "clear": Out(1, init=1),
                "resting": Out(len(rules), init=(1 << len(rules)) - 1),
                "stop": Out(1),
                "ports_idle": In(1),
                "finished": In(1),
                "wipe": Out(1, init=1),
                "wiped": In(1),
                "faults": In(fault_signature(config)).array(faults),
                "rejected": In(1),
                "overfull": In(1),
                "restart": Out(1),
                "timing": Out(1),
            }
        )

    @property
    def header(self) -> Signals:
        """The running job's fields that every kind has."""
        return self.job(next(iter(self._rules)))

    def job(self, kind: JobKind) -> Signals:
        return getattr(self, f"{kind.name}_job")

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, command = self._config, self.command
        m.submodules.descriptor = descriptor = DescriptorReader(config, self._rules)
        connect(m, descriptor.reader, flipped(self.reader))
        for kind in self._rules:
            connect(m, descriptor.job(kind), flipped(self.job(kind)))
        job = descriptor.header
        aligned = log2(DESCRIPTOR_BYTES)
        address = data_register(config.addr_bits - aligned, "address")
        m.d.comb += [
            descriptor.address.eq(Cat(Const(0, aligned), address)),
            descriptor.cancel.eq(self.stop),
            self.restart.eq(command.start & ~command.running),
            command.busy.eq(command.running | self.wipe),
        ]
        failed = self._keep_first_fault(m, descriptor)

        def end_chain() -> None:
            m.d.sync += [command.running.eq(0), command.done.eq(1), self.timing.eq(0)]
            m.next = "idle"

        m.d.sync += [descriptor.fetch.eq(0), command.done.eq(0)]
        with m.FSM():
            with m.State("wipe_after_reset"), m.If(self.wiped):
                m.d.sync += self.wipe.eq(0)
                m.next = "idle"
            with m.State("idle"), m.If(command.running):
                m.d.sync += descriptor.fetch.eq(1)
                m.next = "fetch"
            with m.State("fetch"):
                with m.If(failed):
                    m.d.sync += self.stop.eq(1)
                    m.next = "stop"
                with m.Elif(descriptor.loaded & ~descriptor.invalid):
                    m.d.sync += [self.clear.eq(0), self.resting.eq(~descriptor.kinds)]
                    m.next = "run"
            with m.State("run"), m.If(self.finished | failed):
                m.d.sync += [self.stop.eq(1), self.timing.eq(job.chained | failed)]
                m.next = "stop"
            with m.State("stop"), m.If(self.ports_idle):
                m.d.sync += [self.clear.eq(1), self.resting.eq(-1)]
                m.next = "decide"
            with m.State("decide"):
                m.d.sync += self.stop.eq(0)
                with m.If(failed):
                    m.d.sync += [self.wipe.eq(1), self.timing.eq(0)]
                    m.next = "wipe"
                with m.Else():
                    m.d.sync += command.jobs_done.eq(command.jobs_done + 1)
                    with m.If(job.chained):
                        m.d.sync += [address.eq(job.next[aligned:]), descriptor.fetch.eq(1)]
                        m.next = "fetch"
                    with m.Else():
                        end_chain()
            with m.State("wipe"), m.If(self.wiped):
                m.d.sync += self.wipe.eq(0)
                end_chain()
        with m.If(self.restart):
            m.d.sync += [
                command.running.eq(1),
                command.jobs_done.eq(0),
                self.timing.eq(1),
                address.eq(command.descriptor[aligned:]),
            ]
        return m

    def _keep_first_fault(self, m: Module, descriptor: DescriptorReader) -> Signal:
        command = self.command
        own = {
            Fault.DESCRIPTOR: descriptor.loaded & descriptor.invalid | self.rejected,
            Fault.OVERFULL: self.overfull,
            Fault.ABORTED: command.abort,
        }
        raised, code = Const(0), Const(Fault.NONE)
        for fault, condition in reversed(own.items()):
            raised, code = raised | condition, Mux(condition, fault, code)
        for report in self.faults:
            raised |= report.valid
            code = Mux(report.valid, report.payload.code, code)

        failed = Signal()
        raised = strobe(m, "raised", raised & command.running)
        code, address = stage(m, "code", code), self._failing_address(m, descriptor.address)
        with m.If(self.restart):
            m.d.sync += [failed.eq(0), command.fault.eq(0), command.fault_address.eq(0)]
        with m.Elif(raised & ~failed & command.running):
            m.d.sync += [failed.eq(1), command.fault.eq(code), command.fault_address.eq(address)]
        return failed

    def _failing_address(self, m: Module, otherwise: Any) -> Any:
        """The address of the last report that was valid a cycle ago, picked four at a time."""
        reports = list(self.faults)[::-1]
        address, found = Const(0), Const(0)
        for first in range(0, len(reports), 4):
            group = reports[first : first + 4]
            valid = Cat(report.valid for report in group)
            addresses = [report.payload.address for report in group]
            pairs = [
                Mux(valid[i], addresses[i], addresses[i : i + 2][-1])
                for i in range(0, len(group), 2)
            ]
            picked = Mux(valid[:2].any(), pairs[0], pairs[-1])
            address |= stage(m, f"address_{first // 4}", Mux(valid.any() & ~found, picked, 0))
            found |= valid.any()
        return address | Mux(stage(m, "addressed", found), 0, otherwise)
