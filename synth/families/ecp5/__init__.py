"""Lattice's ECP5, through Project Trellis."""

import re
from typing import Any

from ....base.errors import InputError
from ...family import Backend, Editor, Family, Placer, Target
from ...naming import Cell
from .floorplan import MOST_FREE_LANES, plan_floor
from .placer import place
from .resets import spread_resets
from .sites import RAM_SITES, is_85f

_PACKAGES = {"BG": "CABGA", "MG": "CSFBGA", "TG": "TQFP"}
"""Lattice's letters for each kind of package, and nextpnr's."""

_SPRAWLING_FLIP_FLOPS = 20_000


def _sprawls(cells: list[Cell]) -> bool:
    return sum(cell.kind == "flip-flop" for cell in cells) > _SPRAWLING_FLIP_FLOPS


def _placer(cells: list[Cell], target: Target) -> Placer | None:
    """nextpnr cannot route its own placement of much logic among most of the 85F's block RAMs."""
    crowded = 2 * sum(cell.kind == "block RAM" for cell in cells) > len(RAM_SITES)
    floorplanned = any(f"lane_{MOST_FREE_LANES}" in cell.scope for cell in cells)
    return place if is_85f(target) and _sprawls(cells) and crowded and not floorplanned else None


def _prepare(edit: Editor, cells: list[Cell], target: Target) -> dict[str, str]:
    """Helps nextpnr with a large design, and leaves a small one alone."""
    sprawls = _sprawls(cells)
    if sprawls or sum(cell.kind == "DSP" for cell in cells) > MOST_FREE_LANES:
        with edit() as module:
            if sprawls:
                spread_resets(module)
            plan_floor(module, cells, target)
    # At its usual weight for timing, the placer stretches some short path across the chip.
    return {"--placer-heap-timingweight": "30"} if sprawls else {}


def _board_target(name: str, platform: Any) -> Target:
    """A UM5G part is timed as the UM part of speed 8, which has the same die.

    nextpnr's tables for the UM5G make its block RAM three times as fast as that part's.
    """
    device, package, speed = platform.device, platform.package, platform.speed
    part = re.fullmatch(r"LFE5U(M|M5G)?-(\d+)F", device)
    if not part or package[:2] not in _PACKAGES:
        raise InputError(f"{name} has a {device} in {package}, which nextpnr does not know")
    serdes, size = part.groups()
    flag = f"--um-{size}k" if serdes else f"--{size}k"
    stand_in = (f"LFE5UM-{size}F", device) if serdes == "M5G" else None
    return Target(
        name,
        f"{device}, {f'timed as an {stand_in[0]} of ' if stand_in else ''}speed {speed}",
        FAMILY,
        (flag, "--package", _PACKAGES[package[:2]] + package[2:], "--speed", speed),
        stand_in=stand_in,
        like=f"ecp5-{size}f",
    )


FAMILY = Family(
    name="ecp5",
    # Left alone, ABC spends LUTs to reach a delay far below that of the wires between them.
    script="scratchpad -set abc9.D 3000; synth_ecp5 -top {top} {options} -run :check",
    primitives="ecp5",
    models="+/ecp5/cells_sim.v",
    kinds=(
        ("TRELLIS_FF", "flip-flop"),
        ("MULT18X18D", "DSP"),
        ("DP16KD", "block RAM"),
        ("PDPW16KD", "block RAM"),
        ("TRELLIS_DPR16X4", "LUT RAM"),
        ("CCU2C", "carry"),
    ),
    backend=Backend(
        nextpnr="nextpnr-ecp5",
        resources={
            "TRELLIS_COMB": "LUTs",
            "TRELLIS_FF": "flip-flops",
            "TRELLIS_RAMW": "LUT RAMs",
            "MULT18X18D": "DSPs",
            "DP16KD": "block RAMs",
        },
        luts=("TRELLIS_COMB",),
        mhz=125,
        constraints=("--lpf", "{}"),
        unconstrained=("--lpf-allow-unconstrained",),
        layout="--textcfg",
        packer=("ecppack", "--compress", "{layout}", "{bitstream}"),
        bitstream_suffix=".bit",
        board_target=_board_target,
        prepare=_prepare,
        placer=_placer,
    ),
)

TARGETS = tuple(
    Target(
        f"ecp5-{size}f",
        f"LFE5U-{size}F, speed 6",
        FAMILY,
        (f"--{size}k", "--package", "CABGA381", "--speed", "6"),
    )
    for size in (25, 45, 85)
)
