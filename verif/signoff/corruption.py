"""Damaged descriptors and metadata.

Damage that stays valid may run for days, so it only has to stay in its window and obey an abort.
Damage that is known to be invalid must end in its own fault.
"""

from ...spec.config import Config
from ...spec.descriptor import (
    DESCRIPTOR_BYTES,
    DESCRIPTOR_TAG,
    Operation,
)
from ...spec.kinds import layout_of, operations_of
from ...spec.registers import Fault
from .case import Step, expect
from .faults import Injection
from .kinds import KIND_CHECKS
from .rig import Ending, Rig, flip


def run_damaged(rig: Rig, rehearsal: Ending) -> Ending:
    rig.start()
    if not rig.device.wait(3 * rehearsal.counters["cycles"] + 2 * rig.config.accumulator_depth):
        rig.controller.abort()
    return rig.finish()


def corrupt_descriptor(rig: Rig, rehearsal: Ending) -> Ending:
    """Flips bits of a descriptor that the build implements. Any other would merely be refused."""
    index = rig.draw.randrange(len(rig.descriptors))
    block = range(rig.descriptors[index], rig.descriptors[index] + DESCRIPTOR_BYTES)
    fields = [bits for bits in _bits_of(rig.case.steps[index], rig.config) if bits]
    for _ in range(rig.draw.among(1, 1, 2, 5)):
        flip(rig, block, rig.draw.choice(rig.draw.choice(fields)))
    return run_damaged(rig, rehearsal)


def corrupt_metadata(rig: Rig, rehearsal: Ending) -> Ending:
    for _ in range(rig.draw.among(1, 1, 3, 20)):
        flip(rig, rig.draw.choice(rig.case.metadata))
    return run_damaged(rig, rehearsal)


def invalid_descriptor(rig: Rig, rehearsal: Ending) -> Ending:
    """Makes one descriptor invalid. The jobs before it must finish, and its own must not start."""
    config, draw, index = rig.config, rig.draw, rig.draw.randrange(len(rig.descriptors))
    step, address = rig.case.steps[index], rig.descriptors[index]
    if draw.chance(0.3):
        flip(rig, range(address, address + DESCRIPTOR_BYTES), draw.choice(_spare(step, config)))
    else:
        changes = draw.choice(_broken_rules(step, config))
        changes = changes or {"tag": DESCRIPTOR_TAG ^ 1 << draw.randrange(16)}
        rig.device.write_memory(address, Step(step.job, [], changes).encode(config, None))
    return _rejected(rig, index)


def sweep_descriptor(rig: Rig) -> None:
    """Sets each spare bit of the case's first descriptor in turn, then breaks each rule."""
    config, step, address = rig.config, rig.case.steps[0], rig.descriptors[0]
    whole, tag = (
        int.from_bytes(step.encode(config, None), "little"),
        8 * step.job.kind["tag"].offset,
    )
    for bit in (*_spare(step, config), *range(tag, tag + 16)):
        rig.device.write_memory(address, (whole ^ 1 << bit).to_bytes(DESCRIPTOR_BYTES, "little"))
        _rejected(rig, 0)
    for changes in filter(None, _broken_rules(step, config)):
        rig.device.write_memory(address, Step(step.job, [], changes).encode(config, None))
        _rejected(rig, 0)


def _rejected(rig: Rig, index: int) -> Ending:
    rig.start()
    ending = rig.finish()
    found = ending.fault, ending.address, ending.jobs_done
    wanted = Fault.DESCRIPTOR, rig.descriptors[index], index
    expect(found, wanted, "the fault, with its address and job,")
    return ending


def _spare(step: Step, config: Config) -> list[int]:
    """The bits of the step's descriptor that must be zero."""
    known = {bit for bits in _bits_of(step, config) for bit in bits}
    return sorted(set(range(8 * DESCRIPTOR_BYTES)) - known)


def _bits_of(step: Step, config: Config) -> list[range]:
    """For each field, the bits of the descriptor that it implements."""
    layout = layout_of(step.job.kind, config)
    return [range(8 * f.offset + b.start, 8 * f.offset + b.stop) for f, b in layout.items()]


def _broken_rules(step: Step, config: Config) -> list[dict[str, int]]:
    """Changes of fields that each break one rule. An empty change stands for a wrong tag."""
    unknown = min(set(range(256)) - set(operations_of(config)))
    own = KIND_CHECKS[step.job.kind].broken_rules(step.job.operation, config)
    prefix = 255 if config.has_transformer else Operation.INDEX
    return [{}, {"operation": unknown}, {"operation": prefix}, *own]


INJECTIONS: dict[str, Injection] = {
    injection.__name__.replace("_", " "): injection
    for injection in (corrupt_descriptor, corrupt_metadata, invalid_descriptor)
}
