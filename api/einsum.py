"""Runs a sparse tensor expression on the RTL and checks it against the golden model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from ..base.errors import InputError
from ..base.files import StrPath
from ..base.outputs import check_outputs
from ..golden import einsum as golden
from ..golden.formats.entries import Entries, as_array
from ..host.einsum.conform import Problem, conform, to_result
from ..host.einsum.digits import PRECISIONS, Rounding, fits
from ..host.einsum.evaluation import Evaluation, Runner
from ..host.einsum.space import Source
from ..host.einsum.stages import Hardware
from ..host.einsum.steps import PlanStep
from ..host.files.dense import check_real
from ..host.files.sparse import (
    MAX_DENSE_RESULT,
    Operand,
    check_result_path,
    read_operand,
    write_result,
)
from ..spec.description import runs_kind
from ..spec.expression import Expression, from_sublists, parse_expression
from ..spec.fused import FUSED
from ..spec.memory import MEMORIES, REFERENCE, check_bus, peak_share
from ..verif.devices import choose_simulator
from ..verif.sim.conditions import REFERENCE_LATENCY, Conditions
from .build import Build
from .running import simulated_driver, with_advice

__all__ = ["Contraction", "OperandReport", "PlanStep", "einsum"]

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class OperandReport:
    name: str
    shape: tuple[int, ...]
    nonzeros: int
    exact: bool
    """Its values are whole numbers."""
    scale: float
    """The step to which its largest value was first rounded. Smaller ones may have finer steps."""
    quantisation_error: float
    """The Frobenius norm of what rounding changed, over that of the operand."""
    vanished: int
    """Non-zeros that were rounded to zero."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Contraction:
    """Every count was read back from the simulated design, as was ``y`` or each of its parts."""

    match: bool
    mismatch: str | None
    """The first difference from the golden model, and how to look into it."""
    simulator: str
    build: Build
    expression: str
    operands: tuple[OperandReport, ...]
    shape: tuple[int, ...]
    nonzeros: int
    plan: tuple[PlanStep, ...]
    """The steps in their order, the host's among them."""
    host_steps: int
    jobs: int
    tiles: int
    """Chains of jobs. The counts are their sums."""
    memory: str
    latency: int | None
    """Of the reference memory."""
    stall: float
    seed: int
    cycles: int
    estimated_cycles: int
    """What the planner expected. It alone comes from the cycle model."""
    macs: int
    bytes_read: int
    bytes_written: int
    peak_share: float | None
    """With ``ddr3``: the bytes read and written, over ``8 × cycles``."""
    y: np.ndarray | scipy.sparse.coo_array = field(repr=False)
    """int64 if every operand is exact and the result fits, else float64. It is sparse if it has
    two axes or more and an operand is sparse or a file, and always if it is too large to be dense.
    """

    def as_dict(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if item.name != "y"}


