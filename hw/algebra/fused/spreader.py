"""Adds the products of dense rows to the lanes' sums, a column in each lane."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import stream
from amaranth.lib.data import ArrayLayout, StructLayout, View
from amaranth.lib.wiring import In, Out

from ....spec.algebra import workspace_lanes
from ....spec.config import Config, log2
from ....spec.fused import LIMBED_BITS, most_limbs
from ...cells.pipeline import delay, flow, stage, strobe
from ..interfaces import STEP, Part, has_left, products_layout
from .sequencer import pass_layout


def row_multiply_layout(config: Config) -> StructLayout:
    """A multiply in the first lanes of the build."""
    lanes = workspace_lanes(config)
    return StructLayout(
        {
            "activation": signed(config.act_bits),
            "weights": ArrayLayout(signed(config.weight_bits), lanes),
            "slot": range(config.accumulator_depth),
            "last_lane": range(config.pes),
        }
    )


class Spreader(Part):
    """Turns each pass into a multiply of the lanes. Each pass of a step has its own slot.

    With a *left*, a product is twice as wide as a weight, and its two signed digits are the parts.
    Without one, the parts are the limbs of the step's factor. Fibers take turns in the two halves
    of the slots, and ``filled`` gives each fiber's end, with whether it ends the job.

    ``products`` follows its pass by ``latency`` cycles, and the multiply comes one cycle later.
    Cost: an incrementer and a multiplexer for each lane.
    """

    i: stream.Interface
    step: View
    products: Any
    o: stream.Interface
    filled: stream.Interface
    overfull: Signal

    def __init__(self, config: Config, latency: int) -> None:
        self._latency = latency
        super().__init__(
            config,
            {
                "i": In(flow(pass_layout(config))),
                "step": In(STEP),
                "products": In(products_layout(config)),
                "o": Out(flow(row_multiply_layout(config))),
                "filled": Out(flow(1)),
                "overfull": Out(1),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, step, item, latency = self.config, self.step, self.i.payload, self._latency
        halves = stage(m, "has_left", has_left(self.job))
        multiplies = self.i.valid & ~step.empty
        fills = self.i.valid & item.ends_step & step.ends_fiber
        slot = Signal(log2(config.tile_slots) + 1)
        bank = Signal()
        with m.If(self.i.valid):
            m.d.sync += [slot.eq(Mux(item.ends_step, 0, slot + 1)), bank.eq(bank ^ fills)]

        limb, misfits = self._limb(m, Mux(halves, 0, item.part))
        misfits = strobe(m, "checks", multiplies) & misfits
        m.d.sync += self.overfull.eq(self.i.valid & slot[-1] | misfits)

        bits, command = config.weight_bits, self.o.payload
        upper = delay(m, "upper", halves & item.part[0], latency)
        for lane, product in enumerate(self.products):
            digit = Mux(upper, product[bits:], product[:bits]) + (upper & product[bits - 1])
            m.d.comb += command.weights[lane].eq(stage(m, f"weight_{lane}", digit[:bits]))
        lanes = workspace_lanes(config)
        ends_row = delay(m, "ends_row", item.ends_row, latency)
        last_lane = Mux(ends_row, self.job.last_coordinate[: log2(lanes)], lanes - 1)
        m.d.comb += [
            self.o.valid.eq(strobe(m, "multiplies", multiplies, latency + 1)),
            command.activation.eq(delay(m, "activation", limb, latency)),
            command.slot.eq(delay(m, "slot", Cat(slot[:-1], bank), latency + 1)),
            command.last_lane.eq(stage(m, "last_lane", last_lane)),
            self.filled.valid.eq(strobe(m, "filled", fills)),
            self.filled.payload.eq(stage(m, "ends_job", step.ends_job)),
        ]
        return m

    def _limb(self, m: Module, index: Any) -> tuple[Any, Any]:
        """A limb of the factor, and whether the job's limbs are too few for it, a cycle later.

        The limbs are found as in ``Limbs``.
        """
        bits, count = self.config.act_bits, most_limbs(self.config)
        bias = sum(1 << bits * (limb + 1) - 1 for limb in range(count))
        biased = stage(m, "biased", (self.step.factor[:LIMBED_BITS].as_signed() + bias)[:-1])
        limbs = [(biased ^ bias).word_select(limb, bits) for limb in range(count)]
        beyond = (limbs[limb].any() & (self.job.last_limb < limb) for limb in range(1, count))
        chosen = Cat(limbs).word_select(stage(m, "limb", index[: log2(count)]), bits)
        return chosen, biased[LIMBED_BITS] | Cat(beyond).any()
