"""Cases of one fused job, made directly: all that its descriptor allows."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...golden.formats.entries import Entries
from ...golden.formats.fused import Steps, bucket, pack_rows, pack_steps
from ...golden.fused import fused
from ...host.einsum.instructions import read_back
from ...spec import algebra
from ...spec import fused as spec
from ...spec.algebra import ALIGNMENT, Fibers, Target
from ...spec.config import Config, ceil_div
from ...spec.fused import DenseResult, Form, FusedJob, Rows
from . import functional
from .case import Case, Step, expect
from .draw import Draw
from .expressions import arrays
from .fibers import coordinates, place_entries, reserve_result, store
from .rig import Rig

_WIDTH = 1 << algebra.COORDINATE_BITS


class _Size(NamedTuple):
    """The most of each."""

    leaders: int
    steps: int
    fibers: int
    length: int


_SIZES = {
    "tiny": [_Size(2, 2, 2, 8)],
    "usual": [_Size(6, 6, 6, 40)],
    "many": [_Size(1000, 3, 6, 12), _Size(40, 60, 60, 12)],
    "long": [_Size(3, 3, 3, 1024), _Size(2, 600, 600, 20), _Size(400, 2, 4, 20)],
}


class Shape(NamedTuple):
    """The choices that make one sort of fused job."""

    form: Form
    target: Target
    has_left: bool
    listed: bool

    @property
    def spreads(self) -> bool:
        return self.form == Form.ROWS and self.target == Target.MATCH


def draw_shape(draw: Draw) -> Shape:
    form = draw.among(*Form, Form.ROWS)
    skips = form == Form.BUCKETS
    target = draw.among(*Target, Target.MATCH)
    return Shape(form, target, skips or draw.chance(0.65), skips or draw.chance(0.5))


def fused_case(rig: Rig, size: str, shape: Shape | None = None) -> Case:
    draw, config = rig.draw, rig.config
    shape, most = shape or draw_shape(draw), draw.choice(_SIZES[size])
    limbs = draw.count(1, spec.most_limbs(config)) if shape.spreads and not shape.has_left else 1
    parts = 2 if shape.has_left else limbs
    factor_bits, left_bits, first_bits = _widths(draw, config, shape, limbs)

    # A cell holds the sum of ``max_inputs`` products, and each limb of the first factor has one.
    limb_bits = (ceil_div(first_bits + 1, config.act_bits) - 1).bit_length()
    places = algebra.workspace_cells(config) >> limb_bits
    terms = most.steps * (1 if shape.target == Target.MATCH else most.length)
    fits = terms <= config.max_inputs and places >= max(most.leaders, most.fibers)
    scatter = fits and not shape.spreads and draw.chance(0.5)
    limit = places - 1 if scatter else _WIDTH - 1

    length = min(most.length, spec.most_columns(config, parts)) if shape.spreads else most.length
    length = draw.count(1, length)
    pool = list(range(length)) if shape.form == Form.ROWS else coordinates(draw, length, limit)
    right = _operand(draw, draw.count(1, most.fibers), pool, config.weight_bits)
    leaders = draw.count(1, most.leaders)
    lefts = draw.count(1, most.fibers) if shape.listed else leaders
    left = _operand(draw, lefts, pool, left_bits) if shape.has_left else None
    in_order = shape.target == Target.MATCH and not (scatter or shape.spreads)
    longest = 1 if in_order else min(most.steps, config.max_inputs)
    counts = [draw.count(0, longest) for _ in range(leaders)]
    steps = _steps(draw, shape, counts, lefts, right.shape[0], factor_bits, limit, scatter)

    blocks: list[range] = []
    stored_right, names = _store(rig, right, shape.form, blocks, far=shape.listed)
    named, stored_left = replace(steps, right=names[steps.right]), None
    if left:
        form = Form.ROWS if shape.form == Form.ROWS else Form.FIBERS
        stored_left, names = _store(rig, left, form, blocks, far=shape.listed)
        named = replace(named, left=names[steps.left])
    wanted = fused(steps, left, right, shape.target)
    result, writes = _reserve(rig, wanted, dense=shape.spreads and draw.chance(0.6))
    job = FusedJob(
        form=shape.form,
        target=shape.target,
        leader=_store_steps(rig, named, shape.listed, blocks),
        listed=shape.listed,
        left=stored_left,
        right=stored_right,
        result=result,
        last_coordinate=pool[-1],
        scatter=scatter,
        limb_bits=limb_bits * scatter,
        limbs=limbs,
    )

    def check() -> None:
        if isinstance(result, DenseResult):
            values = rig.array(writes[0], np.dtype("<i8" if result.wide else "<i4"))
            found = Entries.of(values.reshape(wanted.shape))
        else:
            found = read_back(rig.device, result, _WIDTH)
        expect(_listed(found), _listed(wanted), f"the result of {shape}")

    macs = len(steps.fiber) * length * (parts + shape.has_left) if shape.spreads else None
    return Case([Step(job, writes)], [check], macs, functional.of_fused(job), blocks)


def _widths(draw: Draw, config: Config, shape: Shape, limbs: int) -> tuple[int, int, int]:
    """The bits of a step's factor, of a value of *left*, and of the factor that takes limbs."""
    weight = config.weight_bits
    if shape.spreads:  # Signed digits fall short of the largest numbers of their joint width.
        return config.act_bits * limbs - (limbs > 1), weight, 0
    if shape.form == Form.ROWS:
        return weight, weight, 2 * weight + spec.MAX_COLUMNS.bit_length() - 1
    if not shape.has_left:
        factor = draw.among(8, 32)
        return factor, 0, factor
    # Sums of 2 ** 14 terms must stay within 64 bits.
    factor, left = draw.among((2, 8), (8, 8), (spec.SCALE_BITS, 16), (2, spec.LEFT_BITS))
    return factor, left, factor + left


