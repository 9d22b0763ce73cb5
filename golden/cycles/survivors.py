"""Which activations a job keeps: as the caller says, or as its rule lets one expect."""

import numpy as np

from ...base.errors import InputError
from ...spec.config import ceil_div, round_up
from ...spec.keep import TopN
from ...spec.tiling import Workload


class Survivors:
    """Counts for each kind of tile and each band. Tiles of one kind are alike."""

    kinds: np.ndarray
    """``[tiles]``: the row of the two arrays below."""
    kept: np.ndarray
    """``[kinds, bands]``: survivors."""
    fibers: np.ndarray
    """``[kinds, bands]``: channels that any token of the tile keeps."""
    closing: np.ndarray
    """``[kinds]``: how likely it is that a strip's last activation survives."""
    channel_kept: np.ndarray
    """``[padded channels]``: the survivors of all tokens."""
    channel_fibers: np.ndarray
    """``[padded channels]``: the tiles in which any token keeps it."""

    def mask(self, tile: int, band: int) -> np.ndarray:
        """Bool ``[tokens of the tile, channels of the band]``."""
        raise NotImplementedError

    def by_tile(self, counts: np.ndarray) -> np.ndarray:
        return counts.reshape(len(counts), -1).sum(axis=1)[self.kinds]


class Known(Survivors):
    def __init__(self, kept: np.ndarray, work: Workload, tile_tokens: int, band: int) -> None:
        if kept.shape != (work.tokens, work.inputs):
            raise InputError(f"kept must be {(work.tokens, work.inputs)}, not {kept.shape}")
        padded = np.pad(kept != 0, ((0, 0), (0, -work.inputs % band)))
        self._masks, self._size = padded.reshape(work.tokens, -1, band), tile_tokens
        starts = np.arange(0, work.tokens, tile_tokens)
        self.kinds = np.arange(len(starts))
        self.kept = np.add.reduceat(self._masks.sum(axis=2), starts)
        wanted = np.logical_or.reduceat(self._masks, starts)
        self.fibers = wanted.sum(axis=2)
        self.channel_kept, self.channel_fibers = padded.sum(axis=0), wanted.sum(axis=0).ravel()
        self.closing = padded[np.append(starts[1:], work.tokens) - 1, -1]

    def mask(self, tile: int, band: int) -> np.ndarray:
        return self._masks[tile * self._size : (tile + 1) * self._size, band]


class Expected(Survivors):
    """The survivors to expect if no activation is zero, and tokens choose channels at random.

    With no ``rule``, the first token may keep a share of its own, ``first``. The others then keep
    what makes the mean ``work.density``.
    """

    def __init__(
        self, rule: TopN | None, work: Workload, tile_tokens: int, band: int, first: float | None
    ) -> None:
        share = rule.n / rule.m if rule else work.density
        if first is not None:
            share = min(1, max(0, (share * work.tokens - first) / max(1, work.tokens - 1)))
        real = np.arange(round_up(work.inputs, band)) < work.inputs
        chance = share * real
        if rule and (short := work.inputs % rule.m):
            chance[work.inputs - short : work.inputs] = min(1, rule.n / short)
        opening = chance if first is None else first * real
        self._rule, self._real = rule, real.reshape(-1, band)
        self._opening = None if first is None else opening.reshape(-1, band).sum(axis=1)

        # The kinds are a tile in the middle, the last and the first.
        self._sizes = np.array([tile_tokens, (work.tokens - 1) % tile_tokens + 1, tile_tokens])
        self.kinds = np.zeros(ceil_div(work.tokens, tile_tokens), int)
        self.kinds[-1], self.kinds[0] = 1, 2
        leading, others = np.array([chance, chance, opening]), self._sizes[:, None] - 1
        kept, wanted = leading + others * chance, 1 - (1 - leading) * (1 - chance) ** others
        self.kept, self.fibers = (each.reshape(3, -1, band).sum(axis=2) for each in (kept, wanted))
        tiles = np.bincount(self.kinds)
        self.channel_kept, self.channel_fibers = tiles @ kept, tiles @ wanted
        self.closing = np.where(self._sizes == 1, leading[:, -1], chance[-1])
        self._random, self._owed = np.random.default_rng(0), 0.5

    def mask(self, tile: int, band: int) -> np.ndarray:
        kind, real = self.kinds[tile], self._real[band]
        tokens, kept = int(self._sizes[kind]), float(self.kept[kind, band])
        if tile or self._opening is None:
            return self._draw(tokens, kept, real)
        first = self._opening[band]
        return np.vstack([self._draw(1, first, real), self._draw(tokens - 1, kept - first, real)])

    def _draw(self, tokens: int, kept: float, real: np.ndarray) -> np.ndarray:
        draws = self._random.random((tokens, len(real))) - real
        if self._rule:
            count, blocks = self._rule.n, draws.reshape(-1, self._rule.m)
        else:
            count, self._owed = divmod(self._owed + kept, 1)
            blocks = draws.reshape(1, draws.size)
        return (blocks.argsort().argsort() < count).reshape(draws.shape) & real
