"""The top level: the shell, with each datapath of the build attached.

::

    s_axil ◄─► registers ◄─► control ──► job ───────────────┐
       irq ◄───┘   ▲            ▲ descriptor                ▼
                counters        │            ┌──────────────────────────────┐
                                │            │ linear: activations, weights,│
     m_axi ◄─── AR, R ───► read_port ◄─────► │         results              │
                                             │ algebra                      │
                                             └──────────────┬───────────────┘
                                                            ▼
     m_axi ◄── AW, W, B ── write_port ◄────────────────── share ◄─► lanes
"""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..spec.config import Config
from .cells import axi
from .cells.port import Signals
from .shell.shell import Shell
from .units import datapaths, extension


class Engine(wiring.Component):
    """The sparse tensor engine: registers on ``s_axil``, memory on ``m_axi``."""

    s_axil: Signals
    m_axi: Signals
    irq: Signal

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {"s_axil": In(axi.LITE), "m_axi": Out(axi.master_signature(config)), "irq": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        shell = Shell(self.config, datapaths(self.config), extension(self.config))
        shell.face_outside(host=self.s_axil, memory=self.m_axi, irq=self.irq)
        return shell.m
