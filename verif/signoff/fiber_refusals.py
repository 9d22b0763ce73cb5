"""Algebra jobs that the engine must refuse. Each function places its case, and gives its ending."""

from dataclasses import replace

import numpy as np

from ...spec import algebra
from ...spec.algebra import OPERANDS, SEGMENT, AlgebraJob, Combine, Fibers, Target, entry_type
from ...spec.registers import Fault
from .case import Case, Step
from .draw import Draw
from .expressions import arrays, expression_case
from .fibers import fibers_case, reserve_result, store
from .refusals import refused
from .rig import Ending, Rig

_WORD = 1 << 32


def _job(step: Step) -> AlgebraJob:
    assert isinstance(step.job, AlgebraJob)
    return step.job


def overfull_result(rig: Rig) -> Ending:
    """Leaves room for fewer entries than the rehearsal wrote."""
    while True:
        rig.clear()
        rig.load(case := expression_case(rig, "usual"))
        rig.run_exactly()
        step = case.steps[-1]
        job = _job(step)
        if entries := int(rig.array(arrays(job.result)[1], SEGMENT)[-1]):
            break
    result = replace(job.result, capacity=rig.draw.count(0, entries - 1))
    step.job, step.writes = replace(job, result=result), arrays(result)
    ending = refused(rig, case, Fault.OVERFULL, None, "overfull: algebra")
    rig.check_own_addresses(ending.accesses)
    return ending


def overfull_workspace(rig: Rig) -> Ending:
    """Scatters one product whose coordinate, or whose factor, has one bit too high for a cell."""
    draw, config, cells = rig.draw, rig.config, algebra.workspace_cells(rig.config)
    limb_bits = draw.randrange(3) if cells >= 32 else 0
    limbs = range(1 << limb_bits, algebra.FACTOR_BITS // config.act_bits)
    coordinate, factor = draw.power_of_two(cells >> limb_bits, _WORD // 2), 1
    if limbs and draw.chance(0.3):
        coordinate, factor = 0, 1 << config.act_bits * draw.choice(limbs)
    right, number = store(rig, [[(coordinate, 1)]], [])
    job = AlgebraJob(
        combine=Combine.SCALE,
        target=Target.MATCH,
        leader=store(rig, [[(number, factor)]], [], far=False)[0],
        left=None,
        right=right,
        result=reserve_result(rig, 1, 1, wide=True),
        last_coordinate=_WORD - 1,
        scatter=True,
        limb_bits=limb_bits,
    )
    case = Case([Step(job, arrays(job.result))], [], None)
    return refused(rig, case, Fault.OVERFULL, None, "overfull: workspace")


def invalid_fibers(rig: Rig, size: str = "usual") -> Ending:
    """Damages one word that the job will use. The fault must name it."""
    draw = rig.draw
    # Only a long leader has far positions, since it always starts at its first fiber.
    name = "leader" if size == "many" and draw.chance(0.6) else draw.choice(OPERANDS)
    while True:
        rig.clear()
        case = fibers_case(rig, size)
        job = _job(case.steps[0])
        tensor = getattr(job, name)
        if tensor and tensor.segments is not None and (used := _used_fibers(rig, job, name)):
            break
    # The next fiber shares a segment with this one, and must not be the first to meet the damage.
    turn = {fiber: index for index, fiber in enumerate(dict.fromkeys(used))}
    fiber = draw.choice([f for f in turn if turn.get(f + 1, len(turn)) > turn[f]])
    address = _damage_entry(rig, job, name, fiber) if draw.chance(0.65) else None
    if address is None:
        address = _damage_segment(rig, tensor, fiber)
    return refused(rig, case, Fault.METADATA, address, f"invalid metadata: {name}")


def _segments(tensor: Fibers, fiber: int) -> range:
    """The addresses of the two segments between which the fiber lies."""
    assert tensor.segments is not None
    first = tensor.segments + fiber * SEGMENT.itemsize
    return range(first, first + 2 * SEGMENT.itemsize)


def _entries(rig: Rig, tensor: Fibers, fiber: int) -> tuple[int, np.ndarray]:
    """The address of the fiber's first entry, and its entries."""
    kind, edges = entry_type(tensor.wide), rig.array(_segments(tensor, fiber), SEGMENT).tolist()
    first, stop = (tensor.entries + edge * kind.itemsize for edge in edges)
    return first, rig.array(range(first, stop), kind)


def _used_fibers(rig: Rig, job: AlgebraJob, name: str) -> list[int]:
    """The fibers of the operand ``name`` that the job reads, in the order of their use."""
    leaders = list(range(job.leader.count))
    steps = np.concatenate([_entries(rig, job.leader, fiber)[1] for fiber in leaders])
    return {"left": steps["value"].tolist(), "right": steps["coordinate"].tolist()}.get(
        name, leaders
    )


def _above(draw: Draw, limit: int) -> int:
    return limit + 1 + draw.among(0, draw.scale(_WORD - limit - 2))


def _damage_entry(rig: Rig, job: AlgebraJob, name: str, fiber: int) -> int | None:
    draw, (address, entries) = rig.draw, _entries(rig, getattr(job, name), fiber)
    if not len(entries):
        return None
    index = draw.randrange(len(entries))
    limit = job.right.count - 1 if name == "leader" else job.last_coordinate
    if index and draw.chance(0.6):
        before = int(entries["coordinate"][index - 1])
        entries["coordinate"][index] = before - draw.among(0, draw.scale(before))
    elif name == "leader" and job.left and draw.chance(0.5):
        entries["value"][index] = np.uint32(_above(draw, job.left.count - 1)).astype(np.int32)
    elif limit < _WORD - 1:
        entries["coordinate"][index] = _above(draw, limit)
    else:
        return None
    rig.device.write_memory(address, entries.tobytes())
    return address + index * entries.itemsize


def _damage_segment(rig: Rig, tensor: Fibers, fiber: int) -> int:
    draw, block = rig.draw, _segments(tensor, fiber)
    first = int(rig.array(block, SEGMENT)[0])
    falls = first and draw.chance(0.5)
    stop = first - 1 - draw.scale(first - 1) if falls else _above(draw, tensor.capacity)
    rig.device.write_memory(address := block[SEGMENT.itemsize], np.array(stop, SEGMENT).tobytes())
    return address


FIBER_REFUSALS = (overfull_result, overfull_workspace, *[invalid_fibers] * 6)
