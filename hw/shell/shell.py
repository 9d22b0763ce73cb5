"""Builds the registers, the control, the ports and the lanes around the attached datapaths."""

from functools import reduce
from operator import or_

from amaranth import Cat, Module, ResetInserter, Signal, Value
from amaranth.lib.wiring import connect, flipped

from ...base.errors import InputError
from ...spec.config import Config
from ..cells import axi
from ..cells.port import Signals
from ..lanes.interfaces import LaneUse
from ..lanes.lanes import Lanes
from .control import Control
from .counters import Counters
from .extension import Extension
from .read_port import ReadPort
from .registers import Registers
from .share import Share
from .socket import Datapath, Socket
from .write_port import WritePort

_PORT_FAULTS = 4
"""Each of the two bus ports reports an access outside the window, and an error response."""


class Shell:
    """The engine's top module. The datapaths attach first, and their needs size the rest."""

    def __init__(self, config: Config, datapaths: list[Datapath], extension: Extension) -> None:
        self.m = m = Module()
        self._config, self._extension = config, extension
        self.sockets = sockets = [Socket(m, config, datapath.kind) for datapath in datapaths]
        for datapath, socket in zip(datapaths, sockets, strict=True):
            datapath.attach(socket)

        rules = {datapath.kind: datapath.broken_rules for datapath in datapaths}
        faults = [*(fault for socket in sockets for fault in socket.faults), *extension.faults]
        m.submodules.registers = self.registers = Registers(config, extension.registers)
        slack = max(socket.write_slack for socket in sockets) + extension.write_latency
        self.write_port = WritePort(config, slack)
        m.submodules.control = self.control = Control(
            config, rules, faults=len(faults) + _PORT_FAULTS
        )
        m.submodules.write_port = ResetInserter(self.control.clear)(self.write_port)
        self._spliced = extension.splice(m, self.registers, self.control, self.write_port)
        m.submodules.read_port = self.read_port = self._serve_readers()
        m.submodules.lanes = self.lanes = self._share_lanes_and_write_port()
        for port in (self.read_port, self.write_port):
            connect(m, self.registers.window, port.window)
            m.d.comb += port.stop.eq(self.control.stop)
            faults += [port.window_fault, port.response_fault]
        for source, sink in zip(faults, self.control.faults, strict=True):
            connect(m, source, sink)
        self._run_jobs()
        self._count_events()

    def face_outside(self, *, host: Signals, memory: Signals, irq: Signal) -> None:
        connect(self.m, flipped(host), self.registers.bus)
        for port in (self.read_port, self.write_port):
            axi.forward(self.m, memory, port.bus)
        self.m.d.comb += irq.eq(self.registers.irq)

    def _serve_readers(self) -> ReadPort:
        m, asked = self.m, [item for socket in self.sockets for item in socket.readers.items()]
        readers = {"descriptor": self._spliced.descriptors}
        for name, (_, reader) in sorted(asked, key=lambda item: item[1][0]):
            if readers.setdefault(name, reader) is not reader:
                raise InputError(f"two clients of the read port are called {name}")
        gathers = [pair for socket in self.sockets for pair in socket.burst_readers]
        if len(gathers) > 1:
            raise InputError("the read port takes finished bursts from only one client")
        clients = {name: reader.signature for name, reader in readers.items()}
        arrays = sum(len(one.beats) for one, _ in gathers)
        diversion = self._extension.diversion(m, len(clients) + arrays)
        port = ReadPort(self._config, clients, arrays=arrays, diversion=diversion)
        for name, reader in readers.items():
            connect(m, reader, port.client(name))
        for reader, window in gathers:
            connect(m, reader, port.gather)
            connect(m, self.registers.window, window)
        return port

    def _share_lanes_and_write_port(self) -> Lanes:
        m, config, sockets = self.m, self._config, self.sockets
        uses = {socket.kind.name: socket.lanes and socket.lanes[0] for socket in sockets}
        lanes = Lanes(config, LaneUse.of_all([use for use in uses.values() if use]))
        share = Share(config, uses) if len(sockets) > 1 else None
        if share:
            m.submodules.share = ResetInserter(self.control.clear)(share)
            connect(m, share.lanes, lanes.user)
            connect(m, share.writer, self._spliced.writer)
            m.d.comb += share.resting.eq(self.control.resting)
        for name, socket in zip(uses, sockets, strict=True):
            writer = share.writer_of(name) if share else self._spliced.writer
            connect(m, flipped(socket.writer), writer)
            if socket.lanes:
                connect(m, flipped(socket.lanes[1]), share.lanes_of(name) if share else lanes.user)
        return lanes

    def _run_jobs(self) -> None:
        m, control, sockets = self.m, self.control, self.sockets
        connect(m, self.registers.command, control.command)
        for socket, resting in zip(sockets, control.resting, strict=True):
            m.d.comb += socket.resting.eq(resting)
            for part in socket.job_parts:
                connect(m, control.job(socket.kind), part.job)
        m.d.comb += [
            control.ports_idle.eq(self.read_port.idle & self.write_port.idle),
            control.finished.eq(self._spliced.finished),
            control.rejected.eq(Cat(socket.rejections for socket in sockets).any()),
            control.overfull.eq(Cat(socket.overflows for socket in sockets).any()),
            control.wiped.eq(self.lanes.wiped),
            self.lanes.wipe.eq(control.wipe),
        ]

    def _count_events(self) -> None:
        m, timing = self.m, self.control.timing
        multiplies, drain = self.lanes.user.multiplies, self.lanes.user.drain
        others = [amount for socket in self.sockets for amount in socket.multiplies]
        m.submodules.counters = counters = Counters(self._config, other_multipliers=bool(others))
        if others:
            m.d.comb += counters.other_macs.eq(reduce(or_, others))
        connect(m, counters.o, self.registers.counters)
        events: dict[str, list[Value]] = {
            "cycles": [timing],
            "macs": [multiplies.valid],
            "bytes_read": [self.read_port.beat],
            "bytes_written": [self.write_port.beat],
            "lane_rows": [multiplies.valid],
            "drained_rows": [drain.valid & drain.payload.take],
        }
        for socket in self.sockets:
            for name, own in socket.events.items():
                # Stalls are a part of `cycles`, so they stop when `cycles` does.
                timed = (event & timing if name.startswith("stall_") else event for event in own)
                events.setdefault(name, []).extend(timed)
        happened = {name: Cat(sources).any() for name, sources in events.items()}
        kept = [name for name in self._extension.registers if name in happened]
        self._extension.count(m, {name: happened.pop(name) for name in kept})
        m.d.comb += [
            counters.restart.eq(self.control.restart),
            counters.last_lane.eq(multiplies.payload.last_lane),
            *(counters.events[name].eq(event) for name, event in happened.items()),
        ]
