"""A vector job's cycles, as a recurrence over its chunks: asked for, computed and written."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ....spec import vector
from ....spec.config import Config, ceil_div
from ....spec.memory import Memory
from ....spec.scratchpad import scratchpad
from ....spec.vector import FLOAT_BYTES, Combine, Function, VectorJob, XFormat, YFormat
from .bus import ON_CHIP, ChainBus, chain_bus, first_request

_CHUNK, _SLOTS = 32, 8
"""Elements of an input that one request reads, and the chunks that may be read ahead."""
_QUEUED = 14
"""Chunks of results that wait for the writer before the arithmetic is held."""
_RUNS_AHEAD = 10
"""Results of rows, each a run of words, that the walker may have announced to the writer."""

_ASK, _OFFER, _REFILL, _STORE = 7, 3, 3, 6
"""From a step of the walker to its request; from a chunk's last beat to its start; from its end to
the step that takes its slot; and from a word's leaving the queue to its write."""
_SCALING = 19
"""From a chunk's start to its first result, in a job that only scales its elements."""
_ADDEND, _FUNCTION, _TO_INTEGER, _FROM_SUMS = 9, 13, 4, 6
_COMBINING = {Combine.TIMES_OTHER: 4, Combine.TIMES_INPUT: 4, Combine.PLUS_OTHER: 9}
_INSERTION, _LISTING = 7, 5
"""Cycles that a new candidate takes besides one for each that it moves down, and that writing a
candidate takes."""

_STEADY = 48
"""Chunks whose pace stands for that of all later rows."""
_APART = (1 << 24) + 2048
"""Bytes between arrays in memory. It puts each in a DRAM bank of its own."""


class _Array(NamedTuple):
    address: int
    row_stride: int
    token_stride: int
    size: int
    """Of an element."""
    step: int
    """From one element to the next, or 0 if a row has only one."""


class _Work(NamedTuple):
    """All of a job that its time depends on, so that the same step of every block is equal."""

    tokens: int
    rows: int
    halves: int
    elements: int
    """Of each half of a rotated row, or else of the row."""
    latency: int
    reads: tuple[_Array, ...]
    y: _Array | None
    candidates: int
    statistics: tuple[_Array, ...]


def vector_counters(config: Config, job: VectorJob, memory: Memory, ahead: int) -> dict[str, int]:
    """``ahead`` descriptors are read while the job runs."""
    places: dict[int, int] = {}

    def array(name: str, size: int = FLOAT_BYTES, step: int | None = None) -> _Array | None:
        if (given := getattr(job, name)) is None:
            return None
        base = ON_CHIP * config.beat_bytes
        if given.address not in scratchpad(config):
            base = places.setdefault(given.address, len(places) + 1) * _APART
        step = size * (not given.per_row and name in vector.ARRAYS) if step is None else step
        address = base + given.address % config.beat_bytes
        return _Array(address, given.row_stride, given.token_stride, size, step)

    halves, sorts = 1 + (job.combine == Combine.ROTATE), job.y_format == YFormat.CANDIDATES
    floats = map(array, ("scale", "bias", "other", "row_scale"))
    reads = *floats, array("x", vector.X_BYTES[job.x_format])
    size = 2 * FLOAT_BYTES if sorts else vector.Y_BYTES.get(job.y_format, 0)
    step = size if sorts else job.y_step
    work = _Work(
        tokens=job.tokens,
        rows=job.rows,
        halves=halves,
        elements=job.elements // halves,
        latency=_latency(job),
        reads=tuple(filter(None, reads)),
        y=array("y", size, step) if size else None,
        candidates=job.candidates * sorts,
        statistics=tuple(filter(None, map(array, ("peak", "total")))),
    )
    return _counters(config, work, memory, ahead)


def _latency(job: VectorJob) -> int:
    adds = bool(job.bias or job.offset or job.combine == Combine.ROTATE)
    return (
        _SCALING
        + _ADDEND * adds
        + _FUNCTION * (job.function != Function.NONE)
        + _COMBINING.get(job.combine, 0)
        + _TO_INTEGER * (job.y_format in vector.INTEGER_RANGES)
        + _FROM_SUMS * (job.x_format == XFormat.SUMS)
    )


