"""Verilog in, area and timing out: Yosys maps, then nextpnr packs, places and routes."""

import json
import logging
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..base.cache import cached
from ..base.errors import FitError, InputError
from ..base.files import read_text, write_files, write_text
from ..base.process import ToolError
from ..base.tools import Source, require
from . import yosys as mapper
from .area import check_fit, count_area, count_mapped, total
from .family import Placer, Target
from .naming import Cell, name_cells
from .report import Report
from .sdf import timing_report
from .timing import read_timing
from .wrapper import INSTANCE, Pins, wrapper_name, wrapper_verilog

NETLIST = "synth-netlist.json"
PORTS = "ports.json"
"""The nets of ``NETLIST`` that are the design's own ports."""
CONSTRAINTS = "synth-pins.txt"
LAYOUT = "layout.txt"
"""The routed design of a board, as the bitstream packer reads it."""
PACKED, PLACED = "packed.json", "placed.json"
DELAYS = "delays.sdf"
NEXTPNR_LOG = "nextpnr.log"
NEXTPNR_REPORT = "nextpnr-report.json"

_MAPPERS = ("flow", "hierarchy", "naming", "wrapper", "yosys")
_MAPPED = (mapper.DESIGN, mapper.WRAPPER, mapper.SCRIPT, mapper.LOG, NETLIST)
KEPT_FILES = (*_MAPPED, CONSTRAINTS, NEXTPNR_LOG, NEXTPNR_REPORT)
"""What a run leaves in its folder that is worth keeping."""

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    """How the flow runs."""

    route: bool = True
    """If false, stops after packing: area but no timing."""
    seed: int = 1
    tools: Source = "auto"
    depth: int = 1
    """Levels of the hierarchy that the area is split by."""
    separate_blocks: bool = False
    """Optimises nothing across the blocks' boundaries: an exact split of a larger total."""
    yosys_options: tuple[str, ...] = ()
    """More options for the family's ``synth`` command in Yosys."""
    nextpnr_options: tuple[str, ...] = ()
    timeout: float = 4 * 3600
    """Seconds that each run of a tool may take."""

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 1 << 31:
            raise InputError(f"--seed {self.seed}: must be from 0 to {(1 << 31) - 1}")
        if self.tools not in ("auto", "native", "yowasp"):
            raise InputError(f"--tools {self.tools}: choose from auto, native, yowasp")
        if self.depth < 1:
            raise InputError(f"--depth {self.depth}: must be at least 1")
        if not 0 < self.timeout < float("inf"):
            raise InputError(f"--timeout {self.timeout:g}: must be a positive number of seconds")
        for option in self.yosys_options:
            if not re.fullmatch(r"[\w.-]+", option):
                raise InputError(f"--yosys-option {option!r}: give one word, such as -nodsp")