def _operand(draw: Draw, count: int, pool: list[int], bits: int) -> Entries:
    shares = np.array([draw.among(0, 1, 1, draw.random(), draw.random()) for _ in range(count)])
    kept = draw.numpy.random((count, len(pool))) < shares[:, None]
    entries = Entries.of(draw.values(kept.shape, bits) * kept)
    fiber, place = entries.coordinates
    return Entries((count, pool[-1] + 1), np.stack([fiber, np.array(pool)[place]]), entries.values)


def _steps(
    draw: Draw,
    shape: Shape,
    counts: list[int],
    lefts: int,
    rights: int,
    bits: int,
    limit: int,
    any_order: bool,
) -> Steps:
    """A fiber for each of ``counts``. Listed steps often repeat a coordinate or a left fiber."""
    rng = draw.numpy
    if not shape.listed:
        counts = [min(count, rights) for count in counts]
    fiber = np.repeat(np.arange(len(counts)), counts)
    if shape.listed:
        coordinate = rng.choice(coordinates(draw, max(counts) + 1, limit), len(fiber))
        coordinate = coordinate if any_order else coordinate[np.lexsort((coordinate, fiber))]
        left = np.repeat(rng.integers(0, lefts, len(fiber)), draw.among(1, 2, 5))[: len(fiber)]
        right = rng.integers(0, rights, len(fiber))
    else:
        chosen = [np.sort(rng.choice(rights, count, replace=False)) for count in counts]
        coordinate, left = (right := np.concatenate(chosen)), fiber
    value = draw.values(len(fiber), bits)
    return Steps(
        fibers=len(counts), fiber=fiber, coordinate=coordinate, left=left, right=right, value=value
    )


def _fibers(count: int, fiber: np.ndarray, *columns: np.ndarray) -> list[list[tuple[int, int]]]:
    entries = list(zip(*(column.tolist() for column in columns), strict=True))
    return [entries[a:b] for a, b in pairwise(np.searchsorted(fiber, np.arange(count + 1)))]


def _store(
    rig: Rig, matrix: Entries, form: Form, blocks: list[range], *, far: bool
) -> tuple[Fibers | Rows, np.ndarray]:
    """Gives the operand, and the number by which a step names each of its fibers."""
    numbers = np.arange(matrix.shape[0])
    if form == Form.ROWS:
        data = pack_rows(rig.config, matrix.to_numpy())
        [block] = rig.scattered.reserve_rows(1, len(data), 0, ALIGNMENT)
        rig.device.write_memory(block.start, data)
        # Sixteen rows are a whole number of aligned blocks.
        pitch = len(data) // len(numbers)
        first = far * 16 * rig.draw.scale(min(block.start, (1 << 32) - len(data)) // (16 * pitch))
        return Rows(
            address=block.start - first * pitch, count=first + len(numbers)
        ), first + numbers
    multiple = 1
    if form == Form.BUCKETS:  # A number must still end in just the ones of its mask.
        matrix, numbers = bucket(matrix)
        multiple = int(((numbers + 1) ^ numbers).max()) + 1
    fibers = _fibers(matrix.shape[0], *matrix.coordinates, matrix.values)
    stored, first = store(rig, fibers, blocks, far=far, multiple=multiple)
    return stored, first + numbers


def _store_steps(rig: Rig, steps: Steps, listed: bool, blocks: list[range]) -> Fibers:
    fibers = _fibers(steps.fibers, steps.fiber, steps.right, steps.value)
    if not listed:
        return store(rig, fibers, blocks, far=False)[0]
    entries = np.frombuffer(pack_steps(steps)[1], spec.STEP_ENTRY)
    return place_entries(rig, entries, list(map(len, fibers)), blocks, far=False)[0]


def _reserve(rig: Rig, wanted: Entries, *, dense: bool) -> tuple[Fibers | DenseResult, list[range]]:
    """Room for exactly the result, and its addresses."""
    wide = bool(np.any(wanted.values != wanted.values.astype(np.int32))) or rig.draw.chance(0.3)
    if not dense:
        result = reserve_result(rig, wanted.shape[0], len(wanted.values), wide=wide)
        return result, arrays(result)
    values = wanted.shape[0] * wanted.shape[1]
    blocks = rig.scattered.reserve_rows(1, values * (8 if wide else 4), 0, ALIGNMENT)
    return DenseResult(address=blocks[0].start, capacity=values, wide=wide), blocks


def _listed(entries: Entries) -> list[tuple[int, ...]]:
    return list(zip(*entries.coordinates.tolist(), entries.values.tolist(), strict=True))