def einsum(
    expression: Any,
    *operands: Any,
    build: Build | None = None,
    float_bits: int = 16,
    sim: str = "auto",
    memory: str = "reference",
    latency: int = REFERENCE_LATENCY,
    stall: float = 0.0,
    seed: int = 0,
    out: StrPath | None = None,
    waves: StrPath | None = None,
) -> Contraction:
    """Computes ``expression`` on the RTL and checks it: ``einsum("ij,j->i", a, x).y``.

    An operand is a numpy array, a scipy.sparse array or matrix, or a file. Whole numbers are exact.
    Others keep about the precision of a float of ``float_bits``: 8, 16, 32 or 64. As in numpy,
    each operand may instead be followed by a list that numbers its axes.
    A wrong result comes back with ``match`` false, and is not written to ``out``.
    """
    if not isinstance(expression, str):
        expression, listed = from_sublists([expression, *operands])
        operands = tuple(listed)
    parsed = parse_expression(expression)
    vcd = None if waves is None else Path(waves)
    conditions = Conditions(memory=memory, latency=latency, stall=stall, seed=seed, waves=vcd)
    memory = conditions.memory
    check_bus(memory, (build or Build()).config)
    check_outputs([out, waves], [*operands, *(build.files if build else ())])
    names = [str(o) if _is_file(o) else f"operand {i + 1}" for i, o in enumerate(operands)]
    problem = conform(parsed, list(map(_load, operands, names)), names)
    if out is not None:
        check_result_path(out, problem.shape)
    build = _wide_enough((build or Build()).with_units("algebra"), problem, float_bits)
    timing = replace(REFERENCE, latency=latency) if memory == "reference" else MEMORIES[memory]
    mismatches: list[str] = []

    def check(chain: Expression, integers: Sequence[Entries], found: Entries) -> None:
        if difference := _first_difference(found, golden.einsum(chain, integers)):
            mismatches.append(f"in {chain}, {difference}")

    hardware = Hardware(build.config, timing, runs_kind(build.verilog_path, FUSED))
    if not hardware.fuses:
        log.warning("this build is older than the fused job; generate it again to run faster")
    evaluation = Evaluation(problem, hardware, float_bits, check)
    runner = Runner(evaluation.work())
    simulator = choose_simulator(sim, verilog_only=build.verilog_path is not None, memory=memory)
    with simulated_driver(build, simulator, conditions) as driver:
        found = runner.run(driver)
    has_floats = any(tensor.values.dtype.kind == "f" for tensor in problem.given)
    result, counters = to_result(found, bool(mismatches) or has_floats), runner.counters

    if out is not None and not mismatches:
        write_result(out, result)
    sparse = len(result.shape) > 1 and any(
        _is_file(o) or scipy.sparse.issparse(o) for o in operands
    )
    roundings = [evaluation.roundings.get(source, Rounding()) for source in problem.operands]
    plan = evaluation.record.steps
    return Contraction(
        match=not mismatches,
        mismatch=with_advice(mismatches[0], conditions) if mismatches else None,
        simulator=simulator,
        build=build,
        expression=str(parsed),
        operands=tuple(map(_report, problem.operands, problem.given, roundings)),
        shape=result.shape,
        nonzeros=len(result.values),
        plan=plan,
        host_steps=sum(step.where == "host" for step in plan),
        jobs=runner.jobs,
        tiles=runner.tiles,
        memory=memory,
        latency=latency if memory == "reference" else None,
        stall=stall,
        seed=seed,
        cycles=counters.cycles,
        estimated_cycles=sum(step.estimated_cycles for step in plan),
        macs=counters.macs,
        bytes_read=counters.bytes_read,
        bytes_written=counters.bytes_written,
        peak_share=peak_share(memory, counters.bytes_moved, counters.cycles),
        y=result.to_scipy()
        if sparse or prod(result.shape) > MAX_DENSE_RESULT
        else result.to_numpy(),
    )


def _is_file(operand: Any) -> bool:
    return isinstance(operand, str | PathLike)


def _load(operand: Any, name: str) -> Operand:
    if _is_file(operand):
        return read_operand(operand)
    if scipy.sparse.issparse(operand) or isinstance(operand, Entries):
        return Operand(Entries.of(operand))
    check_real(array := as_array(operand, name), name)
    return Operand(Entries.of(array))


def _wide_enough(build: Build, problem: Problem, float_bits: int) -> Build:
    """A 16-bit build, if some operand needs one. A generated design stays as it is."""
    if float_bits not in PRECISIONS:
        raise InputError(f"--float-bits {float_bits}: choose from {str(list(PRECISIONS))[1:-1]}")
    for source in problem.operands:
        if build.verilog_path or fits(source, build.config.weight_bits):
            continue
        if build.config.weight_bits < (16 if source.whole else min(16, float_bits)):
            log.info("widening to --act-bits 16 --weight-bits 16, which %s needs", source.name)
            return replace(build, config=replace(build.config, act_bits=16, weight_bits=16))
    return build


def _report(source: Source, given: Entries, rounding: Rounding) -> OperandReport:
    if rounding.vanished:
        log.warning(
            "%s: %s of %s non-zeros vanish beside the far larger values of their rows; "
            "--float-bits 32 keeps them",
            source.name,
            f"{rounding.vanished:,}",
            f"{len(source):,}",
        )
    return OperandReport(
        name=source.name,
        shape=given.shape,
        nonzeros=len(given.values),
        exact=source.whole,
        scale=rounding.step,
        quantisation_error=rounding.error,
        vanished=rounding.vanished,
    )


def _first_difference(found: Entries, expected: Entries) -> str | None:
    if np.array_equal(found.values, expected.values) and np.array_equal(
        found.coordinates, expected.coordinates
    ):
        return None
    coordinates = np.hstack([found.coordinates, expected.coordinates])
    wrong = Entries.collect(found.shape, coordinates, np.append(found.values, -expected.values))
    place = wrong.coordinates[:, :1]
    got, wanted = (e.values[(e.coordinates == place).all(axis=0)].sum() for e in (found, expected))
    return (
        f"at {tuple(place[:, 0].tolist())} the engine gave {got} and the golden model {wanted}; "
        f"{len(wrong.values):,} entries differ"
    )
