"""The cycle model against the RTL. ``bench/estimates.py`` does the same on many more builds."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fiberloom.golden.cycles import Memory, delays, predict
from fiberloom.golden.methods.graded_method import GradedMethod
from fiberloom.golden.methods.grades import Budget, Grades
from fiberloom.golden.methods.pricing import grade_layer
from fiberloom.golden.methods.pruning import prune_weights
from fiberloom.golden.select import prune
from fiberloom.host.driver import Driver
from fiberloom.host.files import bundled
from fiberloom.host.matrices import ResidentMatrices
from fiberloom.host.token_work import matrix_chains
from fiberloom.host.weights import Use
from fiberloom.hw.linear.activations.selector import selector_length
from fiberloom.spec.config import Config
from fiberloom.spec.descriptor import Storage
from fiberloom.spec.keep import Dense, Threshold, TopN
from fiberloom.spec.memory import MEMORIES
from fiberloom.spec.tiling import Workload
from fiberloom.verif.devices import open_device
from fiberloom.verif.signoff.builds import NAMED

run_trial = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "_trials.py"))["run_trial"]

BUILDS = ("default", "dense-only", "both-units", "narrow-bus", "wide-bus", "bare", "small-graded")


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("latency", [3, 100])
def test_random_layers(open_driver, build, latency):
    driver = open_driver(build, latency=latency)
    rng = np.random.default_rng([BUILDS.index(build), latency])
    for _ in range(2):
        trial = run_trial(driver, Memory(latency=latency), rng, 5_000)
        assert not trial.misses(0.03), trial


def test_a_real_layer_of_which_the_model_sees_a_sample(open_driver, real_layer):
    driver, (x, w), keep = open_driver("default"), real_layer, TopN(4, 16)
    measured = driver.linear(x[:9], driver.load_weights(w), keep=keep).counters
    work = Workload(tokens=9, inputs=576, outputs=1536, density=0.25)
    informed = predict(driver.config, work, kept=prune(x[:9], keep))
    assert informed.counters["bytes_read"] == measured.bytes_read
    for prediction in (informed, predict(driver.config, work, keep=keep)):
        assert prediction.cycles == pytest.approx(measured.cycles, rel=0.005)


@pytest.mark.parametrize(
    ("build", "memory", "tokens", "bits", "by"),
    [
        ("graded", "reference", 1, 3, "ladder"),
        ("graded", "reference", 3, 3, "rank"),
        ("graded", "reference", 3, 2, "ladder"),
        ("graded", "ddr3", 3, 2, "ladder"),
        ("graded", "ddr3", 1, 3, "ladder"),
        ("graded", "ddr3", 1, 2, "fixed"),
        ("graded", "ddr3", 8, 3, "ladder"),
        ("small-graded", "reference", 1, 5, "ladder"),
    ],
)
def test_graded_weights_from_their_shares_alone(need_sim, build, memory, tokens, bits, by):
    need_sim("compiled", memory=memory)
    config, (x, w) = NAMED[build], bundled.load()
    x, w = x[:tokens, :250], w[:700, :250]
    plan = grade_layer(x, w, Budget(bits, by), Dense(), config.m)
    method = GradedMethod(w, plan, config.act_bits)
    [request], [matrices] = method.requests(x), method.matrices
    with open_device(config, "compiled", quick=build != "graded", memory=memory) as device:
        _, measured = ResidentMatrices(Driver(device, config), matrices).run(request)
    shares = tuple((request.selection.grades > plane).mean() for plane in range(4))
    plan = replace(plan, grades=Grades((replace(plan.grades.parts[0], shares=shares),)))
    [[job]] = matrix_chains(config, w.shape, plan, tokens, MEMORIES[memory])
    # The text's first token is so unlike the others that a ladder keeps next to nothing of it.
    first = (request.selection.grades[0] > 0).mean()
    predicted = replace(job, first_share=first).predicted(config)
    for name in ("cycles", "bytes_read", "macs"):
        assert predicted[name] == pytest.approx(getattr(measured, name), rel=0.05), name


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize(("tokens", "density"), [(1, 0.02), (40, 0.002), (5, 0.3)])
def test_walked_x(need_sim, memory, tokens, density):
    need_sim("compiled", memory=memory)
    config, rng = NAMED["default"], np.random.default_rng(0)
    x, w = (rng.random((tokens, 4000)) < density).astype(int), np.ones((200, 4000), np.int8)
    with open_device(config, "compiled", memory=memory) as device:
        driver = Driver(device, config)
        weights = driver.load_weights(w, tokens=tokens, density=density, storage="compressed")
        run = driver.linear(x, weights, keep=Threshold(0), storage="compressed")
    work = Use(tokens, x.mean(), MEMORIES[memory], Storage.COMPRESSED).workload(*w.shape)
    predicted = predict(config, replace(work, panel_slots=weights.format.panel_slots), kept=x)
    assert_close(predicted.counters, run.counters)


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize(("tokens", "sparsity"), [(1, "75%"), (6, "2:4"), (3, "98%")])
def test_compressed_weights(need_sim, real_layer, memory, tokens, sparsity):
    need_sim("compiled", memory=memory)
    config, keep, (x, w) = NAMED["both-units"], TopN(8, 16), real_layer
    x, w = x[-tokens:, :300], prune_weights(w[:700, :300], sparsity)
    with open_device(config, "compiled", memory=memory) as device:
        driver = Driver(device, config)
        weights = driver.load_weights(w, "compressed", tokens=tokens, density=0.5)
        run = driver.linear(x, weights, keep=keep)
    work = Use(tokens, 0.5, MEMORIES[memory]).workload(*w.shape)
    predicted = predict(config, replace(work, fibers=weights.format.cost), kept=prune(x, keep), w=w)
    assert_close(predicted.counters, run.counters)


def assert_close(predicted, measured):
    assert predicted.pop("cycles") == pytest.approx(measured.cycles, rel=0.05)
    assert predicted == {name: getattr(measured, name) for name in predicted}


def test_half_the_bandwidth_is_like_a_memory_that_pauses_half_the_time(open_driver, real_layer):
    driver, (x, w) = open_driver("default", stall=0.5), real_layer
    measured = driver.linear(x[:1], driver.load_weights(w), keep=TopN(8, 16)).counters
    work = Workload(tokens=1, inputs=576, outputs=1536, density=0.5)
    prediction = predict(driver.config, work, memory=Memory(bytes_per_cycle=8))
    assert prediction.cycles == pytest.approx(measured.cycles, rel=0.03)


@pytest.mark.parametrize("m", [4, 8, 16, 32])
def test_the_selector_is_as_long_as_the_model_takes_it_to_be(m):
    for config in (Config(n=2, m=m), Config(n=2, m=m, act_bits=16, units=("corrections",))):
        assert delays.selector(config) == selector_length(config)
