"""The algebra unit and its compiler, on the RTL, against numpy and scipy."""

from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

from fiberloom.api.build import Build
from fiberloom.api.einsum import einsum
from fiberloom.golden import einsum as golden
from fiberloom.golden.formats.entries import Entries
from fiberloom.host.controller import FaultError
from fiberloom.host.driver import Driver
from fiberloom.host.einsum.compiler import compile_einsum
from fiberloom.host.einsum.conform import conform
from fiberloom.host.einsum.evaluation import Evaluation, Runner
from fiberloom.host.einsum.stages import Hardware
from fiberloom.host.files.sparse import Operand
from fiberloom.host.program import Program
from fiberloom.spec import algebra
from fiberloom.spec.algebra import Combine, workspace_cells
from fiberloom.spec.config import UNITS, Config
from fiberloom.spec.expression import parse_expression
from fiberloom.spec.keep import Dense
from fiberloom.spec.registers import Fault
from fiberloom.verif.devices import open_device

DEFAULT = Config(units=("algebra",))
CRAMPED = Config(
    units=UNITS[:3],
    pes=3,
    bus_bits=32,
    act_bits=16,
    weight_bits=16,
    addr_bits=40,
    max_burst=2,
    max_reads=5,
    accumulator_depth=8,
    max_inputs=64,
)

KERNELS = {
    "spmv": "ij,j->i",
    "spmv transposed": "ij,i->j",
    "spmm and spgemm": "ik,kj->ij",
    "multiply": "ij,ij->ij",
    "add": "ij+ij->ij",
    "add three": "ij+ij+ij->ij",
    "residual": "i-ij,j->i",
    "inner product": "ijk,ijk->",
    "sddmm": "ij,ik,kj->ij",
    "ttv": "ijk,k->ij",
    "ttm": "ijl,kl->ijk",
    "mttkrp": "ikl,jk,jl->ij",
}
OTHERS = [
    *("ij->ji", "ij->i", "ij->", "i,j->ij", ",ij->ij", "ij,j->ij", "ij,ij->i", "i,ij,j->"),
    *("ij-ji->ij", "ij,jk,kl->il", "ij+ik,kj->ij", "bik,bkj->bij", "bij,bik,bkj->bij"),
    *("ij,ij,ij->ij", "ik,kj,j->ij", "ijkl,l,k->ij", "ijkb,jl,kl,bl->il", "ij,j-ik,k+i->i"),
]


@pytest.fixture
def driver_on(need_sim):
    def opened(config=DEFAULT, sim="compiled", **conditions):
        need_sim(sim)
        return Driver(stack.enter_context(open_device(config, sim, **conditions)), config)

    with ExitStack() as stack:
        yield opened


def values(rng, shape, top=128):
    return rng.choice([-top, -1, 1, top - 1, *rng.integers(1, top, 3)], shape)


def random_operands(rng, text, sizes, densities, top=128):
    size = {index: rng.choice(sizes) for index in sorted(set(text)) if index.isalpha()}
    if text == "ij-ji->ij":
        size["j"] = size["i"]
    shapes = ([size[index] for index in indices] for indices in parse_expression(text).subscripts)
    return [values(rng, s, top) * (rng.random(s) < rng.choice(densities)) for s in shapes]


def sparse(rng, shape, count):
    places = np.unravel_index(rng.choice(np.prod(shape), count, replace=False), shape)
    return scipy.sparse.coo_array((values(rng, count), places), shape=shape)


def run(driver, text, *operands, fuses=False):
    given = [Operand(Entries.of(operand)) for operand in operands]
    problem = conform(parse_expression(text), given, [""] * len(given))
    runner = Runner(Evaluation(problem, Hardware(driver.config, fuses=fuses)).work())
    return SimpleNamespace(result=runner.run(driver), **vars(runner))


def check(driver, text, *operands, fuses=False):
    """The engine and the golden model must both equal numpy."""
    expression = parse_expression(text)
    dense = [o.toarray() if scipy.sparse.issparse(o) else o for o in operands]
    expected = sum(
        (-1) ** term.negative * np.einsum(f"{','.join(term.factors)}->{expression.output}", *own)
        for term, own in expression.deal(dense)
    )
    outcome = run(driver, text, *operands, fuses=fuses)
    for result in (outcome.result, golden.einsum(expression, list(map(Entries.of, operands)))):
        np.testing.assert_array_equal(result.to_numpy(), expected, err_msg=text)
    return outcome


