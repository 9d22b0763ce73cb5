"""What the blocks between a survivor and the lanes need to know of a weight format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from amaranth import Module, Value, signed
from amaranth.lib import stream
from amaranth.lib.data import ArrayLayout, StructLayout, View

from ....spec.config import Config, log2
from ...cells.port import Signals
from ...lanes.interfaces import LaneUse
from ...shell.socket import Socket
from ..interfaces import Stage


class Rows(NamedTuple):
    """Commands for the lanes. Drain steps pass every stage that multiplies do, to stay in line."""

    multiplies: stream.Interface
    drain: stream.Interface


class OwnRing(NamedTuple):
    """What joins the feeder to a ring that a format holds by itself."""

    reading: View
    """The row that the feeder reads, and its survivor."""
    landed: stream.Interface
    """Tells the feeder the row after each fiber that has come."""


class WeightFormat(ABC):
    """One way to store W. It adds blocks at three places, and tells the others a fiber's size.

    ::

        activations ► locate ► dispatcher ► fiber_fetcher ► memory ► unpack
                                   └────────► survivors ► feeder ◄─────┘
                                                            └► expand ► lanes
    """

    code_bits: int
    """Bits that the ring holds beside each weight."""
    longest_fiber: int
    """In beats."""
    latency: int
    """Cycles that ``expand`` takes."""
    lane_use: LaneUse
    extent: Mapping[str, Any]
    """The fields with which ``locate`` describes each activation's fiber."""
    request_fields: Mapping[str, Any]
    """The fields that size a fiber while it waits to be fetched."""
    survivor_fields: Mapping[str, Any]
    """The fields of the extent that go on to the feeder with the survivor."""
    write_slack = 0
    """Further beats that may reach the write port after its ``room`` falls."""
    reading_lag: int | None = None
    """For a format with a ring of its own: the cycles from a feeder's row to ``reading`` it."""
    ring_scale: int = 1
    """How many times the rows of the feeder's ring such a ring holds."""

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def locate(self, socket: Socket, element: StructLayout, extent: View) -> list[Stage]:
        """Adds the stages that drive ``extent``, in step with the last stage's activation.

        ``element`` is an activation as the selector gives it, with any fields that a scoring adds.
        """

    @abstractmethod
    def unpack(self, socket: Socket, beats: stream.Interface) -> stream.Interface:
        """Turns the beats of fibers into beats of ring entries."""

    @abstractmethod
    def expand(self, socket: Socket, rows: Rows, codes: View) -> Rows:
        """Turns the feeder's rows, with their ``codes``, into commands for the lanes."""

    def follow(self, socket: Socket, feeder: OwnRing) -> None:
        """Joins the format's own ring to the feeder. Only a ``reading_lag`` asks for this."""
        raise NotImplementedError

    @abstractmethod
    def broken_rules(self, job: Signals) -> list[Value]:
        """What makes a descriptor invalid in this format."""

    @abstractmethod
    def last_row(self, extent: View, last_slot: Value) -> Value:
        """For the dispatcher: a fiber's last ring row, in a strip that ends at ``last_slot``."""

    @abstractmethod
    def start(self, job: Signals, fiber: View, strip: Value) -> tuple[Value, Value, Any]:
        """For the fetcher: the strides and further beats from ``w_address`` to a fiber.

        ``strip`` is the beats of the dense strips before. The last value has ``request_fields``.
        """

    @abstractmethod
    def size(self, job: Signals, request: View) -> tuple[Value, Value]:
        """For the fetcher: a fiber's last ring row and last beat, from its ``request_fields``."""

    @abstractmethod
    def last_cycle(self, m: Module, job: Signals, survivor: View) -> Value:
        """For the feeder: the cycles that a survivor takes, less one. It may be a cycle late."""

    @abstractmethod
    def rests(self, survivor: View, cycles_left: Value) -> Value:
        """For the feeder: whether this cycle of a survivor multiplies nothing."""

    @abstractmethod
    def slot_step(self, job: Signals) -> Value:
        """For the feeder: how far the slot moves from one row of a fiber to the next."""

    def overfills(self, job: Signals, last_word: Value) -> Value:
        """For the fetcher: whether the ring is too short for ``last_word``, from its oldest."""
        return last_word[-1]

    @property
    def entry_bits(self) -> int:
        return self.config.weight_bits + self.code_bits

    @property
    def position_bits(self) -> int:
        """A row of the weight ring, and one more bit that tells full from empty."""
        return log2(self.ring_scale * self.config.ring_words * self.config.rows_per_word) + 1

    @property
    def ring_beat_layout(self) -> StructLayout:
        entries = self.config.bus_bits // self.config.weight_bits
        return StructLayout({"data": entries * self.entry_bits, "last": 1})

    @property
    def row_codes_layout(self) -> StructLayout:
        """What the feeder gives beside a row of weights. Empty in a format that has no codes."""
        codes = ArrayLayout(self.code_bits, self.config.pes)
        fields = {"codes": codes, "first_row": 1, "last_strip": 1}
        return StructLayout(fields if self.code_bits else {})

    @property
    def survivor_layout(self) -> StructLayout:
        return StructLayout(
            {
                "value": signed(self.config.act_bits),
                "keep": 1,  # an entry without it only ends a strip
                "position": self.position_bits,  # of its fiber's first row
                "slot": range(self.config.tile_slots),  # of its token's first sum
                "fresh": 1,  # the first to use this fiber
                "releases": 1,  # the fibers before this one are used up
                "ends_strip": 1,
                "last_strip": 1,
                "last_tile": 1,
                **self.survivor_fields,
            }
        )

    @property
    def reading_layout(self) -> StructLayout:
        return StructLayout({"row": self.position_bits - 1, "survivor": self.survivor_layout})

    @property
    def fiber_layout(self) -> StructLayout:
        """A weight fiber to fetch, the end of a strip, or both."""
        return StructLayout(
            {
                "channel": range(self.config.max_inputs),
                "fetch": 1,
                "ends_strip": 1,
                "last_strip": 1,
                "extent": StructLayout(dict(self.extent)),
            }
        )