@lru_cache(maxsize=1024)
def _counters(config: Config, work: _Work, memory: Memory, ahead: int) -> dict[str, int]:
    """Of a long job, the first rows are modelled, and as many again stand for the rest."""

    def first(rows: int) -> dict[str, float]:
        return _Unit(config, work, chain_bus(config, memory, ahead, queued=True)).run(rows)

    rows = work.tokens * work.rows
    some = ceil_div(_STEADY, work.halves * ceil_div(work.elements, _CHUNK))
    if rows <= 3 * some:
        return {name: round(count) for name, count in first(rows).items()}
    short, long = first(some), first(2 * some)
    return {key: round(short[key] + (long[key] - short[key]) * (rows / some - 1)) for key in short}


class _Unit:
    def __init__(self, config: Config, work: _Work, bus: ChainBus) -> None:
        self._beat, self._work, self._bus = config.beat_bytes, work, bus
        self._walked = self._written = float(first_request(config))
        self._computed, self._stored = [0.0] * _SLOTS, [0.0] * _QUEUED  # each chunk's end
        self._runs = [0.0] * _RUNS_AHEAD  # each run's end
        self._moved = {"bytes_read": 0, "bytes_written": 0}

    def run(self, rows: int) -> dict[str, float]:
        work = self._work
        for number in range(rows):
            row = divmod(number, work.rows)
            self._written += 1
            for first, count in self._chunks():
                start = max(self._fetch(row, first, count), self._computed[-1])
                start = max(start, self._stored[-_QUEUED])
                self._computed.append(start + count)
                self._written = max(self._written, start + work.latency)
                self._store(row, first, count)
                self._stored.append(self._written)
            if work.y and work.candidates:
                self._write(work.y, row, 0, work.candidates, _LISTING * work.candidates)
            self._runs.append(self._written)
            for array in work.statistics:
                self._written += 1
                self._write(array, row, 0, 1, 1)
                self._runs.append(self._written)
        return {"cycles": self._bus.finished(), **self._moved}

    def _chunks(self) -> Iterator[tuple[int, int]]:
        elements = self._work.elements
        for half in range(self._work.halves):
            for first in range(0, elements, _CHUNK):
                yield half * elements + first, min(_CHUNK, elements - first)

    def _fetch(self, row: tuple[int, int], first: int, count: int) -> float:
        """When the chunk can start. The walker also takes a step for each of a row's results."""
        room = max(self._computed[-_SLOTS], self._runs[-_RUNS_AHEAD]) + _REFILL
        time, landed = max(self._walked, room), 0.0
        for array in self._work.reads:
            if array.step or not first:
                run = self._beats(array, row, first, count, "bytes_read")
                landed, time = max(landed, self._bus.read(time + _ASK, *run)[1]), time + 2
        self._walked = time + 1 + (0 if first else 2 + 2 * len(self._work.statistics))
        return landed + _OFFER

    def _store(self, row: tuple[int, int], first: int, count: int) -> None:
        """Adjacent elements leave in one run as the row ends, or as they fill a burst."""
        y, kept = self._work.y, self._work.candidates
        if kept:  # The elements are taken to come in a random order.
            middle = first + count / 2
            self._written += count * (
                1 + min(1, kept / middle) * (_INSERTION + min(middle, kept) / 2)
            )
        elif y is None:
            self._written += count
        elif y.step != y.size:
            for element in range(first, first + count):
                self._write(y, row, element, 1, 1)
        else:
            burst, end = max(_CHUNK, self._bus.longest_write * self._beat // y.size), first + count
            self._written += count - 1
            if end % burst == 0 or end == self._work.halves * self._work.elements:
                first = (end - 1) // burst * burst
                self._write(y, row, first, end - first, 1)
            else:
                self._written += 1

    def _write(
        self, array: _Array, row: tuple[int, int], first: int, count: int, cycles: int
    ) -> None:
        run = self._beats(array, row, first, count, "bytes_written")
        self._written = self._bus.write(self._written, cycles, _STORE, *run)

    def _beats(
        self, array: _Array, row: tuple[int, int], first: int, count: int, counter: str
    ) -> tuple[int, int]:
        """The address and the beats of ``count`` elements, which are counted if in memory."""
        start = array.address + row[0] * array.token_stride + row[1] * array.row_stride
        address, skipped = divmod(start + first * array.step, self._beat)
        beats = ceil_div(skipped + array.size + (count - 1) * array.step, self._beat)
        if array.address < ON_CHIP * self._beat:
            self._moved[counter] += beats * self._beat
            return address, beats
        return max(address, ON_CHIP), beats
