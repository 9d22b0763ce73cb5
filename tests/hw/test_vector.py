"""The vector job on the RTL, against the golden model and against the clock."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from fiberloom.base.errors import InputError
from fiberloom.spec.scratchpad import SCRATCHPAD_BASE
from fiberloom.spec.vector import (
    ELEMENT_BITS,
    Array,
    Combine,
    Function,
    PeakOf,
    TotalOf,
    VectorJob,
    XFormat,
    YFormat,
)
from fiberloom.verif.devices import open_device
from fiberloom.verif.signoff import corruption
from fiberloom.verif.signoff.backlog import run_backed_up
from fiberloom.verif.signoff.builds import FIRST_TRANSFORMER, build_named
from fiberloom.verif.signoff.draw import Draw
from fiberloom.verif.signoff.rig import Rig
from fiberloom.verif.signoff.vectors import Workbench, draw_floats, vector_case

SMALL = "small-transformer"
FUNCTIONS = list(Function)[1:]


@pytest.fixture
def open_rig(need_sim):
    need_sim("compiled")
    with ExitStack() as stack:

        def start(build=SMALL, **conditions):
            config = build_named(build)
            device = open_device(config, "compiled", quick=True, memory_bytes=1 << 30, **conditions)
            return Rig(stack.enter_context(device), config, Draw(f"{build} {conditions}"), 10**8)

        yield start


def case_of(rig, x, rows=1, **fields):
    """One job on ``rows`` of ``x``. An array among ``fields`` is an operand of the same shape."""
    rig.clear()
    bench, fields = Workbench(rig), {"x": x, "y": np.zeros(len(x), "<f4"), **fields}
    for name, array in fields.items():
        if isinstance(array, np.ndarray):
            fields[name] = Array(bench.place(array.tobytes(), 16), array.nbytes // rows)
    bench.add(VectorJob(elements=len(x) // rows, rows=rows, **fields))
    return bench.case()


def run(rig, x, **fields):
    """Checks the job's results, and gives its saturations."""
    rig.load(case_of(rig, x, **fields))
    rig.run_exactly()
    return rig.controller.read("saturations")


def floats(exponents, fractions):
    """Of both signs."""
    magnitudes = np.add.outer(np.array(exponents) << 23, np.array(fractions) << 7).ravel()
    return np.concatenate([magnitudes, magnitudes | 1 << 31]).astype("<u4").view("<f4")


def run_random_jobs(rig, count):
    hits = set()
    for index in range(count):
        rig.clear()
        rig.load(case := vector_case(rig, "usual" if index % 3 else "tiny"))
        rig.run_exactly()
        hits.update(case.hits)
    return hits


@pytest.mark.parametrize(("latency", "stall"), [(1, 0), (100, 0.1), (4, 0.6)])
def test_random_jobs_are_exact_and_count_their_saturations(open_rig, latency, stall):
    hits = run_random_jobs(open_rig(latency=latency, stall=stall), 60)
    assert {"vector: saturates", "vector: strided", "vector: backwards"} <= hits


@pytest.mark.signoff
@pytest.mark.parametrize("number", range(FIRST_TRANSFORMER, FIRST_TRANSFORMER + 5))
def test_random_jobs_on_every_bus(open_rig, number):
    assert run_random_jobs(open_rig(str(number), stall=0.2), 150)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_a_function_at_every_exponent_and_in_every_segment(open_rig, function):
    fractions = np.arange(0, 1 << 16, 127)
    x = [floats(range(256), [0, 1, 0x8000, 0xFFFF]), floats(range(125, 131), fractions)]
    run(open_rig(), np.concatenate(x), function=function)


@pytest.mark.parametrize("combine", [Combine.PLUS_OTHER, Combine.TIMES_OTHER])
def test_sums_and_products_that_tie_cancel_or_leave_the_range(open_rig, combine):
    fractions = [0, 1, 2, 0x7FFF, 0x8000, 0x8001, 0xFFFE, 0xFFFF]
    a = floats([1, 127, 254], fractions)
    b = floats([0, 1, 2, *range(106, 129), 236, 237, 253, 254], fractions)
    run(open_rig(), np.repeat(a, len(b)), combine=combine, other=np.tile(b, len(a)))


@pytest.mark.parametrize("y_format", [YFormat.INT8, YFormat.INT16, YFormat.UINT16])
def test_integers_round_away_from_zero_and_saturate(open_rig, y_format):
    limits = np.add.outer([0, 1, 127, 255, 32767, 65535], np.arange(-8, 9) / 4).ravel()
    x = np.concatenate([limits, -limits, floats(range(256), [0, 0xFFFF])]).astype("<f4")
    assert run(open_rig(), x, y_format=y_format) > 100