class Flow:
    """The tools for one target. Making one checks that they are there."""

    pins: Pins | None = None

    def __init__(self, target: Target, options: Options) -> None:
        self.target = target
        self.options = options
        self.yosys = require("yosys", source=options.tools)
        backend = target.family.backend
        self.nextpnr = backend and require(backend.nextpnr, source=options.tools)

    def run(self, verilog: str, top: str, folder: Path) -> Report:
        """Works in ``folder``, and leaves ``KEPT_FILES`` there as far as it gets."""
        family, depth = self.target.family, self.options.depth
        if any(tool and tool.yowasp for tool in (self.yosys, self.nextpnr)):
            log.info("a YoWASP tool compiles itself on its first use, which may take two minutes")
        cells = self.map(verilog, top, folder)
        if not family.backend:
            module = json.loads((folder / NETLIST).read_bytes())["modules"][self._outermost(top)]
            blocks, wrapper = count_mapped(cells, module, family, depth)
            versions = {"yosys": str(self.yosys)}
            return Report(total(blocks.values()), blocks, wrapper, {}, None, versions)
        if self._constraints:
            write_text(folder / CONSTRAINTS, self._constraints)
        edit = partial(_edited, folder / NETLIST, self._outermost(top))
        placer_flags = family.backend.prepare(edit, cells, self.target)
        log.info("packing with %s", self.nextpnr)
        placer = self._placer(cells) if self.options.route else None
        delays = ("--sdf", DELAYS) if placer else ()
        packing = self._nextpnr(folder, NETLIST, "--pack-only", "--write", PACKED, *delays)
        utilisation = check_fit(packing, self.target)
        packed = json.loads((folder / PACKED).read_bytes())
        blocks, wrapper = count_area(cells, packed, family.backend.luts, depth)
        design, timing = total(blocks.values()), None
        if self.options.route:
            log.info("placing and routing %s LUTs, seed %s", f"{design.luts:,}", self.options.seed)
            timing = read_timing(self._route(folder, placer, placer_flags), cells)
        versions = {"yosys": str(self.yosys), "nextpnr": str(self.nextpnr)}
        return Report(design, blocks, wrapper, utilisation, timing, versions)

    def map(self, verilog: str, top: str, folder: Path) -> list[Cell]:
        """Puts the mapped netlist in ``folder``. It is cached, so another seed skips Yosys."""
        options, pins, outermost = self.options, self.pins, self._outermost(top)

        def build(draft: Path) -> None:
            log.info("mapping with %s", self.yosys)
            write_text(folder / mapper.DESIGN, verilog)
            hierarchy = mapper.elaborate(self.yosys, folder, top, options.timeout)
            mapped = mapper.map_design(
                self.yosys,
                folder,
                hierarchy,
                self.target,
                top=outermost,
                wrapper=pins.verilog if pins else wrapper_verilog(hierarchy),
                separate_blocks=options.separate_blocks,
                options=options.yosys_options,
                timeout=options.timeout,
            )
            netlist = json.loads(mapped.read_bytes())
            module = netlist["modules"][outermost]
            ports = {
                name: {"direction": side, "bits": module["netnames"][f"{INSTANCE}.{name}"]["bits"]}
                for side, names in (("input", hierarchy.inputs), ("output", hierarchy.outputs))
                for name in names
            }
            write_text(draft / PORTS, json.dumps(ports))
            cells = name_cells(module, hierarchy, self.target.family)
            write_text(folder / NETLIST, json.dumps(netlist, separators=(",", ":")))
            write_text(draft / "cells.json", json.dumps([astuple(cell) for cell in cells]))
            write_files({draft / name: folder / name for name in _MAPPED})

        sources = [Path(__file__).with_name(f"{name}.py").read_bytes() for name in _MAPPERS]
        family = self.target.family
        mapping = (family.script, family.kinds, self.target.yosys_options, options.yosys_options)
        settings = (*mapping, pins, options.separate_blocks)
        result = cached("netlist", [verilog, top, str(self.yosys), repr(settings), *sources], build)
        shutil.copytree(result, folder, dirs_exist_ok=True)
        cells = json.loads((result / "cells.json").read_bytes())
        return [Cell(tuple(scope), kind, signal) for scope, kind, signal in cells]

    @property
    def _constraints(self) -> str | None:
        return self.pins.constraints if self.pins else self.target.wrapper_pins

    def _outermost(self, top: str) -> str:
        return self.pins.name if self.pins else wrapper_name(top)

    def _placer(self, cells: list[Cell]) -> Placer | None:
        assert self.target.family.backend
        return self.target.family.backend.placer(cells, self.target)

    def _route(
        self, folder: Path, placer: Placer | None, placer_flags: Mapping[str, str]
    ) -> dict[str, Any]:
        """A flag that the user gives takes the place of the same one in ``placer_flags``."""
        backend = self.target.family.backend
        assert backend
        layout = (backend.layout, LAYOUT) if self.pins else ()
        timing = ("--sdf", DELAYS) if backend.assumed_ns else ("--detailed-timing-report",)
        given = {word.partition("=")[0] for word in self.options.nextpnr_options}
        effort = [f"{flag}={value}" for flag, value in placer_flags.items() if flag not in given]
        netlist = NETLIST
        if placer:
            placed = placer(
                folder / PACKED, folder / DELAYS, self.options.seed, self.options.timeout
            )
            write_text(folder / PLACED, placed)
            netlist, effort = PLACED, ["--no-pack"]
        try:
            report = self._nextpnr(folder, netlist, *timing, *layout, *effort)
        except ToolError as error:
            # The totals can fit while carry chains or shared control signals leave no legal place.
            if match := re.search(r"ERROR: (Unable to (?:place|find).*)", error.output):
                raise FitError(
                    f"the design does not fit {self.target.name}: {match[1].rstrip('.')}"
                ) from error
            raise
        if backend.assumed_ns:
            return timing_report(read_text(folder / DELAYS), backend.assumed_ns)
        return report

    def _nextpnr(self, folder: Path, netlist: str, *arguments: str) -> dict[str, Any]:
        backend = self.target.family.backend
        assert backend and self.nextpnr
        pins = backend.constraints if self._constraints else backend.unconstrained
        self.nextpnr.run(
            *self.target.nextpnr_options,
            *("--json", netlist, "--report", NEXTPNR_REPORT),
            *(word.format(CONSTRAINTS) for word in pins),
            *("--freq", str((self.pins or backend).mhz), "--timing-allow-fail"),
            *("--seed", str(self.options.seed)),
            *self.options.nextpnr_options,
            *arguments,
            cwd=folder,
            timeout=self.options.timeout,
            log=folder / NEXTPNR_LOG,
        )
        return json.loads((folder / NEXTPNR_REPORT).read_bytes())


@contextmanager
def _edited(path: Path, module: str) -> Iterator[dict[str, Any]]:
    netlist = json.loads(path.read_bytes())
    yield netlist["modules"][module]
    write_text(path, json.dumps(netlist, separators=(",", ":")))
