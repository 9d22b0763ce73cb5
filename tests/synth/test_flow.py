import json
from pathlib import Path

import pytest

from fiberloom.api.build import Build, resolve_build
from fiberloom.api.synth import synth
from fiberloom.base import tools
from fiberloom.base.errors import CheckError
from fiberloom.base.process import ToolError
from fiberloom.synth.report import Area

PROBE = Build(name="probe", verilog_path=Path(__file__).with_name("probe.v"))
PORT_BITS = (8 + 8 + 16 + 1) + (16 + 48 + 4)


def design(folder, body):
    (folder / "mine.v").write_text(body)
    return Build(name="mine", verilog_path=folder / "mine.v")


@pytest.fixture(scope="module")
def ecp5(tmp_path_factory, need_tool):
    need_tool("yosys", source="native")
    return synth(PROBE, tmp_path_factory.mktemp("ecp5 é"), target="ecp5-25f", depth=2)


def test_each_block_gets_its_own_cells(ecp5):
    assert "YoWASP" not in ecp5.tools["yosys"]
    assert ecp5.blocks["multiplier"] == Area(ffs=16, dsps=1)
    assert ecp5.blocks["store"].brams == 1
    assert ecp5.blocks["group.checks"] == Area(luts=4, ffs=4)
    assert ecp5.blocks["group.counter"].ffs == 48
    assert 48 <= ecp5.blocks["group.counter"].luts <= 56
    assert (ecp5.ffs, ecp5.dsps, ecp5.brams) == (68, 1, 1)


def test_the_engine_and_the_wrapper_make_up_nextpnrs_totals(ecp5):
    assert ecp5.luts == sum(area.luts for area in ecp5.blocks.values())
    assert ecp5.luts + ecp5.wrapper.luts == ecp5.utilisation["TRELLIS_COMB"].used
    assert ecp5.ffs + ecp5.wrapper.ffs == ecp5.utilisation["TRELLIS_FF"].used
    assert ecp5.wrapper.ffs == PORT_BITS + 23


def test_the_critical_path_adds_up_to_fmax(ecp5):
    assert ecp5.critical_path[-1].arrival_ns == pytest.approx(1000 / ecp5.fmax_mhz, abs=0.01)
    assert {"multiplier.product", "group.counter.total", "port:read"} <= {
        endpoint.name for endpoint in ecp5.slowest_endpoints
    }


def test_the_folder_keeps_the_report_and_the_logs(ecp5):
    assert sorted(ecp5.files[0].parent.iterdir()) == sorted(ecp5.files)
    assert {"yosys.log", "nextpnr.log", "nextpnr-report.json"} <= {f.name for f in ecp5.files}
    assert json.loads(ecp5.files[0].read_text())["fmax_mhz"] == ecp5.fmax_mhz


def test_separate_blocks_agree_without_routing(ecp5, tmp_path):
    apart = synth(PROBE, tmp_path, target="ECP5-25F", route=False, separate_blocks=True, depth=2)
    assert apart.blocks == ecp5.blocks
    assert (apart.fmax_mhz, apart.critical_path) == (None, [])


def test_yowasp_alone_routes_an_ice40(tmp_path):
    result = synth(PROBE, tmp_path / "a é", target="ice40-up5k", tools="yowasp", seed=3)
    assert all("YoWASP" in version for version in result.tools.values())
    assert (result.blocks["multiplier"].dsps, result.blocks["store"].brams) == (1, 1)
    assert result.luts + result.wrapper.luts == result.utilisation["ICESTORM_LC"].used
    first, *_, last = result.critical_path
    assert first.name.startswith("group.counter.total[")
    assert last.name.startswith("group.counter.total[")
    assert first.kind == last.kind == "flip-flop"
    assert result.blocks["group"].ffs == 48 + 4


