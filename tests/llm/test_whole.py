"""``--offload all`` on the golden model: near the floats, and clear about what it refuses."""

import json

import numpy as np
import pytest
import torch

from fiberloom.api.errors import InputError
from fiberloom.api.evaluate import evaluate
from fiberloom.api.offload import Offload
from fiberloom.api.run import run
from fiberloom.golden.transformer.sequence import Sequence
from fiberloom.llm.checkpoint import Checkpoint
from fiberloom.spec.indexing import Indexed, Indices

IDS = np.random.default_rng(0).integers(0, 256, 40).tolist()
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}


def distance(logits, reference):
    """The RMS of the difference, as a share of the spread of the reference."""
    return float(np.sqrt(np.mean((logits - reference) ** 2)) / reference.std())


@torch.no_grad()
def float_logits(model):
    return model(torch.tensor([IDS])).logits[0].numpy()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {"tie_word_embeddings": True}),
        ("llama", {"rope_parameters": LLAMA3, "attention_bias": True, "mlp_bias": True}),
        ("qwen2", {"hidden_size": 60, "num_attention_heads": 6, "num_key_value_heads": 1}),
        ("mistral", {"head_dim": 22, "num_key_value_heads": 4, "rms_norm_eps": 0.01}),
    ],
)
def test_the_golden_model_is_near_the_float_logits(chat_model, kind, settings):
    loaded = Offload.choose(chat_model(kind, **settings), keep="dense").load()
    sequence = Sequence(loaded.model)
    assert distance(sequence.score(IDS), float_logits(loaded.torch_model)) < 0.04
    assert sequence.saturations == 0


@pytest.mark.parametrize(
    "options",
    [
        {"keep": "12:16", "method": "norm+s-pts+ls+var+permute"},
        {"keep": "12:16", "method": "amber+d-pts-mean"},
        {"keep": "70%", "method": "s-pts-mean"},
        {"keep": "12:16", "method": "wt"},
        {"bits": 5},
        {"bits": 5, "grade_by": "rank"},
    ],
)
def test_a_method_does_what_it_does_under_offload_linear(chat_model, text, options):
    folder = chat_model(num_hidden_layers=1)
    settings = {"text": text, "calibration": text, "windows": 2, "window_tokens": 64, **options}
    linear, whole = (evaluate(folder, offload=each, **settings) for each in ("linear", "all"))
    assert whole.kl == pytest.approx(linear.kl, rel=0.1) and whole.saturations == 0
    assert (whole.density, whole.bits) == pytest.approx((linear.density, linear.bits), rel=0.01)


def test_logits_do_not_depend_on_how_tokens_are_fed(chat_model, text):
    model = Offload.choose(chat_model(), bits=4, calibration=text).load().model
    expected, sequence = Sequence(model).score(IDS), Sequence(model)
    for stop in (1, 2, 19, 20, 40):
        assert np.array_equal(sequence.feed(IDS[sequence.position : stop]), expected[stop - 1])


def test_a_threshold_skips_rows_of_values(chat_model, text):
    settings = {"text": text, "windows": 1, "keep": "dense", "offload": "all"}
    every, few = (evaluate(chat_model(), value_threshold=t, **settings) for t in (0, 0.3))
    assert few.value_share < 0.6 * every.value_share and few.kl > 10 * every.kl


def test_an_outline_has_the_sizes_and_the_jobs_of_the_model(chat_model, text):
    options = {"keep": "50%", "method": "norm+s-pts+var+permute", "calibration": text}
    job = Offload.choose(chat_model("qwen2"), context=100, **options)
    outline, compiled = job.outline, job.compile(job.load())
    linked, config = compiled.link(0x1000), compiled.config
    assert linked.window == range(0x1000, 0x1000 + outline.memory_bytes)
    assert linked.loads[-1].address < 0x1000 + outline.stored_bytes == linked.candidates
    for name, indices in (("decode", Indices(70, [5])), ("prefill_last", Indices(33, IDS[:5]))):
        plain = compiled.jobs(name, indices, 0x1000)
        for stored, resolved in zip(linked.chains[name].jobs, plain, strict=True):
            indexed = stored if isinstance(stored, Indexed) else Indexed(stored, ())
            assert indexed.resolve(config, indices) == resolved.encode(config)


@pytest.mark.parametrize(
    ("kind", "settings", "options", "cause"),
    [
        ("qwen3", {"head_dim": 8}, {}, "norms of q and k"),
        ("phi3", {"pad_token_id": 0}, {}, "fused projections"),
        ("llama", {"hidden_act": "gelu"}, {}, "activation gelu"),
        ("mistral", {"sliding_window": 6}, {}, "sliding window of 6"),
        ("llama", {}, {"method": "clact"}, "clact"),
        ("llama", {}, {"method": "d-pts"}, "d-pts"),
        ("llama", {}, {"method": "r-sparse"}, "r-sparse"),
        ("llama", {}, {"keep": "50%"}, "--calibration"),
        ("llama", {}, {"keep": "top:50%"}, "top:50%"),
        ("llama", {}, {"decode_keep": "4:16"}, "--decode-keep"),
    ],
)
def test_what_it_cannot_run_is_refused_by_name_before_loading(
    chat_model, monkeypatch, kind, settings, options, cause
):
    folder = chat_model(kind, **settings)
    assert run(folder, prompt="the loom", tokens=1, **options).steps
    monkeypatch.delattr(Checkpoint, "load")
    with pytest.raises(InputError, match=f"{cause}.*--offload linear can"):
        run(folder, prompt="the loom", offload="all", **options)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--offload", "some"], "choose from linear, all"),
        (["--context", "64"], "--context needs --offload all"),
        (["--offload", "all", "--context", "9"], "at least 16, to hold"),
        (["--offload", "all", "--context", "129"], "model's context of 128"),
        (["--offload", "all", "--pes", "5"], "power of two"),
        (["--offload", "all", "--max-inputs", "64"], "needs --max-inputs 72"),
        (["--offload", "all", "--backend", "float"], "no float back end"),
        (["--offload", "all", "--value-threshold", "nan"], "under 1"),
    ],
)
def test_a_bad_flag_names_its_cause(cli, chat_model, flags, cause):
    outcome = cli("run", chat_model(), "--prompt", "the loom", *flags)
    assert outcome.code == 2 and cause in outcome.err


def test_a_chat_ends_with_the_end_of_a_turn(cli, chat_model):
    flags = "--prompt", "hello", "--chat", "--offload", "ALL", "--json"
    reply = cli("run", folder := chat_model(), *flags).json
    assert (reply["stop_reason"], reply["prompt_tokens"], reply["saturations"]) == ("length", 24, 0)
    assert "transformer" in reply["build"]["config"]["units"]
    (folder / "generation_config.json").write_text(
        json.dumps({"eos_token_id": reply["token_ids"][0]})
    )
    ended = cli("run", folder, *flags).json
    assert (ended["stop_reason"], ended["token_ids"]) == ("eos", reply["token_ids"][:1])
