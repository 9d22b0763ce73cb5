"""What the flow needs to know of a family of devices, and of one device in it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .naming import Cell

Editor = Callable[[], AbstractContextManager[dict[str, Any]]]
"""Opens the mapped netlist's top module as JSON, and saves it when the block ends."""

Placer = Callable[[Path, Path, int, float], str]
"""Takes nextpnr's packed JSON and its SDF, a seed and a timeout. Gives the JSON with sites."""


@dataclass(frozen=True, kw_only=True)
class Backend:
    """What takes a family's netlist on to a bitstream."""

    nextpnr: str
    """The tool's name in ``base.tools``."""
    resources: Mapping[str, str]
    """What a device can run out of: nextpnr's name for each, and a message's."""
    luts: tuple[str, ...]
    """The packed cells that are counted as LUTs."""
    mhz: int
    """The clock that the placer aims at. It gives its best whether or not this is met."""
    constraints: tuple[str, ...]
    """nextpnr's words for the file ``{}`` of pin constraints."""
    unconstrained: tuple[str, ...] = ()
    """nextpnr's words for choosing the wrapper's pins itself, if it can."""
    layout: str
    """nextpnr's flag for the routed design, as the packer reads it."""
    packer: tuple[str, ...]
    """The command that makes ``{bitstream}`` from ``{layout}``."""
    bitstream_suffix: str
    board_target: Callable[[str, Any], "Target"]
    """The device, package and speed grade of a board, given its name and its platform."""
    prepare: Callable[[Editor, list["Cell"], "Target"], Mapping[str, str]] = lambda *_: {}
    """May edit the netlist before it is packed. Returns flags for the placer, with their values."""
    placer: Callable[[list["Cell"], "Target"], Placer | None] = lambda *_: None
    """What places the design, if nextpnr's own placer will not do."""
    assumed_ns: Mapping[str, float] = field(default_factory=dict)
    """A delay for each type of cell that nextpnr has none for. If any, ``sdf`` finds Fmax."""


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    """The same as in ``hw.devices``, for a family that has boards or primitives."""
    script: str
    """The Yosys commands that map ``{top}``. They stop before cells are renamed."""
    kinds: tuple[tuple[str, str], ...]
    """Prefixes of Yosys's cell types, each with what it is. Any other cell is logic."""
    primitives: str | None = None
    """The family in ``hw.devices`` whose multipliers and RAMs the engine instantiates."""
    models: str | None = None
    """Yosys's file of cell models, if the mapped netlist can be simulated."""
    backend: Backend | None = None
    """None if there is only an area, from Yosys."""
    costs: tuple[tuple[str, str, int], ...] = ()
    """Without a backend: prefixes of cell types, each with a field of ``Area`` and an amount."""
    measures: tuple[str, ...] = ("luts", "ffs", "dsps", "brams")
    """The fields of ``Area`` that mean something."""

    def kind(self, cell_type: str) -> str:
        return next((kind for start, kind in self.kinds if cell_type.startswith(start)), "logic")


@dataclass(frozen=True)
class Target:
    name: str
    device: str
    family: Family = field(repr=False)
    nextpnr_options: tuple[str, ...] = ()
    yosys_options: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    packer_options: tuple[str, ...] = ()
    wrapper_pins: str | None = None
    """Constraints for the wrapper's three pins, where nextpnr cannot choose them."""
    stand_in: tuple[str, str] | None = None
    """If nextpnr is told of another part on the same die: that part, and the true one."""
    like: str | None = None
    """For a board: the name of the listed target that has the same size, if there is one."""
