"""The fused job on the RTL: whole kernels against numpy, and what they cost."""

import numpy as np
import pytest

from fiberloom.golden.formats.fused import Steps
from fiberloom.host.einsum.instructions import read_back
from fiberloom.spec.algebra import Target
from fiberloom.spec.fused import DenseResult, Form
from fiberloom.verif.testbench.fused_vectors import fused_vector

rng = np.random.default_rng


def sparse(seed, shape, density=1.0):
    values = rng(seed).choice([-128, 127, *rng(seed).integers(1, 128, 6)], shape)
    return values * (rng(seed + 1).random(shape) < density)


def listed(fibers, fiber, coordinate, left, right, value):
    columns = np.broadcast_arrays(fiber, coordinate, left, right, value)
    names = ("fiber", "coordinate", "left", "right", "value")
    return Steps(fibers=fibers, **dict(zip(names, columns, strict=True)))


def run(driver, form, target, leader, left, right, shape):
    """The result of one job as a numpy matrix of ``shape``, and the job's counters."""
    vector = fused_vector(driver.config, "", form, target, leader, left, right)
    linked = driver.install(vector.program)
    counters, result = driver.execute(linked), linked.jobs[0].result
    if isinstance(result, DenseResult):
        data = driver.device.read_memory(result.address, 8 * result.capacity)
        return np.frombuffer(data, "<i8").reshape(shape), counters
    return read_back(driver.device, result, shape[1]).to_numpy(), counters


@pytest.fixture
def driver(open_driver):
    return open_driver("algebra")


@pytest.mark.parametrize("shape", [(200, 30), (100, 200), (8, 5000)])
def test_spmm_fills_the_lanes_while_it_drains_them(driver, shape):
    a, b = sparse(0, shape, 0.1), sparse(2, (shape[1], 64))
    y, counters = run(driver, Form.ROWS, Target.MATCH, a, None, b, (len(a), 64))
    np.testing.assert_array_equal(y, a @ b)
    assert counters.macs == 64 * np.count_nonzero(a)
    assert counters.cycles <= 1.25 * max(counters.macs / 16, y.size) + 400
    assert counters.bytes_written == y.nbytes


def test_sddmm_makes_eleven_products_a_cycle(driver):
    sample, a, b = sparse(0, (300, 200), 0.05), sparse(2, (300, 64)), sparse(4, (200, 64))
    y, counters = run(driver, Form.ROWS, Target.STEP, sample, a, b, sample.shape)
    np.testing.assert_array_equal(y, sample * (a @ b.T))
    assert 64 * np.count_nonzero(sample) >= 11 * counters.cycles
    assert 64 <= counters.macs / np.count_nonzero(sample) <= 64 + 3


def test_mttkrp_makes_seven_products_a_cycle(driver):
    t, c, d = sparse(0, (50, 40, 30), 0.04), sparse(2, (40, 64)), sparse(4, (30, 64))
    i, j, k = np.nonzero(t)
    steps = listed(len(t), i, 0, j, k, t[i, j, k])
    y, counters = run(driver, Form.ROWS, Target.MATCH, steps, c, d, (len(t), 64))
    np.testing.assert_array_equal(y, np.einsum("ijk,jr,kr->ir", t, c, d))
    assert 64 * len(i) >= 7 * counters.cycles


def test_the_most_steps_of_the_lowest_values_do_not_overflow(driver):
    count, row = driver.config.max_inputs, np.array([[-128, 127, -1, 1]])
    steps = listed(1, np.zeros(count, int), 0, 0, 0, -128)
    y, _ = run(driver, Form.ROWS, Target.MATCH, steps, np.full((1, 4), -128), row, (1, 4))
    np.testing.assert_array_equal(y, count * 128 * 128 * row)


@pytest.mark.parametrize("form", [Form.FIBERS, Form.BUCKETS])
def test_triangles_are_counted_with_nothing_written_but_the_count(driver, form):
    graph = np.triu(sparse(0, (80, 80), 0.2) != 0, 1).astype(int)
    graph += graph.T
    steps = listed(1, 0, 0, *np.nonzero(graph), 1)
    y, counters = run(driver, form, Target.STEP, steps, graph, graph, (1, 1))
    assert y.item() == np.trace(graph @ graph @ graph) > 0
    assert counters.bytes_written == 32  # An entry, and a line of segments.


def test_a_short_fiber_against_a_long_one_costs_the_short_one(driver):
    short, cycles = np.zeros((1, 200_000), int), []
    short[0, rng(0).choice(short.size, 500, replace=False)] = sparse(1, 500)
    for density in (0.01, 0.5):
        long = sparse(2, short.shape, density)
        steps = listed(1, [0], 0, 0, 0, 1)
        y, counters = run(driver, Form.BUCKETS, Target.MATCH, steps, short, long, short.shape)
        np.testing.assert_array_equal(y, short * long)
        cycles.append(counters.cycles)
    assert max(cycles) <= 3 * 500 + 500
