"""The golden vector job against exact fractions, and its functions against their curves."""

from fractions import Fraction
from math import floor

import numpy as np
import pytest

from fiberloom.golden.transformer import floats, functions
from fiberloom.golden.transformer.vector import vector_job
from fiberloom.spec.vector import Combine, Function, PeakOf, TotalOf, YFormat


def rounded(exact):
    if not exact:
        return 0.0
    step = Fraction(2) ** (int(np.frexp(float(exact))[1]) - 17)
    size = floor(abs(exact) / step + Fraction(1, 2)) * step
    return 0.0 if size < floats.SMALLEST else np.sign(exact) * float(min(size, floats.LARGEST))


def test_products_and_sums_are_the_exact_ones_rounded_once():
    rng = np.random.default_rng(0)
    wide = rng.integers(0, 1 << 32, (2, 500), dtype=np.uint32).view(np.float32)
    a, b = floats.read(np.hstack([wide, rng.normal(size=(2, 500)).astype(np.float32)]))
    pairs = [(Fraction(p), Fraction(q)) for p, q in zip(a, b, strict=True)]
    product = vector_job(a, scale=b)
    assert product.y.tolist() == [rounded(p * q) for p, q in pairs]
    assert product.saturations == sum(abs(p * q) >= 2**128 for p, q in pairs) > 0
    total = vector_job(a, combine=Combine.PLUS_OTHER, other=b)
    assert total.y.tolist() == [rounded(p + q) for p, q in pairs]


def test_odd_floats_read_as_plain_ones():
    read = floats.read([np.inf, -np.inf, np.nan, 1e-40, -0.0, 1 + 2**-17])
    assert read.tolist() == [floats.LARGEST, -floats.LARGEST, floats.LARGEST, 0, 0, 1]
    assert not np.signbit(read[3:]).any()


@pytest.mark.parametrize(
    ("function", "curve", "span", "relative", "bound"),
    [
        (functions.exp2, np.exp2, (-40, 40), True, 1.9e-5),
        (functions.sigmoid, lambda t: 1 / (1 + np.exp(-t)), (-60, 60), False, 1.6e-5),
        (functions.reciprocal, lambda t: 1 / t, (1, 8), True, 2.0e-5),
        (functions.inverse_root, lambda t: t**-0.5, (0.25, 4), True, 1.2e-5),
    ],
)
def test_a_function_keeps_to_its_stated_error(function, curve, span, relative, bound):
    t = floats.read(np.linspace(*span, 400_001))
    u, saturated = function(t)
    assert saturated is None
    assert np.abs((u - curve(t)) / (curve(t) if relative else 1)).max() < bound


def test_values_past_a_range_saturate_and_count_once():
    x = np.array([[126.5, -126.5, 127.5, -1e30, 0.49]], np.float32)
    result = vector_job(x, y_format=YFormat.INT8, peak_of=PeakOf.VALUE, total_of=TotalOf.SQUARES)
    assert result.y.tolist() == [[127, -127, 127, -127, 0]]
    assert (result.peak.item(), result.total.item(), result.saturations) == (127.5, 2.0**36, 3)
    for function, t in ((Function.EXP2, 128.0), (Function.RECIPROCAL, 0.0)):
        result = vector_job(np.array([t, 1.0]), function=function)
        assert (result.y[0], result.saturations) == (floats.LARGEST, 1)


def test_the_earlier_of_equal_candidates_comes_first():
    result = vector_job(np.array([1.0, 3, -2, 3, 0]), y_format=YFormat.CANDIDATES, candidates=3)
    assert result.y.tolist() == [(3, 1), (3, 3), (1, 0)]
