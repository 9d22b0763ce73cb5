"""Chooses how to cut a job: the tiling whose slowest stage is fastest."""

from dataclasses import dataclass

from ..base.errors import InputError
from . import layout
from .config import Config, ceil_div, round_up
from .descriptor import Storage
from .job import Tiling

RECURRENCE = 4
"""Cycles before a lane may use a slot again, and so the least that a survivor takes."""

COORDINATE_LIMIT = 1 << 16
"""Elements in a tile of compressed activations."""

_BEAT_COST = 0.05  # cycles that one beat less on the bus is worth, when it is not the limit


@dataclass(frozen=True, kw_only=True)
class Workload:
    tokens: int
    inputs: int
    outputs: int
    density: float
    """The share of the activations that is expected to survive."""
    storage: Storage = Storage.DENSE
    requantised: bool = False


def choose_tiling(config: Config, work: Workload, tile_tokens: int | None = None) -> Tiling:
    """The best tiling by a rough cost. ``tile_tokens`` is given when X is already packed."""
    slots = layout.layer_slots(config, work.outputs)
    widest = config.max_requantise_slots if work.requantised else config.max_slots
    most_tokens = work.tokens
    if work.storage == Storage.COMPRESSED:
        most_tokens = min(most_tokens, COORDINATE_LIMIT // round_up(work.inputs, config.window))
    choices = []
    for strip_slots in range(1, min(slots, widest) + 1):
        if strip_slots % config.rows_per_word and strip_slots < slots:
            continue
        fitting = config.tile_slots // strip_slots
        if tile_tokens is not None:
            sizes = {tile_tokens} if tile_tokens <= fitting else set()
        else:
            fewest = ceil_div(work.tokens, min(most_tokens, fitting))
            sizes = {ceil_div(work.tokens, tiles) for tiles in range(fewest, fewest + 3)}
            sizes.add(min(most_tokens, fitting))
        choices += [Tiling(size, strip_slots) for size in sorted(sizes)]
    if not choices:
        raise InputError(f"X is packed in tiles of {tile_tokens} tokens: too many for this build")
    return min(choices, key=lambda tiling: _cost(config, work, tiling))


def _parts(total: int, size: int) -> list[tuple[int, int]]:
    """(size, how many) of the whole parts, then of the rest."""
    return [part for part in ((size, total // size), (total % size, 1)) if min(part)]


def _cost(config: Config, work: Workload, tiling: Tiling) -> float:
    tiles = _parts(work.tokens, tiling.tile_tokens)
    strips = _parts(layout.layer_slots(config, work.outputs), tiling.strip_slots)
    passes = sum(
        tile_count * strip_count * _pass_cost(config, work, tokens, slots)
        for tokens, tile_count in tiles
        for slots, strip_count in strips
    )
    return passes + _drain_cycles(config, work, tiles[-1][0], strips[-1][0])


def _drain_cycles(config: Config, work: Workload, tokens: int, slots: int) -> int:
    words = 1 if work.requantised else ceil_div(config.sum_bytes, config.beat_bytes)
    return tokens * slots * max(3, config.pes * words)


def _pass_cost(config: Config, work: Workload, tokens: int, slots: int) -> float:
    """Cycles for one strip of one tile."""
    channels = round_up(work.inputs, config.window)
    fetched = 1 - (1 - work.density) ** tokens
    words = ceil_div(slots, config.rows_per_word)
    lanes = tokens * (work.inputs * work.density * max(slots, RECURRENCE) + slots)
    front = tokens * channels * _cycles_an_element(config, work)
    bus = work.inputs * fetched * words * config.beats_per_word
    bus += tokens * channels // config.window * config.chunk_bytes // config.beat_bytes
    if tokens > 1:
        # The ring is freed a window at a time: what the next window cannot fetch ahead shows.
        window_words = config.window * fetched * words
        late = min(1.0, max(0.0, 2 - config.weight_depth / max(window_words, 1)))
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
