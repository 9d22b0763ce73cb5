"""What a datapath is, and the socket through which it asks the shell for what it needs."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar, TypeVar

from amaranth import Elaboratable, Module, ResetInserter, Signal, Value
from amaranth.lib import stream

from ...spec.config import Config
from ...spec.descriptor import JobKind
from ..cells.port import Signals
from ..lanes.interfaces import LanePort, LaneUse, lane_signature
from .interfaces import WRITE_SLACK, BurstReader, JobPart, Reader, Window, Writer, writer_signature

Added = TypeVar("Added", bound=Elaboratable)


class Datapath(ABC):
    """The blocks that run one kind of job."""

    kind: ClassVar[JobKind]

    def __init__(self, config: Config) -> None:
        self.config = config

    def broken_rules(self, job: Signals) -> Sequence[Value]:
        """What makes a descriptor invalid, besides a one in a bit that the build lacks."""
        return []

    @abstractmethod
    def attach(self, socket: "Socket") -> None:
        """Adds the blocks through ``socket``, and joins them in ``socket.m``."""


class Socket:
    """Notes what one datapath asks for. The shell builds its ports from all the notes.

    Every job ends by writing, so ``writer`` is always there.
    """

    def __init__(self, m: Module, config: Config, kind: JobKind) -> None:
        self.m, self._config, self.kind = m, config, kind
        self.resting = Signal(name=f"{kind.name}_resting")
        """High unless a job of this kind runs."""
        self.writer = Writer.loose(writer_signature(config).flip(), kind.name, "writer")
        self.write_slack = WRITE_SLACK
        """Beats that ``writer`` may send after its ``room`` falls. A datapath may raise it."""
        self.job_parts: list[JobPart] = []
        self.readers: dict[str, tuple[int, Reader]] = {}
        self.burst_readers: list[tuple[BurstReader, Window]] = []
        self.lanes: tuple[LaneUse, LanePort] | None = None
        self.faults: list[stream.Interface] = []
        self.rejections: list[Value] = []
        self.overflows: list[Value] = []
        self.multiplies: list[Value] = []
        self.events: dict[str, list[Value]] = defaultdict(list)

    def add(self, name: str, block: Added) -> Added:
        """Adds a block to the top level, in reset between jobs. A ``JobPart`` gets the job."""
        self.m.submodules[name] = ResetInserter(self.resting)(block)
        if isinstance(block, JobPart):
            self.job_parts.append(block)
        return block

    def read(self, name: str, reader: Reader, priority: int = 0) -> None:
        """Makes ``reader`` a client of the read port. The lowest ``priority`` is served first."""
        self.readers[name] = priority, reader

    def read_bursts(self, reader: BurstReader, window: Window) -> None:
        """For a datapath that needs a burst a cycle, and so checks them against ``window``."""
        self.burst_readers.append((reader, window))

    def use_lanes(self, use: LaneUse) -> LanePort:
        """The lanes, which this datapath has to itself during its jobs."""
        port = LanePort.loose(lane_signature(self._config, use).flip(), self.kind.name, "lanes")
        self.lanes = use, port
        return port

    def fault(self, report: stream.Interface) -> None:
        """Ends the chain with the code and the address that ``report`` gives."""
        self.faults.append(report)

    def reject(self, condition: Value) -> None:
        """Ends the chain in a ``DESCRIPTOR`` fault, for a rule that shows only as the job runs."""
        self.rejections.append(condition)

    def overfull(self, condition: Value) -> None:
        """Ends the chain in an ``OVERFULL`` fault."""
        self.overflows.append(condition)

    def count_multiplies(self, amount: Value) -> None:
        """Adds to ``macs`` the products, at most one a PE, that are made outside the lanes."""
        self.multiplies.append(amount)

    def count(self, counter: str, event: Value) -> None:
        """Adds one to a counter of ``spec.registers`` in each cycle with ``event``."""
        self.events[counter].append(event)
