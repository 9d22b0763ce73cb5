"""Long results behind a memory that takes no writes, so that every queue on their way fills."""

from ...spec.algebra import AlgebraJob, Combine, Target
from ...spec.fused import Form, FusedJob
from ...spec.registers import Fault
from .case import Case
from .faults import aborted_or_exact, bench_of
from .fibers import fibers_case
from .functional import cross
from .fused import draw_shape, fused_case
from .layers import compress_case, layer_case
from .rig import PATIENCE, Rig
from .stimulus import draw_layer
from .vectors import vector_case

_STILL = 300
"""Cycles with no multiply and no beat that count as a standstill."""
_HOLDS = 4


def run_backed_up(rig: Rig, case: Case) -> None:
    """Holds the writes until all stands still, lets some through, and holds them again."""
    rig.load(case)
    if rig.draw.chance(0.5):
        _abort_backed_up(rig)
    bench, standstills = bench_of(rig), []
    rig.start()
    for _ in range(_HOLDS):
        bench.hold_writes()
        standstills.append(_standstill(rig))
        bench.hold_writes(False)
        bench.wait(rig.draw.scale(_STILL))
    rig.check_exact(ending := rig.finish())
    if len(case.steps) == 1 and (first := standstills[0]):
        # A sum or a compress job multiplies nothing, and its source is the memory.
        macs, bytes_read = ending.counters["macs"], ending.counters["bytes_read"]
        if first[0] < macs if macs else first[1] < bytes_read:
            case.hits.append(cross("backed up", _kind(case)))


def _abort_backed_up(rig: Rig) -> None:
    """Whatever the abort leaves in a queue would spoil the run that follows."""
    bench = bench_of(rig)
    with rig.undoing():
        rig.start()
        bench.hold_writes()
        stands = _standstill(rig)
        rig.controller.abort()
        bench.hold_writes(False)
        if aborted_or_exact(rig).fault == Fault.ABORTED and stands:
            rig.case.hits.append(cross("backed up", "aborted"))


def _standstill(rig: Rig) -> list[int] | None:
    """The chain's progress once it has stopped; None if it ends or keeps going."""
    progress = None
    for _ in range(PATIENCE // _STILL):
        if rig.device.wait(_STILL):
            break
        before, progress = progress, rig.controller.progress()
        if progress == before:
            return progress
    return None


def long_result(rig: Rig) -> Case:
    config, draw = rig.config, rig.draw
    if config.has_transformer and draw.chance(0.5):
        return vector_case(rig, "many")
    if config.has_algebra and draw.chance(0.8):
        if draw.chance(0.45):
            return fibers_case(rig, "long", Target.MATCH)
        shape = draw_shape(draw)
        return fused_case(rig, draw.among("many", "long" if shape.spreads else "many"), shape)
    if config.has_codec and draw.chance(0.4):
        return compress_case(rig, "many")
    return layer_case(rig, draw_layer(draw, config, "many"))


def _kind(case: Case) -> str:
    [step] = case.steps
    if isinstance(job := step.job, FusedJob):
        rows = "spread rows" if job.target == Target.MATCH else "dot products"
        return rows if job.form == Form.ROWS else "fused fibers"
    if not isinstance(job, AlgebraJob):
        return step.operation
    if job.combine in (Combine.ADD, Combine.SUBTRACT):
        return "sum"
    return "scattered product" if job.scatter else "ordered product"
