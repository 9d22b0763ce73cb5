"""Graded weights: an activation's score decides how many bit planes of its fiber are read.

The method is GRINQH's (arXiv 2606.23419). A weight is a signed 8-bit ``code``, stored as four
*planes* of two bits, the highest first. Each input channel has an unsigned 8-bit ``scale`` for
each *group* of 64 outputs. An activation's *grade*, 0 to 4, is the planes that it reads. With
``x'``, ``score`` and ``p`` as in :mod:`fiberloom.spec.corrections`, and ``>>`` rounding down::

    passes[i]     = (level[i] == 0 or score[t, j] > level[i] * token_gain[t] >> 16)
                    and rank[t, j] < count[i]
    grade[t, j]   = the rungs i = 0, 1, 2, 3 that pass before one fails; 4 if token_whole[t]
    unread        = 8 - 2 * grade
    w[grade]      = (2 * (code >> unread) + 1 << unread) * scale, or 0 at grade 0
    sum[t, o]     = sum(p[t, j] * w[grade[t, j]][o, j] for j in channels)

``rank`` counts the better scores of the block, and the lower index wins a tie. The appended one
puts a weight in the middle of the range that its unread planes span. The products and the sum
are exact, so nothing depends on tiling. The keep rule prunes first, and VAR sees that rule alone.
A token's shift is multiplied by the sum of ``w[4]``.

In memory the fibers lie end to end in the order strip, channel, with the channels padded to
whole bands. A fiber is its strip's scales and then its four planes, each in whole beats, so a
grade is the length of one burst. Strips are whole *steps* of ``Config.graded_slots`` slots, and
the last is padded to the width of the others.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import InputError
from . import layout
from .config import GROUP as GROUP
from .config import Config, ceil_div, round_up
from .tiling import RECURRENCE, Fetch

UNIT = "graded-weights"
PLANES = 4
PLANE_BITS = 2
CODE_BITS = PLANES * PLANE_BITS
SCALE_BITS = 8
LARGEST_SCALE = (1 << SCALE_BITS) - 1
LARGEST_LEVEL = (1 << 32) - 1
LARGEST_BLOCK = 32
MAX_INPUTS = 32767
"""Of a graded matrix, so that the sum of an output's weights has 32 bits."""
RING_SCALE = 2
"""The ring of planes holds two bands of any strip, so one lands while the other is in use."""

RUNGS = np.dtype([("levels", "<u4", PLANES), ("counts", "u1", PLANES), ("padding", "u1", 12)])
"""The record that tells a job how to grade. Every way of grading is a case of it."""


@dataclass(frozen=True)
class Ladder:
    """Reads a plane for each of the four rising ``levels`` that the score is above.

    A level is a score of a token whose gain is one. Each token's gain brings the levels to its
    own step, so they are absolute. Every score passes a level of 0.
    """

    levels: tuple[int, ...]

    def __post_init__(self) -> None:
        levels = self.levels
        if len(levels) != PLANES or any(a > b for a, b in pairwise((0, *levels, LARGEST_LEVEL))):
            raise InputError(f"a ladder is four rising levels of 32 bits, not {list(levels)}")


@dataclass(frozen=True)
class Ranks:
    """Nested n:m: the best ``counts[i]`` scores of each run of ``m`` channels read plane i."""

    counts: tuple[int, ...]
    m: int

    def __post_init__(self) -> None:
        counts, m = self.counts, self.m
        if not 1 <= m <= LARGEST_BLOCK or m & (m - 1):
            raise InputError(f"grading by rank needs a block that is a power of two, not {m}")
        if len(counts) != PLANES or any(a < b for a, b in pairwise((m, *counts, 0))):
            raise InputError(f"ranks are four falling counts from {m} to 0, not {list(counts)}")


@dataclass(frozen=True)
class Fixed:
    """Every survivor reads ``bits`` of each weight."""

    bits: int

    def __post_init__(self) -> None:
        if self.bits not in range(PLANE_BITS, CODE_BITS + 1, PLANE_BITS):
            raise InputError(f"--bits {self.bits:g}: a fixed grade reads 2, 4, 6 or 8 bits")


Grading = Ladder | Ranks | Fixed


def rungs(grading: Grading) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The levels and the counts of the record for ``grading``."""
    if isinstance(grading, Ladder):
        return grading.levels, (LARGEST_BLOCK,) * PLANES
    if isinstance(grading, Ranks):
        return (0,) * PLANES, grading.counts
    counts = (LARGEST_BLOCK * (plane * PLANE_BITS < grading.bits) for plane in range(PLANES))
    return (0,) * PLANES, tuple(counts)


class Fiber(NamedTuple):
    """The parts of one channel's fiber in one strip."""

    outputs: int
    """With the padding."""
    scale_beats: int
    plane_beats: int

    def beats(self, grade: float = PLANES) -> float:
        """What a survivor of this grade reads."""
        return self.scale_beats + grade * self.plane_beats


def fiber_of(config: Config, strip_slots: int) -> Fiber:
    outputs = round_up(strip_slots, config.graded_slots) * config.pes
    scale_beats = ceil_div(outputs // GROUP * SCALE_BITS, config.bus_bits)
    return Fiber(outputs, scale_beats, outputs * PLANE_BITS // config.bus_bits)


@dataclass(frozen=True)
class GradedCost:
    """What graded weights cost the tiler, if a fetch takes ``grade`` planes on average."""

    strip_slots: int
    grade: float
    ring_scale = RING_SCALE

    def fetch(self, config: Config, slots: Any, last: bool) -> Fetch:
        fiber = fiber_of(config, self.strip_slots)
        words = fiber.outputs // (config.pes * config.rows_per_word)
        tables = config.band * layout.CHANNEL.itemsize + layout.token_stride(config)
        cycles = np.maximum(slots, RECURRENCE)
        band_beats = ceil_div(tables, config.beat_bytes)
        return Fetch(cycles, words, fiber.beats(self.grade), band_beats, fiber.beats())
