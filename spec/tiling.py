"""Chooses how to cut a job: the tiling whose slowest stage is fastest."""

from collections import Counter
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import layout
from .config import Config, ceil_div, round_up
from .descriptor import Storage
from .job import Tiling
from .memory import REFERENCE, Memory
from .sparse_weights import REST_BITS, ROW_BITS

RECURRENCE = 4
"""Cycles before a lane may use a slot again, and so the least that a survivor takes."""

COORDINATE_LIMIT = 1 << 16
"""Elements in a tile of compressed activations."""

SEGMENT_CHUNKS = 3
"""A strip of packed X reads where it begins, where it ends, and a closing mark."""

_CLOSING_CYCLES = 24  # from the last coordinate of walked X to the end of its strip
_BEAT_COST = 0.05  # in cycles: what saving a beat is worth while the bus is not the limit
_MORE_BEATS, _FEWER_CYCLES = 1.1, 0.995
_PORT_CYCLES = 6  # what the engine's port adds to the memory's latency
_WRITE_BURST = 16
_TURN_CYCLES = 30  # what a DRAM loses when a write burst interrupts its reads
_START_CYCLES = 60  # from a job's start to its first multiply, besides three trips to memory


class Fetch(NamedTuple):
    """What one channel's weights cost in one strip. Each is a number or an array."""

    cycles: Any
    """Of the lanes, for each survivor."""
    words: Any
    """Of the ring that holds weights."""
    beats: Any
    band_beats: int = 0
    """Of tables that are read for each band, whatever survives."""
    stored_beats: Any = None
    """Of a fiber in memory, if a fetch takes only a part of it."""


class FetchCost(Protocol):
    """What a weight format tells the tiler."""

    @property
    def strip_slots(self) -> int | None:
        """The width that the weights are packed in, or None if any width serves."""
        ...

    @property
    def ring_scale(self) -> int:
        """The words of its ring, as a multiple of ``Config.ring_words``."""
        ...

    def fetch(self, config: Config, slots: Any, last: bool) -> Fetch:
        """For a strip of ``slots`` slots, which is the layer's ``last`` or not."""
        ...


@dataclass(frozen=True)
class DenseCost:
    strip_slots = None
    ring_scale = 1

    def fetch(self, config: Config, slots: Any, last: bool) -> Fetch:
        words = ceil_div(slots, config.rows_per_word)
        return Fetch(np.maximum(slots, RECURRENCE), words, words * config.beats_per_word)


@dataclass(frozen=True)
class FiberCosts:
    """What compressed weights cost: for each strip, the mean of a fiber."""

    strip_slots: int
    cycles: tuple[float, ...]
    beats: tuple[float, ...]
    ring_scale = 1

    def fetch(self, config: Config, slots: Any, last: bool) -> Fetch:
        alike = slice(-1, None) if last else slice(max(1, len(self.cycles) - 1))
        cycles, beats = fmean(self.cycles[alike]), fmean(self.beats[alike])
        directory = ceil_div(config.band * (ROW_BITS + REST_BITS), config.bus_bits)
        return Fetch(cycles, cycles / config.rows_per_word, beats, directory)


@dataclass(frozen=True, kw_only=True)
class Workload:
    tokens: int
    inputs: int
    outputs: int
    density: float
    """The share of the activations that is expected to survive."""
    storage: Storage = Storage.DENSE
    requantised: bool = False
    row_sums: bool = False
    fibers: FetchCost = DenseCost()
    panel_slots: int | None = None
    """The width of the panels that W is stored in, each of which takes a job."""
    memory: Memory = REFERENCE

    @property
    def walked(self) -> bool:
        """Whether the engine visits only the stored activations of X, and none of its zeros."""
        compressed = self.storage == Storage.COMPRESSED
        return compressed and self.density < 1 and self.fibers == DenseCost()


class _Pass(NamedTuple):
    working: Any
    """Cycles of the lanes, or of the selector if it is slower."""
    fetching: Any
    beats: Any


