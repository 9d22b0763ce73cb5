"""The vectors of the fused job: each form of its operands, and each target."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ...golden.formats.entries import Entries
from ...golden.formats.fused import Steps, bucket, pack_rows, pack_steps
from ...golden.fused import fused
from ...golden.select import prune
from ...host.program import Locate, Program
from ...spec.algebra import NARROW_ENTRY, SEGMENT, WIDE_ENTRY, Fibers, Target
from ...spec.config import Config
from ...spec.fused import DenseResult, Form, FusedJob, Rows, most_columns
from ...spec.keep import TopN
from .linear_vectors import real_operands
from .vector import Result, Vector, fiber_results


def fused_vectors(config: Config) -> Iterator[Vector]:
    if not config.has_algebra:
        return
    w = real_operands(config, 1, 24, 24)[1].astype(np.int64)
    sample = prune(w[:4, :8] >> config.weight_bits - 8, TopN(3, 8))
    sample[2] = 0  # An empty fiber.
    columns = min(21, most_columns(config, 2))
    a, b = w[4:8, :columns], w[8:16, :columns]
    thin_a, thin_b = prune(w[4:8], TopN(2, 8)), prune(w[8:16], TopN(5, 8))

    steps = Steps.of(Entries.of(sample))
    crossed = replace(steps, left=steps.coordinate % len(a))
    graph = np.triu(thin_b[:, :8] != 0, 1).astype(np.int64)
    graph += graph.T
    edges = Steps.of(Entries.of(graph))
    # Steps of one fiber and one coordinate add up to a single entry.
    edges = replace(edges, fibers=1, fiber=0 * edges.fiber, coordinate=0 * edges.fiber + 7)
    jobs = {
        "spmm": (Form.ROWS, Target.MATCH, sample, None, b),
        "spmm_limbs": (Form.ROWS, Target.MATCH, sample * 101 << config.act_bits - 8, None, b),
        "mttkrp": (Form.ROWS, Target.MATCH, crossed, a, b),
        "sddmm": (Form.ROWS, Target.STEP, sample, a, b),
        "sparse_sddmm": (Form.FIBERS, Target.STEP, sample, thin_a, thin_b),
        "sparse_sums": (Form.FIBERS, Target.FIBER, crossed, thin_a, thin_b),
        "triangles": (Form.BUCKETS, Target.STEP, edges, graph, graph),
    }
    for name, job in jobs.items():
        yield fused_vector(config, f"fused_{name}", *job, limbs=1 + name.endswith("limbs"))


def fused_vector(
    config: Config,
    name: str,
    form: Form,
    target: Target,
    leader: Steps | np.ndarray,
    left: np.ndarray | None,
    right: np.ndarray,
    limbs: int = 1,
) -> Vector:
    """One job on these matrices, with a wide result. That is dense if it may be."""
    program, listed = Program(config), isinstance(leader, Steps)
    steps = leader if isinstance(leader, Steps) else Steps.of(Entries.of(leader))
    stored = Entries.of(right)
    wanted = fused(steps, None if left is None else Entries.of(left), stored, target)
    if form == Form.BUCKETS:
        stored, names = bucket(stored)
        steps = replace(steps, right=names[steps.right])
    store = _add_rows if form == Form.ROWS else _add_fibers
    right_at, left_at = store(program, stored), None
    if left is not None:
        left_at = store(program, Entries.of(left))
    if listed:
        leader_at = _add_level(program, *pack_steps(steps), wide=True)
    else:
        leader_at = _add_fibers(program, Entries.of(leader))
    add_result = _add_dense if (form, target) == (Form.ROWS, Target.MATCH) else _add_compressed
    result_at, results = add_result(program, wanted)
    program.add(
        lambda at: FusedJob(
            form=form,
            target=target,
            leader=leader_at(at),
            listed=listed,
            left=left_at and left_at(at),
            right=right_at(at),
            result=result_at(at),
            last_coordinate=right.shape[1] - 1,
            limbs=limbs,
        )
    )
    return Vector(name, program, results)


def _add_rows(program: Program, matrix: Entries) -> Callable[[Locate], Rows]:
    rows = program.constant("rows", pack_rows(program.config, matrix.to_numpy()))
    return lambda at: Rows(address=at(rows), count=matrix.shape[0])


def _add_fibers(program: Program, matrix: Entries) -> Callable[[Locate], Fibers]:
    fiber, coordinate = matrix.coordinates
    segments = np.searchsorted(fiber, np.arange(matrix.shape[0] + 1)).astype(SEGMENT)
    entries = np.rec.fromarrays([coordinate, matrix.values], dtype=NARROW_ENTRY)
    return _add_level(program, segments.tobytes(), entries.tobytes(), wide=False)


def _add_level(
    program: Program, segments: bytes, entries: bytes, *, wide: bool
) -> Callable[[Locate], Fibers]:
    edges, items = program.constant("segments", segments), program.constant("entries", entries)
    ends = np.frombuffer(segments, SEGMENT)[1:]
    return lambda at: Fibers(
        segments=at(edges), entries=at(items), count=len(ends), capacity=int(ends[-1]), wide=wide
    )


def _add_dense(
    program: Program, wanted: Entries
) -> tuple[Callable[[Locate], DenseResult], list[Result]]:
    array = wanted.to_numpy().astype("<i8")
    values = program.variable("values", array.nbytes)
    results = [Result("values", array, ["fiber", "column"], values, array.strides)]
    return lambda at: DenseResult(address=at(values), capacity=array.size, wide=True), results


def _add_compressed(
    program: Program, wanted: Entries
) -> tuple[Callable[[Locate], Fibers], list[Result]]:
    count, capacity = wanted.shape[0], len(wanted.values)
    segments = program.variable("segments", (count + 1) * SEGMENT.itemsize)
    entries = program.variable("entries", capacity * WIDE_ENTRY.itemsize)

    def locate(at: Locate) -> Fibers:
        places = {"segments": at(segments), "entries": at(entries)}
        return Fibers(**places, count=count, capacity=capacity, wide=True)

    return locate, fiber_results(wanted, segments, entries, wide=True)
