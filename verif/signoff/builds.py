"""The builds that sign-off runs: a few by name, and one for every number."""

from dataclasses import replace

from ...base.errors import InputError
from ...spec.config import CODES, NO_CODE, UNITS, Config
from ...spec.presets import preset_settings
from .draw import Draw

ANY_PE_UNITS = tuple(unit for unit in UNITS if unit not in ("graded-weights", "transformer"))
"""The units that go with any count of PEs, and with the smallest buffers."""
FIRST_GRADED = 100
"""The builds of this number and above have graded weights."""
FIRST_TRANSFORMER = 200
"""Those from this number on have the transformer unit instead."""

_SMALL = Config(
    n=4,
    m=8,
    pes=3,
    bus_bits=64,
    units=ANY_PE_UNITS,
    max_burst=8,
    max_reads=8,
    accumulator_depth=64,
    weight_depth=64,
    activation_depth=4,
    survivor_depth=128,
    max_inputs=255,
    max_outputs=256,
)

NAMED = {
    "default": Config(),
    "dense-only": Config(dense_only=True),
    "algebra": Config(units=("algebra",)),
    "all-units": Config(units=UNITS),
    "both-units": Config(units=("corrections", "sparse-weights")),
    # Sums wider than the bus, rows of several beats, and every buffer small.
    "narrow-bus": Config(
        n=5,
        m=8,
        pes=5,
        bus_bits=32,
        act_bits=16,
        weight_bits=16,
        metadata="enumerative",
        units=("corrections", "sparse-weights"),
        max_burst=4,
        max_reads=2,
        accumulator_depth=64,
        weight_depth=64,
        activation_depth=4,
        survivor_depth=128,
        max_outputs=1024,
    ),
    # Many rows in a beat, and several bands in a chunk.
    "wide-bus": Config(n=16, m=32, pes=3, bus_bits=512, metadata="index", addr_bits=40),
    # Enough lanes to copy their controls, and everything left out that a sparse build can spare.
    "bare": Config(n=2, m=4, pes=34, metadata="none", sums_only=True, addr_bits=22),
    "graded": Config(**preset_settings("graded")),
    "chat": Config(**preset_settings("chat")),
    "tiny": Config(**preset_settings("tiny")),
    "widest": Config(pes=256, bus_bits=512, addr_bits=64),
    # Small enough for Icarus, for counting every toggle, and for hundreds of mutants.
    "small": _SMALL,
    "small-graded": replace(
        _SMALL, pes=8, bus_bits=32, weight_depth=256, max_outputs=1280, units=("graded-weights",)
    ),
    "small-transformer": replace(
        _SMALL,
        pes=8,
        bus_bits=128,
        act_bits=16,
        weight_depth=256,
        max_outputs=1280,
        units=("graded-weights", "transformer"),
        scratchpad_bytes=4096,
    ),
    "small-index": replace(_SMALL, n=2, m=4, pes=2, bus_bits=32, metadata="index", units=()),
    "small-enumerative": replace(
        _SMALL, pes=5, bus_bits=32, act_bits=16, weight_bits=16, metadata="enumerative", units=()
    ),
}


def build_named(name: str) -> Config:
    if name.isdecimal():
        if (number := int(name)) >= FIRST_TRANSFORMER:
            return _drawn_transformer(number)
        return _drawn(number) if number < FIRST_GRADED else _drawn_graded(number)
    if name not in NAMED:
        raise InputError(f"no build {name}: give a number, or one of {', '.join(NAMED)}")
    return NAMED[name]


def _drawn(number: int) -> Config:
    """The build with this number. Pattern, code and bus rotate, so few builds meet every pair."""
    draw = Draw(f"build {number}")
    m, code = 4 << number % 4, (*CODES, *CODES, NO_CODE)[number % 7]
    plain = code == NO_CODE or draw.chance(0.3)
    units = () if plain else tuple(unit for unit in ANY_PE_UNITS if draw.chance(0.55))
    shape = Config(
        n=draw.among(m // 2, draw.count(1, m)),
        m=m,
        pes=draw.among(1, 2, 3, 4, 5, 7, 8, 12, 17, 33),
        bus_bits=32 << number % 5,
        act_bits=draw.among(8, 16),
        weight_bits=draw.among(8, 16),
        metadata=code,
        units=units,
        dense_only=plain and draw.chance(0.15),
        sums_only=plain and draw.chance(0.25),
        addr_bits=draw.among(32, 32, 40, 49, 64, 32 if units else 24),
    )
    return replace(
        shape,
        max_burst=draw.power_of_two(1, 256),
        max_reads=draw.among(1, 2, 3, 8, 32, 256),
        accumulator_depth=draw.power_of_two(max(8, 2 * shape.rows_per_word), 1024),
        weight_depth=draw.power_of_two(2 * shape.band, 1024),
        activation_depth=draw.power_of_two(4, 64),
        survivor_depth=draw.power_of_two(128, 1024),
        max_inputs=draw.among(64, 100, 2047, 4096, 65535),
        max_outputs=draw.among(256, 1000, 4096, 262144),
    )


def _drawn_graded(number: int) -> Config:
    """A drawn build, with the PEs and at least the buffers that graded weights need."""
    plain, pes = _drawn(number), 1 << number % 9
    slots = Config(pes=pes, bus_bits=plain.bus_bits).graded_slots
    return replace(
        plain,
        pes=pes,
        units=(*plain.units, "graded-weights"),
        metadata=CODES[number % len(CODES)],
        dense_only=False,
        sums_only=False,
        addr_bits=max(32, plain.addr_bits),
        accumulator_depth=max(plain.accumulator_depth, 2 * slots),
        weight_depth=max(plain.weight_depth, 32 * plain.band),
    )


def _drawn_transformer(number: int) -> Config:
    """A drawn build with the transformer unit, all of whose memory a vector job can reach."""
    plain = _drawn(number)
    return replace(
        plain,
        pes=min(plain.pes, 8),
        accumulator_depth=max(plain.accumulator_depth, 128),
        units=(*plain.units, "transformer"),
        metadata=CODES[number % len(CODES)],
        dense_only=False,
        sums_only=False,
        addr_bits=32,
        scratchpad_bytes=4096 << number % 3,
    )
