"""Predicts the cycles of an algebra job or a fused job from counts of its work.

The blocks of the unit run side by side, so a job takes as long as the slowest of them or as its
traffic, after a start that is a few trips to memory.
"""

from dataclasses import dataclass

import numpy as np

from ...spec.algebra import NARROW_ENTRY, SEGMENT, WIDE_ENTRY, Target, workspace_lanes
from ...spec.config import Config, ceil_div
from ...spec.fused import Form, row_bytes
from ...spec.memory import Memory
from ...spec.tiling import RECURRENCE

_PIPELINE_CYCLES, _TRIPS = 140, 7
"""A job's start and end: the depth of its pipelines, and the trips to memory that wait for each
other. Those are the descriptor, the leader's two arrays, an operand's two, and the last writes."""
_FIBER_CYCLES = 2
"""A walker takes a fiber every other cycle."""
_BUCKET_CYCLES = 2.5
"""For each entry of the short fiber, whose bucket is a fiber of about one entry."""
_BUCKET_ENTRIES = 0.75
_WRITE_BURST_BYTES, _TURN_CYCLES = 256, 24
"""A DRAM loses about this many cycles when a write of this size interrupts its reads."""

_Run = tuple[float, float, int, bool]
"""Like stretches of memory: their count, their mean bytes, the bytes that they are aligned to, and
whether each lies beside the one before."""


@dataclass(frozen=True, kw_only=True)
class AlgebraWork:
    """The counts may be estimates. Those of the operands are sums over the steps."""

    form: Form | None = None
    """That of a fused job. None stands for the algebra job."""
    target: Target = Target.MATCH
    scatter: bool = False
    fibers: float
    """Of the leader."""
    steps: float
    step_bytes: int = NARROW_ENTRY.itemsize
    fiber_steps: np.ndarray | None = None
    """A fair sample of the steps in each of the leader's fibers, if they differ."""
    left: float | None = None
    """Entries of the fibers that the steps name, or for dense rows, how many are fetched. In
    buckets, it is the shorter fiber of each step. None if the job has no *left*."""
    left_bytes: int = NARROW_ENTRY.itemsize
    right: float = 0
    right_bytes: float = 0
    """That all of *right* takes in memory."""
    looks_up: bool = False
    """Each fiber of *right* is one entry."""
    columns: int = 1
    """Of a dense row."""
    terms: float
    """Products, or the entries of a union."""
    limbs: int = 1
    """Of the first factor."""
    results: float
    result_bytes: int = NARROW_ENTRY.itemsize


def algebra_cycles(work: AlgebraWork, config: Config, memory: Memory) -> float:
    busy = _lane_cycles(work, config) if work.form == Form.ROWS else _merge_cycles(work)
    start = _PIPELINE_CYCLES + _TRIPS * memory.latency
    return start + max(busy, _traffic_cycles(work, config, memory))


def _merge_cycles(work: AlgebraWork) -> float:
    """The slowest of the walkers, the merger and the workspace."""
    walking = max(_FIBER_CYCLES * work.fibers, (1 if work.looks_up else _FIBER_CYCLES) * work.steps)
    if work.form == Form.BUCKETS:
        merging = _BUCKET_CYCLES * (work.left or 0)
    else:
        merging = work.right + (0 if work.left is None else max(0, work.left - work.terms))
    multiplying = work.limbs * work.terms + work.fibers
    if work.scatter:
        multiplying += work.limbs * work.results + _FIBER_CYCLES * work.fibers
    return max(walking, merging, multiplying)


def _lane_cycles(work: AlgebraWork, config: Config) -> float:
    """One half of the lanes' sums drains, a sum a cycle, while the other half adds up a fiber."""
    lanes = workspace_lanes(config)
    chunks = ceil_div(work.columns, lanes)
    if work.target != Target.MATCH:
        return work.steps * max(RECURRENCE, chunks, work.limbs)
    slots = chunks * (work.limbs if work.left is None else 2)
    steps = work.steps / work.fibers if work.fiber_steps is None else work.fiber_steps
    adding, draining = steps * max(RECURRENCE, slots) + slots, slots * max(lanes, RECURRENCE) + 4
    return work.fibers * float(np.mean(np.maximum(adding, draining)))


def _runs(work: AlgebraWork, config: Config) -> list[_Run]:
    """What a job reads."""
    segment, entry = SEGMENT.itemsize, NARROW_ENTRY.itemsize

    def fibers(count: float, entries: float, size: int, near: bool) -> list[_Run]:
        filled = min(count, entries)
        return [
            (count, 2 * segment, segment, near),
            (filled, size * entries / max(1, filled), size, near),
        ]

    runs = fibers(work.fibers, work.steps, work.step_bytes, True)
    if work.form == Form.ROWS:
        size = row_bytes(config, work.columns)
        return [*runs, (work.steps, size, size, False), (work.left or 0, size, size, True)]
    if work.left is not None:
        runs += fibers(work.steps, work.left, work.left_bytes, True)
    if work.form == Form.BUCKETS:
        return runs + fibers(work.left or 0, _BUCKET_ENTRIES * (work.left or 0), entry, False)
    in_order = work.fibers == 1 and work.left is None  # The coordinates of a fiber rise.
    if work.looks_up:
        return [*runs, (work.steps, entry, entry, in_order)]
    return runs + fibers(work.steps, work.right, entry, in_order)


def _traffic_cycles(work: AlgebraWork, config: Config, memory: Memory) -> float:
    line = max(config.beat_bytes, WIDE_ENTRY.itemsize)
    runs = _runs(work, config)
    # A run is read in whole lines, and may start anywhere in one that its alignment allows.
    read = sum(count * (size + max(0, line - aligned)) for count, size, aligned, _ in runs)
    bursts = sum(count for count, *_ in runs)
    written = work.results * work.result_bytes
    waiting = bursts * memory.latency / min(config.max_reads, memory.bursts)
    cycles = max(read / config.beat_bytes, written / config.beat_bytes, waiting)
    if memory.bytes_per_cycle is None:
        return cycles
    shared = (read + written) / memory.bytes_per_cycle
    if rows := memory.rows:
        # About half of the bursts change banks, and half of the jumps stay near the last one.
        jumps = sum(count for count, _, _, near in runs if not near)
        closed = max(0, 1 - rows.banks * rows.size / max(1, work.right_bytes))
        shared += (bursts * rows.bank_cycles + jumps * closed * rows.open_cycles) / 2
        shared = (shared + written / _WRITE_BURST_BYTES * _TURN_CYCLES) * rows.stretch
    return max(cycles, shared)
