"""The ECP5's PLL, and its multiplier and block RAM, whose own registers Yosys does not infer."""

from typing import Any

from amaranth import Cat, ClockSignal, Const, Instance, Module, Signal, Value
from amaranth.lib import io
from amaranth.vendor import LatticeECP5Platform

from ..cells.leaf import Leaf, Primitives
from ..cells.multiplier import Multiplier
from ..cells.registered_ram import RegisteredRam
from ..cells.rom import Rom
from .family import DeviceFamily
from .pll import Pll, PllLimits

_OPERAND_BITS = 18
_PORT_BITS = 18
_ADDRESS_BITS = 14
_RAM_WIDTHS = {9: 36, 10: 18, 11: 9, 12: 4, 13: 2, 14: 1}
"""A block's width for each number of address bits."""
_ROM_ADDRESS_BITS = 10
_INITVAL_WORDS, _INITVAL_PITCH = 16, 20


class Ecp5Primitives(Primitives):
    def replace(self, leaf: Leaf) -> Module | None:
        if isinstance(leaf, Multiplier) and max(len(leaf.a), len(leaf.b)) <= _OPERAND_BITS:
            return _multiplier(leaf)
        if isinstance(leaf, RegisteredRam) and leaf.block and leaf.depth <= 1 << _ADDRESS_BITS:
            return _ram(leaf)
        if isinstance(leaf, Rom) and len(leaf.address) == _ROM_ADDRESS_BITS:
            return _rom(leaf)
        return None


def _pins(prefix: str, bits: Any) -> dict[str, Any]:
    return {f"{prefix}{index}": bit for index, bit in enumerate(bits)}


def _multiplier(leaf: Multiplier) -> Module:
    """Operands go on the highest pins, so that no sign bit has to drive the spare ones."""
    m = Module()
    a, b = (Cat(Const(0, _OPERAND_BITS - len(value)), value) for value in (leaf.a, leaf.b))
    product = Signal(2 * _OPERAND_BITS, name="wide_product")
    m.d.comb += leaf.product.eq(product[-len(leaf.product) :])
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
        **_pins("i_A", a),
        **_pins("i_B", b),
        **_pins("o_P", product),
    )
    return m


