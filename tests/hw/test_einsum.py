"""Whole expressions on the RTL, as the planner lowers them: results, cycles and the cycle model."""

import numpy as np
import pytest
import scipy.sparse

from fiberloom.api.build import Build
from fiberloom.api.einsum import einsum
from fiberloom.spec.config import Config
from fiberloom.spec.fused import MAX_COLUMNS

RANK = 64


@pytest.fixture(autouse=True)
def simulator(need_sim):
    need_sim("compiled")


def integers(shape, density=1.0, seed=0):
    rng = np.random.default_rng([seed, *np.atleast_1d(shape)])
    signed = rng.integers(1, 128, shape) * rng.choice([-1, 1], shape)
    return signed * (rng.random(shape) < density)


def decades(shape, density, seed):
    """Floats that no scales of rows and columns can even out."""
    powers = np.random.default_rng(seed).uniform(-15, 15, shape)
    return integers(shape, density, seed) * 10.0**powers


def exact(text, *operands, **options):
    result = einsum(text, *operands, **options)
    assert result.match
    np.testing.assert_array_equal(result.y, np.einsum(text, *operands, optimize=True))
    return result


def actions(result):
    return [step.action for step in result.plan]


def assert_predicted(result):
    assert result.estimated_cycles == pytest.approx(result.cycles, rel=0.2)


@pytest.mark.parametrize("text", ["ik,kj->ij", "jk,ik->ji", "KB,...K"])
def test_spmm_fills_the_lanes_however_it_is_written(text):
    a, b = integers((150, 90), 0.2), integers((90, RANK))
    result = exact(text, *{"ik": (a, b), "jk": (b.T, a), "KB": (b, a)}[text[:2]])
    assert result.cycles <= 1.25 * (np.count_nonzero(a) * RANK / 16 + len(a) * RANK) + 2000
    assert result.bytes_written == 4 * result.y.size
    assert_predicted(result)


@pytest.mark.parametrize("turned", range(3))
@pytest.mark.parametrize(
    ("subscripts", "output", "shapes"),
    [
        (["ij", "ik", "kj"], "ij", [(60, 70), (60, RANK), (RANK, 70)]),
        (["jik", "jr", "kr"], "ri", [(9, 20, 30), (9, RANK), (30, RANK)]),
    ],
    ids=["sddmm", "mttkrp"],
)
def test_three_operands_are_one_job_in_any_order(subscripts, output, shapes, turned):
    operands = [integers(shapes[0], 0.25), *map(integers, shapes[1:])]
    order = np.roll(range(3), turned)
    text = ",".join(subscripts[n] for n in order) + "->" + output
    result = exact(text, *(operands[n] for n in order))
    assert actions(result) == ["fused: multiply dense rows"]
    assert RANK * np.count_nonzero(operands[0]) >= 4 * result.cycles
    assert_predicted(result)


@pytest.mark.parametrize(("rank", "density"), [(16, 0.3), (64, 0.1), (64, 0.03), (2000, 0.001)])
def test_sparse_factors_cost_about_the_terms_that_reach_the_result(rank, density):
    sample, tensor = integers((60, 70), 0.2), integers((9, 60, 70), 0.03)
    a, b = integers((60, rank), density), integers((70, rank), density)
    for text, first, rows in (("ij,ir,jr->ij", sample, 60), ("hij,ir,jr->hr", tensor, 9)):
        result = exact(text, first, a, b)
        products = np.einsum(text, *(1 * (o != 0) for o in (first, a, b)), optimize=True).sum()
        nonzeros = sum(map(np.count_nonzero, (first, a, b, result.y)))
        assert result.cycles <= 4 * (products + nonzeros + rows) + 2000, text


@pytest.mark.parametrize(
    ("size", "density", "hubs"), [(30, 0.3, 0), (300, 0.02, 0), (400, 0.004, 2)]
)
def test_counting_triangles_writes_only_the_count(size, density, hubs):
    edges = integers((size, size), density) != 0
    edges[:hubs] = True
    graph = 1 * (edges | edges.T)
    result = exact("ij,jk,ik->", graph, graph, graph)
    assert (result.jobs, result.host_steps, result.bytes_written) == (1, 0, 32)
    assert result.cycles <= 40 * graph.sum()
    assert_predicted(result)


@pytest.mark.parametrize("text", ["ij,ij->ij", "ij,ij->", "ij,ij->i"])
def test_a_short_operand_against_a_long_one_costs_about_the_short_one(text):
    short, long = integers((20, 2048), 0.002), integers((20, 2048), 0.3)
    for operands in ((short, long), (long, short)):
        assert exact(text, *operands).cycles <= 4 * np.count_nonzero(short) + 500


