"""Sums the products of two dense rows."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import In, Out

from ....spec.algebra import COORDINATE_BITS
from ....spec.config import Config
from ....spec.fused import LIMBED_BITS
from ....spec.tiling import RECURRENCE
from ...cells.fifo import Fifo
from ...cells.pipeline import flow, send, stage, strobe
from ..interfaces import COLUMN_BITS, ENDS, STEP, TERM, is_too_wide, products_layout
from .sequencer import pass_layout

_SLACK = 24


class Dot(wiring.Component):
    """Gives a term for each step: the sum of its products, with the step's factor on ``weight``.

    ``products`` follows its pass by ``latency`` cycles.

    Rate: a chunk a cycle. Cost: a tree of adders, an accumulator, and a queue in block RAM.
    """

    i: stream.Interface
    step: View
    products: Any
    room: Signal
    o: stream.Interface
    weight: Signal
    o_room: Signal
    overfull: Signal

    def __init__(self, config: Config, latency: int) -> None:
        self._config, self._latency = config, latency
        super().__init__(
            {
                "i": In(flow(pass_layout(config))),
                "step": In(STEP),
                "products": In(products_layout(config)),
                "room": Out(1),
                "o": Out(flow(TERM)),
                "weight": Out(signed(config.weight_bits)),
                "o_room": In(1),
                "overfull": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        step, bits = self.step, self._config.weight_bits
        sums, cycles = list(self.products), self._latency
        while len(sums) > 1:
            pairs = enumerate(zip(sums[::2], sums[1::2], strict=True))
            sums = [stage(m, f"sum_{index}_of_{len(sums) // 2}", a + b) for index, (a, b) in pairs]
            cycles += 1

        ends = self.i.valid & self.i.payload.ends_step
        ended = [ends]
        for age in range(cycles + 1):
            ended.append(strobe(m, f"ended_{age + 1}", ended[-1]))
        total = Signal(signed(2 * bits + COLUMN_BITS))
        with m.If(ended[-1]):
            m.d.sync += total.eq(0)
        adds = strobe(m, "adds", self.i.valid & ~step.empty, cycles)
        with m.If(adds):
            m.d.sync += total.eq(Mux(ended[-1], 0, total) + sums[0])

        fields = {"coordinate": COORDINATE_BITS, "weight": signed(bits), **dict.fromkeys(ENDS, 1)}
        label = Signal(StructLayout(fields))
        m.d.comb += [
            label.coordinate.eq(step.target),
            label.weight.eq(step.factor),
            *(label[name].eq(step[name]) for name in ENDS),
        ]
        # Steps end at least ``RECURRENCE`` cycles apart, so each register can delay that long.
        for age in range(0, cycles + 1, RECURRENCE):
            label = stage(m, f"label_{age}", label, ended[age])

        dot = StructLayout({"label": label.shape(), "total": total.shape()})
        m.submodules.queue = queue = Fifo(dot, depth=64, slack=_SLACK)
        head = queue.o.payload
        m.d.comb += [
            queue.i.valid.eq(ended[-1]),
            queue.i.payload.label.eq(label),
            queue.i.payload.total.eq(total),
            self.room.eq(queue.room),
            queue.o.ready.eq(self.o_room),
            self.weight.eq(stage(m, "weight", head.label.weight)),
        ]
        send(
            m,
            self.o,
            queue.o.valid & self.o_room,
            present=1,
            coordinate=head.label.coordinate,
            value=head.total,
            **{name: head.label[name] for name in ENDS},
        )
        m.d.sync += self.overfull.eq(
            ends & ~step.empty & is_too_wide(step.factor[:LIMBED_BITS], bits)
        )
        return m
