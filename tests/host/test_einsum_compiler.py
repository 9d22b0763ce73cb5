"""What the host decides before anything runs. ``tests/hw/test_einsum.py`` runs its jobs."""

import numpy as np
import pytest
import scipy.sparse

from fiberloom.base.errors import InputError
from fiberloom.golden.formats.entries import Entries
from fiberloom.host.einsum import order
from fiberloom.host.einsum.compiler import compile_einsum
from fiberloom.host.einsum.conform import conform
from fiberloom.host.einsum.digits import PRECISIONS, rounded_digits, whole_digits
from fiberloom.host.einsum.space import Source, Space
from fiberloom.host.einsum.stages import Hardware
from fiberloom.host.files.sparse import Operand
from fiberloom.spec.config import Config
from fiberloom.spec.expression import parse_expression

CONFIG = Config(units=("algebra",))


def compiled(text, *operands):
    tiles = compile_einsum(parse_expression(text), list(map(Entries.of, operands)), CONFIG)
    return [tile.instructions for tile in tiles]


def sources(text, *operands):
    expression = parse_expression(text)
    return list(map(Source, expression.subscripts, map(Entries.of, operands))), expression.output


def first_chain(text, *operands):
    factors, output = sources(text, *operands)
    best, *_ = order.plans(factors, output, Space(factors, output), Hardware(CONFIG, fuses=True))
    return best.opening or best.chain


def pattern(size, count, seed=0):
    places = np.random.default_rng(seed).choice(size * size, count, replace=False)
    return scipy.sparse.coo_array((np.ones(count, int), np.divmod(places, size)), (size, size))


def test_a_job_reads_what_the_one_before_wrote():
    [[first, second]] = compiled("ij,jk,kl->il", *[np.eye(20, dtype=int)] * 3)
    assert second.leader is first.result
    assert second.leader.contents is None


def test_elementwise_operands_keep_their_own_coordinates():
    [[union]] = compiled("ij+ij->ij", [[0, 0, 3], [0, 0, 0]], [[0, 0, 0], [0, 4, 0]])
    assert union.left.contents.coordinates.tolist() == [[0], [2]]
    assert union.right.contents.coordinates.tolist() == [[0], [4]]


@pytest.mark.parametrize("thin", [0, 2])
def test_the_order_follows_the_non_zeros_where_the_shapes_are_equal(thin):
    operands = [pattern(300, 20 if place == thin else 6000, place) for place in range(3)]
    assert set(first_chain("ij,jk,kl->il", *operands).members[:2]) == {thin, 1}


@pytest.mark.parametrize("hub", [0, 2])
def test_the_order_follows_where_the_non_zeros_meet(hub):
    """The counts are the same either way, but one pair has a full column against a full row."""
    star, even = np.eye(300, dtype=int), np.eye(300, dtype=int) + np.eye(300, k=1, dtype=int)
    star[:, 0] = 1
    operands = [star, star.T, even] if hub == 0 else [even, star, star.T]
    assert set(first_chain("ij,jk,kl->il", *operands).members[:2]) == {2 - hub, 1}


def test_an_empty_mask_is_in_the_first_chain():
    full = np.ones((20, 20), int)
    assert 0 in first_chain("ij,ik,jk->ij", 0 * full, full, full).members


def test_planning_does_not_try_every_order(monkeypatch):
    calls, estimate = [], order.estimate
    monkeypatch.setattr(order, "estimate", lambda *a: calls.append(1) or estimate(*a))
    letters, a = "abcdefghijklmnopq", pattern(30, 60)
    text = ",".join(letters[n : n + 2] for n in range(16)) + ",q->a"
    assert 16 in first_chain(text, *[a] * 16, np.ones(30, int)).members
    assert len(calls) < 17**3


def conformed(text, *operands):
    operands = [o if isinstance(o, Operand) else Operand(Entries.of(o)) for o in operands]
    return conform(parse_expression(text), operands, "ABC"[: len(operands)])


def test_a_column_stands_for_a_vector_and_a_tensor_without_a_shape_grows():
    unsized = Operand(Entries.of(np.ones((2, 2))), sized=False)
    problem = conformed("ij,j->i", unsized, np.ones((5, 1)))
    assert [source.entries.shape for source in problem.operands] == [(2, 5), (5,)]


def test_diagonals_and_broadcast_axes_leave_the_subscripts():
    problem = conformed("iji,...j->...i", np.arange(12).reshape(2, 3, 2), np.ones((4, 1)))
    assert (str(problem.expression), problem.shape) == ("ij,a->ai", (4, 2))
    assert problem.operands[0].entries.to_numpy().tolist() == [[0, 2, 4], [7, 9, 11]]


@pytest.mark.parametrize(
    ("text", "operands", "reason"),
    [
        ("ij,j->i", [np.ones((2, 3))], "takes 2 operands, not 1"),
        ("ij,j->i", [np.ones((2, 3)), np.ones(2)], "j has size 2 in B, but 3 in A"),
        ("ij,j->i", [np.ones((2, 3)), np.ones((3, 3))], r"B has shape \(3, 3\)"),
        ("ij,j->i", [np.ones((2, 3)), [1, np.nan, 1]], "B holds NaN"),
        ("ij,j->i", [np.ones((2, 3)) * 1j, np.ones(3)], "A holds complex"),
        ("ii", [np.ones((1, 3))], "cannot repeat i"),
        ("i+i", [np.ones(1), np.ones(3)], "i has size 1 in A, but 3 in B"),
    ],
)
def test_operands_that_do_not_fit_are_refused(text, operands, reason):
    with pytest.raises(InputError, match=reason):
        conformed(text, *operands)


@pytest.mark.parametrize("bits", [8, 16])
def test_the_digits_of_whole_numbers_add_up_to_them(bits):
    values = [2**63 - 1, -(2**63), 1 << 40, -129, 128, 32_768, 0]
    digits = whole_digits(Source("i", Entries.of(values)), bits).digits
    arrays = {shift: digit.entries.to_numpy() for shift, digit in digits.items()}
    assert sum(a.astype(object) << shift for shift, a in arrays.items()).tolist() == values
    assert all(-(1 << bits - 1) <= a.min() and a.max() < 1 << bits - 1 for a in arrays.values())


@pytest.mark.parametrize("float_bits", PRECISIONS)
def test_no_entry_of_sparse_floats_loses_its_precision(float_bits):
    rng = np.random.default_rng(0)
    a = pattern(40, 300).toarray() * 10.0 ** rng.uniform(-20, 20, (40, 40))
    for own in rounded_digits(*sources("ij,jk->ik", a, a), 16, float_bits):
        assert own.rounding.vanished == 0
        assert own.rounding.error <= 2.0 ** -PRECISIONS[float_bits]


def test_scales_of_rows_and_columns_cost_no_digit():
    rng = np.random.default_rng(0)
    rows, columns = 10.0 ** rng.uniform(-20, 20, (2, 40))
    a = pattern(40, 300).toarray() * rng.uniform(1, 2, (40, 40)) * rows[:, None] * columns
    b = rng.normal(size=(40, 40)) / columns[:, None] * rows
    assert [len(own.digits) for own in rounded_digits(*sources("ij,jk", a, b), 16, 16)] == [1, 1]