class _Drain(NamedTuple):
    cycles: Any
    writing: Any
    """Cycles that its writes take from the reads."""

    def beside(self, one: _Pass) -> Any:
        """Cycles until both this drain and the next pass are done."""
        return np.maximum(np.maximum(one.working, one.fetching + self.writing), self.cycles)


_NO_DRAIN = _Drain(0, 0)


class _Tile(NamedTuple):
    first: _Pass
    rest: Any
    """Cycles of its other passes."""
    drain: _Drain
    """Of its last pass."""
    beats: Any
    spare: Any
    """Cycles in which the bus can fetch ahead for the next tile."""


def panel_jobs(config: Config, work: Workload) -> list[tuple[Workload, int]]:
    """The jobs that a layer takes, widest first, each with the number of such panels."""
    widths = Counter(map(len, layout.panels(config, work.outputs, work.panel_slots)))
    return [(replace(work, outputs=width, panel_slots=None), n) for width, n in widths.items()]


def choose_panels(config: Config, work: Workload) -> int | None:
    """The ``panel_slots`` that dense weights cost least in, or None if they are best left whole.

    In a panel one strip wide, a strip's fibers are adjacent, so a DRAM opens fewer rows. The price
    is the start of a job, and a drain that nothing hides.
    """
    if not work.memory.rows:
        return None
    slots, step = layout.layer_slots(config, work.outputs), layout.panel_step(config)
    strips = choose_tiling(config, replace(work, panel_slots=None)).strip_slots
    counts = {ceil_div(slots, max(step, w - w % step)) for w in (strips, _widest(config, work))}
    widths = sorted(round_up(ceil_div(slots, count), step) for count in counts if count > 1)

    def cost(width: int | None) -> float:
        cut = replace(work, panel_slots=width)
        return tiling_cost(config, cut, choose_tiling(config, cut))

    return min([None, *widths], key=cost)


def _widest(config: Config, work: Workload) -> int:
    return config.max_table_slots if work.requantised or work.row_sums else config.max_slots


