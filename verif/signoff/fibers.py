"""Cases of one algebra job, made directly: all that its descriptor allows, not only what the
compiler asks for. Each tensor is a short stretch of one that may be as large as the format."""

from collections import defaultdict
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...host.einsum.instructions import read_back
from ...spec import algebra
from ...spec.algebra import SEGMENT, AlgebraJob, Combine, Fibers, Target, entry_type
from ...spec.config import ceil_div
from . import functional
from .case import Case, Step, expect
from .draw import Draw
from .expressions import arrays
from .rig import Rig

Fiber = list[tuple[int, int]]
"""Coordinates and values."""

_LAST_POSITION = (1 << algebra.POSITION_BITS) - 1
_LAST_COORDINATE = (1 << algebra.COORDINATE_BITS) - 1


class _Size(NamedTuple):
    leaders: int
    """The most fibers of the leader."""
    fibers: int
    """The most fibers of any other operand."""
    length: int
    carries: int
    """Bits of room for the most terms that meet at one coordinate."""


_SIZES = {
    "tiny": _Size(2, 2, 8, 9),
    "usual": _Size(6, 6, 24, 9),
    "many": _Size(5000, 4, 3, 9),
    "long": _Size(2, 2, 1100, 14),
    "longest": _Size(2, 2, 20_000, 18),
    "long leader": _Size(2, 10_000, 2, 16),
}


def fibers_case(rig: Rig, size: str, target: Target | None = None) -> Case:
    draw, config = rig.draw, rig.config
    most_leaders, most, longest, carries = _SIZES[size]
    combine = draw.choice(list(Combine))
    target = draw.choice(list(Target)) if target is None else target
    product = combine in (Combine.SCALE, Combine.INTERSECT)
    # A cell could overflow if a whole long fiber, of the leader or an operand, met in it.
    meeting = most if target == Target.MATCH else max(most, longest)
    scatter = product and meeting <= _SIZES["usual"].length and draw.chance(0.4)
    cells = algebra.workspace_cells(config)
    limb_bits = draw.randrange(3) if scatter and cells >= 32 else 0
    first_bits = second_bits = draw.among(8, 32, algebra.VALUE_BITS - carries)
    if product:
        second_bits = config.weight_bits
        room = (config.act_bits << limb_bits) - 1 if scatter else algebra.FACTOR_BITS - 1
        first_bits = min(first_bits, room, algebra.FACTOR_BITS - 1, 63 - carries - second_bits)
    limit = (cells >> limb_bits) - 1 if scatter else _LAST_COORDINATE
    if scatter and target == Target.FIBER:
        most_leaders = min(most_leaders, limit + 1)
    dense = combine == Combine.SCALE and draw.chance(0.3)
    pool = [0] if dense else coordinates(draw, draw.count(1, longest), limit)

    def tensor(bits: int) -> list[Fiber]:
        count, lengths = draw.count(1, most), (1, 1) if dense else (0, len(pool))
        return [_fiber(draw, pool, draw.count(*lengths), bits) for _ in range(count)]

    blocks: list[range] = []
    lefts, rights = tensor(first_bits), tensor(second_bits)
    numbered_by_cell = scatter and target == Target.STEP
    right, right_first = store(rig, rights, blocks, dense, far=not numbered_by_cell)
    left, left_first = (None, 0) if combine == Combine.SCALE else store(rig, lefts, blocks)
    steps = 1 if target == Target.MATCH and not scatter else len(rights)
    numbers = range(right_first, right_first + len(rights))
    leaders = [
        _fiber(draw, numbers, draw.count(0, steps), first_bits)
        for _ in range(draw.count(1, most_leaders))
    ]
    if left:
        leaders = [[(k, left_first + draw.randrange(len(lefts))) for k, _ in f] for f in leaders]
    leader, _ = store(rig, leaders, blocks, far=False)

    wanted = _reference(
        combine,
        target,
        leaders,
        dict(enumerate(lefts, left_first)),
        dict(enumerate(rights, right_first)),
    )
    count = 1 if target == Target.FIBER else len(leaders)
    wide = _needs_wide([value for *_, value in wanted]) or draw.chance(0.3)
    result = reserve_result(rig, count, len(wanted), wide=wide)
    job = AlgebraJob(
        combine=combine,
        target=target,
        leader=leader,
        left=left,
        right=right,
        result=replace(result, capacity=_at_least(draw, len(wanted), _LAST_POSITION)),
        last_coordinate=_at_least(draw, pool[-1], _LAST_COORDINATE),
        scatter=scatter,
        limb_bits=limb_bits,
    )

    def check() -> None:
        found = read_back(rig.device, result, _LAST_COORDINATE + 1)
        rows = zip(*found.coordinates.tolist(), found.values.tolist(), strict=True)
        expect(list(rows), wanted, f"the result of {combine.name} to {target.name}")

    return Case([Step(job, arrays(result))], [check], None, functional.of_algebra(job), blocks)


def reserve_result(rig: Rig, count: int, capacity: int, *, wide: bool) -> Fibers:
    rig.scattered.alignment = algebra.ALIGNMENT
    segments = rig.arena.reserve((count + 1) * SEGMENT.itemsize)
    entries = rig.arena.reserve(capacity * entry_type(wide).itemsize)
    return Fibers(segments=segments, entries=entries, count=count, capacity=capacity, wide=wide)


