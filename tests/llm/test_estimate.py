"""``estimate`` against the models that PyTorch builds, and against what ``run`` measures."""

import json

import pytest
import torch
import transformers

from fiberloom.api.build import Build, resolve_build
from fiberloom.api.estimate import estimate
from fiberloom.api.offload import Offload
from fiberloom.api.run import run
from fiberloom.host.driver import Driver
from fiberloom.host.files.model_config import ARCHITECTURES, read_model
from fiberloom.host.transformer.session import Session
from fiberloom.llm import matrices, settings
from fiberloom.verif.devices import open_device
from fiberloom.verif.signoff.builds import NAMED


@pytest.mark.parametrize("kind", sorted({*ARCHITECTURES, *settings.ARCHITECTURES}))
def test_the_shapes_are_those_of_the_real_model(tiny, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(settings, "ARCHITECTURES", (kind,))
    model = tiny(kind)
    model.config.save_pretrained(tmp_path)
    shapes = read_model(tmp_path)
    assert shapes.matrices == {name: m.shape for name, m in matrices.find_matrices(model).items()}
    assert shapes.head == tuple(model.get_output_embeddings().weight.shape)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_what_a_file_leaves_unsaid_is_what_transformers_assumes(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(settings, "ARCHITECTURES", (kind,))
    # Other heads than the default tell a fixed default from one that follows from them.
    for said in ({}, {"num_hidden_layers": 1, "num_attention_heads": 64, "hidden_size": 1024}):
        document = {"model_type": kind} | ({"text_config": said} if kind == "gemma3" else said)
        (tmp_path / "config.json").write_text(json.dumps(document))
        shapes, config = read_model(tmp_path), transformers.AutoConfig.from_pretrained(tmp_path)
        text = config.get_text_config()
        assert (shapes.blocks, shapes.context) == (
            text.num_hidden_layers,
            text.max_position_embeddings,
        )
        text.num_hidden_layers = 1
        with torch.device("meta"):
            model = transformers.AutoModelForCausalLM.from_config(config)
        assert all(
            shapes.matrices[name] == m.shape for name, m in matrices.find_matrices(model).items()
        )
        assert shapes.head == tuple(model.get_output_embeddings().weight.shape)


def test_gemma_3_says_only_what_differs_from_its_defaults(tmp_path):
    text = {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gemma3", "text_config": text}))
    shapes = read_model(tmp_path)
    assert (shapes.query_width, shapes.key_width, shapes.head) == (2048, 1024, (262208, 2560))


@pytest.mark.parametrize(
    ("method", "memory"),
    [("act", "reference"), ("amber+d-pts-mean+var+r-sparse:5", "reference"), ("act", "ddr3")],
)
def test_a_decoded_token_costs_what_the_rtl_counts(need_sim, folder, method, memory, monkeypatch):
    need_sim("compiled", memory=memory)
    build = resolve_build(act_bits=16, units="corrections,sparse-weights", max_outputs=256)
    options = {"keep": "3:8", "method": method, "build": build, "memory": memory}
    started, execute = [], Driver.execute

    def recorded(driver, linked):
        started.append(sum(len(data) for _, data in linked.loads))
        return execute(driver, linked)

    monkeypatch.setattr(Driver, "execute", recorded)
    measured = run(folder, prompt="a", tokens=2, backend="rtl", **options).steps[1].cost
    estimated = estimate(folder, **options)
    projected, host = estimated.sparse, estimated.left_out
    assert 2 * host.round_trips == len(started)
    assert host.bytes_to_engine == sum(started[len(started) // 2 :])
    for name in ("cycles", "decoder_cycles", "macs", "bytes_read", "bytes_written"):
        assert getattr(projected, name) == pytest.approx(getattr(measured, name), rel=0.03), name


def test_a_graded_token_costs_what_the_rtl_counts(need_sim, folder, text):
    need_sim("compiled")
    options = {"bits": 4, "grade_by": "rank", "calibration": text}
    options["build"] = resolve_build(preset="graded")
    steps = run(folder, prompt="a", tokens=4, backend="rtl", **options).steps[1:]
    estimated = estimate(folder, **options)
    for name in ("cycles", "macs", "bytes_read"):
        measured = sum(getattr(step.cost, name) for step in steps) / len(steps)
        assert getattr(estimated.sparse, name) == pytest.approx(measured, rel=0.05), name


@pytest.mark.parametrize(
    ("memory", "options"),
    [
        ("reference", {"keep": "3:8", "method": "norm+var"}),
        ("ddr3", {"keep": "dense"}),
        ("ddr3", {"bits": 3, "grade_by": "rank"}),
    ],
)
def test_a_whole_token_costs_what_the_rtl_counts(need_sim, chat_model, text, memory, options):
    need_sim("compiled", memory=memory)
    folder, build = chat_model(intermediate_size=136), Build(NAMED["small-transformer"])
    options = options | {"memory": memory, "build": build}
    job = Offload.choose(folder, calibration=text, **options)
    options |= {"calibration": text} if "bits" in options else {}
    ids = list(text.read_bytes()[:21])
    with open_device(build, "compiled", memory=memory, quick=True) as device:
        session = Session(Driver(device, build.config), job.compile(job.load()))
        for tokens in (ids[:1], ids[1:-1], ids[-1:]):
            where = {"context": session.position, "tokens": len(tokens)}
            estimated, (_, counted) = (
                estimate(folder, offload="all", **where, **options),
                session.feed(tokens),
            )
            assert estimated.left_out is None
            assert {"softmax", "up_proj", "norm"} < {step.name for step in estimated.steps}
            for name in ("cycles", "bytes_read"):
                expected = len(tokens) * sum(getattr(step, name) for step in estimated.steps)
                assert expected == pytest.approx(getattr(counted, name), rel=0.05), name