@pytest.mark.parametrize(("stall", "latency"), [(0, 30), (0.3, 100), (0.8, 2)])
def test_every_expression_equals_numpy(driver_on, stall, latency):
    driver, rng = driver_on(stall=stall, latency=latency), np.random.default_rng(latency)
    for text in [*KERNELS.values(), *OTHERS]:
        sizes = [1, 2, 3, 7] if "b" in text else [1, 2, 7, 19]
        for densities, top in (([1], 128), ([0.4], 2), ([0.1, 0.5, 1], 128), ([0, 0.5], 128)):
            check(driver, text, *random_operands(rng, text, sizes, densities, top))


@pytest.mark.parametrize(
    ("sim", "config", "kernels"),
    [
        pytest.param("verilator", CRAMPED, KERNELS, marks=pytest.mark.signoff),
        ("icarus", DEFAULT, ["residual", "mttkrp", "sddmm"]),
    ],
)
def test_kernels_under_cocotb_with_stalls(driver_on, sim, config, kernels):
    driver, rng = driver_on(config, sim, stall=0.3, latency=2), np.random.default_rng(1)
    for text in map(KERNELS.get, kernels):
        operands = random_operands(rng, text, [3, 4], [0.6], 1 << config.weight_bits - 1)
        for fuses in (False, True) if text.count(",") == 2 else (False,):
            assert len(check(driver, text, *operands, fuses=fuses).result.values)


def test_a_cramped_build_tiles_wide_results_and_splits_long_sums(driver_on):
    driver, rng = driver_on(CRAMPED, "verilator", latency=2), np.random.default_rng(2)
    wide = random_operands(rng, "ikl,jk,jl->ij", [2], [1], 1 << 15)
    assert check(driver, "ikl,jk,jl->ij", wide[0], *np.tile(wide[1:], (9, 1))).tiles > 1
    assert check(driver, "ik,kj->ij", np.full((2, 130), -32768), np.full((130, 2), -32768)).jobs > 1


def test_the_build_widens_for_large_integers_and_for_floats(need_sim):
    need_sim("verilator")
    a, x = np.array([[1, 0, -2], [0, 0, 0], [0, 127, 3]]), np.array([5, -128, 7])
    narrow = Build(replace(CRAMPED, act_bits=8, weight_bits=8))
    options = {"build": narrow, "sim": "verilator", "latency": 2}
    result = einsum("ij,j->i", a, x * 200, **options)
    assert (result.y.tolist(), result.build.config.weight_bits) == ((a @ x * 200).tolist(), 16)

    v = np.array([0.25, 1e-9, -0.7])
    result = einsum("i-ij,j->i", x, a, v, **options)
    assert result.y == pytest.approx(x - a @ v, abs=1e-4)
    assert [(o.exact, o.vanished) for o in result.operands] == [(True, 0), (True, 0), (False, 0)]
    assert 0 < result.operands[2].quantisation_error < 1e-4


def test_results_that_cancel_leave_no_entries(driver_on):
    driver, rng = driver_on(), np.random.default_rng(0)
    a, b = rng.integers(-99, 99, (9, 6)), rng.integers(-99, 99, (6, 5))
    twice, opposed = np.hstack([a, a]), np.vstack([b, -b])
    cases = [("ij-ij->ij", a, a), ("ik,kj->ij", twice, opposed), ("ik,k->i", twice, opposed[:, 0])]
    for text, *operands in cases:
        outcome = check(driver, text, *operands)
        assert outcome.counters.bytes_read > a.size * 8
        assert len(outcome.result.values) == 0


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (4, 4)])
def test_empty_tensors(driver_on, shape):
    driver, empty = driver_on(), np.zeros(shape, int)
    for text in ("ij+ij->ij", "ij,ij->", "ik,jk->ij"):
        check(driver, text, empty, empty)


