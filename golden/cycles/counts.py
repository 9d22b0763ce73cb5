"""The counters that do not depend on timing, in closed form."""

import numpy as np

from ...spec.descriptor import DESCRIPTOR_BYTES
from ...spec.tiling import SEGMENT_CHUNKS
from .shape import Shape


def count_events(shape: Shape) -> dict[str, int]:
    config, work, survivors = shape.config, shape.work, shape.survivors
    tiles, strips, slots = len(shape.tile_tokens), len(shape.strip_slots), shape.strip_slots.sum()
    totals = shape.fibers.totals(survivors, shape.tile_tokens)
    pieces = work.tokens * shape.bands

    chunks = pieces
    if shape.packed:
        begin, end = shape.segments[:-1], shape.segments[1:]
        spans = -(-end // shape.chunk_atoms) - begin // shape.chunk_atoms
        chunks = spans[end > begin].sum() + SEGMENT_CHUNKS * tiles
    front = chunks * shape.chunk_beats + pieces * shape.token_beats
    front += tiles * shape.bands * (shape.channel_beats + shape.fibers.directory_beats)
    read = strips * front + tiles * slots * sum(shape.table_beats)
    read += totals.beats + shape.fibers.rung_beats

    # A strip whose last activation is dropped ends with an entry that multiplies nothing.
    markers = strips * tiles - (0 if shape.walked else totals.closing)
    scored = survivors.channel_kept.sum() + tiles if shape.walked else pieces * config.band
    counts = {
        "macs": totals.macs,
        "bytes_read": DESCRIPTOR_BYTES + round(read) * config.beat_bytes,
        "bytes_written": _written_beats(shape) * config.beat_bytes,
        "lane_rows": totals.rows,
        "drained_rows": work.tokens * slots,
        "scored": strips * scored,
        "survivors": totals.survivors + markers,
        "decoded": strips * shape.segments[-1] * shape.packed,
    }
    if not shape.linear:
        written = work.tokens * shape.token_beats * config.beat_bytes
        counts |= {"bytes_written": written, "drained_rows": 0, "survivors": counts["scored"]}
    return {name: round(count) for name, count in counts.items()}


def _written_beats(shape: Shape) -> int:
    """The beats of Y. Their count for a token repeats after as many tokens as a beat has bytes."""
    tokens, period = shape.work.tokens, shape.config.beat_bytes
    strips = np.arange(len(shape.strip_slots))
    return sum(
        len(range(token, tokens, period)) * int(shape.y_run(token, strips)[1].sum())
        for token in range(min(tokens, period))
    )
