"""The one multiplier of the design: a leaf that a device family may replace."""

from typing import Any

from amaranth import Cat, ClockSignal, Instance, Module, Shape, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..spec.config import ceil_div
from .pipeline import delay, stage

LATENCY = 2

_LIMB_BITS = 17  # an unsigned limb, and a sign bit, fill one input of a DSP


class Multiplier(wiring.Component):
    """``product = a * b``, through registers on the inputs and the output. One DSP block."""

    a: Signal
    b: Signal
    product: Signal

    def __init__(self, a: Shape, b: Shape) -> None:
        product = Shape(a.width + b.width, a.signed or b.signed)
        super().__init__({"a": In(a), "b": In(b), "product": Out(product)})

    def elaborate(self, platform: Any) -> Module:
        if isinstance(platform, Ecp5Primitives) and platform.fits(self):
            return platform.multiplier(self)
        m = Module()
        product = stage(m, "a_in", self.a) * stage(m, "b_in", self.b)
        m.d.comb += self.product.eq(stage(m, "product_out", product))
        return m


def multiply(m: Module, name: str, a: Any, b: Any) -> Signal:
    """``a * b``, ``LATENCY`` cycles later."""
    m.submodules[name] = multiplier = Multiplier(a.shape(), b.shape())
    m.d.comb += [multiplier.a.eq(a), multiplier.b.eq(b)]
    return multiplier.product


def _limbs(bits: int) -> int:
    return max(1, ceil_div(bits - 1, _LIMB_BITS))


def wide_latency(bits: int) -> int:
    return LATENCY + _limbs(bits) - 1


def wide_multiply(m: Module, name: str, wide: Any, narrow: Any) -> Any:
    """A signed value of any width times one that fits a DSP, ``wide_latency`` cycles later."""
    starts = [index * _LIMB_BITS for index in range(_limbs(len(wide)))]
    limbs = [wide[low : low + _LIMB_BITS] for low in starts[:-1]] + [wide[starts[-1] :].as_signed()]
    total, *products = (multiply(m, f"{name}_{i}", limb, narrow) for i, limb in enumerate(limbs))
    for index, (low, product) in enumerate(zip(starts[1:], products, strict=True)):
        upper = (total >> low) + delay(m, f"{name}_limb_{index}", product, index)
        total = stage(m, f"{name}_sum_{index}", Cat(total[:low], upper[: len(product) + 1]))
        total = total.as_signed() if upper.shape().signed else total
    return total[: len(wide) + len(narrow)].as_signed()


class Ecp5Primitives:
    """Instantiates MULT18X18D with its own registers, which Yosys does not infer."""

    _WIDTH = 18

    def fits(self, leaf: Multiplier) -> bool:
        return max(len(leaf.a), len(leaf.b)) <= self._WIDTH

    def multiplier(self, leaf: Multiplier) -> Module:
        m = Module()
        a, b = Signal(self._WIDTH), Signal(self._WIDTH)
        product = Signal(2 * self._WIDTH)
        m.d.comb += [a.eq(leaf.a), b.eq(leaf.b), leaf.product.eq(product)]
        ports: dict[str, Any] = {
            **{f"i_A{bit}": a[bit] for bit in range(len(a))},
            **{f"i_B{bit}": b[bit] for bit in range(len(b))},
            **{f"o_P{bit}": product[bit] for bit in range(len(product))},
        }
        m.submodules.block = Instance(
            "MULT18X18D",
            p_REG_INPUTA_CLK="CLK0",
            p_REG_INPUTB_CLK="CLK0",
            p_REG_OUTPUT_CLK="CLK0",
            i_CLK0=ClockSignal(),
            i_CE0=1,
            i_RST0=0,
            i_SIGNEDA=int(leaf.a.shape().signed),
            i_SIGNEDB=int(leaf.b.shape().signed),
            i_SOURCEA=0,
            i_SOURCEB=0,
            **ports,
        )
        return m
