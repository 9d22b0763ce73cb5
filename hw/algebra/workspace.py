"""Drives the lanes: their multipliers for every product, and their RAMs to sum scattered ones."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import stream
from amaranth.lib.data import ArrayLayout, StructLayout, View
from amaranth.lib.wiring import In, Out, connect

from ...spec.algebra import FACTOR_BITS, workspace_cells, workspace_lanes
from ...spec.config import Config, log2
from ...spec.tiling import RECURRENCE
from ..cells.pipeline import delay, flow, send, skid, stage, strobe
from .interfaces import ENDS, TERM, Part, product_layout, sum_latency
from .occupancy import DIGIT_BITS, OccupancyLevel, cell_layout

_FIRST_SELECT_BITS = 2


def lane_command_layout(config: Config) -> StructLayout:
    """A multiply or a take, in every lane that is not ``spared``."""
    return StructLayout(
        {
            "multiply": 1,
            "take": 1,
            "slot": range(config.accumulator_depth),
            "activation": signed(config.act_bits),
            "weight": signed(config.weight_bits),
            "spared": config.pes,
        }
    )


class Workspace(Part):
    """Turns products into terms whose coordinates never fall within a fiber. One a cycle.

    Products that come in order only pass through lane 0's multiplier. Scattered ones add up in a
    *cell*, one slot of one lane for each coordinate and limb; at the fiber's end the touched cells
    are taken in order, which zeroes them. A cell's second use within ``RECURRENCE`` cycles waits.

    Cost: the occupancy tree, and a multiplexer over the lanes' sums. It has no multiplier.
    """

    i: stream.Interface
    lanes: stream.Interface
    product: Signal
    sums: View
    o: stream.Interface
    o_room: Signal
    overfull: Signal

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "i": In(stream.Signature(product_layout(config))),
                "lanes": Out(flow(lane_command_layout(config))),
                "product": In(signed(config.act_bits + config.weight_bits)),
                "sums": In(ArrayLayout(signed(config.accumulator_bits), config.pes)),
                "o": Out(flow(TERM)),
                "o_room": In(1),
                "overfull": Out(1),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self.config
        scatter = stage(m, "scatter", self.job.scatter)
        free = Signal()
        # Ordered products bypass the occupancy tree. A stall cannot go that far in one cycle.
        passing: Any = stream.Signature(product_layout(config)).create(path=("passing",))
        products = skid(m, "ordered", passing)
        cells, tree_ready = self._track(m, scatter, free)
        m.d.comb += [
            passing.valid.eq(self.i.valid & ~scatter),
            passing.payload.eq(self.i.payload),
            products.ready.eq(free),
            self.i.ready.eq(Mux(scatter, tree_ready, passing.ready)),
        ]

        # An ordered product keeps its own coordinate; a visit has the one that its cell stands for.
        ordered, cell = products.payload, cells.payload
        offered = Signal(cell_layout(config))
        m.d.comb += offered.eq(cell)
        with m.If(~scatter):
            m.d.comb += offered.visit.eq(0)
            for name in ("multiply", "activation", "weight", *ENDS):
                m.d.comb += offered[name].eq(ordered[name])
        valid = Signal(2)
        with m.If(free):
            m.d.sync += valid.eq(Cat(Mux(scatter, cells.valid, products.valid), valid))
        waiting = stage(m, "waiting", offered, free)
        head = stage(m, "head", waiting, free)
        place = delay(m, "place", Cat(ordered.limb, ordered.coordinate), 2, free)
        limb_mask = stage(m, "limb_mask", (Const(1) << self.job.limb_bits) - 1)
        limb = Mux(scatter, head.cell & limb_mask, place[: len(ordered.limb)])[: len(ordered.limb)]
        coordinate = Mux(scatter, head.cell >> self.job.limb_bits, place[len(ordered.limb) :])

        issue = valid[1] & free
        uses_cell = valid[1] & scatter & (head.multiply | head.visit)
        room = strobe(m, "room", self.o_room)
        m.d.comb += free.eq(room & ~self._busy(m, waiting.cell, head.cell, uses_cell, free))

        slot_bits = log2(config.accumulator_depth)
        lane = head.cell[slot_bits:]
        send(
            m,
            self.lanes,
            issue,
            multiply=head.multiply,
            take=head.visit,
            slot=head.cell[:slot_bits],
            activation=head.activation,
            weight=head.weight,
            spared=Cat(~scatter | (lane != index) for index in range(config.pes)),
        )

        present = Mux(scatter, head.visit, head.multiply)
        value = self._collect(m, scatter, lane, limb)
        latency = sum_latency(config) + 3
        term = {"present": present, "coordinate": coordinate, **{name: head[name] for name in ENDS}}
        m.d.comb += [
            self.o.valid.eq(strobe(m, "term", issue & (present | head.ends_fiber), latency)),
            self.o.payload.value.eq(value),
            *(self.o.payload[name].eq(delay(m, name, term[name], latency)) for name in term),
        ]
        return m

    def _track(self, m: Module, scatter: Signal, free: Signal) -> tuple[Any, Any]:
        """Builds the occupancy tree. Returns its stream of products and visits, and its ready."""
        config, product, limb_bits = self.config, self.i.payload, self.job.limb_bits
        cell_bits = log2(workspace_cells(config))
        levels = [OccupancyLevel(config, low) for low in range(0, cell_bits, DIGIT_BITS)][::-1]
        cells: Any = None
        for depth, level in enumerate(levels):
            m.submodules[f"level_{depth}"] = level
            if depth:
                connect(m, cells, level.i)
            cells = skid(m, f"cells_{depth}", level.o)  # A stall crosses one level in a cycle.

        root = levels[0].i
        untouched = Signal(init=1)
        with m.If(root.valid & root.ready):
            m.d.sync += untouched.eq(product.ends_fiber)
        cell = product.coordinate << limb_bits | product.limb
        m.d.comb += [
            cells.ready.eq(free),
            root.valid.eq(self.i.valid & scatter),
            root.payload.visit.eq(product.ends_fiber),
            root.payload.fresh.eq(untouched),
            root.payload.cell.eq(cell),
        ]
        for name in ("multiply", "activation", "weight", *ENDS):
            m.d.comb += root.payload[name].eq(product[name])
        beyond = cell[cell_bits:].any() | (product.limb >> limb_bits).any()
        m.d.sync += self.overfull.eq(root.valid & product.multiply & beyond)
        return cells, root.ready

    def _busy(self, m: Module, waiting: Any, head: Any, uses_cell: Any, free: Signal) -> Any:
        """Whether the lanes are still adding to the cell that the item at the head needs."""
        recent, cell, used = [(head, uses_cell)], head, uses_cell & free
        for age in range(1, RECURRENCE - 1):
            cell, used = stage(m, f"cell_{age}", cell), strobe(m, f"used_{age}", used)
            recent.append((cell, used))
        clashes = Cat(used & (cell == waiting) for cell, used in recent)

        # A register holds the answer if the head moves, and another if it stays. The last cycle's
        # ``free`` chooses between them, so that no comparison lies in the loop through ``free``.
        moved = strobe(m, "moved", free)
        aged = Signal(len(clashes))
        still_busy = Signal()
        ageing = Mux(moved, stage(m, "clashes", clashes), aged)[:-1]
        m.d.sync += [aged.eq(ageing << 1), still_busy.eq(ageing.any())]
        return Mux(moved, stage(m, "clashed", clashes.any()), still_busy)

    def _collect(self, m: Module, scatter: Signal, lane: Any, limb: Any) -> Signal:
        """Picks a command's answer out of the lanes in two cycles, and shifts it in a third."""
        config = self.config
        sums = [self.sums[index] for index in range(workspace_lanes(config))]
        if len(sums) > 1:
            lane = delay(m, "lane", lane, sum_latency(config))
        group = 1 << _FIRST_SELECT_BITS
        groups = [
            stage(m, f"group_{first // group}", _pick(sums[first : first + group], lane))
            for first in range(0, len(sums), group)
        ]
        if len(groups) > 1:
            lane = stage(m, "group", lane[_FIRST_SELECT_BITS:])
        product = stage(m, "product", self.product)
        answer = stage(m, "answer", Mux(scatter, _pick(groups, lane), product))
        shifts = [answer << shift for shift in range(0, FACTOR_BITS, config.act_bits)]
        limb = delay(m, "limb", limb, sum_latency(config) + 2)
        return stage(m, "shifted", _pick(shifts, limb))


def _pick(values: list[Any], index: Any) -> Any:
    """``values[index]``, by as many of the index's low bits as that needs."""
    for bit in range((len(values) - 1).bit_length()):
        pairs = [values[first : first + 2] for first in range(0, len(values), 2)]
        values = [Mux(index[bit], pair[-1], pair[0]) for pair in pairs]
    return values[0]