def _ram(leaf: RegisteredRam) -> Module:
    """Blocks side by side. Port A writes and port B reads; at 36 bits each has both halves."""
    m = Module()
    address_bits = max(len(leaf.read_address), min(_RAM_WIDTHS))
    width, below = _RAM_WIDTHS[address_bits], _ADDRESS_BITS - address_bits
    byte_enables = (1 << width // 9) - 1 if width > 9 else 0
    write_address, read_address = (Signal(_ADDRESS_BITS, name=f"port_{p}") for p in "ab")
    m.d.comb += [
        write_address.eq(Cat(Const(byte_enables, below), leaf.write_address)),
        read_address.eq(Cat(Const(0, below), leaf.read_address)),
    ]
    words, data = [], Value.cast(leaf.write_data)
    for index, low in enumerate(range(0, len(data), width)):
        written = Signal(2 * _PORT_BITS, name=f"written_{index}")
        word = Signal(width, name=f"word_{index}")
        m.d.comb += written.eq(data[low : low + width])
        m.submodules[f"block_{index}"] = Instance(
            "DP16KD",
            p_DATA_WIDTH_A=width,
            p_DATA_WIDTH_B=width,
            p_REGMODE_A="OUTREG",
            p_REGMODE_B="OUTREG",
            i_CLKA=ClockSignal(),
            i_CLKB=ClockSignal(),
            i_CEA=leaf.write,
            i_CEB=leaf.read,
            i_OCEA=leaf.load,
            i_OCEB=leaf.load,
            i_WEA=1,
            **{f"i_{pin}": 0 for pin in ("WEB", "RSTA", "RSTB")},
            **_pins("i_CSA", Const(0, 3)),
            **_pins("i_CSB", Const(0, 3)),
            **_pins("i_ADA", write_address),
            **_pins("i_ADB", read_address),
            **_pins("i_DIA", written[:_PORT_BITS]),
            **_pins("i_DIB", written[_PORT_BITS:]),
            **_pins("o_DOA", word[:-_PORT_BITS]),
            **_pins("o_DOB", word[-_PORT_BITS:]),
        )
        words.append(word)
    m.d.comb += leaf.read_data.eq(Cat(words))
    return m


def _rom(leaf: Rom) -> Module:
    """Blocks of 18 bits side by side, which only port B reads."""
    m = Module()
    address, words = Cat(Const(0, _ADDRESS_BITS - _ROM_ADDRESS_BITS), leaf.address), []
    for index, low in enumerate(range(0, len(leaf.data), _PORT_BITS)):
        column = [Const(word >> low & (1 << _PORT_BITS) - 1, _INITVAL_PITCH) for word in leaf.words]
        rows = (column[at : at + _INITVAL_WORDS] for at in range(0, len(column), _INITVAL_WORDS))
        word = Signal(_PORT_BITS, name=f"word_{index}")
        m.submodules[f"block_{index}"] = Instance(
            "DP16KD",
            p_DATA_WIDTH_A=_PORT_BITS,
            p_DATA_WIDTH_B=_PORT_BITS,
            p_REGMODE_B="OUTREG",
            **{f"p_INITVAL_{at:02X}": Const.cast(Cat(row)) for at, row in enumerate(rows)},
            i_CLKA=ClockSignal(),
            i_CLKB=ClockSignal(),
            i_CEB=1,
            i_OCEB=1,
            **{f"i_{pin}": 0 for pin in ("CEA", "OCEA", "WEA", "WEB", "RSTA", "RSTB")},
            **_pins("i_CSA", Const(0, 3)),
            **_pins("i_CSB", Const(0, 3)),
            **_pins("i_ADA", Const(0, _ADDRESS_BITS)),
            **_pins("i_ADB", address),
            **_pins("i_DIA", Const(0, _PORT_BITS)),
            **_pins("i_DIB", Const(0, _PORT_BITS)),
            **_pins("o_DOA", Signal(_PORT_BITS, name=f"unread_{index}")),
            **_pins("o_DOB", word),
        )
        words.append(word)
    m.d.comb += leaf.data.eq(Cat(words))
    return m


def _add_pll(m: Module, pll: Pll, oscillator: Any) -> Signal:
    """The first output closes the loop, which leaves the second free to divide by any number."""
    feedback, locked = Signal(name="feedback"), Signal(name="locked")
    m.submodules.oscillator = buffer = io.Buffer(io.Direction.Input, oscillator)
    m.submodules.pll = Instance(
        "EHXPLLL",
        a_ICP_CURRENT="12",
        a_LPF_RESISTOR="8",
        a_MFG_ENABLE_FILTEROPAMP="1",
        a_MFG_GMCREF_SEL="2",
        p_CLKI_DIV=pll.input_divider,
        p_FEEDBK_PATH="CLKOP",
        p_CLKFB_DIV=1,
        p_CLKOP_ENABLE="ENABLED",
        p_CLKOP_DIV=pll.multiplier,
        p_CLKOP_CPHASE=pll.multiplier - 1,
        p_CLKOS_ENABLE="ENABLED",
        p_CLKOS_DIV=pll.output_divider,
        p_CLKOS_CPHASE=pll.output_divider - 1,
        i_CLKI=buffer.i,
        i_CLKFB=feedback,
        i_RST=0,
        i_STDBY=0,
        o_CLKOP=feedback,
        o_CLKOS=ClockSignal(),
        o_LOCK=locked,
    )
    return locked


FAMILY = DeviceFamily(
    name="ecp5",
    platform=LatticeECP5Platform,
    constraints="lpf",
    pll_limits=PllLimits(
        least_reference_mhz=10,
        vco_mhz=(400, 800),
        output_mhz=(10, 400),
        feedback_dividers=range(1, 129),
        output_dividers=range(1, 81),
    ),
    add_pll=_add_pll,
    primitives=Ecp5Primitives(),
)
