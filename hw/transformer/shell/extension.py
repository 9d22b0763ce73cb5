"""Splices the scratchpad and the lookahead into the shell.

::

    registers ► token_registers ► lookahead ◄─► control
                                      ▲
    read_port ◄───────────────────────┘
        ▲
    scratchpad ◄── write_splitter ◄── the datapaths
                         ▼
                     write_port
"""

from collections.abc import Mapping

from amaranth import Module, ResetInserter, Value
from amaranth.lib.wiring import connect

from ....spec.config import Config
from ...shell.control import Control
from ...shell.extension import Extension, Spliced
from ...shell.registers import Registers
from ...shell.write_port import WritePort
from .lookahead import Lookahead
from .scratchpad import Scratchpad
from .token_registers import SHOWN, TokenRegisters
from .write_splitter import WriteSplitter


class ModelExtension(Extension):
    registers = SHOWN
    write_latency = 1

    def __init__(self, config: Config) -> None:
        self._config = config
        self._tokens = TokenRegisters()
        self._lookahead = Lookahead(config)
        self._splitter = WriteSplitter(config)
        self.faults = (self._lookahead.fault, self._splitter.fault)

    def diversion(self, m: Module, clients: int) -> Scratchpad:
        m.submodules.scratchpad = scratchpad = Scratchpad(self._config, clients)
        connect(m, self._splitter.to_scratchpad, scratchpad.writes)
        return scratchpad

    def splice(
        self, m: Module, registers: Registers, control: Control, write_port: WritePort
    ) -> Spliced:
        tokens, lookahead, splitter = self._tokens, self._lookahead, self._splitter
        running = control.command.running
        m.submodules.token_registers = tokens
        m.submodules.lookahead = ResetInserter(~running)(lookahead)
        m.submodules.write_splitter = ResetInserter(control.clear)(splitter)
        connect(m, registers.writes, tokens.writes)
        connect(m, tokens.shown, registers.unit)
        connect(m, lookahead.indices, tokens.indices)
        connect(m, control.reader, lookahead.demand)
        connect(m, registers.window, lookahead.window)
        connect(m, splitter.to_memory, write_port.writer)
        m.d.comb += [
            tokens.locked.eq(running),
            tokens.restart.eq(control.restart),
            lookahead.job_runs.eq(~control.clear),
            lookahead.chained.eq(control.header.chained),
            lookahead.next.eq(control.header.next),
            lookahead.stop.eq(control.stop),
            lookahead.job_wrote_all.eq(write_port.finished | splitter.finished),
            splitter.answered.eq(write_port.bus.bvalid),
        ]
        return Spliced(lookahead.reader, splitter.i, lookahead.finished)

    def count(self, m: Module, events: Mapping[str, Value]) -> None:
        m.d.comb += self._tokens.saturated.eq(events.get("saturations", 0))
