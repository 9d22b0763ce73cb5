"""Fused jobs that the engine must refuse. Each function places its case, and gives its ending."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...spec import fused as spec
from ...spec.algebra import ALIGNMENT, SEGMENT, Combine, Target, entry_type
from ...spec.config import Config
from ...spec.descriptor import Operation
from ...spec.fused import DenseResult, Form, FusedJob, Rows
from ...spec.registers import Fault
from .case import Case
from .fused import Shape, draw_shape, fused_case
from .refusals import refused
from .rig import Ending, Rig


def _placed(rig: Rig, shape: Shape) -> tuple[Case, FusedJob, int, np.ndarray]:
    """A case that has a step: its job, and the address and a copy of one entry of its leader."""
    while True:
        rig.clear()
        case = fused_case(rig, "usual", shape)
        job = case.steps[0].job
        assert isinstance(job, FusedJob) and job.leader.segments is not None
        size = (job.leader.count + 1) * SEGMENT.itemsize
        edges = rig.array(range(job.leader.segments, job.leader.segments + size), SEGMENT).tolist()
        if edges[-1] > edges[0]:
            kind = spec.STEP_ENTRY if job.listed else entry_type(job.leader.wide)
            address = job.leader.entries + rig.draw.randrange(edges[0], edges[-1]) * kind.itemsize
            return case, job, address, rig.array(range(address, address + kind.itemsize), kind)


def missing_fiber(rig: Rig) -> Ending:
    """A step names a fiber or a row past its operand's last. The fault must name the step."""
    case, job, address, entry = _placed(rig, draw_shape(rig.draw))
    name, operand = "right" if job.listed else "coordinate", job.right
    if job.listed and job.left and rig.draw.chance(0.5):
        name, operand = "left", job.left
    entry[name] = operand.count + rig.draw.among(0, rig.draw.scale((1 << 32) - 1 - operand.count))
    rig.device.write_memory(address, entry.tobytes())
    return refused(rig, case, Fault.METADATA, address, "invalid metadata: step")


def wide_factor(rig: Rig) -> Ending:
    """A step's factor has a bit more than its job takes."""
    draw, config, shape = rig.draw, rig.config, draw_shape(rig.draw)
    shape = shape._replace(has_left=shape.has_left or shape.form != Form.ROWS)
    while True:
        case, job, address, entry = _placed(rig, shape)
        bits = config.weight_bits if job.form == Form.ROWS else spec.SCALE_BITS
        bits = config.act_bits * job.limbs if shape.spreads else bits
        if bits < (room := 8 * entry["value"].itemsize):
            break
    entry["value"] = 1 << draw.among(bits - 1, draw.randrange(bits - 1, room - 1))
    rig.device.write_memory(address, entry.tobytes())
    return refused(rig, case, Fault.OVERFULL, None, "overfull: factor")


def overfull_rows(rig: Rig) -> Ending:
    """Leaves a dense result too little room."""
    while True:
        case, job, *_ = _placed(rig, Shape(Form.ROWS, Target.MATCH, rig.draw.chance(0.5), False))
        if isinstance(result := job.result, DenseResult):
            break
    capacity, step = rig.draw.count(0, result.capacity - 1), case.steps[0]
    step.job = replace(job, result=replace(result, capacity=capacity))
    step.writes = [step.writes[0][: capacity * (8 if result.wide else 4)]]
    ending = refused(rig, case, Fault.OVERFULL, None, "overfull: dense result")
    rig.check_own_addresses(ending.accesses)
    return ending


def long_rows(rig: Rig) -> Ending:
    """Rows of zeros have one column more than the lanes have sums for."""
    case, job, *_ = _placed(rig, Shape(Form.ROWS, Target.MATCH, has_left=True, listed=False))
    columns, count = spec.most_columns(rig.config, 2) + 1, max(job.leader.count, job.right.count)
    size = count * spec.row_bytes(rig.config, columns)
    [block] = rig.scattered.reserve_rows(1, size, 0, ALIGNMENT)
    rig.device.write_memory(block.start, bytes(size))
    rows = Rows(address=block.start, count=count)
    [room] = rig.scattered.reserve_rows(1, 4 * count * columns, 0, ALIGNMENT)
    result = DenseResult(address=room.start, capacity=count * columns, wide=False)
    case.steps[0].job = replace(
        job, left=rows, right=rows, result=result, last_coordinate=columns - 1
    )
    return refused(rig, case, Fault.OVERFULL, None, "overfull: columns")


def fused_refusals(config: Config) -> Sequence[Callable[[Rig], Ending]]:
    limited = spec.most_columns(config, 2) < spec.MAX_COLUMNS
    return (missing_fiber, missing_fiber, wide_factor, overfull_rows, *[long_rows] * limited)


def broken_fused_rules(operation: Operation, config: Config) -> list[dict[str, int]]:
    """Each change makes any fused job break just one rule."""
    plain = {"form": Form.FIBERS, "combine": Combine.SCALE, "result_dense": 0, "last_limb": 0}
    rows = {**plain, "form": Form.ROWS, "target": Target.MATCH, "scatter": 0, "last_coordinate": 0}
    return [
        {**plain, "target": max(Target) + 1},
        {**plain, "form": max(Form) + 1},
        {**plain, "form": Form.BUCKETS},
        {**plain, "result_dense": 1},
        {**plain, "last_limb": 1},
        {**plain, "combine": 1, "listed": 0, "leader_last_fiber": 1, "left_last_fiber": 0},
        {**rows, "last_coordinate": spec.MAX_COLUMNS},
        {**rows, "scatter": 1},
        {**rows, "combine": 1, "listed": 1, "last_limb": 1},
    ]
