"""A packed model, run by the C driver on the RTL."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fiberloom.api.build import resolve_build
from fiberloom.api.pack import pack_model
from fiberloom.api.sparsify import sparsify
from fiberloom.api.sparsity import CALIBRATION_WINDOWS
from fiberloom.api.tune import tune
from fiberloom.golden.methods.plan import AbsoluteShare, Method
from fiberloom.host.controller import Controller
from fiberloom.host.files.recipe import read_recipe
from fiberloom.host.image.format import HEADER, Phase
from fiberloom.llm import grading
from fiberloom.llm.checkpoint import Checkpoint
from fiberloom.llm.text import POOL_TOKENS, read_windows, spread
from fiberloom.spec.keep import Dense, Threshold, TopN
from fiberloom.verif.devices import open_device
from fiberloom.verif.sim.firmware import Processor, compile_driver

# The build of test_run.py, so that it is compiled once.
FLAGS = ["--with", "corrections,sparse-weights", "--max-outputs", "256"]
BUILD = resolve_build(act_bits=16, units="corrections,sparse-weights", max_outputs=256)
MEMORY = range(0x1000_0000, 0x1010_0000)


def varied(path):
    """Gives some matrices of a tuned recipe what can be packed, and ``tune`` may not choose."""
    recipe, random = read_recipe(path), np.random.default_rng(0)
    entries = dict(recipe.matrices)
    changes = [
        ("amber+s-pts+var+ls+permute", TopN(3, 8), TopN(2, 4)),
        ("norm+d-pts-mean+var+permute", TopN(4, 8), None),
        ("act+var", Threshold(9000), None),
        ("norm+s-pts+ls", TopN(5, 16), Dense()),
    ]
    for name, (method, keep, decode_keep) in zip(list(entries), changes, strict=False):
        outputs, inputs = entries[name].shape
        plan = replace(
            entries[name].plan,
            method=Method.parse(method),
            keep=keep,
            decode_keep=decode_keep,
            order=random.permutation(inputs),
            shift=random.normal(size=inputs),
            output_scale=random.uniform(0.8, 1.2, outputs),
            output_bias=random.normal(size=outputs),
        )
        entries[name] = replace(entries[name], plan=plan)
    path.write_text(replace(recipe, matrices=entries).to_json())
    return path


def with_thresholds(path):
    """Has every other matrix of a graded recipe prune by an absolute threshold first."""
    recipe = read_recipe(path)
    entries = dict(recipe.matrices)
    for name, entry in list(entries.items())[1::2]:
        entries[name] = replace(entry, plan=replace(entry.plan, keep=AbsoluteShare(50, 0.2)))
    path.write_text(replace(recipe, matrices=entries).to_json())
    return path


def chains_are_right_each_time(device, folder, layer):
    """Starts the chain that the C driver has just run, then the stored one, three times each."""
    [header] = np.fromfile(folder / "image.bin", HEADER.dtype, 1)
    size, controller = layer["expected_bytes"], Controller(device, BUILD.config)
    expected = (folder / "expected.bin").read_bytes()[layer["expected_offset"] :][:size]
    for first in (MEMORY.start + int(header["chain"]), layer["descriptor_address"]):
        for _ in range(3):
            device.write_memory(layer["y_address"], bytes(size))
            controller.start(first, MEMORY)
            controller.finish()
            assert device.read_memory(layer["y_address"], size) == expected
    stored = (folder / "image.bin").read_bytes()
    return device.read_memory(MEMORY.start, len(stored)) == stored


def generate(model):
    prompt = torch.tensor([[5, 9, 200, 31, 77, 4, 18]])
    settings = {"output_logits": True, "return_dict_in_generate": True, "min_new_tokens": 2}
    return torch.cat(model.generate(prompt, max_new_tokens=2, **settings).logits)


def opened(folder, device):
    cpu = Processor(compile_driver(folder), device, MEMORY, interrupts=True)
    cpu.load(MEMORY.start, (folder / "image.bin").read_bytes())
    assert cpu.call("init", cpu.engine, cpu.port) == "ok"
    assert cpu.call("open", cpu.image, cpu.engine, cpu.region(MEMORY)) == "ok"
    return cpu


def offload(model, layers, cpu):
    def on_the_engine(name, outputs):
        def forward(x):
            tokens = x.shape[1]
            phase = Phase.PREFILL if tokens > 1 else Phase.DECODE
            layer = cpu.call("find", cpu.image, name, int(phase))
            x, y = x.contiguous().numpy(), np.empty((1, tokens, outputs), np.float32)
            assert cpu.call("linear", cpu.image, layer, x, tokens, y) == "ok"
            return torch.from_numpy(y)

        return forward

    for layer in layers:
        module = model.get_submodule(layer["name"])
        module.forward = on_the_engine(layer["name"], layer["outputs"])


def test_the_c_driver_gives_the_golden_models_logits(
    need_sim, need_tool, cli, saved, tiny, text, tmp_path
):
    need_sim("compiled")
    need_tool("cc")
    sizes = {"vocab_size": 256, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    folder, model = saved("qwen2", **sizes), tiny("qwen2", **sizes)
    recipe = varied(tune(folder, text=text, out=tmp_path / "r", windows=1, steps=1).recipe)
    options = ["--recipe", recipe, "--tokens", 3, "--base", MEMORY.start, "-o", tmp_path, *FLAGS]
    layers = cli("pack", folder, *options, "--json").json["layers"]
    assert len(layers) == 2 * 14 + 1

    with sparsify(model, recipe=recipe, build=BUILD):
        expected = generate(model)

    with open_device(BUILD, "compiled") as device:
        cpu = opened(tmp_path, device)
        repeated = 0
        for index in range(len(layers)):
            assert cpu.call("check", cpu.image, cpu.call("layer_at", cpu.image, index)) == "ok"
            if len(layers[index]["descriptors"]) > 1:
                repeated += chains_are_right_each_time(device, tmp_path, layers[index])
        assert repeated == 6  # three matrices with statistics jobs, in prefill and in decode
        offload(model, layers, cpu)
        assert torch.equal(generate(model), expected)
        assert cpu.call("verify", cpu.image) == "ok"


@pytest.mark.parametrize(
    ("method", "calibrated"),
    [
        ("act", False),
        ("norm+var", False),
        ("amber+s-pts", True),
        ("d-pts-mean", True),
    ],
)
def test_the_c_driver_keeps_a_share_as_run_does(
    need_sim, need_tool, saved, tiny, text, tmp_path, method, calibrated
):
    need_sim("compiled")
    need_tool("cc")
    sizes = {"vocab_size": 256, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    folder, model = saved(**sizes), tiny(**sizes)
    way = {"keep": "90%", "decode_keep": "35%", "method": method}
    packed = pack_model(
        folder,
        base=MEMORY.start,
        out=tmp_path,
        calibration=text if calibrated else None,
        build=BUILD,
        **way,
    )
    pool = read_windows(Checkpoint(folder), text, 1, None, most=POOL_TOKENS)
    windows = spread(pool, min(len(pool), CALIBRATION_WINDOWS)) if calibrated else None
    with sparsify(model, build=BUILD, calibration=windows, **way):
        expected = generate(model)
    with open_device(BUILD, "compiled") as device:
        cpu = opened(tmp_path, device)
        for index in range(len(packed.layers)):
            assert cpu.call("check", cpu.image, cpu.call("layer_at", cpu.image, index)) == "ok"
        offload(model, packed.layers, cpu)
        assert torch.equal(generate(model), expected)


@pytest.mark.parametrize(
    "way",
    [
        {"bits": 3},
        {"bits": 2.5, "grade_by": "rank"},
        {"bits": 6, "keep": "3:4", "grade_by": "fixed", "calibration": None},
    ],
)
def test_the_c_driver_gives_the_logits_of_graded_weights(
    need_sim, need_tool, saved, tiny, text, tmp_path, monkeypatch, way
):
    need_sim("compiled")
    need_tool("cc")
    monkeypatch.setattr(grading, "HEAD_CUTS", (64, 1024))
    folder, model, build = saved("qwen2"), tiny("qwen2"), resolve_build(preset="graded")
    if "calibration" not in way:
        tuned = tune(folder, text=text, out=tmp_path / "r", windows=1, **way).recipe
        way = {"recipe": with_thresholds(tuned)}
    packed = pack_model(folder, base=MEMORY.start, out=tmp_path, tokens=3, build=build, **way)
    assert {layer["weight_format"] for layer in packed.layers} == {"graded"}
    assert len(packed.layers[-1]["descriptors"]) == 1 + ("recipe" in way)
    with sparsify(model, build=build, **way):
        expected = generate(model)
    with open_device(build, "compiled") as device:
        cpu = opened(tmp_path, device)
        for index in range(len(packed.layers)):
            assert cpu.call("check", cpu.image, cpu.call("layer_at", cpu.image, index)) == "ok"
        offload(model, packed.layers, cpu)
        assert torch.equal(generate(model), expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--max-outputs", 256], "lm_head has 257 outputs"),
        (["--base", 0xFFFF_F000], "past the end of 32-bit addresses"),
    ],
)
def test_a_model_that_does_not_fit_leaves_nothing(cli, folder, tmp_path, flags, message):
    result = cli("pack", folder, "--base", 0, "-o", tmp_path, *flags)
    assert result.code == 2 and message in result.err and not list(tmp_path.iterdir())
