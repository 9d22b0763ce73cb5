"""The bus of a chain's job: beside the scratchpad, and busy with the next descriptor."""

from collections import deque
from math import inf

from ....spec.config import Config
from ....spec.descriptor import DESCRIPTOR_BYTES
from ....spec.memory import Memory
from ..bus import Bus, bursts
from ..dram import DramBus

ON_CHIP = 1 << 40
"""The model's addresses from here on stand for the scratchpad."""

_LATENCY = 5
"""From a request to the scratchpad's first beat."""
_MERGING = 2
"""What the bus's beats lose on their way past the scratchpad."""
_HANDOVER = 14
_DESCRIPTORS = 1 << 36


def first_request(config: Config) -> int:
    """Cycles from a job's end to the next job's first request, if that descriptor is ready."""
    return _HANDOVER + DESCRIPTOR_BYTES // config.beat_bytes


class ChainBus(Bus):
    """Answers for the addresses on chip, and leaves the others to the memory's own class."""

    def begin(self, config: Config, descriptors: int) -> "ChainBus":
        """The job starts, and so does the read of the next job's ``descriptors``."""
        self._descriptor_beats = DESCRIPTOR_BYTES // config.beat_bytes
        self._unread, self._due = descriptors, first_request(config) - 2.0
        self._described = self._answered_on_chip = self._written_on_chip = 0.0
        self._wrote_memory = False
        self._arrivals: deque[tuple[float, float]] = deque()  # when the bus brings beats
        return self

    def read(self, time: float, address: int, beats: int) -> tuple[float, float]:
        self._read_ahead(time)
        if address < ON_CHIP:
            return self._read_memory(time, address, beats)
        issue = accepted = max(time, self.free)
        for length in bursts(address, beats, self.longest_read):
            issue += 2
            self._answer_on_chip(max(self._answered_on_chip, issue + _LATENCY), length)
        self.free = issue + 1
        return accepted, self._answered_on_chip

    def write(self, time: float, cycles: float, delay: int, address: int, beats: int) -> float:
        if address < ON_CHIP:
            self._wrote_memory = True
            return super().write(time, cycles, delay, address, beats)
        self._written_on_chip = time + cycles + delay
        return time + cycles

    def finished(self) -> float:
        """No job ends while a descriptor is on its way."""
        self._read_ahead(inf)
        written = super().finished() if self._wrote_memory else 0
        return max(self._described, self._written_on_chip, written)

    def _read_ahead(self, until: float) -> None:
        """A prefix's first beat says that a descriptor follows it."""
        beats = self._descriptor_beats
        while self._unread and self._due <= until:
            self._unread -= 1
            _, self._described = self._read_memory(self._due, _DESCRIPTORS, beats)
            self._due = self._described - (beats - 1) * self.beat_cycles + 2

    def _read_memory(self, time: float, address: int, beats: int) -> tuple[float, float]:
        accepted, landed = super().read(time, address, beats)
        first, landed = landed + _MERGING - beats * self.beat_cycles, landed + _MERGING
        self._arrivals.append((first, landed))
        self._answered_on_chip += min(beats, max(0, self._answered_on_chip - first))
        return accepted, landed

    def _answer_on_chip(self, time: float, beats: float) -> None:
        """The scratchpad gives a beat in each cycle in which the bus brings none."""
        while self._arrivals and self._arrivals[0][1] <= time:
            self._arrivals.popleft()
        spare = 1 - 1 / self.beat_cycles
        for first, last in self._arrivals:
            if time + beats <= first:
                break
            beats, time = beats - max(0, first - time), max(time, first)
            if beats <= (last - time) * spare:
                beats /= spare
                break
            beats, time = beats - max(0, last - time) * spare, max(time, last)
        self._answered_on_chip = time + beats


class _ChainDram(ChainBus, DramBus):
    pass


class _QueuedDram(_ChainDram):
    """Results wait in a long queue, so a write that is held up does not delay the next ones."""

    def _serve_write(self) -> None:
        super()._serve_write()
        self._lag = 0


def chain_bus(config: Config, memory: Memory, descriptors: int, queued: bool = False) -> ChainBus:
    if not memory.rows:
        return ChainBus(config, memory).begin(config, descriptors)
    kind = _QueuedDram if queued else _ChainDram
    return kind(config, memory, memory.rows).begin(config, descriptors)
