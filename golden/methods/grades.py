"""What a plan says of graded weights, in the units of X. ``spec.graded`` has the integers."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...base.errors import InputError
from ...spec.config import ceil_div
from ...spec.graded import CODE_BITS, GROUP, PLANE_BITS, PLANES, SCALE_BITS, Fixed, Ranks

WAYS = ("ladder", "rank", "fixed")
LEAST_BITS = 0.5


@dataclass(frozen=True)
class Budget:
    """``--bits`` and ``--grade-by``."""

    bits: float
    by: str

    @classmethod
    def parse(cls, bits: float | None, by: str | None) -> "Budget | None":
        """None if neither flag is given."""
        if bits is None:
            if by is not None:
                raise InputError(f"--grade-by {by} needs --bits")
            return None
        if (way := (by or WAYS[0]).strip().lower()) not in WAYS:
            raise InputError(f"--grade-by {by}: choose from {', '.join(WAYS)}")
        if way == "fixed":
            Fixed(bits)  # pyright: ignore[reportArgumentType]
        elif not LEAST_BITS <= bits <= CODE_BITS:
            raise InputError(f"--bits {bits:g}: must be from {LEAST_BITS:g} to {CODE_BITS}")
        return cls(bits, way)

    def __str__(self) -> str:
        return f"graded by {self.by} at {self.bits:g} bits"


@dataclass(frozen=True)
class Levels:
    """A ladder: an activation reads a plane for each level that its float score is above."""

    levels: tuple[float, ...]

    def __post_init__(self) -> None:
        rising = all(low <= high for low, high in pairwise((0, *self.levels, 1e30)))
        if len(self.levels) != PLANES or not rising:
            raise InputError(f"a ladder is four rising levels from 0 up, not {list(self.levels)}")


@dataclass(frozen=True)
class Part:
    """A run of a matrix's outputs that is quantised, graded and run as a matrix of its own."""

    outputs: int
    grading: Levels | Ranks | Fixed
    shares: tuple[float, ...]
    """For each plane, the share of the activations that read it in calibration."""

    @property
    def bits(self) -> float:
        """What a token read in calibration, for each weight."""
        return float(plane_bits(self.outputs) @ self.shares / self.outputs)


@dataclass(frozen=True, eq=False)
class Grades:
    parts: tuple[Part, ...]
    row_scale: np.ndarray | None = None
    """``[out]``: divides the rows before they are quantised. By default they are balanced."""
    whole_first: bool = False
    """The first token of a sequence reads every plane, because all later tokens attend to it."""
    common_row: np.ndarray | None = None
    """``[in]``: comes off every row of an LM head. All of a token's logits then move together."""

    @property
    def slices(self) -> list[slice]:
        """Each part's outputs."""
        return part_slices([part.outputs for part in self.parts])

    @property
    def bits(self) -> float:
        return self._mean([part.bits for part in self.parts])

    @property
    def density(self) -> float:
        return self._mean([part.shares[0] for part in self.parts])

    def _mean(self, values: list[float]) -> float:
        return float(np.average(values, weights=[part.outputs for part in self.parts]))


def part_slices(sizes: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *np.cumsum(sizes).tolist()])]


def plane_bits(outputs: int) -> np.ndarray:
    """The bits that each plane of a fiber adds. The scales come with the first."""
    bits = np.full(PLANES, PLANE_BITS * outputs)
    bits[0] += SCALE_BITS * ceil_div(outputs, GROUP)
    return bits


def balanced_rows(w: np.ndarray) -> np.ndarray:
    """Each row's RMS once the columns are equally strong, so that no column speaks for a row."""
    peak = float(np.abs(w).max()) or 1.0
    if not np.isfinite(peak):
        raise InputError("cannot quantise an array that holds NaN or infinity")
    squares = np.square(w / peak, dtype=np.float32)
    least = np.float32(1e-12)
    rows = squares.mean(axis=1) + least
    for _ in range(3):
        columns = (1 / rows) @ squares / len(rows) + least
        rows = squares @ (1 / columns) / len(columns) + least
    return peak * np.sqrt(rows, dtype=np.float64)
