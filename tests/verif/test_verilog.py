"""The generated file in other people's hands: no cocotb, and no special flags."""

import re
from pathlib import Path

import pytest

from fiberloom.api.operands import load_operands
from fiberloom.host.driver import Driver
from fiberloom.hw.boards.system import System
from fiberloom.hw.engine import Engine
from fiberloom.hw.export.design import Design
from fiberloom.hw.export.template import instantiation
from fiberloom.hw.export.verilog import pruned
from fiberloom.spec.boards import find_board
from fiberloom.spec.config import Config
from fiberloom.spec.keep import TopN
from fiberloom.spec.registers import REGISTERS
from fiberloom.verif.check import check_layer
from fiberloom.verif.devices import open_device
from fiberloom.verif.signoff.builds import NAMED
from fiberloom.verif.sim.cells import with_models

LINT = ("--lint-only", "-Wall")
MEMORY_BYTES = 8192
BEAT = Config().beat_bytes


@pytest.fixture
def recorded_job():
    """The register writes up to a job's start, and the memory before and after it."""
    config, writes, before = Config(), [], []
    layer = load_operands(None, None, config).corner(tokens=2, inputs=37, outputs=35)
    with open_device(config, "compiled", memory_base=0, memory_bytes=MEMORY_BYTES) as device:
        write_register = device.write_register

        def record(offset, value):
            if not before:
                writes.append((offset, value))
            if offset == REGISTERS["control"].offset:
                before.append(device.read_memory(0, MEMORY_BYTES))
            write_register(offset, value)

        device.write_register = record
        checked = check_layer(Driver(device, config), layer.x, layer.w, keep=TopN(8, 16))
        assert checked.mismatch is None
        return writes, before[0], device.read_memory(0, MEMORY_BYTES)


def hex_words(image):
    return [image[start : start + BEAT][::-1].hex() for start in range(0, len(image), BEAT)]


