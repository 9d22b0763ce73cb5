"""Lattice's iCE40, through Project IceStorm."""

from typing import Any

from ..family import Backend, Family, Target

# A tile's eight flip-flops share one enable and one reset. Those that serve under two tiles go into
# LUTs, without which a nearly full device cannot be placed.
_FLIP_FLOPS = (
    "-cell $_DFF_?_ 0 -cell $_DFFE_?P_ 0 -cell $_DFF_?P?_ 0 -cell $_DFFE_?P?P_ 0 "
    "-cell $_SDFF_?P?_ 0 -cell $_SDFFCE_?P?P_ 0 -cell $_DLATCH_?_ x"
)


def _board_target(name: str, platform: Any) -> Target:
    size = platform.device.removeprefix("iCE40").lower()
    like = f"ice40-{size}"
    mapping = next((target.yosys_options for target in TARGETS if target.name == like), ())
    flags = (f"--{size}", "--package", platform.package.lower())
    return Target(name, platform.device, FAMILY, flags, mapping, like=like)


FAMILY = Family(
    name="ice40",
    script="synth_ice40 -top {top} {options} -run :map_ffs; "
    f"dfflegalize -mince 16 -minsrst 16 {_FLIP_FLOPS}; "
    "synth_ice40 {options} -run map_ffs:check",
    models="+/ice40/cells_sim.v",
    kinds=(
        ("SB_DFF", "flip-flop"),
        ("SB_MAC16", "DSP"),
        ("SB_RAM40_4K", "block RAM"),
        ("SB_SPRAM", "SPRAM"),
        ("SB_CARRY", "carry"),
    ),
    backend=Backend(
        nextpnr="nextpnr-ice40",
        resources={
            "ICESTORM_LC": "logic cells",
            "ICESTORM_DSP": "DSPs",
            "ICESTORM_RAM": "block RAMs",
            "ICESTORM_SPRAM": "SPRAMs",
        },
        luts=("ICESTORM_LC",),
        mhz=50,
        constraints=("--pcf", "{}"),
        unconstrained=("--pcf-allow-unconstrained",),
        layout="--asc",
        packer=("icepack", "{layout}", "{bitstream}"),
        bitstream_suffix=".bin",
        board_target=_board_target,
    ),
)

TARGETS = (
    Target(
        "ice40-up5k", "iCE40UP5K", FAMILY, ("--up5k", "--package", "sg48"), ("-device", "u", "-dsp")
    ),
    Target("ice40-hx8k", "iCE40HX8K", FAMILY, ("--hx8k", "--package", "ct256")),
)
