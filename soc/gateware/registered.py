"""Registers that cut the longest paths of LiteX and LiteDRAM, which would hold the clock down."""

from litedram.common import LiteDRAMNativePort
from litedram.core.bankmachine import BankMachine
from litedram.core.controller import LiteDRAMController
from litedram.core.refresher import Refresher
from litex.soc.interconnect import stream, wishbone
from migen import If, Module
from migen.fhdl.structure import _Assign


class RegisteredStream(Module):
    """Takes an item from ``master`` every other cycle, so no path runs to ``slave`` and back."""

    def __init__(self, master: stream.Endpoint, slave: stream.Endpoint, *fields: str) -> None:
        self.comb += master.ready.eq(~slave.valid)
        take = master.connect(slave, keep={"valid", *fields})
        self.sync += If(~slave.valid, take).Elif(slave.ready, slave.valid.eq(0))


class RegisteredPort(Module):
    """A crossbar port behind a register. A command every other cycle is the DRAM's own rate."""

    def __init__(self, port: LiteDRAMNativePort) -> None:
        self.outer = outer = LiteDRAMNativePort(port.mode, port.address_width, port.data_width)
        self.submodules += RegisteredStream(outer.cmd, port.cmd, "we", "addr")
        self.comb += outer.wdata.connect(port.wdata), port.rdata.connect(outer.rdata)


class RegisteredBus(Module):
    """``slave`` makes the accesses of ``master`` a cycle later, and each answer takes a cycle."""

    def __init__(self, master: wishbone.Interface) -> None:
        self.slave = slave = wishbone.Interface()
        for name in ("adr", "dat_w", "sel", "we"):
            getattr(slave, name).reset_less = True
            self.sync += getattr(slave, name).eq(getattr(master, name))
        master.dat_r.reset_less = True
        self.comb += slave.cyc.eq(slave.stb)
        self.sync += [
            slave.stb.eq(master.cyc & master.stb & ~slave.ack & ~master.ack),
            master.ack.eq(slave.stb & slave.ack),
            master.dat_r.eq(slave.dat_r),
        ]


class RegisteredRefresher(Module):
    """LiteDRAM's refresher, whose request reaches the banks from a register. That costs a cycle."""

    def __init__(self, *arguments: object, **options: object) -> None:
        self.submodules.inner = inner = Refresher(*arguments, **options)
        self.cmd = stream.Endpoint(inner.cmd.description)
        self.comb += inner.cmd.connect(self.cmd, omit={"valid", "last"})
        self.sync += inner.cmd.connect(self.cmd, keep={"valid", "last"})


def register_row_hits(controller: LiteDRAMController) -> None:
    """Has each bank compare a command's row with the open one a cycle early. No cycle changes.

    LiteDRAM compares at the start of the path that chooses the next command, which is its longest.
    It keeps that comparison private, so it is found here as a bank's only bare ``==``.
    """
    for bank in (module for _, module in controller._submodules if type(module) is BankMachine):
        [head] = (module for _, module in bank._submodules if type(module) is stream.Buffer)
        statements = bank._fragment.comb
        [hit] = (s for s in statements if type(s) is _Assign and getattr(s.r, "op", "") == "==")
        statements.remove(hit)
        open_row = hit.r.operands[0]
        bank.sync += If(head.sink.ready, hit.l.eq(head.sink.addr[-len(open_row) :] == open_row))
        bank.sync += If(bank.fsm.ongoing("ACTIVATE"), hit.l.eq(1))
