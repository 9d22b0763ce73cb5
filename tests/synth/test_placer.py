"""The project's placer, between nextpnr's packer and its router."""

import json
from collections import Counter

import pytest

from fiberloom.base.errors import FitError
from fiberloom.synth.families.ecp5.placer import place, with_sites
from fiberloom.synth.families.ecp5.sites import LOGIC_TILES

# Every kind of group: long carry chains, wide multiplexers, LUT RAM, a block RAM and a DSP.
DESIGN = """
module top(input clk, input a, output y);
  reg [63:0] s;
  reg [39:0] count;
  reg [15:0] product, word;
  reg [7:0] cleared, set;
  reg [3:0] few [0:15];
  reg [15:0] many [0:1023];
  reg result;
  wire [7:0] l0; wire [3:0] l1; wire [1:0] l2; wire wide;
  genvar i;
  for (i = 0; i < 8; i = i + 1) LUT4 #(.INIT(16'h6996)) l (s[i], s[i+9], s[i+20], s[i+31], l0[i]);
  for (i = 0; i < 4; i = i + 1) PFUMX m (.ALUT(l0[2*i]), .BLUT(l0[2*i+1]), .C0(s[60]), .Z(l1[i]));
  for (i = 0; i < 2; i = i + 1) L6MUX21 n (.D0(l1[2*i]), .D1(l1[2*i+1]), .SD(s[61]), .Z(l2[i]));
  L6MUX21 o (.D0(l2[0]), .D1(l2[1]), .SD(s[62]), .Z(wide));
  always @(posedge clk) begin
    s <= {s, a};
    count <= count + s[39:0];
    product <= s[15:0] * count[15:0];
    if (s[1]) cleared <= 0; else if (s[2]) cleared <= s[15:8];
    if (s[3]) set <= ~0; else if (!s[4]) set <= cleared;
    if (s[5]) few[s[9:6]] <= set;
    if (s[6]) many[s[19:10]] <= product; else word <= many[s[29:20]];
    result <= ^{count, word, set, few[count[3:0]], wide};
  end
  assign y = result;
endmodule
"""
PINS = "".join(
    f'LOCATE COMP "{p}" SITE "{s}";\n' for p, s in [("clk", "G2"), ("a", "B2"), ("y", "C2")]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("placer")


@pytest.fixture(scope="module")
def nextpnr(need_tool, folder):
    """Runs it in a folder that has the design, mapped and packed."""

    def run(netlist, *words):
        part = ("--85k", "--package", "CABGA381", "--speed", "8", "--lpf", "pins.lpf")
        words = (*part, "--disable-router-lutperm", "--json", netlist, *words)
        need_tool("nextpnr-ecp5").run(*words, cwd=folder, timeout=600)

    need_tool("c++")
    (folder / "top.v").write_text(DESIGN)
    (folder / "pins.lpf").write_text(PINS)
    script = "read_verilog top.v; synth_ecp5 -top top -json mapped.json"
    need_tool("yosys").run("-p", script, cwd=folder, timeout=600)
    run("mapped.json", "--pack-only", "--write", "packed.json", "--sdf", "packed.sdf")
    return run


def cells_of(text):
    [module] = json.loads(text)["modules"].values()
    return module["cells"]


def placed(folder, seed):
    return place(folder / "packed.json", folder / "packed.sdf", seed, 600)


def test_nextpnr_routes_the_placement_as_it_is(nextpnr, folder):
    (folder / "placed.json").write_text(text := placed(folder, 1))
    nextpnr("placed.json", "--no-pack", "--write", "routed.json", "--report", "report.json")
    ours, routed = cells_of(text), cells_of((folder / "routed.json").read_text())
    kinds = Counter(cell["type"] for cell in ours.values())
    assert kinds["DP16KD"] == kinds["MULT18X18D"] == kinds["TRELLIS_RAMW"] == 1
    moved = [name for name, cell in ours.items() if "BEL" in cell["attributes"]]
    assert len(moved) > 200
    assert all(
        routed[n]["attributes"]["NEXTPNR_BEL"] == ours[n]["attributes"]["BEL"] for n in moved
    )
    [clock] = json.loads((folder / "report.json").read_text())["fmax"].values()
    assert clock["achieved"] > 115


def test_a_design_with_no_room_is_refused(nextpnr, folder, monkeypatch):
    monkeypatch.setattr("fiberloom.synth.families.ecp5.placer.problem.LOGIC_TILES", LOGIC_TILES[:9])
    with pytest.raises(FitError, match="no legal place"):
        placed(folder, 1)


@pytest.mark.signoff
def test_a_packed_netlist_that_is_read_back_sets_the_same_bits(nextpnr, folder):
    """Only the wires may differ from those of one run that packs, places and routes."""
    nextpnr("mapped.json", "--write", "whole.json", "--textcfg", "whole.txt")
    whole = cells_of((folder / "whole.json").read_text())
    sites = {name: cell["attributes"]["NEXTPNR_BEL"] for name, cell in whole.items()}
    again = with_sites(json.loads((folder / "packed.json").read_text()), sites)
    (folder / "again.json").write_text(again)
    nextpnr("again.json", "--no-pack", "--textcfg", "again.txt")
    assert settings(folder / "again.txt") == settings(folder / "whole.txt")


def settings(path):
    """Each line but the wires, with its tile. The router picks CLK0 or 1, and LSR0 or 1."""
    found = set()
    for line in filter(None, path.read_text().splitlines()):
        if line.startswith("."):
            tile = line
        elif not line.startswith("arc:"):
            found.add((tile, line.replace("LSR1.", "LSR0.").replace("CLK1.", "CLK0.")))
    return found