def test_the_generic_target_counts_gates_and_keeps_rams_whole(tmp_path):
    result = synth(PROBE, tmp_path, target="generic", depth=2)
    assert result.measures == ("gates", "ffs", "ram_bits")
    assert result.blocks["store"].ram_bits == result.ram_bits == 256 * 16
    checks, multiplier = result.blocks["group.checks"], result.blocks["multiplier"]
    assert (checks.ffs, multiplier.ffs, result.dsps) == (4, 16, 0)
    assert 12 * 3 <= checks.gates <= 12 * 6  # twelve XORs
    assert multiplier.gates > 64 * 5
    assert (result.fmax_mhz, list(result.tools)) == (None, ["yosys"])
    assert sorted(tmp_path.iterdir()) == sorted(result.files)


@pytest.mark.signoff
def test_the_tiny_preset_can_be_placed_on_an_ice40(tmp_path):
    """It fills nine tenths of the device, where its enables and resets decide whether it fits."""
    assert synth(resolve_build(preset="tiny"), tmp_path, target="ice40-up5k").fmax_mhz > 30


@pytest.mark.signoff
def test_xilinx_gives_an_area(tmp_path):
    result = synth(PROBE, tmp_path, target="xc7", depth=2)
    assert (result.blocks["multiplier"].dsps, result.blocks["store"].brams) == (1, 1)
    assert result.blocks["group.checks"] == Area(luts=4, ffs=4)
    assert (result.target, result.fmax_mhz) == ("xilinx-7", None)


def test_a_design_that_does_not_fit_names_the_resource(tmp_path):
    multipliers = """module mine(input clk, input [23:0] a, input [23:0] b, output [287:0] y);
      genvar i;
      for (i = 0; i < 9; i = i + 1) assign y[32 * i +: 32] = a[i +: 16] * b[i +: 16];
    endmodule"""
    (tmp_path / "synth-report.json").write_text("earlier")
    with pytest.raises(CheckError, match=r"does not fit ice40-up5k.* 9 DSPs .* of 8"):
        synth(design(tmp_path, multipliers), tmp_path, target="ice40-up5k", route=False)
    assert (tmp_path / "synth-report.json").read_text() == "earlier"
    assert "ICESTORM_DSP" in (tmp_path / "synth-failed/nextpnr.log").read_text()


def test_a_tool_failure_shows_its_cause(tmp_path):
    with pytest.raises(ToolError, match="syntax error"):
        synth(design(tmp_path, "module mine(; oops"), tmp_path)
    assert "syntax error" in (tmp_path / "synth-failed/yosys.log").read_text()


def test_the_default_build_keeps_its_cell_counts(cli, tmp_path):
    """A rise is a decision. Yosys's versions differ among themselves by a few tens of LUTs."""
    flags = ("--no-route", "-o", tmp_path)
    result = cli("synth", *flags, "--json").json
    assert (result["dsps"], result["brams"]) == (20, 40)
    assert result["luts"] <= 5_500 and result["ffs"] <= 6_200
    assert (result["fmax_mhz"], result["bitstream"], result["primitives"]) == (None, None, "ecp5")
    assert result["blocks"]["lanes"]["dsps"] == result["build"]["config"]["pes"]
    assert f"{result['luts']:,}" in cli("synth", *flags).out


@pytest.mark.parametrize(
    ("flag", "code", "message"),
    [
        ("--target=virtex", 2, "choose from ecp5-25f"),
        ("--seed=-1", 2, "--seed -1"),
        ("--depth=0", 2, "--depth 0"),
        ("--yosys-option=-nodsp; stat", 2, "one word"),
        ("--tools=native", 3, "yosys"),
    ],
)
def test_a_run_that_cannot_work_does_not_start(cli, tmp_path, monkeypatch, flag, code, message):
    monkeypatch.setattr(tools, "search_folders", list)
    outcome = cli("synth", "-o", tmp_path / "out", flag)
    assert outcome.code == code
    assert message in outcome.err
    assert not (tmp_path / "out").exists()
