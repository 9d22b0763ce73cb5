"""The SoC through the project's own mapping, placement and routing, to its bitstream."""

import json
import logging
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..base.cache import cached
from ..base.errors import FiberloomError
from ..base.files import write_files
from ..base.scratch import scratch_folder
from ..base.tools import require
from ..hw.export.design import Design
from ..spec.boards import Board
from ..synth import __file__ as _SYNTH
from ..synth.board import BitstreamFlow
from ..synth.families.ecp5.placer import place
from ..synth.family import Placer
from ..synth.flow import NEXTPNR_REPORT, PLACED, Options
from ..synth.naming import Cell
from ..synth.wrapper import INSTANCE, Pins
from .folder import BITSTREAM, LOGS, PINS, REPORT, VERILOG
from .generate import bios, gateware
from .plan import TOP

_ROUTED = "routed.json"

log = logging.getLogger(__name__)


class SocFlow(BitstreamFlow):
    """It closes timing as a plain part of speed 8, which is slower than the board's own."""

    def __init__(self, board: Board, *, seed: int, program: bool) -> None:
        # ABC slows every path of a module to match its slowest, and LiteX's is the slowest of all.
        super().__init__(board, Options(seed=seed, separate_blocks=True), program=program)
        require("c++")

    def build(self, design: Design, mhz: float, failed: Path) -> Path:
        """A folder of the cache with ``ROUTED_FILES``. No model is in them, so all models share it.

        A design that misses the clock is an error, and leaves its ``LOGS`` in ``failed``.
        """
        soc = gateware(mhz * 1e6, simulated=False, rom=bios(mhz * 1e6, simulated=False))
        verilog, name = soc.around(design, self.target.family.primitives), f"{TOP}_board"
        outer = _pass_through(soc.verilog, name)
        pins = Pins(name=name, verilog=outer, constraints=soc.constraints, mhz=mhz)

        def route(draft: Path) -> None:
            log.info("making the bitstream, which takes about a quarter of an hour and is cached")
            with scratch_folder() as work:
                try:
                    report = self._report(pins, verilog, work)
                except FiberloomError:
                    if logs := [file for file in LOGS if (work / file).exists()]:
                        write_files({failed / file: work / file for file in logs})
                        log.info("the logs of the failed run are in %s", failed)
                    raise
                files = {
                    VERILOG: verilog,
                    PINS: soc.constraints,
                    REPORT: json.dumps(report, indent=2),
                }
                files |= {file: work / file for file in LOGS}
                files[BITSTREAM] = self.bitstream(TOP, work)
                write_files({draft / file: content for file, content in files.items()})

        found = sorted(Path(_SYNTH).parent.rglob("*"))
        ours = (Path(__file__), *(path for path in found if path.suffix in (".py", ".h", ".cpp")))
        tools = repr((str(self.yosys), str(self.nextpnr), self.options.seed, pins))
        return cached("soc-route", [verilog, tools, *map(Path.read_bytes, ours)], route)

    def _report(self, pins: Pins, verilog: str, work: Path) -> dict[str, Any]:
        report = asdict(self.run_on(pins, verilog, TOP, work))
        return report | {"own_fmax_mhz": self._time_own_part(work)}

    def _placer(self, cells: list[Cell]) -> Placer:
        """The SoC takes most of the block RAMs, and nextpnr's placers then scatter its logic."""
        return place

    def _nextpnr(self, folder: Path, netlist: str, *arguments: str) -> dict[str, Any]:
        """Keeps the routed design, to time it again."""
        kept = ("--write", _ROUTED) if netlist == PLACED else ()
        return super()._nextpnr(folder, netlist, *arguments, *kept)

    def _time_own_part(self, work: Path) -> float:
        """Fmax of the same placement and wires, by nextpnr's tables for the board's UM5G part."""
        assert self.nextpnr
        self.nextpnr.run(
            *(word.replace("--um-", "--um5g-") for word in self.target.nextpnr_options),
            *("--json", _ROUTED, "--no-pack", "--no-place", "--timing-allow-fail"),
            *("--report", NEXTPNR_REPORT),
            cwd=work,
            timeout=self.options.timeout,
        )
        clocks = json.loads((work / NEXTPNR_REPORT).read_bytes())["fmax"].values()
        return round(min(clock["achieved"] for clock in clocks), 2)


def _pass_through(verilog: str, name: str) -> str:
    """LiteX's top level has the pins and their buffers, so the flow's own is only wires."""
    declared = re.findall(rf"(?s)module {TOP} \((.*?)\);", verilog)[0].replace(" reg ", " wire ")
    ports = ", ".join(f".{port}({port})" for port in re.findall(r"(\w+),?\n", declared))
    return f"module {name} ({declared});\n  {TOP} {INSTANCE} ({ports});\nendmodule\n"