def choose_tiling(config: Config, work: Workload) -> Tiling:
    """The tiling with the least rough cost, of all that the build has room for."""
    work, _ = panel_jobs(config, work)[0]
    slots = layout.layer_slots(config, work.outputs)
    most_tokens = work.tokens
    if work.storage == Storage.COMPRESSED:
        most_tokens = min(most_tokens, COORDINATE_LIMIT // round_up(work.inputs, config.band))
    widths = range(1, min(slots, _widest(config, work)) + 1)
    widths = [width for width in widths if width % config.rows_per_word == 0 or width == slots]
    widths = [work.fibers.strip_slots] if work.fibers.strip_slots else widths
    rooms = [min(most_tokens, config.tile_slots // width) for width in widths]
    size = np.concatenate([np.arange(1, room + 1) for room in rooms])
    width, room = np.repeat(widths, rooms), np.repeat(rooms, rooms)
    cycles, beats = _costs(config, work, size, width)

    even = size == np.ceil(work.tokens / np.ceil(work.tokens / size))
    best = np.where(even | (size == room), cycles + _BEAT_COST * beats, np.inf).argmin()
    # Uneven tiles leave less to drain at the end. They may read a little more, if that pays.
    fastest = np.where(beats <= _MORE_BEATS * beats[best], cycles, np.inf).argmin()
    if cycles[fastest] < _FEWER_CYCLES * cycles[best]:
        best = fastest
    return Tiling(int(size[best]), int(width[best]))


def tiling_cost(config: Config, work: Workload, tiling: Tiling) -> float:
    """Roughly the layer's cycles: enough to rank tilings and formats. See ``golden.cycles``."""
    start = _START_CYCLES + 3 * _round_trip(work)
    total = -start
    for job, times in panel_jobs(config, work):
        cycles, beats = _costs(config, job, tiling.tile_tokens, tiling.strip_slots)
        total += times * float(start + cycles + _BEAT_COST * beats)
    return total


def tiling_beats(config: Config, work: Workload, tiling: Tiling) -> float:
    """Roughly the beats that a job of one panel reads."""
    return float(_costs(config, work, tiling.tile_tokens, tiling.strip_slots)[1])


def _costs(config: Config, work: Workload, size: Any, width: Any) -> tuple[Any, Any]:
    """Cycles and beats, for arrays of tilings.

    A pass is one strip of one tile. It overlaps the drain of the pass before, and no other, so
    each step takes the longer of the two, and the last drain stands alone.
    """
    tiles, last_size = divmod(work.tokens - 1, size)  # tiles and strips omit the last
    strips, last_width = divmod(layout.layer_slots(config, work.outputs) - 1, width)
    last_outputs = work.outputs - strips * width * config.pes
    half_the_ring = ring_words(config, work) * config.beats_per_word / 2
    half_the_ring *= _beat_cycles(config, work.memory)

    def tile(tokens: Any, head_start: Any) -> _Tile:
        whole = _pass(config, work, tokens, width, last=False)
        last = _pass(config, work, tokens, last_width + 1, last=True)
        ahead = head_start / (strips + 1)
        early = [one._replace(fetching=one.fetching - ahead) for one in (whole, last)]
        drain = _drain(config, work, tokens, width, width * config.pes)
        rest = (strips - 1) * drain.beside(early[0]) + drain.beside(early[1])
        return _Tile(
            first=_Pass(*(np.where(strips, *pair) for pair in zip(*early, strict=True))),
            rest=np.where(strips, rest, 0),
            drain=_drain(config, work, tokens, last_width + 1, last_outputs),
            beats=strips * whole.beats + last.beats,
            spare=np.clip(last.working - last.fetching, 0, half_the_ring),
        )

    whole = tile(size, 0)
    last = tile(last_size + 1, np.where(tiles, whole.spare, 0))
    firsts = _NO_DRAIN.beside(whole.first) + (tiles - 1) * whole.drain.beside(whole.first)
    firsts = np.where(tiles, firsts + whole.drain.beside(last.first), _NO_DRAIN.beside(last.first))
    word_cycles = config.beats_per_word * _beat_cycles(config, work.memory)
    # Nothing was fetched ahead of the first band, and its first tokens use most of its fibers.
    opening = (size > 1) * config.band * work.density * width * (word_cycles - 1)
    cycles = opening + firsts + tiles * whole.rest + last.rest + last.drain.cycles
    return cycles, tiles * whole.beats + last.beats


def _drain(config: Config, work: Workload, tokens: Any, slots: Any, outputs: Any) -> _Drain:
    """The fetch of the strip's tables, and then a cycle for each sum if the memory keeps up."""
    words = 1 if work.requantised else ceil_div(config.sum_bytes, config.beat_bytes)
    entry = layout.PARAMETER.itemsize * work.requantised + layout.ROW_SUM.itemsize * work.row_sums
    memory, beat_cycles = work.memory, _beat_cycles(config, work.memory)
    tables = entry and _round_trip(work) + outputs * entry / config.beat_bytes * beat_cycles
    run = np.maximum(3 * slots, outputs * words)
    if memory.bytes_per_cycle is None:
        return _Drain(11 + tables + tokens * run, 0)
    size = config.act_bytes if work.requantised else config.sum_bytes
    beats = ceil_div(outputs * size, config.beat_bytes)
    bursts = 1 + (beats - 1) / min(_WRITE_BURST, config.max_burst)
    turns = bursts * _TURN_CYCLES if memory.rows else 0
    rows = _row_cycles(memory, 1, beats * config.beat_bytes, size * work.outputs)
    alone = beats * beat_cycles + rows
    return _Drain(11 + tables + tokens * np.maximum(run, alone), tables + tokens * (alone + turns))


def ring_words(config: Config, work: Workload) -> int:
    return config.ring_words * work.fibers.ring_scale


def _round_trip(work: Workload) -> int:
    return work.memory.latency + _PORT_CYCLES


def _beat_cycles(config: Config, memory: Memory) -> float:
    cycles = max(1, config.beat_bytes / (memory.bytes_per_cycle or config.beat_bytes))
    return cycles * memory.rows.stretch if memory.rows else cycles


def _row_cycles(memory: Memory, count: Any, size: Any, pitch: Any) -> Any:
    """Cycles to open the rows for ``count`` runs of ``size`` bytes, which start ``pitch`` apart."""
    if not (rows := memory.rows):
        return 0
    opened = np.minimum(pitch, size + rows.size) / rows.size
    return count * opened * (rows.bank_cycles + rows.open_cycles)


def _opening_rows(config: Config, work: Workload, fetch: Fetch, fetched: Any, chunks: Any) -> Any:
    """Cycles that a pass loses to a DRAM's rows, if it fetches this share of the fibers."""
    memory, fibers, size = work.memory, work.inputs * fetched, fetch.beats * config.beat_bytes
    pitch = layout.w_stride(config, work.outputs)
    if work.fibers.strip_slots:  # weights that are packed in strips have a strip's fibers adjacent
        pitch = size if fetch.stored_beats is None else fetch.stored_beats * config.beat_bytes
    # A chunk of X lies a token's stride from the last, unless a fiber has come between the two.
    apart = np.minimum(chunks, fibers)
    return (
        _row_cycles(memory, fibers, size, pitch / np.maximum(fetched, 1e-9))
        + _row_cycles(memory, chunks - apart, 0, layout.x_stride(config, work.inputs))
        + _row_cycles(memory, apart, 0, np.inf)
    )


def _pass(config: Config, work: Workload, tokens: Any, slots: Any, last: bool) -> _Pass:
    cycles, words, beats, band_beats, _ = fetch = work.fibers.fetch(config, slots, last)
    bands = ceil_div(work.inputs, config.band)
    fetched = 1 - (1 - work.density) ** tokens
    fibers, chunks = work.inputs * fetched, tokens * bands
    survivors = tokens * work.inputs * work.density
    if work.walked:
        chunks = SEGMENT_CHUNKS + survivors * (2 + config.act_bytes) / config.chunk_bytes
    bus = fibers * beats + chunks * config.chunk_bytes // config.beat_bytes
    bus = bus + bands * band_beats
    bursts = chunks + fibers * (1 + (beats - 1) / config.max_burst)
    busy = bus * _beat_cycles(config, work.memory)
    busy = busy + _opening_rows(config, work, fetch, fetched, chunks)
    waiting = bursts * _round_trip(work) + busy
    fetching = np.maximum(busy, waiting / config.max_reads)

    lanes = tokens * (work.inputs * work.density * cycles + slots)
    lanes = lanes + (1 - work.density) * RECURRENCE  # the entry that ends a strip
    # The ring is freed a band at a time: what the next band cannot fetch ahead shows.
    band_words = min(work.inputs, config.band) * fetched * words
    late = np.clip(2 - ring_words(config, work) / np.maximum(band_words, 1), 0, 1)
    lanes = lanes + (tokens > 1) * late * (np.maximum(0, fetching - fibers * cycles) + 50 * bands)
    front = chunks * config.band * _cycles_an_element(config, work)
    if work.walked:
        front = RECURRENCE * survivors + _CLOSING_CYCLES
    segment = (work.storage != Storage.DENSE) * 2 * _round_trip(work)  # to find the tile's start
    front = front + segment
    return _Pass(np.maximum(lanes, 1.1 * front), fetching, bus)


def _cycles_an_element(config: Config, work: Workload) -> float:
    if work.storage == Storage.DENSE:
        return 1
    if work.storage == Storage.COMPRESSED:
        return 2 + work.density * 16 / config.act_bits
    if work.storage == Storage.STRUCTURED and config.metadata != "bitmask":
        return 2 + config.code_bits / config.act_bits / config.m
    return 1 + 1 / config.act_bits
