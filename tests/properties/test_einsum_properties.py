"""Drawn expressions against numpy: the golden model, and whole evaluations on the RTL."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fiberloom.golden import einsum as golden
from fiberloom.golden.formats.entries import Entries
from fiberloom.host.driver import Driver
from fiberloom.host.einsum.conform import conform
from fiberloom.host.einsum.digits import PRECISIONS
from fiberloom.host.einsum.evaluation import Evaluation, Runner
from fiberloom.host.einsum.stages import Hardware
from fiberloom.host.files.sparse import Operand
from fiberloom.spec.config import Config
from fiberloom.spec.expression import parse_expression
from fiberloom.verif.devices import open_device

INDICES = "ijkIJ"
SHAPES = ["ij,ik,jk", "ijk,jI,kI", "ij,jk,kI,IJ", "i,j,k", "ij,ij", "ij,jk", "Iij,Ijk", "ii"]
"""Products that the planner treats in ways of their own, and that a free draw seldom gives."""


def draw_product(rng, sizes, most):
    """The subscripts and the shapes of a product's operands."""
    if rng.random() < 0.4:
        factors = rng.choice(SHAPES).split(",")
    else:
        counts = rng.integers(0, 4, rng.integers(1, most + 1))
        factors = ["".join(rng.choice(list(INDICES), count)) for count in counts]
    shapes = []
    for factor in factors:
        own = {index: 1 if rng.random() < 0.05 else sizes[index] for index in INDICES}
        shapes.append([own[index] for index in factor])
    return factors, shapes


def draw_case(rng, most=8):
    """Each term's sign and subscripts, the output with its arrow, and the operands' shapes."""
    sizes = dict(zip(INDICES, rng.choice([1, 2, 3, 5, 18], len(INDICES)), strict=True))
    factors, shapes = draw_product(rng, sizes, most)
    used = sorted(set("".join(factors)))
    output = "".join(rng.permutation(used)[: rng.integers(0, 4)])
    if rng.random() < 0.25:
        batch = rng.integers(1, 4, 2)
        for number in np.flatnonzero(rng.random(len(factors)) < 0.6):
            at, axes = rng.integers(len(factors[number]) + 1), batch[rng.integers(3) :]
            factors[number] = f"{factors[number][:at]}...{factors[number][at:]}"
            shapes[number][at:at] = np.where(rng.random(len(axes)) < 0.2, 1, axes)
        return [("+", factors)], rng.choice([f"->...{output}", f"->{output}...", ""]), shapes
    if rng.random() < 0.7 or not factors[0]:
        return [("+", factors)], rng.choice([f"->{output}", f"->{output}", ""]), shapes
    terms = [("+", factors)]
    for _ in range(rng.integers(1, 3)):
        others, _ = draw_product(rng, sizes, 3)
        others[0] += "".join(i for i in output or "i" if i not in "".join(others))
        terms.append((rng.choice(["+", "-"]), others))
    shapes = [[sizes[index] for index in factor] for _, own in terms for factor in own]
    return terms, f"->{output}", shapes


def text_of(terms, output):
    return "".join(sign + ",".join(factors) for sign, factors in terms)[1:] + output


def with_numpy(terms, output, operands, signed=True):
    waiting, total = iter(operands), 0
    for sign, factors in terms:
        own = [next(waiting) for _ in factors]
        term = np.einsum(",".join(factors) + output, *own, optimize=len(own) > 4 and "greedy")
        total = total - term if signed and sign == "-" else total + term
    return total


def thinned(rng, values):
    return values * (rng.random(values.shape) < rng.choice([0.1, 0.5, 0.9, 1, 1]))


def problem_of(text, operands):
    given = [Operand(Entries.of(operand)) for operand in operands]
    return conform(parse_expression(text), given, list(map(str, range(len(given)))))


def integer_case(seed):
    """Whole numbers, a few of them wide. int64 wraps in numpy, so results are equal as int64."""
    rng = np.random.default_rng(seed)
    terms, output, shapes = draw_case(rng)
    tops = rng.choice([2, 128, 1 << 20, 1 << 62], len(shapes), p=[0.3, 0.62, 0.06, 0.02])
    operands = [
        thinned(rng, rng.integers(-top, top, s)) for top, s in zip(tops, shapes, strict=True)
    ]
    with np.errstate(over="ignore"):
        return text_of(terms, output), operands, with_numpy(terms, output, operands)


seeds = st.integers(0, 2**32)


@given(seeds)
def test_the_golden_model_equals_numpy(seed):
    text, operands, expected = integer_case(seed)
    problem = problem_of(text, operands)
    found = golden.einsum(problem.expression, [source.entries for source in problem.operands])
    assert np.array_equal(found.to_numpy(), expected), text


@pytest.fixture(scope="module")
def driver(need_sim):
    need_sim("compiled")
    with open_device(config := Config(units=("algebra",)), "compiled") as device:
        yield Driver(device, config)


def evaluate(driver, text, operands, fuses, float_bits=16):
    hardware = Hardware(driver.config, fuses=fuses)
    return Runner(Evaluation(problem_of(text, operands), hardware, float_bits).work()).run(driver)


@settings(max_examples=settings().max_examples * 2)
@given(seed=seeds)
def test_whole_numbers_equal_numpy_on_the_rtl(driver, seed):
    text, operands, expected = integer_case(seed)
    found = evaluate(driver, text, operands, fuses=seed % 4 > 0).to_numpy()
    wrapped = (found.astype(object) + (1 << 63)) % (1 << 64) - (1 << 63)
    assert np.array_equal(wrapped, expected), text


@settings(max_examples=settings().max_examples // 3)
@given(seed=seeds)
def test_floats_of_many_decades_keep_their_precision_on_the_rtl(driver, seed):
    """Each operand and each intermediate is rounded once, to the bits that the manual states."""
    rng = np.random.default_rng(seed)
    terms, output, shapes = draw_case(rng, most=3)
    operands = [thinned(rng, rng.normal(size=s) * 10.0 ** rng.uniform(-2, 2, s)) for s in shapes]
    operands = [operand * 10.0 ** rng.integers(-40, 10) for operand in operands]
    found = evaluate(driver, text := text_of(terms, output), operands, True).to_numpy()
    error = np.abs(found - with_numpy(terms, output, operands))
    magnitudes = with_numpy(terms, output, list(map(np.abs, operands)), signed=False)
    roundings = 2 * max(len(factors) for _, factors in terms)
    assert np.all(error <= roundings * 2.0 ** -PRECISIONS[16] * magnitudes), text
