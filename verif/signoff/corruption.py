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
from ...spec.indexing import TERM, TERMS_OFFSET
from ...spec.kinds import layout_of, operations_of
from ...spec.registers import Fault
from ..sim.accesses import Kind
from .case import Step, expect
from .cases import add_prefixes
from .faults import Injection
from .guard import guard
from .kinds import KIND_CHECKS
from .prefixes import Prefix
from .rig import Ending, Rig, flip


def run_damaged(rig: Rig, rehearsal: Ending) -> Ending:
    rig.start()
    if not rig.device.wait(3 * rehearsal.counters["cycles"] + 2 * rig.config.accumulator_depth):
        rig.controller.abort()
    return rig.finish()


def corrupt_descriptor(rig: Rig, rehearsal: Ending) -> Ending:
    """Flips bits of a descriptor that the build implements, or any bits of its prefix."""
    draw, index = rig.draw, rig.draw.randrange(len(rig.descriptors))
    step, block = rig.case.steps[index], rig.scattered.block_at(rig.descriptors[index])
    fields = [bits for bits in _bits_of(step, rig.config) if bits]
    for _ in range(draw.among(1, 1, 2, 5)):
        if step.prefix and draw.chance(0.5):
            flip(rig, block[: TERMS_OFFSET + TERM.itemsize * len(step.prefix.terms)])
        else:
            flip(rig, block[-DESCRIPTOR_BYTES:], draw.choice(draw.choice(fields)))
    return run_damaged(rig, rehearsal)


def corrupt_metadata(rig: Rig, rehearsal: Ending) -> Ending:
    for _ in range(rig.draw.among(1, 1, 3, 20)):
        flip(rig, rig.draw.choice(rig.case.metadata))
    return run_damaged(rig, rehearsal)


def invalid_descriptor(rig: Rig, rehearsal: Ending) -> Ending:
    """Makes one descriptor invalid. The jobs before it must finish, and its own must not start."""
    config, draw, index = rig.config, rig.draw, rig.draw.randrange(len(rig.descriptors))
    step, link = rig.case.steps[index], rig.links[index]
    if draw.chance(0.3):
        descriptor = _flipped(step.descriptor(config, link), draw.choice(_spare(step, config)))
    else:
        changes = draw.choice(_broken_rules(step, config))
        changes = changes or {"tag": DESCRIPTOR_TAG ^ 1 << draw.randrange(16)}
        descriptor = Step(step.job, [], changes).descriptor(config, link)
    rig.describe(index, descriptor)
    return _rejected(rig, index)


def sweep_descriptor(rig: Rig) -> None:
    """Sets each spare bit of the case's first descriptor in turn, then breaks each rule."""
    config, step = rig.config, rig.case.steps[0]
    whole, tag = step.descriptor(config, None), 8 * step.job.kind["tag"].offset
    for bit in (*_spare(step, config), *range(tag, tag + 16)):
        rig.describe(0, _flipped(whole, bit))
        _rejected(rig, 0)
    for changes in filter(None, _broken_rules(step, config)):
        rig.describe(0, Step(step.job, [], changes).descriptor(config, None))
        _rejected(rig, 0)


def _with_prefixes(rig: Rig) -> tuple[int, Prefix]:
    """Loads the case again with a prefix for every step, and gives one of them."""
    add_prefixes(rig, rig.case, 1)
    rig.load(rig.case)
    index = rig.draw.randrange(len(rig.descriptors))
    prefix = rig.case.steps[index].prefix
    assert prefix
    return index, prefix


def past_a_limit(rig: Rig, rehearsal: Ending) -> Ending:
    """A prefix that was read ahead must let the job before it finish, and keep its own from it."""
    index, prefix = _with_prefixes(rig)
    if not (choices := prefix.exceeded(rig.draw)):
        return past_a_limit(rig, rehearsal)
    step = rig.case.steps[index]
    step.prefix, fault = rig.draw.choice(choices)
    rig.describe(index, step.descriptor(rig.config, rig.links[index]))
    return _rejected(rig, index, fault)


def invalid_prefix(rig: Rig, rehearsal: Ending) -> Ending:
    index, prefix = _with_prefixes(rig)
    offset, byte = rig.draw.choice(list(prefix.invalid_bytes()))
    rig.device.write_memory(rig.descriptors[index] + offset, bytes([byte]))
    return _rejected(rig, index)


def sweep_prefix(rig: Rig) -> None:
    """Makes a prefix with a term invalid in each way."""
    while not (found := _with_prefixes(rig))[1].terms:
        pass
    index, prefix = found
    descriptor = rig.case.steps[index].descriptor(rig.config, rig.links[index])
    for offset, byte in prefix.invalid_bytes():
        rig.describe(index, descriptor)
        rig.device.write_memory(rig.descriptors[index] + offset, bytes([byte]))
        _rejected(rig, index)


def _flipped(descriptor: bytes, bit: int) -> bytes:
    return (int.from_bytes(descriptor, "little") ^ 1 << bit).to_bytes(DESCRIPTOR_BYTES, "little")


def _rejected(rig: Rig, index: int, fault: Fault = Fault.DESCRIPTOR) -> Ending:
    rig.start()
    ending = rig.finish()
    found = ending.fault, ending.address, ending.jobs_done
    expect(found, (fault, rig.descriptors[index], index), "the fault, with its address and job,")
    earlier = [block for step in rig.case.steps[:index] for block in step.writes]
    guard(ending.accesses, Kind.STROBED, earlier)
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
    unknown = min(set(range(256)) - {Operation.INDEX, *operations_of(config)})
    own = KIND_CHECKS[step.job.kind].broken_rules(step.job.operation, config)
    prefix = 255 if config.has_transformer and not step.prefix else Operation.INDEX
    return [{}, {"operation": unknown}, {"operation": prefix}, *own]


def injections(config: Config) -> list[Injection]:
    of_prefixes = [past_a_limit, invalid_prefix] * config.has_transformer
    return [corrupt_descriptor, corrupt_metadata, invalid_descriptor, *of_prefixes]