@pytest.mark.parametrize("standard", ["-g2005", "-g2012"])
def test_a_plain_bench_sees_no_x_and_the_right_result(standard, recorded_job, need_tool, tmp_path):
    writes, before, after = recorded_job
    (tmp_path / "fiberloom.v").write_text(Design().verilog())
    (tmp_path / "memory.hex").write_text("\n".join(hex_words(before)))
    (tmp_path / "writes.hex").write_text("".join(f"{at:03x}{value:08x}\n" for at, value in writes))
    sizes = {"WORDS": MEMORY_BYTES // BEAT, "WRITES": len(writes), "BYTES": BEAT}
    need_tool("iverilog").run(
        standard,
        *(f"-Pplain_bench.{name}={value}" for name, value in sizes.items()),
        *(Path(__file__).with_name("plain_bench.v"), "fiberloom.v"),
        cwd=tmp_path,
        timeout=300,
    )
    assert need_tool("vvp").run("-n", "a.out", cwd=tmp_path, timeout=300).startswith("PASS")
    lines = (tmp_path / "result.hex").read_text().splitlines()
    assert (
        [line for line in lines if not line.startswith("//")]
        == hex_words(after)
        != hex_words(before)
    )


LINTED = [("default", None), ("small", None), ("tiny", "ecp5"), ("small-transformer", None)]


@pytest.mark.parametrize(("build", "primitives"), LINTED)
def test_verilator_finds_nothing_under_every_warning(build, primitives, need_tool, tmp_path):
    text = Design(NAMED[build]).verilog(primitives)
    (tmp_path / "fiberloom.v").write_text(with_models(text))
    output = need_tool("verilator").run(*LINT, "fiberloom.v", cwd=tmp_path, timeout=300)
    assert "%Warning" not in output


@pytest.mark.parametrize(("build", "primitives"), LINTED)
def test_a_waiver_has_a_reason_and_covers_one_declaration(build, primitives):
    text = Design(NAMED[build]).verilog(primitives)
    waiver = r"/\* verilator lint_off (\w+) \*/  // \w.+\.\n((?:.*\n)+?) */\* verilator lint_on \1 "
    waivers = re.findall(waiver, text)
    assert len(waivers) == text.count("lint_off")
    assert {rule for rule, _ in waivers} <= {"DECLFILENAME", "UNUSEDSIGNAL", "PINMISSING"}
    for _, covered in waivers:
        assert len(re.findall(r"^ *(?:module|input|wire|[A-Z]\w+) ", covered, re.MULTILINE)) == 1


@pytest.mark.parametrize(("build", "primitives"), LINTED)
def test_names_are_plain_and_every_module_says_what_it_does(build, primitives):
    text = Design(NAMED[build]).verilog(primitives)
    code = re.sub(r"//.*|\$(un)?signed", "", text)
    assert not re.findall(r"\S*[$\\]\S*", code)
    summaries = re.findall(r"^// [A-Z]\w+: (.+)\nmodule ", text, re.MULTILINE)
    assert not [summary for summary in summaries if summary.startswith("The block ")]
    assert len(summaries) == len(re.findall(r"^module ", text, re.MULTILINE))
    assert "\n`timescale 1ns / 1ps\n" in text


@pytest.mark.parametrize("board", [None, "icebreaker", "ulx3s"])
def test_every_signal_has_a_name(board):
    """Amaranth finds none for a signal that is made in a tuple: give it a line of its own."""
    top = System(find_board(board), NAMED["tiny"], "npu", 24e6) if board else Engine(NAMED["small"])
    blocks = pruned(top, "fiberloom").top.walk()
    signals = [wire.signal for block in blocks for wire in block.wires if wire.live]
    assert len(signals) > (50 if board else 1000)
    assert {signal.src_loc for signal in signals if signal.name == "$signal"} == set()


def test_the_lanes_share_their_modules():
    lanes = re.findall(r"^  (fiberloom_lanes_lane\w*) lane_\d+ ", Design().verilog(), re.MULTILINE)
    assert len(lanes) == Config().pes
    assert len(set(lanes)) == 2  # The last lane has no neighbour to drain.


def test_every_port_is_in_an_interface_for_vivado():
    header = Design().verilog().partition(");")[0]
    ports = re.findall(r"^  (?:input|output) .* (\w+),?$", header, re.MULTILINE)
    found = re.findall(r'X_INTERFACE_INFO = "xilinx\.com:(\S+):1\.0 (\w+) (\w+)"', header)
    roles = dict(zip(ports, found, strict=True))
    assert roles["clk"] == ("signal:clock", "clk", "CLK")
    assert roles["rst"] == ("signal:reset", "rst", "RST")
    assert roles["irq"] == ("signal:interrupt", "irq", "INTERRUPT")
    assert roles["s_axil_wstrb"] == ("interface:aximm", "s_axil", "WSTRB")
    assert roles["m_axi_arcache"] == ("interface:aximm", "m_axi", "ARCACHE")
    for parameter in ("ASSOCIATED_BUSIF s_axil:m_axi", "ACTIVE_HIGH", "LEVEL_HIGH", "AXI4LITE"):
        assert parameter in header


def test_the_template_joins_every_port_at_its_width(need_tool, tmp_path):
    config = NAMED["tiny"]
    template, text = instantiation(config, "fiberloom"), Design(config).verilog()
    header = text.partition(");")[0]
    ports = re.findall(r"^  (input|output) .* (\w+),?$", header, re.MULTILINE)
    assert re.findall(r"\((\w+)\),? +// (\w+)", template) == [port[::-1] for port in ports]
    (tmp_path / "user.v").write_text(f"{text}module user;\n{template}endmodule\n")
    idle = ("-Wno-UNUSEDSIGNAL", "-Wno-UNDRIVEN")
    need_tool("verilator").run(*LINT, *idle, "user.v", cwd=tmp_path, timeout=300)
