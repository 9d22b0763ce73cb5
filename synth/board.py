"""From an engine's Verilog to a board's bitstream, and onto the board."""

import logging
from pathlib import Path

from ..base.errors import CheckError
from ..base.files import read_text, write_text
from ..base.tools import REQUIREMENTS, require
from ..hw.boards.clock import choose_pll
from ..hw.boards.pins import top_level
from ..hw.boards.platforms import load_platform
from ..hw.boards.system import system_name, system_verilog
from ..hw.devices import family_of
from ..spec.boards import Board
from ..spec.config import Config
from .family import Target
from .flow import LAYOUT, Flow, Options
from .report import Report
from .targets import FAMILIES
from .wrapper import INSTANCE, Pins

PROGRAM_TIMEOUT = 300

log = logging.getLogger(__name__)


def board_target(board: Board) -> Target:
    """The board's own device, package and speed grade."""
    platform = load_platform(board)
    backend = FAMILIES[family_of(platform).name].backend
    assert backend
    return backend.board_target(board.name, platform)


class BitstreamFlow(Flow):
    """The flow with a board's pins in place of the wrapper. Making one finds all of its tools."""

    def __init__(self, board: Board, options: Options, *, program: bool) -> None:
        super().__init__(board_target(board), options)
        assert self.target.family.backend and self.nextpnr
        self.board, self.backend = board, self.target.family.backend
        # The packer must have the same database of the device as nextpnr.
        source = "yowasp" if self.nextpnr.yowasp else "native"
        packer = self.backend.packer[0]
        self._packer = require(packer, source=source if REQUIREMENTS[packer].yowasp else "auto")
        self._programmer = require(board.programmer[0]) if program else None

    def run_on(self, pins: Pins, verilog: str, top: str, folder: Path) -> Report:
        """A routed design that misses the clock is an error."""
        self.pins = pins
        report = super().run(verilog, top, folder)
        if (timing := report.timing) and timing.fmax_mhz < pins.mhz:
            first, last = timing.critical_path[0].name, timing.critical_path[-1].name
            raise CheckError(
                f"the design misses the clock of {self.board.name}: it reaches "
                f"{timing.fmax_mhz:g} of {pins.mhz:g} MHz, from {first} to {last}. "
                "Try another --seed or a lower --mhz"
            )
        return report

    def bitstream_name(self, top: str) -> str:
        return f"{top}-{self.board.name}{self.backend.bitstream_suffix}"

    def bitstream(self, top: str, folder: Path) -> Path:
        """Packs the design that :meth:`run_on` routed in ``folder``."""
        name = self.bitstream_name(top)
        log.info("writing the bitstream with %s", self._packer.name)
        if parts := self.target.stand_in:
            write_text(folder / LAYOUT, read_text(folder / LAYOUT).replace(*parts))
        words = (word.format(layout=LAYOUT, bitstream=name) for word in self.backend.packer[1:])
        options = self.target.packer_options
        self._packer.run(*options, *words, cwd=folder, timeout=self.options.timeout)
        return folder / name

    def program(self, bitstream: Path) -> None:
        assert self._programmer
        log.info("programming the board with %s", self._programmer.name)
        options = self.board.programmer[1:]
        self._programmer.run(*options, bitstream.absolute(), timeout=PROGRAM_TIMEOUT)


class BoardFlow(BitstreamFlow):
    """The engine with a RAM and a serial bridge."""

    def __init__(
        self, board: Board, config: Config, options: Options, *, mhz: float | None, program: bool
    ) -> None:
        self.config, self.pll = config, choose_pll(board, mhz)
        super().__init__(board, options, program=program)

    def run(self, verilog: str, top: str, folder: Path) -> Report:
        """``verilog`` is the engine alone."""
        board, system, mhz = self.board, system_name(top), self.pll.mhz
        name = f"{top}_board"
        outer, constraints = top_level(board, self.pll, name=name, system=system, instance=INSTANCE)
        pins = Pins(name=name, verilog=outer, constraints=constraints, mhz=mhz)
        verilog += system_verilog(board, self.config, top, mhz * 1e6)
        return self.run_on(pins, verilog, system, folder)
