"""The same examples on every run: a few, or many with ``FIBERLOOM_SIGNOFF=1``."""

import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from fiberloom.spec.config import CODES, NO_CODE, UNITS, Config

settings.register_profile(
    "properties",
    max_examples=240 if os.environ.get("FIBERLOOM_SIGNOFF") == "1" else 20,
    derandomize=True,
    database=None,
    deadline=None,
    print_blob=True,
    suppress_health_check=[HealthCheck.too_slow],
)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    """A test takes the profile of the moment it is defined, so no other folder gets this one."""
    outside = settings.get_current_profile_name()
    settings.load_profile("properties")
    try:
        return (yield)
    finally:
        settings.load_profile(outside)


def _powers(low, high):
    return st.integers(low.bit_length() - 1, high.bit_length() - 1).map(lambda bits: 1 << bits)


@st.composite
def _configs(draw):
    m, units = draw(_powers(4, 32)), draw(st.lists(st.sampled_from(UNITS), unique=True))
    graded = "graded-weights" in units  # which takes fewer counts of PEs, and deeper buffers
    return Config(
        n=draw(st.integers(1, m)),
        m=m,
        pes=draw(_powers(1, 256) if graded else st.integers(1, 20) | st.integers(1, 256)),
        bus_bits=draw(_powers(32, 512)),
        act_bits=draw(_powers(8, 16)),
        weight_bits=draw(_powers(8, 16)),
        metadata=draw(st.sampled_from(CODES if units else (*CODES, NO_CODE))),
        units=tuple(units),
        dense_only=not units and draw(st.booleans()),
        sums_only=not units and draw(st.booleans()),
        addr_bits=draw(st.integers(32 if units else 16, 64)),
        max_burst=draw(_powers(1, 256)),
        max_reads=draw(st.integers(1, 256)),
        accumulator_depth=draw(_powers(512 if graded else 128, 4096)),
        weight_depth=draw(_powers(1024 if graded else 64, 16384)),
        activation_depth=draw(_powers(4, 512)),
        survivor_depth=draw(_powers(128, 4096)),
        max_inputs=draw(st.integers(64, 65535)),
        max_outputs=draw(st.integers(256, 262144)),
    )


st.register_type_strategy(Config, _configs())  # for `@given(config=...)`
