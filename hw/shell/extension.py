"""What a unit may splice into the shell, for the jobs of every datapath."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from amaranth import Module, Value
from amaranth.lib import stream

from .control import Control
from .interfaces import Writer
from .read_port import Diversion
from .registers import Registers
from .write_port import WritePort


class Spliced(NamedTuple):
    descriptors: Any
    """The client that reads descriptors through the read port."""
    writer: Writer
    """Takes the datapaths' beats."""
    finished: Value
    """Ends the running job."""


class Extension:
    """This one adds nothing. A unit's own stands between the control and the two ports."""

    registers: Sequence[str] = ()
    """Those of the register map that it keeps, and that the host may read."""
    faults: Sequence[stream.Interface] = ()
    write_latency = 0
    """Cycles that it adds on the way to the write port."""

    def diversion(self, m: Module, clients: int) -> Diversion | None:
        """Its memory on the chip, for a read port with this many clients."""
        return None

    def splice(
        self, m: Module, registers: Registers, control: Control, write_port: WritePort
    ) -> Spliced:
        return Spliced(control.reader, write_port.writer, write_port.finished)

    def count(self, m: Module, events: Mapping[str, Value]) -> None:
        """Takes the datapaths' events that are named after one of its ``registers``."""