def test_one_very_long_row_passes_the_range_of_a_lane(driver_on):
    driver, length = driver_on(), 33_000
    a = scipy.sparse.vstack([np.zeros((2, length), int), scipy.sparse.coo_array([[-128] * length])])
    assert check(driver, "ij,j->i", a, np.full(length, -128)).result.values[0] >= 1 << 29


def test_a_result_wider_than_the_workspace_runs_in_tiles(driver_on):
    rng, width = np.random.default_rng(0), workspace_cells(DEFAULT) + 500
    b = values(rng, width) * (np.arange(width) % 3 == np.arange(3)[:, None])
    assert check(driver_on(), "ik,kj->ij", np.array([[1, 2, 3], [0, 5, 0]]), b).tiles == 2


def test_a_huge_shape_costs_nothing(driver_on):
    driver, size = driver_on(), 2_000_000_000
    a = scipy.sparse.coo_array(([2, 3, 5], ([0, 7, size - 1], [7, size - 1, 7])), (size, size))
    expected = {
        "ij+ij->ij": ([[0, 7], [7, size - 1], [size - 1, 7]], [4, 6, 10]),
        "ik,kj->ij": ([[0, size - 1], [7, 7], [size - 1, size - 1]], [6, 15, 15]),
    }
    for text, entries in expected.items():
        outcome = run(driver, text, a, a)
        assert (outcome.result.coordinates.T.tolist(), outcome.result.values.tolist()) == entries
        assert outcome.counters.cycles < 500


