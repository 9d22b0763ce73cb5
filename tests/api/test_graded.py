"""``simulate`` and ``pack`` on one layer with graded weights."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fiberloom.api.build import resolve_build
from fiberloom.api.simulate import SLICES, simulate
from fiberloom.base.errors import InputError
from fiberloom.golden.methods.graded_method import GradedMethod
from fiberloom.golden.methods.grades import Budget, Levels, Part
from fiberloom.golden.methods.pricing import grade_layer
from fiberloom.host.files import bundled
from fiberloom.host.files.recipe import Entry, Recipe, read_recipe
from fiberloom.host.image.format import Phase
from fiberloom.spec.graded import Fixed
from fiberloom.spec.keep import Dense
from fiberloom.verif.devices import open_device
from fiberloom.verif.sim.firmware import Processor, compile_driver

BUILD = resolve_build(preset="graded")
RNG = np.random.default_rng(0)
X, W = RNG.laplace(0.5, 1, (33, 100)).astype("f"), RNG.normal(size=(128, 100)).astype("f")


@pytest.fixture(autouse=True)
def folder(need_sim, tmp_path, monkeypatch):
    need_sim("compiled")
    monkeypatch.chdir(tmp_path)


def distance(y, exact):
    return np.linalg.norm(y - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("way", "bits", "most_error"),
    [
        ({"bits": 3}, (2.9, 3.05), 0.14),
        ({"bits": 3, "grade_by": "Rank"}, (2.85, 3), 0.15),
        ({"bits": 8, "grade_by": "fixed"}, (8.125, 8.125), 0.01),
        ({"bits": 4, "grade_by": "fixed", "keep": "2:4"}, (2.0625, 2.0625), 0.35),
        ({"bits": 2, "keep": "50%"}, (1.9, 2.05), 0.3),
    ],
)
def test_a_layer_reads_its_bits_and_saves_floats(way, bits, most_error):
    run = simulate(X, W, build=BUILD, out="y.npy", **way)
    assert run.match and run.weight_format == "graded"
    assert run.grade_by == way.get("grade_by", "ladder").lower()
    assert bits[0] <= run.bits <= bits[1]
    assert distance(np.load("y.npy"), X @ W.T) == pytest.approx(run.error, rel=1e-3)
    assert run.error < most_error


def test_bits_are_measured_in_every_run_and_graded_ones_are_the_bytes_read():
    x = X[0, :96].repeat(2)
    w = np.tile(W[:, :96], (8, 2))
    dense, half = (simulate(x, w, build=BUILD, keep=keep) for keep in ("dense", "8:16"))
    assert (dense.bits, half.bits, half.grade_by) == (8, 4, None)
    graded = simulate(x, w, build=BUILD, bits=3)
    assert graded.y.shape == (1024,) and graded.error < half.error / 2
    assert graded.bits < 8 * graded.bytes_read / w.size < 1.1 * graded.bits  # tables and padding


@pytest.mark.parametrize(
    ("x", "w"),
    [
        (X[:2].astype(float) * 1e200, W.astype(float) * 1e-60),
        ((X[:2] * 10).astype(np.int8), (W * 20).astype(np.int8)),
    ],
)
def test_operands_of_any_type_and_size_give_floats_in_their_units(x, w):
    run = simulate(x, w, build=BUILD, bits=4)
    assert run.match and distance(run.y, x.astype(float) @ w.T) < 0.08


def test_zeros_give_zeros():
    for x, w in ((0 * X[:2], W), (X[:2], 0 * W)):
        run = simulate(x, w, build=BUILD, bits=3)
        assert run.match and not run.y.any() and run.error == 0


def test_the_command_adds_the_unit_and_the_width_and_says_so(cli):
    np.save("x.npy", X[:1])
    np.save("w.npy", W)
    ran = cli("simulate", "x.npy", "w.npy", "--bits", 3, "--pes", 32, "--max-inputs", 8191)
    assert "--act-bits 16" in ran.err and "graded-weights" in ran.err
    assert f"{BUILD.config.hash:08x}" in ran.out and "graded by ladder" in ran.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bits": 0}, "--bits 0: must be from 0.5 to 8"),
        ({"bits": float("nan")}, "--bits nan: must be from"),
        ({"bits": 3, "grade_by": "fixed"}, "2, 4, 6 or 8"),
        ({"bits": 3, "grade_by": "luck"}, "choose from ladder"),
        ({"grade_by": "rank"}, "needs --bits"),
        ({"bits": 6, "keep": "8:16"}, "can read only"),
        ({"bits": 3, "keep": "top:40%"}, "take dense, n:m, threshold:T"),
        ({"bits": 3, "compress_activations": True}, "X stored dense"),
        ({"bits": 3, "compress_weights": True}, "--compress-weights does not go"),
        ({"bits": 3, "weight_sparsity": "2:4"}, "--weight-sparsity does not go"),
        ({"bits": 3, "build": resolve_build(pes=12)}, "--pes a power of two, not 12"),
        ({"bits": 3, "build": resolve_build(dense_only=True)}, "cannot grade"),
    ],
)
def test_what_cannot_be_graded_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        simulate(X, W, **options)


def recipe_in_parts(x, w, name):
    """Writes a recipe whose last outputs read 2 bits, and returns its plan."""
    plan = grade_layer(x, w, Budget(4, "ladder"), Dense(), 16)
    assert plan.grades and isinstance(plan.grades.parts[0].grading, Levels)
    parts = replace(plan.grades.parts[0], outputs=64), Part(len(w) - 64, Fixed(2), (1, 0, 0, 0))
    plan = replace(plan, grades=replace(plan.grades, parts=parts, whole_first=True))
    build = {"pes": 32, "act_bits": 16, "max_inputs": 8191}
    made = Recipe(model="m", fingerprint=None, build=build, matrices={name: Entry(w.shape, plan)})
    Path("recipe.json").write_text(made.to_json())
    return read_recipe("recipe.json").matrices[name].plan


def test_a_recipe_s_parts_run_and_a_prompt_s_first_token_reads_every_plane():
    method = GradedMethod(W, recipe_in_parts(X, W, "up"), 16)
    for tokens in (1, 3):
        run = simulate(X, W, recipe="recipe.json", layer="up", tokens=tokens)
        expected = method.in_float(X[-tokens:], np.arange(tokens) < tokens - 2)
        assert run.match and (run.matrix, run.build) == ("up", BUILD)
        assert distance(run.y, expected.y) < 1e-3 and run.bits == pytest.approx(expected.bits)
    assert distance(run.y[0], W @ X[-3]) < 0.01 < distance(run.y[1], W @ X[-2])
    with pytest.raises(InputError, match="sets its own bits"):
        simulate(X, W, recipe="recipe.json", layer="up", bits=3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("least", "gain"), [(1e-45, 1), (1e-20, 9e29)])
def test_scales_that_take_a_weight_past_float32_are_refused(least, gain):
    plan, rows = recipe_in_parts(X, W, "up"), np.ones(len(W), "f")
    rows[0] = least
    grades, gains = replace(plan.grades, row_scale=rows), np.full(len(W), gain, "f")
    with pytest.raises(InputError, match="past float32"):
        GradedMethod(W, replace(plan, grades=grades, output_scale=gains), 16)


def test_a_slice_of_the_bundled_layer_takes_that_slice_of_a_recipe(monkeypatch):
    recipe_in_parts(*bundled.load(), bundled.METADATA["layer"])
    monkeypatch.setitem(SLICES, "compiled", (1, 576, 3))
    run = simulate(recipe="recipe.json")
    assert run.match and run.slice and run.y.shape == (1, 96) and run.error < 0.3


@pytest.mark.parametrize("tokens", [2, 33])  # with no shift, and with one
def test_a_packed_layer_gives_what_simulate_gives(cli, need_tool, tokens):
    need_tool("cc")
    memory, x = range(0x1000_0000, 0x1010_0000), X[:tokens]
    np.save("x.npy", x)
    np.save("w.npy", W)
    flags = ("--bits", 3, "--preset", "graded", "--base", memory.start, "-o", ".", "--json")
    assert "graded by ladder" in cli("pack", "x.npy", "w.npy", *flags).json["sparsity"]
    with open_device(BUILD, "compiled") as device:
        cpu, y = Processor(compile_driver(Path.cwd()), device, memory), np.empty((tokens, 128), "f")
        cpu.load(memory.start, Path("image.bin").read_bytes())
        assert cpu.call("init", cpu.engine, cpu.port) == "ok"
        assert cpu.call("self_test", cpu.engine, cpu.region(memory[-0x4000:])) == "ok"
        assert cpu.call("open", cpu.image, cpu.engine, cpu.region(memory)) == "ok"
        layer = cpu.call("find", cpu.image, "layer", int(Phase.PREFILL))
        assert cpu.call("check", cpu.image, layer) == "ok"
        assert cpu.call("linear", cpu.image, layer, x, tokens, y) == "ok"
    assert np.array_equal(y, simulate(x, W, build=BUILD, bits=3).y)
