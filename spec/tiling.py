"""Chooses how to cut a job: the tiling whose slowest stage is fastest."""

from dataclasses import dataclass
from statistics import fmean

from . import layout
from .config import Config, ceil_div, round_up
from .descriptor import Storage
from .job import Tiling

RECURRENCE = 4
"""Cycles before a lane may use a slot again, and so the least that a survivor takes."""

COORDINATE_LIMIT = 1 << 16
"""Elements in a tile of compressed activations."""

_BEAT_COST = 0.05  # cycles that one beat less on the bus is worth, when it is not the limit


@dataclass(frozen=True)
class Fibers:
    """What compressed weights cost: for each strip, the mean of a fiber."""

    strip_slots: int
    cycles: tuple[float, ...]
    beats: tuple[float, ...]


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
    fibers: Fibers | None = None


def choose_tiling(config: Config, work: Workload) -> Tiling:
    """The best tiling by a rough cost."""
    slots = layout.layer_slots(config, work.outputs)
    widest = config.max_table_slots if work.requantised or work.row_sums else config.max_slots
    most_tokens = work.tokens
    if work.storage == Storage.COMPRESSED:
        most_tokens = min(most_tokens, COORDINATE_LIMIT // round_up(work.inputs, config.window))
    widths = range(1, min(slots, widest) + 1)
    widths = [width for width in widths if width % config.rows_per_word == 0 or width == slots]
    choices = []
    for width in [work.fibers.strip_slots] if work.fibers else widths:
        largest = min(most_tokens, config.tile_slots // width)
        fewest = ceil_div(work.tokens, largest)
        sizes = {largest, *(ceil_div(work.tokens, tiles) for tiles in range(fewest, fewest + 3))}
        choices += [Tiling(size, width) for size in sorted(sizes)]
    return min(choices, key=lambda tiling: tiling_cost(config, work, tiling))


def _parts(total: int, size: int) -> list[tuple[int, int]]:
    """(size, how many) of the whole parts, then of the rest."""
    return [part for part in ((size, total // size), (total % size, 1)) if min(part)]


def tiling_cost(config: Config, work: Workload, tiling: Tiling) -> float:
    """An estimate of the job's cycles, good enough to rank tilings and formats."""
    tiles = _parts(work.tokens, tiling.tile_tokens)
    strips = _parts(layout.layer_slots(config, work.outputs), tiling.strip_slots)
    passes = 0.0
    for index, (slots, strip_count) in enumerate(strips):
        cycles = max(slots, RECURRENCE)
        beats = ceil_div(slots, config.rows_per_word) * config.beats_per_word
        if work.fibers:
            alike = slice(-1, None) if index else slice(strip_count)
            cycles, beats = fmean(work.fibers.cycles[alike]), fmean(work.fibers.beats[alike])
        for tokens, tile_count in tiles:
            passes += (
                tile_count * strip_count * _pass_cost(config, work, tokens, slots, cycles, beats)
            )
    return passes + _drain_cycles(config, work, tiles[-1][0], strips[-1][0])


def _drain_cycles(config: Config, work: Workload, tokens: int, slots: int) -> int:
    words = 1 if work.requantised else ceil_div(config.sum_bytes, config.beat_bytes)
    return tokens * slots * max(3, config.pes * words)


def _pass_cost(
    config: Config, work: Workload, tokens: int, slots: int, cycles: float, beats: float
) -> float:
    """Cycles for one strip of one tile, whose fibers each take ``cycles`` and ``beats``."""
    channels = round_up(work.inputs, config.window)
    fetched = 1 - (1 - work.density) ** tokens
    lanes = tokens * (work.inputs * work.density * cycles + slots)
    front = tokens * channels * _cycles_an_element(config, work)
    bus = work.inputs * fetched * beats
    bus += tokens * channels // config.window * config.chunk_bytes // config.beat_bytes
    if tokens > 1:
        # The ring is freed a window at a time: what the next window cannot fetch ahead shows.
        window_words = config.window * fetched * cycles / config.rows_per_word
        late = min(1.0, max(0.0, 2 - config.ring_words / max(window_words, 1)))
        lanes += late * (bus + 50 * channels / config.window)
    slowest = max(lanes, 1.1 * front, bus, _drain_cycles(config, work, tokens, slots))
    return slowest + _BEAT_COST * bus


def _cycles_an_element(config: Config, work: Workload) -> float:
    if work.storage == Storage.DENSE:
        return 1
    if work.storage == Storage.COMPRESSED:
        return 2 + work.density * 16 / config.act_bits
    if work.storage == Storage.STRUCTURED and config.metadata != "bitmask":
        return 2 + config.code_bits / config.act_bits / config.m
    return 1 + 1 / config.act_bits
