"""Compressed X is walked: only what is stored takes cycles, and all its checks still hold."""

import numpy as np
import pytest

from fiberloom.golden.select import prune
from fiberloom.host.controller import FaultError
from fiberloom.host.jobs import add_layer
from fiberloom.host.program import Program
from fiberloom.spec.config import round_up
from fiberloom.spec.descriptor import Storage
from fiberloom.spec.job import Tiling
from fiberloom.spec.keep import Dense, Threshold, TopN
from fiberloom.spec.linear import LINEAR
from fiberloom.spec.tiling import COORDINATE_LIMIT
from fiberloom.verif.check import check_layer


def operands(tokens, inputs, outputs, density, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.integers(-128, 128, (tokens, inputs)) * (rng.random((tokens, inputs)) < density)
    return x, rng.integers(-128, 128, (outputs, inputs), np.int8)


@pytest.mark.parametrize(
    ("tokens", "inputs", "outputs", "density"),
    [
        (1, 1536, 576, 0.01),
        (1, 32767, 64, 0.01),
        (1, 8192, 1024, 0.001),
        (37, 5000, 200, 0.01),
        (200, 1024, 48, 0.01),
        (15, 32767, 64, 0.001),
        (8, 1536, 576, 0),
    ],
)
def test_cycles_follow_the_products_and_results(open_driver, tokens, inputs, outputs, density):
    x, w = operands(tokens, inputs, outputs, density)
    checked = check_layer(open_driver("default"), x, w, keep=TopN(8, 16), storage="compressed")
    assert checked.mismatch is None
    assert checked.counters.cycles <= 1.5 * (checked.counters.macs / 16 + tokens * outputs)


@pytest.mark.parametrize("build", ["default", "narrow-bus", "wide-bus", "small-graded"])
def test_any_tile_with_empty_bands_tokens_and_tiles(open_driver, build):
    driver, rng = open_driver(build, stall=0.2), np.random.default_rng(1)
    config = driver.config
    for seed in range(6):
        width = config.rows_per_word * int(rng.integers(1, 3))
        size = int(rng.integers(1, config.tile_slots // width + 1))
        inputs = min(config.max_inputs, COORDINATE_LIMIT // size // config.band * config.band)
        tokens, inputs = 2 * size + int(rng.integers(size + 1)), min(inputs, 3000) - seed
        x, w = operands(tokens, inputs, 2 * width * config.pes - 1, 100 / size / inputs, seed)
        x[:, -1], x[::2, 5] = 7, -3  # fibers that tokens share
        x[rng.random(tokens) < 0.3] = x[:, 32:96] = x[size * (seed % 3) :][:size] = 0
        with driver.arena.scratch():
            options = {"storage": "compressed", "tiling": Tiling(size, width)}
            run = driver.linear(x, driver.load_weights(w), keep=Threshold(0), **options)
        assert np.array_equal(run.y, x @ w.T)
        passes = 2 * -(-tokens // size)
        assert run.counters.scored == 2 * np.count_nonzero(x) + passes


def test_a_dense_job_still_multiplies_the_zeros(open_driver):
    x, w = operands(3, 70, 20, 0.1)
    checked = check_layer(open_driver("default"), x, w, keep=Dense(), storage="compressed")
    assert checked.mismatch is None and checked.counters.macs == 3 * 70 * 20


X, W = operands(3, 40, 64, 0.2)
LAST = 3 * round_up(40, 16) - 1
"""The tile's last coordinate, which is padding."""


def run_edited(driver, pairs=None, **fields):
    """Runs X and W as one tile, with these (coordinate, value) pairs or these fields instead."""
    program = Program(driver.config)
    options = {"keep": Threshold(0), "storage": Storage.COMPRESSED, "tiling": Tiling(3, 4)}
    y = add_layer(program, X, driver.load_weights(W), **options).y
    linked = driver.install(program)
    [job], write = linked.jobs, driver.device.write_memory
    if pairs is not None:
        write(job.x.payload_address, np.array(pairs, "<u2,i1").tobytes())
        write(job.x.address + 4, (3 * len(pairs)).to_bytes(4, "little"))
    for name, value in fields.items():
        field = LINEAR[name]
        write(linked.descriptor + field.offset, value.to_bytes(field.size, "little"))
    driver.execute(linked)
    return y.unpack(driver.read(y.buffer))


def test_a_descriptor_may_prune_what_is_stored(open_driver):
    driver = open_driver("default")
    assert np.array_equal(run_edited(driver, threshold=60), prune(X, Threshold(60)) @ W.T)
    ranked = run_edited(driver, rule=1, last_rank=0, last_offset=7)
    assert np.array_equal(ranked, prune(X, TopN(1, 8)) @ W.T)


def test_a_stored_zero_may_lie_in_the_padding(open_driver):
    y = run_edited(open_driver("default"), [(0, 2), (LAST, 0)])
    assert np.array_equal(y, np.outer([2, 0, 0], W[:, 0]))


@pytest.mark.parametrize("last", [(LAST, 1), (LAST + 1, 0), (0xFFFF, 1), (20, 1), (19, 1)])
def test_a_last_coordinate_that_is_wrong_is_refused(open_driver, last):
    driver = open_driver("default")
    with pytest.raises(FaultError, match="METADATA"):
        run_edited(driver, [(20, 1), last])
    assert np.array_equal(run_edited(driver), X @ W.T)


@pytest.mark.parametrize("last_token", [64, 255])
def test_a_tile_too_large_is_refused_though_its_last_tokens_are_empty(open_driver, last_token):
    with pytest.raises(FaultError, match="DESCRIPTOR"):
        run_edited(open_driver("default"), [(0, 1)], tail_last_token=last_token)