def test_columns_a_power_of_two_apart_do_not_crowd_one_bucket():
    long = 1 * (np.arange(4096) % 64 == np.arange(64)[:, None])
    short = integers(long.shape, 0.03) * long
    assert exact("ij,ij->i", short, long).cycles <= 5 * np.count_nonzero(short) + 600


def test_dense_rows_may_be_longer_than_the_chip_holds():
    wide = integers((5, 2 * MAX_COLUMNS + 7))
    assert exact("ik,kj->ij", integers((3, 5)), wide).tiles == 3
    result = exact("ij,ik,jk->ij", integers((5, 5), 0.5), wide, wide)
    assert actions(result) == ["fused: multiply dense rows"]


def test_a_fiber_too_long_for_the_sums_of_the_lanes_runs_in_parts():
    a, b = np.full((1, 33_000), -128), np.full((33_000, 4), -128)
    assert exact("ik,kj->ij", a, b).jobs > 1


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("ijk,jl,km->ilm", [(4, 5, 6), (5, 3), (6, 2)]),
        ("ab,bc,cd,de,ef,fg,ga", [(4, 4)] * 7),
        ("i,j,k,l", [2, 3, 4, 2]),
        ("ij,ik,jk,jl->il", [(9, 8), (9, RANK), (8, RANK), (8, RANK)]),
    ],
)
def test_what_one_chain_may_not_hold_equals_numpy(text, shapes):
    exact(text, *(integers(shape, 0.7, seed) for seed, shape in enumerate(shapes)))


def test_a_long_product_of_floats_is_rounded_between_its_chains():
    a = np.abs(integers((6, 6), 0.6)) / 99
    result = einsum("ab,bc,cd,de,ef,fg,gh", *[a] * 7, build=Build(Config()), float_bits=8)
    assert "read back and lay out again" in actions(result)
    assert result.y == pytest.approx(np.linalg.matrix_power(a, 7), rel=0.1)


def worst_error(text, *operands, **options):
    """Of any entry, as a share of the sum of its terms' magnitudes."""
    y = einsum(text, *operands, **options).y
    magnitudes = np.einsum(text, *map(np.abs, operands))
    assert not y[magnitudes == 0].any()
    return np.max(np.abs(y - np.einsum(text, *operands)) / np.where(magnitudes, magnitudes, 1))


@pytest.mark.signoff
@pytest.mark.parametrize(("float_bits", "precision"), [(16, 11), (32, 24), (64, 50)])
@pytest.mark.parametrize("text", ["ij,jk->ik", "ij,ij->ij", "ij,ij->", "ij,ik,jk->ij"])
def test_floats_have_the_error_that_the_manual_states(text, float_bits, precision):
    operands = [decades((5, 5), 0.5, seed) for seed in range(text.count(",") + 1)]
    assert worst_error(text, *operands, float_bits=float_bits) <= len(operands) * 2.0**-precision


@pytest.mark.parametrize("bits", [8, pytest.param(16, marks=pytest.mark.signoff)])
def test_against_a_dense_factor_the_error_follows_its_rows(bits):
    rng = np.random.default_rng(0)
    a, b = decades((40, 30), 0.2, 1), rng.normal(size=(30, RANK)) * decades((30, 1), 1, 2)
    result = einsum("ij,jk->ik", a, b, float_bits=bits)
    bound = 2 * 2.0 ** -{8: 4, 16: 11}[bits] * np.abs(a) @ np.abs(b).max(axis=1, keepdims=True)
    assert np.all(np.abs(result.y - a @ b) <= bound)
    assert actions(result)[1:] == ["scale dense rows"]


def test_many_small_terms_beside_a_large_one_are_not_lost():
    a = np.array([[1.0, *[0.003] * 500], [0.5, *[0] * 499, 1e-12]])
    x = np.array([1.0, *[1] * 499, 1])
    assert worst_error("ij,j->i", a, x, float_bits=8) <= 2 * 2.0**-4
    a[1, 1] = -0.5
    assert einsum("ij,j->i", a, x, float_bits=8).y[1] == pytest.approx(1e-12, rel=2**-4)


def test_sums_of_floats_are_as_good_as_float64():
    a, b = decades((9, 9), 0.6, 1), decades((9, 9), 0.6, 2)
    result = einsum("ij-ji->ij", scipy.sparse.csr_array(a), b, float_bits=8)
    assert result.y.toarray() == pytest.approx(a - b.T, rel=2**-50, abs=0)


@pytest.mark.signoff
def test_a_fused_sum_that_might_pass_64_bits_runs_in_halves():
    full = np.full((70, 70), -32768)
    result = einsum("ij,ik,jk->", full * 1.0, full, full)
    assert (result.match, result.y, result.tiles > 1) == (True, -(2.0**45) * 70**3, True)
