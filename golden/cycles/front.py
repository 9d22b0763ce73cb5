"""From memory to the survivor queue: the readers, decoder, walker, selector and dispatcher."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, repeat
from math import ceil
from typing import NamedTuple

from ...spec import layout
from ...spec.descriptor import DESCRIPTOR_BYTES, Storage
from ...spec.tiling import RECURRENCE
from . import delays
from .bus import Bus
from .sample import Band, Pass
from .shape import Shape
from .stages import Read, Stage


class Survivor(NamedTuple):
    time: float
    """When the survivor joins the queue."""
    fiber: int | None
    """The fiber's number, if this survivor is the first to use that fiber."""
    releases: int | None
    """A position in the ring. The words before it are free once this survivor heads the queue."""
    cycles: int
    """That it keeps the lanes."""


@dataclass
class _Buffer:
    """A reader's buffer in front of the walker, with the times at which entries land and leave."""

    ahead: int
    beats: int
    gap: int
    """Cycles from an accepted request to the next request."""
    addresses: Iterator[int]
    landed: list[float] = field(default_factory=list)
    freed: list[float] = field(default_factory=list)


def _addresses(shape: Shape, passes: list[Pass]) -> tuple[Iterator[int], ...]:
    """Of each chunk of X, band's channel entries, token's record and band's directory, in turn."""
    places, config, size = shape.places, shape.config, shape.tiling.tile_tokens
    if not shape.work.memory.rows:
        return tuple(map(repeat, (places.x, places.channels, places.records, places.directory)))
    bands = [(one.tile * size, band) for one in passes for band in one.bands]
    pieces = [(first + i, band.place) for first, band in bands for i in range(len(band.kept))]
    stride, step = layout.x_stride(config, shape.work.inputs), config.band * config.act_bytes
    dense = (places.x + (token * stride + at * step) // config.beat_bytes for token, at in pieces)
    x: Iterator[int] = count(places.x, shape.chunk_beats) if shape.packed else iter(dense)
    entries = shape.fibers.directory_beats
    return (
        x,
        (places.channels + band.place * shape.channel_beats for _, band in bands),
        (places.records + token * shape.token_beats for token, _ in pieces),
        (places.directory + (band.strip * shape.bands + band.place) * entries for _, band in bands),
    )


class Front:
    def __init__(self, shape: Shape, bus: Bus, passes: list[Pass]) -> None:
        self.queued: list[Survivor | float] = []
        """Each band's survivors, then the time at which the band has passed."""
        self.wanted: list[tuple[Read, int] | None] = []
        """Each fiber's request and its end in the ring, then None."""
        self.started: list[float] = []
        """When each survivor left the queue. The model of the lanes appends to this list."""

        self._shape, self._bus, self._passes = shape, bus, passes
        config = self._config = shape.config
        _, landed = bus.read(
            delays.FIRST_REQUEST, shape.places.descriptor, DESCRIPTOR_BYTES // config.beat_bytes
        )
        self._begun = landed + delays.FIRST_READS
        x, channels, tokens, directory = _addresses(shape, passes)
        self._x = _Buffer(delays.chunks_ahead(config), shape.chunk_beats, 2, x)
        self._channels = _Buffer(
            delays.TABLE_BANDS, shape.channel_beats, delays.TABLE_GAP, channels
        )
        self._tokens = _Buffer(delays.TOKEN_RECORDS, shape.token_beats, delays.TABLE_GAP, tokens)
        self._directory = _Buffer(
            delays.TABLE_BANDS, shape.fibers.directory_beats, delays.TABLE_GAP, directory
        )
        self._located: list[float] = []  # for each pass of packed X, when its segment is known
        self._listed = shape.work.storage == Storage.COMPRESSED
        self._latency, self._line = delays.selection(config), delays.selector(config)
        self._room = delays.survivor_room(config)
        self._time = self._begun  # when the walker is free
        if beats := shape.fibers.rung_beats:
            _, self._time = bus.read(self._begun, shape.places.channels, beats)
        self._word = self._entries = 0  # of the ring, and of the queue, so far

    def stages(self) -> list[Stage]:
        """The readers, in the order of their priority on the bus, and then the walker."""
        bands = [band for one in self._passes for band in one.bands]
        pieces = sum(len(band.kept) for band in bands)
        return [
            self._prefetch(self._tokens, pieces),
            self._prefetch(self._channels, len(bands)),
            self._prefetch(self._directory, len(bands)),
            self._fetch_packed() if self._shape.packed else self._prefetch(self._x, pieces),
            self._walk(),
        ]

    def _prefetch(self, buffer: _Buffer, reads: int, earliest: float = 0) -> Stage:
        time = max(earliest, self._begun)
        for _ in range(reads if buffer.beats else 0):
            if (behind := len(buffer.landed) - buffer.ahead) >= 0:
                yield buffer.freed, behind
                time = max(time, buffer.freed[behind] + delays.ROOM)
            accepted, landed = yield Read(time, next(buffer.addresses), buffer.beats)
            buffer.landed.append(landed)
            time = max(time + delays.REQUEST_GAP, accepted + buffer.gap)

    def _fetch_packed(self) -> Stage:
        """For each pass, fetches the segment's two bounds, then its data and its closing mark."""
        for index, one in enumerate(self._passes):
            yield from self._prefetch(self._x, 2, self._bus.free)
            yield self._located, index
            yield from self._prefetch(self._x, sum(self._chunks(one)) + 1, self._located[index])

    def _chunks(self, one: Pass) -> Iterator[int]:
        """For each band of each token, the chunks of X that begin in it."""
        shape, begun = self._shape, 0
        atom = int(shape.segments[one.tile]) % shape.chunk_atoms
        for band in one.bands:
            for kept in band.kept:
                atoms = shape.atoms(1, len(kept))
                atom += atoms
                new = ceil(atom / shape.chunk_atoms) - begun if atoms else 0
                yield new if shape.packed else 1
                begun += new

    def _slow_elements(self, one: Pass) -> int:
        """The elements of a pass that a slow decoder visits. It stops at the last coordinate."""
        pieces, size = [kept for band in one.bands for kept in band.kept], self._config.band
        if not self._listed:
            return len(pieces) * size
        return max((at * size + kept[-1] + 1 for at, kept in enumerate(pieces) if kept), default=0)

    def _unpack(self, into: float = 0) -> Stage:
        """Holds the walker until it has the chunk that it needs ``into`` cycles from now."""
        x, needed = self._x, self._time + into
        yield x.landed, len(x.freed)
        loaded = x.landed[len(x.freed)] + delays.LOAD
        x.freed.append(max(loaded, needed - delays.ATOMS_AHEAD * self._shape.atom_cycles))
        self._time = max(needed, loaded + delays.UNPACK) - into

    def _look_up(self, table: _Buffer, into: float = 0) -> Stage:
        """Holds the walker until a stage ``into`` cycles behind it has its next entries."""
        if table.beats:
            yield table.landed, len(table.freed)
            self._time = max(self._time, table.landed[len(table.freed)] - 1 - into)

    def _walk(self) -> Stage:
        shape, config = self._shape, self._config
        for one in self._passes:
            if shape.packed:
                for _ in range(2):
                    yield from self._unpack()
                    self._time += layout.SEGMENT_BYTES // config.act_bytes
                self._located.append(self._time + delays.REQUEST_GAP)
            yield from self._walk_pass(one)
            if shape.packed and not self._listed:
                yield from self._unpack()
            self._time += shape.packed
        self.wanted.append(None)

    def _walk_pass(self, one: Pass) -> Stage:
        shape, size = self._shape, self._config.band
        chunks, slow, unclosed = self._chunks(one), self._slow_elements(one), self._listed
        for band in one.bands:
            claimed: set[int] = set()
            yield from self._look_up(self._channels)
            yield from self._look_up(self._directory, self._line)
            for kept in band.kept:
                yield from self._look_up(self._tokens)
                quick = shape.slow * min(size, max(0, size - slow))
                cycles, due = shape.decoding(1, len(kept)) - quick, next(chunks)
                for chunk in range(due):
                    yield from self._unpack(cycles * chunk / due)
                if unclosed and slow <= size:  # only the closing mark says that the list has ended
                    yield from self._unpack(cycles - quick)
                    unclosed = False
                pace = (cycles - quick) / max(1, size - quick)
                for offset in kept:
                    delay = self._latency + (offset + 1) * pace - 1
                    if shape.slow:  # the selector's line moves as its activations come
                        delay += (pace - 1) * min(self._line, slow - offset - 1)
                    yield from self._dispatch(delay, band, offset, claimed)
                self._time, slow = self._time + cycles, slow - size
                self._tokens.freed.append(self._time)
            self._channels.freed.append(self._time)
            passed = self._time + self._latency - 1
            self._directory.freed.append(passed)
            closes = size - 1 in band.kept[-1] and self._cycles(band, size - 1)
            if band is one.bands[-1] and shape.linear and not closes:
                self._queue(Survivor(passed, None, None, cycles=1))
            self.queued.append(passed)

    def _cycles(self, band: Band, offset: int) -> int:
        return self._shape.fibers.cycles(band.index * self._config.band + offset, band.strip)

    def _await_room(self, delay: float) -> Stage:
        """Holds the walker until the queue has a place for what joins it ``delay`` cycles later."""
        if (behind := self._entries - self._room) >= 0:
            yield self.started, behind
            self._time = max(self._time, self.started[behind] + delays.REFILL - delay)

    def _dispatch(self, delay: float, band: Band, offset: int, claimed: set[int]) -> Stage:
        """Queues a survivor, unless its fiber is empty. A channel's first asks for the fiber."""
        if not (cycles := self._cycles(band, offset)):
            return
        yield from self._await_room(delay)
        time, size = self._time + delay, self._config.band
        fiber, releases = None, self._word if len(band.kept) == 1 or not claimed else None
        if offset not in claimed:
            claimed.add(offset)
            address, beats, words = self._shape.fibers.fetch(
                band.index * size + offset, band.place * size + offset, band.strip, len(band.kept)
            )
            fiber = len(self.wanted)
            self._word += words
            self.wanted.append((Read(time + delays.ASK, address, beats), self._word))
        self._queue(Survivor(time, fiber, releases, cycles))

    def _queue(self, survivor: Survivor) -> None:
        self.queued.append(survivor)
        self._entries += 1


class WalkedFront(Front):
    """Only the stored activations pass, one in four cycles, and then the end of the strip."""

    def _walk_pass(self, one: Pass) -> Stage:
        chunks, latency = self._chunks(one), self._latency + delays.DIVIDE
        for band in one.bands:
            claimed: set[int] = set()
            for kept in band.kept:
                due = next(chunks)
                for turn, offset in enumerate(kept):
                    for _ in range(
                        ceil(due * (turn + 1) / len(kept)) - ceil(due * turn / len(kept))
                    ):
                        yield from self._unpack()
                    self._time += RECURRENCE
                    yield from self._dispatch(latency, band, offset, claimed)
            if band is one.bands[-1]:
                yield from self._unpack()
                self._time += RECURRENCE
                yield from self._await_room(latency)
                self._queue(Survivor(self._time + latency, None, None, cycles=1))
            self.queued.append(self._time + latency)
        self._time += delays.CLOSE
