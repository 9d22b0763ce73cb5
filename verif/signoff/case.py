"""A chain of jobs whose operands are in memory, with what it must leave there."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ...base.errors import CheckError
from ...spec.algebra import AlgebraJob
from ...spec.config import Config
from ...spec.fused import FusedJob
from ...spec.indexing import Indices
from ...spec.job import LinearJob
from ...spec.vector import VectorJob
from .prefixes import Prefix


@dataclass
class Step:
    job: LinearJob | AlgebraJob | FusedJob | VectorJob
    writes: list[range]
    """The only bytes that it may write."""
    changes: dict[str, int] = field(default_factory=dict)
    """Fields of its descriptor that differ from the job's."""
    prefix: Prefix | None = None

    @property
    def operation(self) -> str:
        return self.job.operation.name.lower()

    def descriptor(self, config: Config, following: int | None) -> bytes:
        data = bytearray(self.job.encode(config, following))
        for name, value in self.changes.items():
            offset, size = self.job.kind[name].offset, self.job.kind[name].size
            data[offset : offset + size] = value.to_bytes(size, "little")
        return bytes(data)

    def stored(self, descriptor: bytes) -> bytes:
        """What memory must hold for the engine to see ``descriptor``."""
        return self.prefix.ahead_of(descriptor) if self.prefix else descriptor


@dataclass
class Case:
    steps: list[Step]
    checks: list[Callable[[], None]]
    macs: int | None
    """The multiplies that the golden model expects, if it has a rule for them."""
    hits: list[str] = field(default_factory=list)
    """Coverage bins that are reached if it passes."""
    metadata: list[range] = field(default_factory=list)
    saturations: int = 0
    spared: bool = False
    """A fault was meant for it, but came after its end or at a beat that it never made."""

    def __add__(self, other: "Case") -> "Case":
        return Case(
            self.steps + other.steps,
            self.checks + other.checks,
            None if self.macs is None or other.macs is None else self.macs + other.macs,
            self.hits + other.hits,
            self.metadata + other.metadata,
            self.saturations + other.saturations,
        )

    @property
    def indices(self) -> Indices | None:
        return next((step.prefix.indices for step in self.steps if step.prefix), None)

    @property
    def spans_tiles(self) -> bool:
        """Whether a linear or compress job of the chain has more than one tile."""
        return any(
            isinstance(job := step.job, LinearJob) and job.x.tokens > job.tiling.tile_tokens
            for step in self.steps
            if step.operation in ("linear", "compress")
        )


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise CheckError(f"{what} is {found!r}, and should be {wanted!r}")


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise CheckError(complaint)
