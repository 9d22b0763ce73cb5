"""A timing-driven placer for the 85F, between nextpnr's packer and its router.

Where a design takes most of the block RAMs, nextpnr's own placer leaves twice the wire, and
stretches short paths across the chip. nextpnr still checks this one's placement, and times it.
"""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .....base.cache import cached
from .....base.errors import FitError
from .....base.files import read_text, write_text
from .....base.scratch import scratch_folder
from .....base.tools import Tool, require
from .problem import Problem

_HERE = Path(__file__).parent

log = logging.getLogger(__name__)


def place(packed: Path, delays: Path, seed: int, timeout: float) -> str:
    """The netlist for ``nextpnr --no-pack``, from the JSON and the SDF of ``--pack-only``."""
    netlist = json.loads(packed.read_bytes())
    problem = Problem(_cells(netlist), read_text(delays))
    with scratch_folder() as folder:
        write_text(folder / "problem.txt", problem.text())
        program = _program(timeout)
        said = program.run("problem.txt", "spots.txt", str(seed), cwd=folder, timeout=timeout)
        rows = read_text(folder / "spots.txt").splitlines()
    if not (spots := [tuple(map(int, row.split())) for row in rows]):
        raise FitError("the design does not fit the 85F: some cell has no legal place")
    log.info("%s; routing", said.strip())
    return with_sites(netlist, problem.sites(spots))


def with_sites(netlist: dict[str, Any], sites: Mapping[str, str]) -> str:
    """A packed netlist as text, with these cells fixed. The packer has placed the clocks' own."""
    cells = _cells(netlist)
    for name, site in sites.items():
        if "NEXTPNR_BEL" not in cells[name]["attributes"]:
            cells[name]["attributes"]["BEL"] = site
    # nextpnr forgets a port that is written with no bits, and the bitstream must still tie it off.
    for cell in cells.values():
        cell["connections"] = {port: bits or ["x"] for port, bits in cell["connections"].items()}
    return json.dumps(netlist, separators=(",", ":"))


def _cells(netlist: dict[str, Any]) -> dict[str, Any]:
    [module] = netlist["modules"].values()
    return module["cells"]


def _program(timeout: float) -> Tool:
    compiler, main = require("c++"), _HERE / "main.cpp"

    def build(draft: Path) -> None:
        flags = ("-std=c++17", "-O2", "-ftree-vectorize", "-ffp-contract=off")
        compiler.run(*flags, main, "-o", "placer", cwd=draft, timeout=timeout)

    sources = [path.read_bytes() for path in (main, *sorted(_HERE.glob("*.h")))]
    folder = cached("placer", [str(compiler), *sources], build)
    return Tool("the placer", compiler.version, folder / "placer")
