"""Places a chain's temporaries: in the scratchpad if they fit, and else in a workspace."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...spec.config import round_up
from ..program import Buffer
from .steps import Step, Temporary

ALIGNMENT = 64
"""The widest beat, and the widest chunk of X."""


@dataclass(frozen=True)
class Placement:
    on_chip: dict[Buffer, int]
    in_memory: dict[Buffer, int]
    """Each has the offsets of its temporaries."""

    @property
    def workspace_bytes(self) -> int:
        ends = (offset + buffer.size for buffer, offset in self.in_memory.items())
        return round_up(max(ends, default=0), ALIGNMENT)


def place(steps: Sequence[Step], scratchpad_bytes: int) -> Placement:
    """The small and the busy choose first, because memory costs them most for each byte."""
    lives = _lives(steps)
    order = sorted(lives, key=lambda each: each.size / each.passes**2)
    on_chip = _first_fit(order, lives, scratchpad_bytes)
    rest = sorted(lives.keys() - on_chip.keys(), key=lambda each: (lives[each].start, each.name))
    return Placement(on_chip, _first_fit(rest, lives, 1 << 62))


def _lives(steps: Sequence[Step]) -> dict[Temporary, range]:
    lives: dict[Temporary, range] = {}
    for index, step in enumerate(steps):

        def note(buffer: Buffer, index: int = index) -> int:
            if isinstance(buffer, Temporary):
                lives[buffer] = range(lives[buffer].start if buffer in lives else index, index + 1)
            return 0

        step.make(note)
    return lives


def _first_fit(
    buffers: list[Temporary], lives: dict[Temporary, range], room: int
) -> dict[Buffer, int]:
    """Gives each in turn the lowest offset that is free for all its life, if there is one."""
    taken: dict[int, list[tuple[int, int]]] = {}
    offsets: dict[Buffer, int] = {}
    for buffer in buffers:
        offset, size = 0, round_up(buffer.size, ALIGNMENT)
        for start, stop in sorted({run for step in lives[buffer] for run in taken.get(step, ())}):
            if offset + size <= start:
                break
            offset = max(offset, stop)
        if offset + size <= room:
            offsets[buffer] = offset
            for step in lives[buffer]:
                taken.setdefault(step, []).append((offset, offset + size))
    return offsets
