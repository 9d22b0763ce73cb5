"""Picks the few tiles, strips and bands that stand for a whole job.

At each of those three levels, the first and the last items are all modelled, because the queues
fill and empty there. Between them the engine is in a steady state, so a few items, spread from
the lightest to the heaviest, stand for the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from . import delays
from .bus import Bus
from .shape import Shape

_STEADY = 2000
"""Survivors and chunks that stand for the steady state of each level, at least."""
_UNEVEN = 60_000
"""Replaces ``_STEADY`` where the load varies, since a short sample misjudges the queues there."""


@dataclass(frozen=True)
class Band:
    index: int
    weight: float
    """How many bands of the pass this band stands for."""
    strip: int
    place: int
    """With ``strip``, the band that gives this band's fibers and chunks their addresses."""
    kept: list[list[int]]
    """For each token, the offsets of its survivors."""


@dataclass(frozen=True)
class Pass:
    """One strip of one tile."""

    tile: int
    strip: int
    weight: float
    """How many passes of the job this pass stands for."""
    bands: list[Band]


def sample_passes(shape: Shape, bus: Bus) -> list[Pass]:
    config, survivors, strips = shape.config, shape.survivors, len(shape.strip_slots)
    band_events = survivors.kept.mean() + shape.tile_tokens[0]
    pass_events = band_events * shape.bands
    whole, last = (_least_cycles(shape, bus, strip) for strip in (0, -1))
    drain = _longest_drain(shape, bus)
    ahead = config.survivor_depth + config.activation_depth * band_events / shape.tile_tokens[0]
    sample = partial(_sample, ahead)
    # A tile of walked X lasts at least its drain, and none of its bands is left out.
    tile_costs = np.maximum(survivors.by_tile(whole), drain * shape.walked)
    # A pass waits for the drain of the last but one, so that pace takes two passes to show.
    tiles = sample(tile_costs, pass_events * strips, 1 + (strips == 1), 1)
    passes = []
    for tile, tile_weight, _ in tiles:
        for strip, strip_weight, alike in sample(np.ones(strips), pass_events, 2, 1):
            costs = (last if strip == strips - 1 else whole)[survivors.kinds[tile]]
            # No band is left out until the pass before has drained.
            draining = int(np.searchsorted(costs.cumsum(), drain)) + 2
            draining = shape.bands if shape.walked else draining
            bands = [
                Band(
                    index,
                    weight,
                    alike[turn % len(alike)],
                    # Bands that lie end to end open as many DRAM rows as the job does.
                    turn if shape.work.memory.rows else index,
                    _offsets(survivors.mask(tile, index)),
                )
                for turn, (index, weight, _) in enumerate(sample(costs, band_events, draining, 4))
            ]
            passes.append(Pass(tile, strip, tile_weight * strip_weight, bands))
    return passes


def _sample(
    ahead: float, costs: np.ndarray, events: float, head: int, body: int
) -> Iterator[tuple[int, float, range]]:
    """Each pick's index, its weight, and the indices that it stands for.

    Each item holds about ``events``, and the engine reads up to ``ahead`` of them ahead.
    """
    count, edge = len(costs), ceil(ahead / events)
    head, tail = max(head, edge), count - edge
    uneven = head < tail and costs[head:tail].max() > 1.25 * costs[head:tail].min()
    body = max(body, ceil((_UNEVEN if uneven else _STEADY) / events))
    if head + body >= tail:
        head = tail = count
    yield from ((index, 1, range(index, index + 1)) for index in range(head))
    if head < tail:
        ranks = ((np.arange(body) + 0.5) * (tail - head) / body).astype(int)
        picks = head + np.sort(costs[head:tail].argsort(kind="stable")[ranks])
        weight = float(costs[head:tail].sum() / costs[picks].sum())
        yield from ((index, weight, range(head, tail)) for index in picks.tolist())
    yield from ((index, 1, range(index, index + 1)) for index in range(tail, count))


def _least_cycles(shape: Shape, bus: Bus, strip: int) -> np.ndarray:
    """``[kinds, bands]``: each band's cycles in its slowest stage, to weigh uneven bands."""
    survivors = shape.survivors
    tokens = np.zeros(len(survivors.kept), int)
    tokens[survivors.kinds] = shape.tile_tokens
    fiber = shape.fibers.mean_beats(tokens, strip) * bus.beat_cycles
    fiber = np.maximum(fiber, bus.latency / bus.reads_in_flight)
    lanes = survivors.kept * shape.fibers.mean_cycles(strip)
    front = shape.decoding(tokens[:, None], survivors.kept)
    return np.maximum(np.maximum(lanes, front), survivors.fibers * fiber)


def _longest_drain(shape: Shape, bus: Bus) -> float:
    beats = shape.y_run(0, 0)[1] + 1
    bursts = beats / bus.longest_write + 1
    rows = shape.strip_slots[0] * max(delays.ROW_GAP, shape.config.pes * shape.output_cycles)
    waiting = bursts * max(delays.WRITE_GAP, bus.latency / delays.WRITES_IN_FLIGHT)
    return bus.latency + shape.tile_tokens[0] * max(rows, waiting + beats * bus.beat_cycles)


def _offsets(mask: np.ndarray) -> list[list[int]]:
    return [[offset for offset, kept in enumerate(row) if kept] for row in mask.tolist()]
