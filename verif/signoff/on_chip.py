"""Layers whose operands lie in the scratchpad. The host cannot reach it, so jobs copy them."""

from functools import partial

import numpy as np

from ...host.arena import OnChip
from ...host.jobs import Rows, add_layer
from ...host.program import Program
from ...host.weights import Weights
from ...spec.config import round_up
from ...spec.keep import Dense
from ...spec.linear import LINEAR
from ...spec.requantise import Requantise
from ...spec.scratchpad import scratchpad
from .case import Case, Step, require
from .functional import ON_CHIP, cross
from .layers import layer_case
from .rig import Rig
from .stimulus import draw_layer

_MOST_BYTES = 3000
"""Of an operand that is moved. Copying takes a cycle a byte, or more."""


def on_chip_case(rig: Rig, size: str) -> Case:
    config, draw = rig.config, rig.draw
    case = layer_case(rig, draw_layer(draw, config, size), spread=False)
    used = [_addresses(rig, step) for step in case.steps]
    starts = {block.start: block for block in rig.scattered.blocks}
    moved = _choose(rig, {n: starts[a] for n, a in used[-1].items() if a in starts})
    copier = partial(_copy, rig, rig.load_weights(np.eye(_copy_width(rig), dtype=int), "dense"))
    for step, fields in zip(case.steps, used, strict=True):
        step.changes |= {name: moved[at].start for name, at in fields.items() if at in moved}
        step.writes = [] if fields["y_address"] in moved else step.writes
    case.hits += [cross("on chip", name) for name, at in used[-1].items() if at in moved]
    for start, there in moved.items():
        if starts[start]:  # A payload with no entry owns no byte to read.
            case = copier(start, there.start, len(there)) + case
    if there := moved.get(start := used[-1]["y_address"]):
        case += copier(there.start, start, len(there))
        end = range(starts[start].stop, start + len(there))
        before = rig.device.read_memory(end.start, len(end))

        def check_end() -> None:
            now = rig.device.read_memory(end.start, len(end))
            require(now == before, "a job wrote past its result in the scratchpad")

        case.checks.append(check_end)
    return case


def _addresses(rig: Rig, step: Step) -> dict[str, int]:
    data, fields = step.descriptor(rig.config, None), (LINEAR[name] for name in ON_CHIP)
    found = {f.name: int.from_bytes(data[f.offset : f.offset + f.size], "little") for f in fields}
    return {name: address for name, address in found.items() if address or name == "y_address"}


def _choose(rig: Rig, operands: dict[str, range]) -> dict[int, range]:
    """Places in the scratchpad for some operands, by their addresses in memory."""
    draw, chunk, free = rig.draw, rig.config.chunk_bytes, scratchpad(rig.config)
    # The two arrays of packed X are one operand, which lies wholly on the chip or off it.
    groups = [[operands.pop(n) for n in ("x_address", "payload_address") if n in operands]]
    groups += [[block] for block in operands.values()]
    draw.shuffle(groups)
    share, moved = draw.among(0.3, 0.6, 1), {}
    for group in groups:
        sizes = [round_up(max(1, len(block)), chunk) for block in group]
        if sum(sizes) > min(len(free), _MOST_BYTES) or not draw.chance(share):
            continue
        for block, size in zip(group, sizes, strict=True):
            low = draw.chance(0.5)
            moved[block.start], free = (
                (free[:size], free[size:]) if low else (free[-size:], free[:-size])
            )
    return moved


def _copy_width(rig: Rig) -> int:
    return rig.config.chunk_bytes // rig.config.act_bytes


def _copy(rig: Rig, identity: Weights, source: int, target: int, size: int) -> Case:
    """A layer that changes no bit. A vector job would round."""
    config, width, program = rig.config, _copy_width(rig), Program(rig.config)
    tokens, zeros = size // config.chunk_bytes, np.zeros(width, int)
    x, y = (Rows(OnChip("", size, at), tokens, width, config.act_bytes) for at in (source, target))
    stage = Requantise(bias=zeros, scale=zeros + 1, shift=zeros)
    add_layer(program, x, identity, keep=Dense(), requantise=stage, into=(y, 0))
    [job] = rig.lay_out(program)
    writes = [] if target in scratchpad(config) else [range(target, target + size)]
    return Case([Step(job, writes)], [], tokens * width * width)