@pytest.mark.parametrize(
    ("shape", "count"), [((8, 8), 9), ((900, 900), 900), ((3, 900), 2000), ((150, 60), 1500)]
)
def test_cycles_stay_within_their_limits(driver_on, shape, count):
    driver, rng, (rows, columns) = driver_on(), np.random.default_rng(0), shape
    a, b, rank = sparse(rng, shape, count), sparse(rng, shape, count), 4
    x, y = values(rng, columns), values(rng, rows)
    left, right = values(rng, (rows, rank)), values(rng, (columns, rank))
    for text, vector in (("ij,j->i", x), ("ij,i->j", y)):
        counters = check(driver, text, a, vector).counters
        assert counters.cycles <= 2 * (count + rows + columns) + 500
        assert counters.macs == count
    for text in ("ij+ij->ij", "ij,ij->ij"):
        assert check(driver, text, a, b).counters.cycles <= 2 * (2 * count + rows) + 500

    t = a.reshape((rows, columns // 4, 4))
    pairs = int(np.bincount(a.col, minlength=columns) @ np.bincount(b.col, minlength=columns))
    for products, text, *operands in [
        (0, "ij+ij+ij->ij", a, b, a),
        (count, "i-ij,j->i", y, a, x),
        (0, "ij,ij->", a, b),
        (count * rank, "ij,jk->ik", a, right),
        (pairs, "ij,kj->ik", a, b),
        (count * rank, "ij,ik,jk->ij", a, left, right),
        (count, "ijk,k->ij", t, x[:4]),
        (count * rank, "ijk,kr->ijr", t, right[:4]),
        (count * rank, "ijk,jr,kr->ir", t, right[: columns // 4], right[:4]),
    ]:
        outcome = check(driver, text, *operands, fuses=True)
        nonzeros = sum(len(Entries.of(o).values) for o in [*operands, outcome.result])
        assert outcome.counters.cycles <= 4 * (products + nonzeros + rows) + 2000, text


A = np.arange(1, 41).reshape(5, 8) % 7


def load(driver, text="ik,jk->ij", operands=(A, A)):
    [tile] = compile_einsum(parse_expression(text), list(map(Entries.of, operands)), driver.config)
    return driver.install(tile.program(driver.config)).jobs[0]


def expect_fault(driver, encode, fault):
    """Runs one job, and shows that algebra and linear jobs after it are exact."""
    program = Program(driver.config)
    program.add(lambda _: SimpleNamespace(encode=encode))
    with pytest.raises(FaultError) as caught:
        driver.run(program)
    assert caught.value.fault == fault
    check(driver, "ik,jk->ij", A, A)
    assert np.array_equal(driver.linear(A, driver.load_weights(A), keep=Dense()).y, A @ A.T)
    return caught.value.address


@pytest.mark.parametrize("tensor", algebra.OPERANDS)
@pytest.mark.parametrize(
    ("array", "offset", "word"),
    [("segments", 8, 0), ("segments", 4, 1 << 31), ("entries", 16, 1 << 20)],
    ids=["falling segment", "segment past the entries", "coordinate out of range"],
)
def test_corrupt_metadata_ends_the_job_at_its_address(driver_on, tensor, array, offset, word):
    driver = driver_on(stall=0.2)
    job = load(driver, "ij,ij->i")
    address = getattr(getattr(job, tensor), array) + offset
    driver.device.write_memory(address, word.to_bytes(4, "little"))
    assert expect_fault(driver, job.encode, Fault.METADATA) == address


@pytest.mark.parametrize(
    ("text", "tensor", "offset", "word"),
    [("ik,jk->ij", "right", 8, 0), ("ik,jk->ij", "leader", 8, 0), ("ij,ij->i", "leader", 12, 5)],
    ids=["repeated coordinate", "repeated in the leader", "no such left fiber"],
)
def test_a_corrupt_entry_ends_the_job_at_its_address(driver_on, text, tensor, offset, word):
    driver = driver_on()
    job = load(driver, text)
    entries = getattr(job, tensor).entries
    driver.device.write_memory(entries + offset, word.to_bytes(4, "little"))
    assert expect_fault(driver, job.encode, Fault.METADATA) == entries + 8


def test_a_result_never_passes_its_room(driver_on):
    driver = driver_on()
    job = load(driver)
    guard = job.result.entries + 7 * 8
    before = driver.device.read_memory(guard, 200)
    expect_fault(
        driver, replace(job, result=replace(job.result, capacity=7)).encode, Fault.OVERFULL
    )
    assert driver.device.read_memory(guard, 200) == before


def test_values_and_coordinates_too_large_for_the_job_are_faults(driver_on):
    driver = driver_on()
    job = load(driver, "i+i->i", ([1], [1]))
    driver.device.write_memory(job.left.entries + 4, b"\xff\xff\xff\x7f")
    expect_fault(driver, job.encode, Fault.OVERFULL)

    job = replace(load(driver), last_coordinate=1 << 20)
    last = job.right.entries + 8 * (job.right.capacity - 1)
    driver.device.write_memory(last, workspace_cells(DEFAULT).to_bytes(4, "little"))
    expect_fault(driver, job.encode, Fault.OVERFULL)


def test_bad_descriptors_and_addresses_are_faults(driver_on):
    driver = driver_on()
    job, outside = load(driver), driver.device.memory.stop - 4096
    for broken, fault in [
        (replace(job, target=3), Fault.DESCRIPTOR),
        (replace(job, combine=Combine.ADD), Fault.DESCRIPTOR),
        (replace(job, right=replace(job.right, entries=outside)), Fault.READ_WINDOW),
        (replace(job, result=replace(job.result, segments=outside)), Fault.WRITE_WINDOW),
    ]:
        expect_fault(driver, broken.encode, fault)

    misaligned = bytearray(job.encode(DEFAULT))
    misaligned[algebra.ALGEBRA["leader_segments"].offset] = 0x80
    expect_fault(driver, lambda *_: bytes(misaligned), Fault.DESCRIPTOR)
    driver.device.fail_reads(range(job.right.entries, job.right.entries + 16))
    assert expect_fault(driver, job.encode, Fault.READ_RESPONSE) == job.right.entries


def test_an_abort_at_any_time_leaves_the_engine_clean(driver_on):
    driver = driver_on(latency=5)
    job, descriptor = load(driver), driver.arena.reserve(128)
    driver.device.write_memory(descriptor, job.encode(DEFAULT))
    for cycles in range(0, 280, 9):
        driver.controller.start(descriptor, driver.arena.used)
        assert not driver.device.wait(cycles)
        driver.controller.abort()
        with pytest.raises(FaultError, match="ABORTED"):
            driver.controller.finish()
        check(driver, "ik,jk->ij", A, A)
