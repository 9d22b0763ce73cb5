"""From the survivor queue to the last write response, and so a job's cycles."""

from collections import deque
from math import inf

from ...spec.tiling import RECURRENCE, ring_words
from . import delays
from .bus import Bus
from .front import Front, Survivor, WalkedFront
from .sample import Band, Pass, sample_passes
from .shape import Shape
from .stages import Read, Stage, Turn, solve


def job_cycles(shape: Shape, bus: Bus) -> float:
    return (_Layer if shape.linear else _Statistic)(shape, bus).cycles()


class _Job:
    def __init__(self, shape: Shape, bus: Bus) -> None:
        self._shape, self._config, self._bus = shape, shape.config, bus
        self._passes = sample_passes(shape, bus)
        self._front = (WalkedFront if shape.walked else Front)(shape, bus, self._passes)
        self._band_ended = self._pass_ended = self._left_out = 0.0

    def cycles(self) -> float:
        solve(self._stages(), self._bus)
        return self._bus.finished() + self._left_out

    def _stages(self) -> list[Stage]:
        raise NotImplementedError

    def _end_band(self, one: Pass, band: Band, time: float) -> None:
        """Adds the time of the other bands that this one stands for."""
        self._left_out += one.weight * (band.weight - 1) * (time - self._band_ended)
        self._band_ended = time

    def _end_pass(self, one: Pass, time: float) -> None:
        """Adds the time of the other passes that ``one`` stands for.

        ``time`` is taken in the last stage, because a queue can hide an earlier stage's pace.
        """
        self._left_out += (one.weight - 1) * (time - self._pass_ended)
        self._pass_ended = time


class _Layer(_Job):
    def __init__(self, shape: Shape, bus: Bus) -> None:
        super().__init__(shape, bus)
        self._released: list[tuple[float, int]] = []  # when the ring was freed, and up to where
        self._landed: list[float] = []  # each fiber's last beat
        self._steals: deque[float] = deque()  # the cycles that the drain takes from the lanes
        self._drained = [-inf, -inf]  # each pass's last sum
        self._draining: Pass | None = None

    def _stages(self) -> list[Stage]:
        return [self._feed(), *self._front.stages(), self._fetch_fibers()]

    def _fetch_fibers(self) -> Stage:
        wanted, released = self._front.wanted, self._released
        ring = ring_words(self._config, self._shape.work)
        accepted, free, releases = -inf, 0, 0
        while True:
            yield wanted, len(self._landed)
            if (fiber := wanted[len(self._landed)]) is None:
                return
            read, end = fiber
            time = max(read.time, accepted + delays.REQUEST_GAP)
            while end > free + ring:
                yield released, releases
                when, free = released[releases]
                time, releases = max(time, when + delays.RING_ROOM), releases + 1
            accepted, landed = yield Read(time, read.address, read.beats)
            self._landed.append(landed)

    def _feed(self) -> Stage:
        queued, steals, taken = self._front.queued, self._steals, 0
        free = last = 0.0  # when the next survivor may start, and the last multiply so far
        for one in self._passes:
            free = max(free, self._drained[-2] + delays.HAND_BACK)
            for band in one.bands:
                while True:
                    if taken == len(queued):
                        yield queued, taken
                    entry, taken = queued[taken], taken + 1
                    if not isinstance(entry, Survivor):
                        break
                    offered = entry.time + delays.OFFER
                    if entry.releases is not None:
                        self._released.append((max(offered, last), entry.releases))
                    start = max(free, offered + 1)
                    if entry.fiber is not None:
                        yield self._landed, entry.fiber
                        start = max(start, self._landed[entry.fiber] + delays.LAND)
                    self._front.started.append(start)
                    free = start + max(entry.cycles, RECURRENCE)
                    while steals and steals[0] < free:
                        free += steals.popleft() >= start
                    last = free - max(0, RECURRENCE - entry.cycles)
                self._end_band(one, band, max(free, entry))
            yield from self._settle()
            yield from self._drain(one, last)
        yield from self._settle()

    def _settle(self) -> Stage:
        """Ends the drain that ran beside the latest pass."""
        while (time := self._bus.holding()) is not None:
            yield Turn(time)
        if self._draining:
            self._drained[-1] = self._bus.drained(self._drained[-1])
            self._end_pass(self._draining, self._drained[-1])

    def _drain(self, one: Pass, ended: float) -> Stage:
        shape, config = self._shape, self._config
        slots = int(shape.strip_slots[one.strip])
        handed = max(ended, self._drained[-1] + 1)
        time = end = handed + delays.FIRST_ROW
        for base, beats in zip(shape.table_places, shape.table_beats, strict=True):
            address = base + one.strip * shape.tiling.strip_slots * beats
            _, landed = yield Read(handed + delays.drain(config), address, slots * beats)
            time = max(time, landed + delays.TABLE_ROW)

        last_row = (int(shape.strip_outputs[one.strip]) - 1) % config.pes + 1
        last_row *= shape.output_cycles
        row = max(delays.ROW_GAP, config.pes * shape.output_cycles)
        run, latency = (slots - 1) * row + last_row, delays.output(config, shape.work.requantised)
        first = one.tile * shape.tiling.tile_tokens
        for token in range(first, first + shape.tile_tokens[one.tile]):
            address, beats = map(int, shape.y_run(token, one.strip))
            end = self._bus.write(time - 1, run, latency, shape.places.y + address, beats)
            held = (end + 1 - time) / run
            self._steals.extend(time + 1 + slot * row * held for slot in range(slots))
            time = end + 1 + max(0, delays.ROW_GAP - last_row)
        self._drained.append(end)
        self._draining = one


class _Statistic(_Job):
    """A mean or variance job. It sums one token while it divides the sums of the one before."""

    def _stages(self) -> list[Stage]:
        return [*self._front.stages(), self._sum()]

    def _sum(self) -> Stage:
        config, passed, beats = self._config, self._front.queued, self._shape.token_beats
        summed, given, taken = 0.0, 0.0, 0
        for one in self._passes:
            for band in one.bands:
                yield passed, taken
                time, taken = passed[taken], taken + 1
                assert not isinstance(time, Survivor)
                summed = max(summed + config.band, time + delays.OFFER)
                self._end_band(one, band, summed)
            summed = max(summed + delays.SETTLE, given)
            given = summed + delays.statistic(config)
            self._bus.write(given, beats, delays.RECORD, self._shape.places.y, beats)
            self._end_pass(one, given)
