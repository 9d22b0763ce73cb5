from dataclasses import replace

import numpy as np
import pytest

from fiberloom.base.errors import InputError
from fiberloom.golden.graded import quantise_graded
from fiberloom.golden.methods.graded_method import GradedMethod
from fiberloom.golden.methods.grades import Budget, balanced_rows
from fiberloom.golden.methods.plan import TopShare
from fiberloom.golden.methods.pricing import Bidder, fixed_plan, grade_layer, spend
from fiberloom.golden.methods.request import golden_sums
from fiberloom.golden.methods.survey import row_scales, survey
from fiberloom.spec.keep import Dense, Share, Threshold, TopN

RNG = np.random.default_rng(0)
X = (RNG.laplace(size=(96, 120)) * RNG.lognormal(size=120) + RNG.normal(size=120)).astype("f")
W = (RNG.normal(size=(200, 120)) * RNG.lognormal(sigma=0.3, size=(200, 1))).astype("f")


def in_integers(plan, x=X, w=W, act_bits=16):
    method = GradedMethod(w, plan, act_bits)
    requests = method.requests(x)
    return method.result(requests, list(map(golden_sums, method.matrices, requests)))


def error(result, x=X, w=W):
    return np.linalg.norm(result.y - x @ w.T) / np.linalg.norm(x @ w.T)


@pytest.mark.parametrize("act_bits", [8, 16])
@pytest.mark.parametrize("keep", [Dense(), TopN(6, 8), Share(60), "threshold"])
@pytest.mark.parametrize("by", ["ladder", "rank"])
def test_a_layer_reads_its_budget_in_integers_as_in_float(by, keep, act_bits):
    keep = Threshold(65535 << act_bits - 8) if keep == "threshold" else keep
    plan = grade_layer(X, W, Budget(2.5, by), keep, 16, act_bits)
    integer = in_integers(plan, act_bits=act_bits)
    floating = GradedMethod(W, plan, act_bits).in_float(X)
    assert floating.bits == pytest.approx(plan.grades.bits, rel=0.003)
    assert (2.49 if by == "ladder" else 2.2) < plan.grades.bits <= 2.5
    slack = 0.002 if act_bits == 16 else 0.08
    assert integer.bits == pytest.approx(floating.bits, rel=slack)
    assert error(integer) == pytest.approx(error(floating), rel=5 * slack)
    if isinstance(keep, Share):
        assert floating.share < 0.605


def test_grading_beats_a_fixed_grade_and_more_bits_beat_fewer():
    budgets = [(8, "fixed"), (4, "ladder"), (4, "rank"), (4, "fixed"), (2, "fixed")]
    errors = [error(in_integers(grade_layer(X, W, Budget(*b), Dense(), 16))) for b in budgets]
    assert errors == sorted(errors) and errors[0] < 0.01 and errors[1] < 0.5 * errors[3]


def test_a_fixed_grade_counts_its_scales_and_its_survivors():
    result = in_integers(fixed_plan(200, Budget(4, "fixed"), TopN(2, 8)))
    assert result.bits == pytest.approx((4 + 8 * 4 / 200) / 4)


@pytest.mark.parametrize("size", [1e-12, 1e12])
def test_the_units_of_the_operands_do_not_matter(size):
    x, w = X * np.float32(size), W / np.float32(size)
    usual = in_integers(grade_layer(X, W, Budget(3, "ladder"), Dense(), 16))
    scaled = in_integers(grade_layer(x, w, Budget(3, "ladder"), Dense(), 16), x, w)
    assert error(scaled) == pytest.approx(error(usual), rel=0.02)


@pytest.mark.parametrize("by", ["ladder", "rank"])
def test_zeros_give_zeros(by):
    for x, w in ((0 * X, W), (X, 0 * W)):
        assert not in_integers(grade_layer(x, w, Budget(3, by), Dense(), 16), x, w).y.any()


def test_thresholds_are_absolute_so_a_weaker_token_reads_less():
    plan = grade_layer(X[:1], W, Budget(3, "ladder"), Dense(), 16)
    weak, usual, strong = (in_integers(plan, X[:1] * gain).bits for gain in (0.25, 1, 4))
    assert weak + 1 < usual < strong - 1 and usual == pytest.approx(3, abs=0.06)


def test_one_price_gives_a_bit_more_to_four_times_the_weight_in_the_loss():
    budget, bidders = Budget(4, "ladder"), []
    for weight in (1.0, 4.0):
        found = survey(W, np.full(200, weight), X, None, sizes=[200], m=None)
        bidders.append(Bidder(found, found.count(X, 16), budget, Dense(), first_share=0))
    light, heavy = (plan.grades.bits for plan in spend(bidders, budget, Dense()))
    assert heavy - light == pytest.approx(1, abs=0.15) and heavy + light == pytest.approx(8, 1e-3)


@pytest.mark.parametrize(
    ("keep", "message"), [(TopN(2, 8), "can read only 2.04 bits"), (TopShare(5), "dense, n:m")]
)
def test_a_rule_that_cannot_meet_the_budget_is_refused(keep, message):
    with pytest.raises(InputError, match=message):
        grade_layer(X, W, Budget(3, "ladder"), keep, 16)


def test_a_threshold_prunes_what_the_ladder_would_have_read():
    rules = Dense(), Threshold(65535 << 10)
    free, pruned = (in_integers(grade_layer(X, W, Budget(2, "ladder"), k, 16)) for k in rules)
    assert pruned.share < 0.9 * free.share and pruned.bits == pytest.approx(2, rel=0.01)


def test_a_channel_that_seldom_fires_reads_nothing_at_rest():
    x = X * (np.random.default_rng(1).random(X.shape) < 0.2)
    assert in_integers(grade_layer(x, W, Budget(8, "ladder"), Dense(), 16), x).share < 0.21


def test_a_strong_channel_with_an_odd_fiber_does_not_set_the_ladder():
    x, w = X.copy(), W.copy()
    x[0, 0], w[:, 0], w[0, 0] = 1e5, 0, 1
    usual, odd = (grade_layer(*pair, Budget(3, "ladder"), Dense(), 16) for pair in ((X, W), (x, w)))
    assert odd.grades.parts[0].shares == pytest.approx(usual.grades.parts[0].shares, abs=0.02)


def test_fitted_row_scales_give_finer_codes_to_the_rows_that_matter():
    fisher = np.random.default_rng(1).lognormal(sigma=1.5, size=len(W))

    def harm(rows):
        matrix, steps = quantise_graded(W, rows)
        return (fisher @ np.square(W - matrix.at(2) * steps[:, None])).sum()

    fitted = row_scales(W, fisher)
    assert harm(fitted) < 0.85 * harm(balanced_rows(W))
    assert quantise_graded(W, fitted)[0].scales.max(axis=1).min() >= 254


def test_an_outputs_scale_and_bias_and_a_common_row_are_folded_in():
    plan = grade_layer(X, W, Budget(8, "fixed"), Dense(), 16)
    scale, bias, common = np.linspace(0.5, 2, 200, dtype="f"), W[:, 0], W[0] / 4
    grades = replace(plan.grades, common_row=common)
    plan = replace(plan, output_scale=scale, output_bias=bias, grades=grades)
    wanted = (X @ W.T - ((X - plan.shift) @ common)[:, None]) * scale + bias
    for y in (in_integers(plan).y, GradedMethod(W, plan, 16).in_float(X).y):
        assert np.linalg.norm(y - wanted) < 0.01 * np.linalg.norm(wanted)
