"""The top level: the block diagram, and no logic."""

from typing import Any, TypeVar

from amaranth import Cat, Elaboratable, Module, ResetInserter, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from ..spec.algebra import OPERANDS
from ..spec.config import Config
from . import axi
from .activation_reader import ActivationReader
from .algebra.switch import AlgebraSwitch
from .algebra.unit import Algebra
from .control import Control
from .counters import Counters
from .decoder import Decoder
from .dispatcher import Dispatcher
from .drain import Drain
from .encoder import Encoder
from .feeder import Feeder
from .fiber_fetcher import FiberFetcher
from .interfaces import Block
from .lanes import LATENCY as LANE_LATENCY
from .lanes import Lanes
from .output_stage import OutputStage
from .packer import Packer
from .read_port import ReadPort
from .registers import Registers
from .selector import Magnitude, Selector
from .switches import CompressSwitch
from .walker import Walker
from .write_port import WritePort

Part = TypeVar("Part", bound=Elaboratable)


class Engine(wiring.Component):
    """The sparse tensor engine: registers on ``s_axil``, memory on ``m_axi``."""

    s_axil: Any
    m_axi: Any
    irq: Signal

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {"s_axil": In(axi.LITE), "m_axi": Out(axi.master_signature(config)), "irq": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self.config
        sparse = not config.dense_only
        m.submodules.registers = registers = Registers(config)
        fault_sources = 4 + sparse + len(OPERANDS) * config.has_algebra
        m.submodules.control = control = Control(config, faults=fault_sources)
        m.submodules.counters = counters = Counters(config)
        m.submodules.read_port = read_port = ReadPort(
            config, ("descriptor", "parameters", "activations", "weights")
        )
        m.submodules.lanes = lanes = Lanes(config)

        def add(name: str, part: Part, clear: Signal = control.clear_linear) -> Part:
            m.submodules[name] = ResetInserter(clear)(part)
            if isinstance(part, Block):
                connect(m, control.job, part.job)
            return part

        activations = add("activation_reader", ActivationReader(config))
        walker = add("walker", Walker(config))
        dispatcher = add("dispatcher", Dispatcher(config))
        fetcher = add("fiber_fetcher", FiberFetcher(config))
        feeder = add("feeder", Feeder(config))
        drain = add("drain", Drain(config, latency=feeder.latency + LANE_LATENCY))
        output_stage = add("output_stage", OutputStage(config))
        packer = add("packer", Packer(config))
        write_port = add("write_port", WritePort(config), control.clear)
        faults = [
            port_fault
            for port in (read_port, write_port)
            for port_fault in (port.window_fault, port.response_fault)
        ]
        overfull = []

        # From X to the survivors, and from the results to the packer.
        connect(m, activations.reader, read_port.activations)
        if sparse:
            decoder = add("decoder", Decoder(config))
            scorer = add("scorer", Magnitude(config))
            selector = add("selector", Selector(config))
            switch = add("switch", CompressSwitch(config))
            encoder = add("encoder", Encoder(config))
            connect(m, activations.o, decoder.i)
            connect(m, decoder.o, walker.i)
            connect(m, walker.o, scorer.i)
            connect(m, scorer.o, selector.i)
            connect(m, selector.o, dispatcher.i)
            connect(m, dispatcher.survivors, switch.survivors)
            connect(m, switch.to_lanes, feeder.survivors)
            connect(m, switch.to_encoder, encoder.i)
            connect(m, output_stage.o, switch.from_lanes)
            connect(m, encoder.o, switch.from_encoder)
            connect(m, switch.results, packer.i)
            m.d.comb += [
                decoder.position.eq(activations.position),
                decoder.offset.eq(walker.offset),
                decoder.ends_strip.eq(walker.ends_strip),
                decoder.stray.eq(walker.stray),
                encoder.room.eq(write_port.room),
            ]
            faults.append(decoder.fault)
            overfull.append(encoder.overfull)
        else:
            m.d.comb += [
                walker.i.valid.eq(activations.o.valid),
                walker.i.payload.eq(activations.o.payload.value),
                activations.o.ready.eq(walker.i.ready),
            ]
            connect(m, walker.o, dispatcher.i)
            connect(m, dispatcher.survivors, feeder.survivors)
            connect(m, output_stage.o, packer.i)

        # From the survivors, through their weights and the lanes, to the results.
        weights = read_port.weights
        connect(m, dispatcher.fibers, fetcher.i)
        connect(m, fetcher.request, weights.request)
        connect(m, weights.beats, feeder.beats)
        connect(m, feeder.strips, drain.strips)
        connect(m, drain.steps, feeder.drain_in)
        connect(m, drain.reader, read_port.parameters)
        connect(m, drain.o, output_stage.i)
        m.d.comb += [
            walker.room.eq(dispatcher.room & fetcher.room),
            fetcher.released.eq(feeder.released),
            feeder.drained.eq(drain.drained),
            drain.sum.eq(lanes.sum),
            drain.room.eq(write_port.room),
            output_stage.parameters.eq(drain.parameters),
        ]

        # Into the lanes and the write port, which the algebra unit shares.
        sinks = (lanes.i, lanes.drain, write_port.i)
        if config.has_algebra:
            algebra = add("algebra", Algebra(config), control.clear_algebra)
            join = add("algebra_switch", AlgebraSwitch(config), control.clear)
            connect(m, control.algebra_job, algebra.job)
            connect(m, registers.window, algebra.window)
            connect(m, algebra.reader, read_port.gather)
            connect(m, algebra.lanes, join.commands)
            connect(m, algebra.o, join.algebra_beats)
            for source, sink in zip((join.multiplies, join.drain, join.beats), sinks, strict=True):
                connect(m, source, sink)
            m.d.comb += [
                lanes.spared.eq(join.spared),
                algebra.product.eq(lanes.product),
                algebra.sums.eq(lanes.old_sums),
                algebra.o_room.eq(write_port.room),
            ]
            sinks = (join.linear_multiplies, join.linear_drain, join.linear_beats)
            faults += algebra.faults
            overfull.append(algebra.overfull)
        for source, sink in zip((feeder.o, feeder.drain_out, packer.o), sinks, strict=True):
            connect(m, source, sink)

        # Control, counters and the outside.
        connect(m, flipped(self.s_axil), registers.bus)
        connect(m, registers.command, control.command)
        connect(m, counters.values, registers.counters)
        connect(m, control.reader, read_port.descriptor)
        for source, sink in zip(faults, control.faults, strict=True):
            connect(m, source, sink)
        for port in (read_port, write_port):
            connect(m, registers.window, port.window)
            axi.forward(m, self.m_axi, port.bus)
            m.d.comb += port.stop.eq(control.stop)
        m.d.comb += [
            self.irq.eq(registers.irq),
            control.ports_idle.eq(read_port.idle & write_port.idle),
            control.finished.eq(write_port.finished),
            control.rejected.eq(dispatcher.overflow),
            control.overfull.eq(Cat(overfull).any()),
            control.wiped.eq(lanes.wiped),
            lanes.wipe.eq(control.wipe),
            counters.restart.eq(control.restart),
            counters.timing.eq(control.timing),
            counters.multiplying.eq(lanes.i.valid),
            counters.last_lane.eq(lanes.i.payload.last_lane),
            counters.read_beat.eq(read_port.beat),
            counters.write_beat.eq(write_port.beat),
            counters.stalls.eq(feeder.stalls),
        ]
        return m
