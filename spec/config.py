"""The description of one build of the engine, and every width that follows from it."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields
from math import comb
from typing import Any

from ..base.errors import InputError

CODES = ("bitmask", "index", "enumerative")
NO_CODE = "none"
UNITS = ("corrections", "sparse-weights", "algebra", "graded-weights", "transformer")
"""The optional units. A new one goes last, because the order gives each its bit and its hash."""
PLUGGED_UNITS: list[str] = []
"""The names of units from outside this package, while ``hw.units.plugged`` holds them."""

PAGE_BYTES = 4096
"""No AXI burst crosses a page, and the address window is made of whole pages."""

GROUP = 64
"""Outputs of a fiber of graded weights that share a scale."""

MAX_TOKENS = 65535
"""Tokens in one job."""

_ALWAYS_HASHED = frozenset(
    {
        *("n", "m", "pes", "bus_bits", "act_bits", "weight_bits", "metadata", "units"),
        *("dense_only", "sums_only", "addr_bits", "max_burst", "max_reads", "accumulator_depth"),
        *("weight_depth", "activation_depth", "survivor_depth", "max_inputs", "max_outputs"),
    }
)
"""The settings of the first release. Never add to them: stored builds and images hold hashes."""


def next_power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()


def log2(value: int) -> int:
    """The exponent of a power of two."""
    return value.bit_length() - 1


def ceil_div(value: int, step: int) -> int:
    return -(-value // step)


def round_up(value: int, step: int) -> int:
    return ceil_div(value, step) * step


def code_bits(code: str, n: int, m: int) -> int:
    """Bits of metadata for one block of ``n`` in ``m``."""
    if code == "bitmask":
        return m
    if code == "index":
        return n * log2(m)
    return max(1, (comb(m, n) - 1).bit_length())


@dataclass(frozen=True, kw_only=True)
class Config:
    """One build of the engine. Frozen, validated, and the key of every cache."""

    n: int = 8
    """Values that a fixed-length metadata code stores for a block."""
    m: int = 16
    """The largest block."""
    pes: int = 16
    """Multipliers."""
    bus_bits: int = 128
    """AXI4 data width."""
    act_bits: int = 8
    """Width of an activation."""
    weight_bits: int = 8
    """Width of a weight."""
    metadata: str = "bitmask"
    """The code of structured activations. With ``none``, X is always stored dense."""
    units: tuple[str, ...] = ()
    """Optional units."""
    dense_only: bool = False
    """Leaves all sparsity logic out."""
    sums_only: bool = False
    """Leaves the requantiser out."""
    addr_bits: int = 32
    """AXI4 address width."""
    max_burst: int = 256
    """Beats in the longest burst."""
    max_reads: int = 32
    """Read bursts in flight."""
    accumulator_depth: int = 512
    """Sums in each lane's RAM: one half computes while the other drains."""
    weight_depth: int = 512
    """Words in the weight ring; four times as many with sparse-weights."""
    activation_depth: int = 32
    """Chunks of activations that may be read ahead."""
    survivor_depth: int = 512
    """Activations that may wait between the selector and the lanes."""
    max_inputs: int = 32767
    """Input channels of the deepest layer. Sets the accumulator width."""
    max_outputs: int = 262144
    """Output channels of the widest layer."""
    scratchpad_bytes: int = 32768
    """On-chip memory for a model's vectors, in a build with the transformer unit."""

    def __post_init__(self) -> None:
        self._check_types()
        pattern = f"--pattern {self.n}:{self.m}"
        if self.m not in (4, 8, 16, 32):
            raise InputError(f"{pattern}: M must be 4, 8, 16 or 32, not {self.m}")
        if not 1 <= self.n <= self.m:
            raise InputError(f"{pattern}: N must be between 1 and M ({self.m}), not {self.n}")
        self._check_range("pes", 1, 256)
        self._check_range("bus_bits", 32, 512, power_of_two=True)
        self._check_range("act_bits", 8, 16, power_of_two=True)
        self._check_range("weight_bits", 8, 16, power_of_two=True)
        self._check_range("addr_bits", 16, 64)
        self._check_range("max_burst", 1, 256, power_of_two=True)
        self._check_range("max_reads", 1, 256)
        self._check_range("accumulator_depth", max(8, 2 * self.rows_per_word), 4096, True)
        self._check_range("weight_depth", 2 * self.band, 16384, power_of_two=True)
        self._check_range("activation_depth", 4, 512, power_of_two=True)
        self._check_range("survivor_depth", 128, 4096, power_of_two=True)
        self._check_range("max_inputs", 64, 65535)
        self._check_range("max_outputs", 256, 262144)
        self._check_range("scratchpad_bytes", 1024, 262144, power_of_two=True)
        if self.metadata not in (codes := (*CODES, NO_CODE)):
            raise InputError(f"--metadata {self.metadata}: choose from {', '.join(codes)}")
        known = (*UNITS, *PLUGGED_UNITS)
        for unit in self.units:
            if unit not in known:
                raise InputError(f"--with {unit}: choose from {', '.join(known)}")
        if self.dense_only and self.units:
            raise InputError(f"--dense-only takes no optional unit, so not {self.units[0]}")
        if self.units and (self.metadata == NO_CODE or self.sums_only or self.addr_bits < 32):
            raise InputError(
                f"--with {self.units[0]} does not go with --metadata none, --sums-only or "
                "fewer than 32 address bits"
            )
        units = {*self.units, *["corrections"] * (self.has_graded_weights or self.has_transformer)}
        object.__setattr__(self, "units", tuple(unit for unit in known if unit in units))
        if self.has_graded_weights:
            self._check_grading()

    def _check_grading(self) -> None:
        if self.pes & (self.pes - 1):
            raise InputError(f"--with graded-weights needs --pes a power of two, not {self.pes}")
        if self.max_table_slots < self.graded_slots:
            raise InputError(
                f"--with graded-weights needs strips of {self.graded_slots} slots, and this build "
                f"has {self.max_table_slots}: raise --pes, --accumulator-depth or --weight-depth"
            )

    def _check_types(self) -> None:
        kinds = {int: "a whole number", bool: "true or false", str: "a word", tuple: "a list"}
        if isinstance(self.units, list):
            object.__setattr__(self, "units", tuple(self.units))
        for field in fields(self):
            value, kind = getattr(self, field.name), type(field.default)
            if type(value) is not kind:
                raise InputError(f"{field.name} must be {kinds[kind]}, not {value!r}")

    def _check_range(self, name: str, low: int, high: int, power_of_two: bool = False) -> None:
        value = getattr(self, name)
        if not low <= value <= high or (power_of_two and value & (value - 1)):
            kind = "a power of two " if power_of_two else ""
            flag = "--" + name.replace("_", "-")
            raise InputError(f"{flag} {value}: must be {kind}from {low} to {high}")

    def as_dict(self) -> dict[str, Any]:
        """Plain data that ``Config(**data)`` reads back."""
        return {**asdict(self), "units": list(self.units)}

    @property
    def hash(self) -> int:
        """The 32 bits that the engine shows in its ``BUILD_HASH`` register.

        A later setting counts only when it is off its default, so a new one moves no stored hash.
        """
        changed = {f.name for f in fields(self) if getattr(self, f.name) != f.default}
        settings = self.as_dict()
        text = json.dumps({key: settings[key] for key in _ALWAYS_HASHED | changed}, sort_keys=True)
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4], "big")

    @property
    def is_plugged(self) -> bool:
        """Whether the build has a unit from outside this package."""
        return any(unit not in UNITS for unit in self.units)

    @property
    def has_codec(self) -> bool:
        """Whether the engine reads and writes packed activations."""
        return not self.dense_only and self.metadata != NO_CODE

    @property
    def has_corrections(self) -> bool:
        return "corrections" in self.units

    @property
    def has_sparse_weights(self) -> bool:
        return "sparse-weights" in self.units

    @property
    def has_algebra(self) -> bool:
        return "algebra" in self.units

    @property
    def has_graded_weights(self) -> bool:
        """The unit brings ``corrections``, whose scores and token gains it grades by."""
        return "graded-weights" in self.units

    @property
    def has_transformer(self) -> bool:
        """The unit brings ``corrections``, so that every recipe runs and sums have one size."""
        return "transformer" in self.units

    @property
    def graded_slots(self) -> int:
        """The fewest slots that are whole groups of graded weights, and whole beats of a plane."""
        return ceil_div(max(GROUP, self.bus_bits // 2), self.pes)

    @property
    def beat_bytes(self) -> int:
        return self.bus_bits // 8

    @property
    def act_bytes(self) -> int:
        return self.act_bits // 8

    @property
    def band(self) -> int:
        """Channels whose weights the tokens of a tile share."""
        return 16 if self.dense_only else max(16, self.m)

    @property
    def chunk_bytes(self) -> int:
        """Activations are read in aligned chunks: whole beats that hold a whole band."""
        return max(self.beat_bytes, self.band * self.act_bytes)

    @property
    def row_bytes(self) -> int:
        """One weight for each lane, padded so that rows and beats divide each other."""
        size = self.pes * self.weight_bits // 8
        if size < self.beat_bytes:
            return next_power_of_two(size)
        return round_up(size, self.beat_bytes)

    @property
    def rows_per_word(self) -> int:
        """A word of the weight ring is a row or a beat, whichever is larger."""
        return max(1, self.beat_bytes // self.row_bytes)

    @property
    def beats_per_word(self) -> int:
        return max(1, self.row_bytes // self.beat_bytes)

    @property
    def lane_travel(self) -> int:
        """Cycles that controls take to reach the lanes: one, if the build spreads over the chip."""
        return int(self.pes > 32 or (self.has_algebra and self.has_sparse_weights))

    @property
    def ring_words(self) -> int:
        """Compressed weights pay off on wide strips, so their unit makes the ring deeper."""
        return self.weight_depth * (4 if self.has_sparse_weights else 1)

    @property
    def tile_slots(self) -> int:
        """Sums a lane holds for one tile: tokens × slots may not pass this."""
        return self.accumulator_depth // 2

    @property
    def max_slots(self) -> int:
        """Slots in the widest strip: the ring must hold a whole band of its fibers."""
        return min(self.tile_slots, self.ring_words // self.band * self.rows_per_word)

    @property
    def max_table_slots(self) -> int:
        """Slots in the widest strip of a job that keeps a table for its outputs on chip."""
        fitting = self.ring_words * 2 // next_power_of_two(self.pes)
        return min(self.max_slots, max(fitting, self.rows_per_word, 4))

    @property
    def max_layer_slots(self) -> int:
        """Slots that the widest layer needs over all its strips."""
        return round_up(ceil_div(self.max_outputs, self.pes), self.rows_per_word)

    @property
    def lane_weight_bits(self) -> int:
        """Width of a weight in a lane. A graded one has 9 bits, times a scale of 8."""
        return 17 if self.has_graded_weights else self.weight_bits

    @property
    def accumulator_bits(self) -> int:
        """Wide enough that ``max_inputs`` products of the most negative operands fit."""
        return (self.max_inputs << (self.act_bits + self.lane_weight_bits - 2)).bit_length() + 1

    @property
    def sum_bytes(self) -> int:
        """Size of a raw sum in memory."""
        return 4 if self.accumulator_bits <= 32 and not self.has_corrections else 8

    @property
    def score_bits(self) -> int:
        return self.act_bits + (16 if self.has_corrections else 0)

    @property
    def code_bits(self) -> int:
        return code_bits(self.metadata, self.n, self.m)

    @property
    def record_blocks(self) -> int:
        """Blocks in a structured record: the fewest whole bands whose codes fill whole atoms."""
        step = blocks = self.band // self.m
        while blocks * self.code_bits % self.act_bits:
            blocks += step
        return blocks
