"""The multipliers and their accumulators."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.data import ArrayLayout, StructLayout
from amaranth.lib.wiring import In, Out

from ..spec.config import Config
from . import multiplier
from .pipeline import data_register, delay, flow, ram, stage, strobe

LATENCY = 4
"""Cycles from a drain step to its sum."""


def multiply_layout(config: Config) -> StructLayout:
    """``sums[lane][slot] += activation * weights[lane]`` in every lane."""
    return StructLayout(
        {
            "activation": signed(config.act_bits),
            "weights": ArrayLayout(signed(config.weight_bits), config.pes),
            "slot": range(config.accumulator_depth),
            "last_lane": range(config.pes),  # later lanes hold padding, and are not counted
        }
    )


def drain_step_layout(config: Config) -> StructLayout:
    """With ``take``, gives lane 0's sum of ``slot`` and zeroes the row; else the next lane's."""
    return StructLayout({"take": 1, "slot": range(config.accumulator_depth)})


class Lane(wiring.Component):
    """One multiplier, one RAM of sums, and one link of the chain that drains them.

    The controls come already delayed to their stages. Cost: a DSP, a block RAM, and two LUTs
    for each bit of a sum.
    """

    activation: Signal
    weight: Signal
    read_slot: Signal
    take: Signal
    shift: Signal
    write: Signal
    write_slot: Signal
    chain_in: Signal
    chain_out: Signal
    product: Signal
    old_sum: Signal

    def __init__(self, config: Config) -> None:
        self._depth = config.accumulator_depth
        slot, total = range(self._depth), signed(config.accumulator_bits)
        super().__init__(
            {
                "activation": In(signed(config.act_bits)),
                "weight": In(signed(config.weight_bits)),
                "read_slot": In(slot),
                "take": In(1),
                "shift": In(1),
                "write": In(1),
                "write_slot": In(slot),
                "chain_in": In(total),
                "chain_out": Out(total),
                "product": Out(signed(config.act_bits + config.weight_bits)),
                "old_sum": Out(total),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shape = self.chain_out.shape()
        m.submodules.sums = sums = ram(shape, self._depth)
        write, read = sums.write_port(), sums.read_port()
        product = multiplier.multiply(m, "multiplier", self.activation, self.weight)
        old = stage(m, "old_sum", read.data)
        new = data_register(shape, "new_sum")
        m.d.sync += new.eq(Mux(self.take, 0, old + product))
        m.d.comb += [
            read.addr.eq(self.read_slot),
            write.addr.eq(self.write_slot),
            write.data.eq(new),
            write.en.eq(self.write),
            self.product.eq(product),
            self.old_sum.eq(old),
            self.chain_out.eq(stage(m, "chain", Mux(self.take, old, self.chain_in), self.shift)),
        ]
        return m


class Lanes(wiring.Component):
    """Accumulates exactly, one command a cycle, and drains one sum a cycle alongside.

    A slot may recur after four cycles: the RAM, its output register, the adder and the write.
    A multiply and a step with ``take`` never share a cycle. Taking a row zeroes it, so the RAMs
    are clear after every job; while ``wipe`` is high they are swept, until ``wiped``.

    The algebra unit uses one lane at a time. Lanes that a command names in ``spared`` keep their
    sums, and ``product`` (lane 0's) and ``old_sums`` follow it by ``LATENCY - 1`` cycles.
    """

    i: stream.Interface
    drain: stream.Interface
    sum: Signal
    wipe: Signal
    wiped: Signal
    spared: Signal
    product: Signal
    old_sums: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "i": In(flow(multiply_layout(config))),
                "drain": In(flow(drain_step_layout(config))),
                "sum": Out(signed(config.accumulator_bits)),
                "wipe": In(1),
                "wiped": Out(1),
                "spared": In(config.pes),
                "product": Out(signed(config.act_bits + config.weight_bits)),
                "old_sums": Out(ArrayLayout(signed(config.accumulator_bits), config.pes)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, command, step = self._config, self.i.payload, self.drain.payload
        swept = Signal(range(2 * config.accumulator_depth))
        m.d.sync += swept.eq(Mux(self.wipe, swept + 1, 0))
        m.d.comb += self.wiped.eq(swept[-1])

        taking = self.drain.valid & step.take
        slot = Mux(self.wipe, swept[:-1], Mux(taking, step.slot, command.slot))
        read_slot = stage(m, "read_slot", slot)
        controls = {
            "activation": stage(m, "activation", command.activation),
            "read_slot": read_slot,
            "take": delay(m, "take", taking | self.wipe, 3),
            "shift": delay(m, "shift", self.drain.valid, 3),
            "write": strobe(m, "write", self.i.valid | taking | self.wipe, 4),
            "write_slot": delay(m, "write_slot", read_slot, 3),
        }
        spared = delay(m, "spared", self.spared, 4) if config.has_algebra else None
        chain: Any = 0
        for index in reversed(range(config.pes)):
            m.submodules[f"lane_{index}"] = lane = Lane(config)
            m.d.comb += [getattr(lane, name).eq(value) for name, value in controls.items()]
            m.d.comb += [
                lane.weight.eq(stage(m, f"weight_{index}", command.weights[index])),
                lane.chain_in.eq(chain),
            ]
            chain = lane.chain_out
            if spared is not None:
                m.d.comb += [
                    lane.write.eq(controls["write"] & ~spared[index]),
                    self.product.eq(lane.product),
                    self.old_sums[index].eq(lane.old_sum),
                ]
        m.d.comb += self.sum.eq(chain)
        return m
