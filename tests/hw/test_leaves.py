"""Multipliers and RAMs in a device's cells against their portable form, cycle by cycle."""

import itertools
import re

import numpy as np
import pytest
from amaranth import Module, Shape, signed, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from fiberloom.hw.cells.multiplier import Multiplier
from fiberloom.hw.cells.registered_ram import RegisteredRam
from fiberloom.hw.cells.rom import Rom
from fiberloom.hw.devices.ecp5 import Ecp5Primitives
from fiberloom.hw.export.verilog import convert
from fiberloom.synth.flow import Flow, Options
from fiberloom.synth.netlist import modelled_target, netlist_verilog
from fiberloom.verif.sim.cells import with_models

ENABLES = ("write", "read", "load")
INPUTS = {"a": 19, "b": 19, "write_address": 14, "read_address": 14, "write_data": 512}
INPUTS |= dict.fromkeys(ENABLES, 1)
CYCLES = 200
RESULTS = {Multiplier: "product", RegisteredRam: "read_data", Rom: "data"}


class Bank(wiring.Component):
    """Leaves side by side, each on the low bits of the same inputs. No RAM reads what it writes."""

    def __init__(self, products=(), rams=(), block=False, roms=()):
        self.leaves = {re.sub(r"\W", "_", f"{a}by_{b}"): Multiplier(a, b) for a, b in products}
        for word, depth in rams:
            name = f"ram_{depth}_of_{Shape.cast(word).width}"
            self.leaves[name] = RegisteredRam(word, depth, block=block)
        for width in roms:
            words = np.random.default_rng(width).integers(1 << width, size=1024)
            self.leaves[f"rom_of_{width}"] = Rom(width, words.tolist())
        self.results = {name: getattr(x, RESULTS[type(x)]) for name, x in self.leaves.items()}
        super().__init__(
            {name: In(width) for name, width in INPUTS.items()}
            | {name: Out(len(result)) for name, result in self.results.items()}
        )

    def elaborate(self, platform):
        m = Module()
        for name, leaf in self.leaves.items():
            m.submodules[f"{name}_leaf"] = leaf
            m.d.comb += getattr(self, name).eq(self.results[name])
            for port in INPUTS:
                if port in leaf.signature.members:
                    m.d.comb += getattr(leaf, port).eq(getattr(self, port))
            if isinstance(leaf, Rom):
                m.d.comb += leaf.address.eq(self.write_data)
            if isinstance(leaf, RegisteredRam):
                m.d.comb += [
                    leaf.write_address.eq(self.write_address % leaf.depth),
                    leaf.read_address.eq(self.read_address % leaf.depth),
                    leaf.write.eq(self.write & (leaf.write_address != leaf.read_address)),
                ]
        return m


def stimulus():
    """Operands at the limits of every width, and addresses that differ from another in one bit."""
    rng = np.random.default_rng(0)
    addresses = [0x2AAA, *(0x2AAA ^ 1 << bit for bit in range(INPUTS["read_address"]))]
    limits = [(1 << bit) - less for bit in (0, 7, 8, 15, 16, 17, 18) for less in (0, 1)]
    for cycle in range(CYCLES):
        step = {name: int.from_bytes(rng.bytes(64)) % (1 << bits) for name, bits in INPUTS.items()}
        step |= {name: rng.choice(addresses) for name in ("write_address", "read_address")}
        step |= {name: int(cycle < 2 or rng.random() < 0.7) for name in ENABLES}
        yield step | ({name: rng.choice(limits) for name in "ab"} if cycle % 3 else {})