def coordinates(draw: Draw, count: int, limit: int) -> list[int]:
    """Up to ``count`` rising coordinates: of every magnitude, or crowded together anywhere."""
    if draw.chance(0.5):
        return sorted({draw.scale(limit) for _ in range(count)})
    span = min(limit + 1, count * draw.among(1, 2, 16))
    first = draw.scale(limit + 1 - span)
    return sorted(draw.sample(range(first, first + span), min(count, span)))


def _reference(
    combine: Combine,
    target: Target,
    leaders: list[Fiber],
    lefts: dict[int, Fiber],
    rights: dict[int, Fiber],
) -> list[tuple[int, int, int]]:
    """Fiber, coordinate and value of each non-zero, as :mod:`fiberloom.spec.algebra` has it."""
    sums: dict[tuple[int, int], int] = defaultdict(int)
    for f, fiber in enumerate(leaders):
        for k, a in fiber:
            if combine == Combine.SCALE:
                terms = [(c, a * r) for c, r in rights[k]]
            elif combine == Combine.INTERSECT:
                left = dict(lefts[a])
                terms = [(c, left.get(c, 0) * r) for c, r in rights[k]]
            else:
                terms = lefts[a] + [(c, r if combine == Combine.ADD else -r) for c, r in rights[k]]
            for c, term in terms:
                places = {Target.MATCH: (f, c), Target.STEP: (f, k), Target.FIBER: (0, f)}
                sums[places[target]] += term
    return sorted((*place, value) for place, value in sums.items() if value)


def _fiber(draw: Draw, pool: list[int] | range, length: int, bits: int) -> Fiber:
    values = draw.values(length, bits)
    if bits > 16 and draw.chance(0.25):  # Most limbs are then zero, and are skipped.
        kept = (draw.numpy.random(8 * length) < 0.3) * np.uint8(0x7F)
        values &= kept.view(np.int64) & (1 << bits - 1) - 1
    return list(zip(sorted(draw.sample(pool, length)), values.tolist(), strict=True))


def _at_least(draw: Draw, least: int, most: int) -> int:
    return least + draw.among(0, draw.scale(most - least))


def _needs_wide(values: list[int]) -> bool:
    return any(not -(1 << 31) <= value < 1 << 31 for value in values)


def store(
    rig: Rig,
    fibers: list[Fiber],
    blocks: list[range],
    dense: bool = False,
    far: bool = True,
    multiple: int = 1,
) -> tuple[Fibers, int]:
    """Gives the tensor, and the number of the first of ``fibers`` in it: 0 unless ``far``.

    That number is a multiple of the power of two ``multiple``.
    """
    draw, entries = rig.draw, [entry for fiber in fibers for entry in fiber]
    wide = _needs_wide([value for _, value in entries]) or draw.chance(0.3)
    array = np.array(entries, entry_type(wide))
    lengths = None if dense else list(map(len, fibers))
    return place_entries(rig, array, lengths, blocks, far=far, multiple=multiple)


def place_entries(
    rig: Rig,
    entries: np.ndarray,
    lengths: list[int] | None,
    blocks: list[range],
    *,
    far: bool,
    multiple: int = 1,
) -> tuple[Fibers, int]:
    """As :func:`store`, for packed entries. Without ``lengths``, each is a fiber."""
    draw, wide = rig.draw, entries.itemsize == algebra.WIDE_ENTRY.itemsize
    address, first = _stretch(rig, entries, blocks, far or lengths is not None)
    capacity = _at_least(draw, first + len(entries), _LAST_POSITION)
    segments = None
    if lengths is not None:
        edges = np.array(list(accumulate(lengths, initial=first)), SEGMENT)
        segments, first = _stretch(rig, edges, blocks, far, multiple)
    count = len(entries if lengths is None else lengths)
    count = _at_least(draw, first + count, _LAST_POSITION) if far else count
    return Fibers(
        segments=segments, entries=address, count=count, capacity=capacity, wide=wide
    ), first


def _stretch(
    rig: Rig, items: np.ndarray, blocks: list[range], far: bool, multiple: int = 1
) -> tuple[int, int]:
    """Places ``items`` as part of an array. Gives the array's address, and their first index."""
    draw, size = rig.draw, items.itemsize
    step = algebra.ALIGNMENT // size
    lead = far * draw.among(draw.randrange(step), step - 1) // multiple * multiple
    [block] = rig.scattered.reserve_rows(1, lead * size + items.nbytes, 0, algebra.ALIGNMENT)
    rig.device.write_memory(block.start + lead * size, items.tobytes())
    blocks += [block[lead * size :]] * bool(len(items))
    most = min(block.start // algebra.ALIGNMENT, (_LAST_POSITION - len(items)) // step - 1)
    skipped = far * draw.among(0, draw.scale(most), draw.randint(0, most), draw.carrying(most))
    skipped -= skipped % ceil_div(multiple, step)
    return block.start - skipped * algebra.ALIGNMENT, skipped * step + lead