def test_totals_up_to_their_limit_and_past_it(open_rig):
    x = np.repeat(floats(range(90, 170), [0, 0xFFFF]), 4)
    totals = {"total": np.zeros(len(x) // 4, "<f4"), "total_of": TotalOf.RESULTS}
    assert run(open_rig(), x, rows=len(x) // 4, **totals) == 2 * 2 * 9


@pytest.mark.parametrize("results", [{"element_stride": 16}, {"rows": 1500}])
def test_nothing_is_lost_behind_a_memory_that_takes_no_writes(open_rig, results):
    rig = open_rig()
    arrays = {name: np.zeros(6000, "<f4") for name in ("y", "peak", "total")}
    longest = {"offset": 1.0, "function": Function.SIGMOID, "combine": Combine.PLUS_OTHER}
    formats = {"x_format": XFormat.SUMS, "y_format": YFormat.INT16, "factor": 0.01}
    x = rig.draw.numpy.integers(-300, 300, 1500)
    run_backed_up(rig, case_of(rig, x, **arrays, **longest, **formats, **results))


def test_each_spare_bit_and_broken_rule_is_refused(open_rig):
    rig = open_rig(latency=1)
    rig.load(case_of(rig, np.ones(200, "<f4")))
    corruption.sweep_descriptor(rig)


@pytest.mark.signoff
def test_the_best_of_the_longest_row(open_rig):
    rig = open_rig()
    x = draw_floats(Draw("longest"), 1 << ELEMENT_BITS)
    x[-1] = 3e38
    run(rig, x, y_format=YFormat.CANDIDATES, candidates=64)


CHIP = Array(SCRATCHPAD_BASE, row_stride=256)
ONE = VectorJob(elements=1, x=CHIP, y=replace(CHIP, address=SCRATCHPAD_BASE + 2048))
EACH = Array(SCRATCHPAD_BASE + 4000, row_stride=4)
STATISTICS = {
    "peak": EACH,
    "peak_of": PeakOf.VALUE,
    "total": replace(EACH, address=EACH.address + 48),
}
ROWS = replace(ONE, elements=64, rows=8)
ROTATED = {"scale": CHIP, "bias": CHIP, "other": CHIP, "combine": Combine.ROTATE}


def test_cycles_of_a_job_in_a_chain_on_the_scratchpad(open_rig):
    rig = open_rig(latency=8)

    def chain(job, length):
        rig.clear()
        bench = Workbench(rig)
        bench.memory[SCRATCHPAD_BASE] = bytearray(4096)
        for _ in range(length):
            bench.add(job)
        rig.load(bench.case())
        return rig.run_exactly().counters["cycles"]

    def beyond_its_elements(job, **changes):
        job = replace(job, **changes)
        return chain(job, 3) - chain(job, 2) - job.rows * job.elements

    least = beyond_its_elements(ONE)
    assert least <= 75  # the shell's own cycles are a part of it
    assert beyond_its_elements(ONE, offset=1.0, function=Function.INVERSE_ROOT) == least + 22
    assert beyond_its_elements(ONE, elements=512) == least + 7
    assert beyond_its_elements(ROWS) == least + 14
    assert beyond_its_elements(ROWS, **STATISTICS) == least + 46
    assert beyond_its_elements(ROWS, **ROTATED) == least + 47
    sums = {"x_format": XFormat.SUMS, "scale": CHIP, "row_scale": EACH}
    assert beyond_its_elements(ONE, elements=256, **sums) == least + 30


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"y": None}, "must write y, peak or total"),
        ({"combine": Combine.ROTATE}, "even count of elements, not 1"),
        ({"combine": Combine.SCATTER}, "only integers"),
        ({"y_format": YFormat.CANDIDATES, "candidates": 2}, "cannot give 2 candidates"),
        ({"x": Array(4), "x_format": XFormat.SUMS}, "of x must be multiples of 8"),
        ({"element_stride": 2}, "of y must be multiples of 4"),
        ({"peak": Array(0, row_stride=-4)}, "peak_row_stride"),
        ({"x": Array(0, token_stride=1 << 31)}, "32 signed bits"),
        ({"factor": 1e39}, "must fit a float32"),
        ({"elements": (1 << ELEMENT_BITS) + 1}, "last_element"),
    ],
)
def test_a_job_that_the_engine_would_refuse_is_not_encoded(changes, complaint):
    with pytest.raises(InputError, match=complaint):
        replace(ONE, **changes).encode(build_named(SMALL))