@pytest.fixture
def assert_same(need_tool, tmp_path):
    """Holds ``verilog`` against the portable ``bank``, whose RAMs give X in the first cycle."""

    def outputs(bank, verilog):
        ports = ", ".join(f".{name}({name})" for name in ("clk", *INPUTS))
        shown = f'"{"%h " * len(bank.results)}"' + "".join(f", bank.{n}" for n in bank.results)
        lines = [
            "module bench; reg clk = 0;",
            *(f"reg [{width - 1}:0] {name};" for name, width in INPUTS.items()),
            f"bank bank ({ports}, .rst(1'b0));",
            f"task tick; begin #1 clk = 1; #1 clk = 0; $display({shown}); end endtask",
            "initial begin",
        ]
        for step in stimulus():
            lines += [*(f"{name} = {INPUTS[name]}'h{step[name]:x};" for name in step), "tick;"]
        lines += ["end endmodule", with_models(verilog)]
        (tmp_path / "bench.v").write_text("\n".join(lines))
        need_tool("iverilog").run("-s", "bench", "bench.v", cwd=tmp_path, timeout=300)
        rows = need_tool("vvp").run("a.out", cwd=tmp_path, timeout=300).splitlines()[1:]
        return dict(zip(bank.results, zip(*map(str.split, rows), strict=True), strict=True))

    def check(bank, verilog):
        expected, found = outputs(bank, convert(bank, "bank")), outputs(bank, verilog)
        for name, values in expected.items():
            assert len({int(value, 16) for value in values}) > 10, f"{name} was hardly used"
            assert found[name] == values, name

    return check


def instances(cell, verilog):
    return len(re.findall(rf"^  \S*{cell}\b.* [#(]", verilog, re.MULTILINE))


def test_ecp5_multipliers_of_either_sign_up_to_the_widest(assert_same):
    shapes = [kind(width) for kind in (signed, unsigned) for width in (8, 17, 18)]
    bank = Bank(products=[*itertools.product(shapes, shapes), (signed(19), signed(8))])
    verilog = convert(bank, "bank", Ecp5Primitives())
    assert instances("MULT18X18D", verilog) == len(shapes) ** 2
    assert_same(bank, verilog)


def test_ecp5_rams_of_every_depth(assert_same):
    """Each of the block's six widths, with words that fill their last block or do not."""
    blocks = {
        (40, 4): 2,
        (15, 24): 1,
        (32, 26): 1,
        (512, 32): 15,
        (signed(48), 64): 2,
        (145, 128): 5,
        (signed(19), 256): 1,
        (36, 512): 1,
        (37, 512): 2,
        (36, 1024): 2,
        (signed(23), 1024): 2,
        (signed(32), 2048): 4,
        (signed(23), 4096): 6,
        (7, 8192): 4,
        (7, 16384): 7,
    }
    bank = Bank(rams=blocks, block=True)
    verilog = convert(bank, "bank", Ecp5Primitives())
    assert instances("DP16KD", verilog) == sum(blocks.values())
    assert_same(bank, verilog)


def test_ecp5_roms(assert_same):
    bank = Bank(roms=[18, 25, 36])
    verilog = convert(bank, "bank", Ecp5Primitives())
    assert instances("DP16KD", verilog) == 1 + 2 + 2
    assert_same(bank, verilog)


@pytest.mark.parametrize(
    ("target", "rams", "cells"),
    [
        (
            "ecp5-25f",
            [(8, 16), (36, 512), (18, 1024), (9, 2048)],
            {"MULT18X18D": 2, "DP16KD": 4, "TRELLIS_DPR16X4": 2},
        ),
        ("ice40-up5k", [(23, 128), (8, 512)], {"SB_MAC16": 2, "SB_RAM40_4K": 7}),
    ],
    ids=["ecp5", "ice40"],
)
def test_what_yosys_maps_runs_on_the_cell_models(assert_same, need_tool, target, rams, cells):
    """Yosys's wiring of the ECP5's cells owes nothing to our models, so each checks the other."""
    need_tool("yosys")
    bank = Bank([(signed(16), signed(8)), (unsigned(16), unsigned(16))], rams, roms=[16])
    flow = Flow(modelled_target(target), Options())
    netlist = netlist_verilog(flow, convert(bank, "bank"), "bank")
    assert {cell: instances(cell, netlist) for cell in cells} == cells
    assert_same(bank, netlist)
