"""The FPGAs that the flow knows, and what each family calls its cells."""

from dataclasses import dataclass

from ..base.errors import InputError


@dataclass(frozen=True)
class Family:
    name: str
    """As in ``synth_<name>`` and ``nextpnr-<name>``."""
    primitives: str | None
    """What ``hw.export.verilog`` may instantiate."""
    lut: str
    """The packed cell that is counted as a LUT."""
    kinds: tuple[tuple[str, str], ...]
    """Prefixes of Yosys's cell types, each with what it is. Any other cell is logic."""
    unconstrained_flag: str
    mhz: int
    """The clock that the placer aims at. It gives its best whether or not this is met."""

    def kind(self, cell_type: str) -> str:
        return next((kind for start, kind in self.kinds if cell_type.startswith(start)), "logic")


ECP5 = Family(
    name="ecp5",
    primitives="ecp5",
    lut="TRELLIS_COMB",
    kinds=(
        ("TRELLIS_FF", "flip-flop"),
        ("MULT18X18D", "DSP"),
        ("DP16KD", "block RAM"),
        ("PDPW16KD", "block RAM"),
        ("TRELLIS_DPR16X4", "LUT RAM"),
        ("CCU2C", "carry"),
    ),
    unconstrained_flag="--lpf-allow-unconstrained",
    mhz=125,
)

ICE40 = Family(
    name="ice40",
    primitives=None,
    lut="ICESTORM_LC",
    kinds=(
        ("SB_DFF", "flip-flop"),
        ("SB_MAC16", "DSP"),
        ("SB_RAM40_4K", "block RAM"),
        ("SB_CARRY", "carry"),
    ),
    unconstrained_flag="--pcf-allow-unconstrained",
    mhz=50,
)

RESOURCES = {
    "TRELLIS_COMB": "LUTs",
    "TRELLIS_FF": "flip-flops",
    "TRELLIS_RAMW": "LUT RAMs",
    "MULT18X18D": "DSPs",
    "DP16KD": "block RAMs",
    "ICESTORM_LC": "logic cells",
    "ICESTORM_DSP": "DSPs",
    "ICESTORM_RAM": "block RAMs",
}
"""nextpnr's names for what a device can run out of."""


@dataclass(frozen=True)
class Target:
    name: str
    device: str
    family: Family
    nextpnr_options: tuple[str, ...]
    yosys_options: tuple[str, ...] = ()


def _ecp5(size: int) -> Target:
    options = (f"--{size}k", "--package", "CABGA381", "--speed", "6")
    return Target(f"ecp5-{size}f", f"LFE5U-{size}F, speed 6", ECP5, options)


_ALL = (
    *map(_ecp5, (25, 45, 85)),
    Target(
        "ice40-up5k", "iCE40UP5K", ICE40, ("--up5k", "--package", "sg48"), ("-device", "u", "-dsp")
    ),
    Target("ice40-hx8k", "iCE40HX8K", ICE40, ("--hx8k", "--package", "ct256")),
)

TARGETS = {target.name: target for target in _ALL}
DEFAULT_TARGET = "ecp5-85f"


def find_target(name: str) -> Target:
    """A target by its name, in any letter case, with or without its family."""
    word = name.strip().lower()
    for target in _ALL:
        if word in (target.name, target.name.partition("-")[2]):
            return target
    raise InputError(f"--target {name}: choose from {', '.join(TARGETS)}")
