"""Graded weights in a whole model: ``tune --bits``, its recipes, and the three back ends."""

import json

import pytest
import torch

from fiberloom.api.build import resolve_build
from fiberloom.api.evaluate import evaluate
from fiberloom.api.sparsify import sparsify
from fiberloom.api.tune import tune
from fiberloom.base.errors import InputError
from fiberloom.host.files.recipe import read_recipe
from fiberloom.llm import grading
from fiberloom.llm.batch import caches

UP = "model.layers.1.mlp.up_proj"
WAYS = [
    {"bits": 3},
    {"bits": 3, "grade_by": "rank"},
    {"bits": 4, "grade_by": "fixed", "keep": "3:4"},
    {"bits": 2.5, "keep": "60%"},
    {"bits": 2.5, "keep": "threshold:100000000"},
]


@pytest.fixture(scope="module", autouse=True)
def a_head_in_parts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grading, "HEAD_CUTS", (64, 1024))
        yield


@pytest.fixture(scope="module")
def recipe(folder, text, tmp_path_factory):
    return tune(folder, text=text, out=tmp_path_factory.mktemp("graded") / "r.json", bits=4).recipe


def test_a_recipe_reads_its_bits_and_is_what_the_flag_calibrates(cli, folder, text, recipe):
    command = ["evaluate", folder, "--text", text, "--windows", 8, "--json"]
    stored = cli(*command, "--recipe", recipe).json
    flagged = cli(*command, "--bits", 4, "--calibration", text)
    fixed = cli(*command, "--bits", 4, "--grade-by", "fixed").json
    assert stored["bits"] == pytest.approx(4, rel=0.02) and "graded-weights" in flagged.err
    assert flagged.json["kl"] == pytest.approx(stored["kl"], rel=0.1)
    assert stored["kl"] < 0.7 * fixed["kl"] and stored["bits"] < fixed["bits"]
    assert stored["build"]["config"]["pes"] == 32 == fixed["build"]["config"]["pes"]
    tuned = read_recipe(recipe)
    assert [part.outputs for part in tuned.matrices["lm_head"].plan.grades.parts] == [64, 193]
    assert tuned.to_json().partition('"build"')[2] == recipe.read_text().partition('"build"')[2]
    assert len(cli("run", folder, "--prompt", "a", "--recipe", recipe, "--json").json["steps"]) == 8


@torch.no_grad()
def test_kl_and_dense_perplexity_are_the_textbook_ones(folder, tiny, tokenizer, text, recipe):
    ids, model = torch.tensor(tokenizer(text.read_text()).input_ids[:100]).view(2, 50), tiny()
    dense = model(ids, labels=ids)
    with sparsify(model, recipe=recipe):
        ours = torch.cat([model(row[None]).logits for row in ids])
    pair = (torch.distributions.Categorical(logits=z[:, :-1]) for z in (dense.logits, ours))
    result = evaluate(folder, text=text, recipe=recipe, windows=2, window_tokens=50)
    assert result.kl == pytest.approx(
        torch.distributions.kl_divergence(*pair).mean().item(), rel=1e-3
    )
    assert result.dense_perplexity == pytest.approx(dense.loss.exp().item(), rel=1e-5)


@pytest.mark.parametrize("in_float", [False, True])
@pytest.mark.parametrize(("keep", "decoder_bits"), [("dense", 8), ("4:8", 4)])
def test_dense_weights_count_the_bits_of_their_survivors(
    folder, text, tiny, keep, decoder_bits, in_float
):
    decoder, head = (
        sum(w.numel() for w in tiny().model.layers.parameters() if w.ndim == 2),
        257 * 32,
    )
    result = evaluate(folder, text=text, windows=1, keep=keep, in_float=in_float)
    assert result.bits == pytest.approx((decoder_bits * decoder + 8 * head) / (decoder + head))


@torch.no_grad()
@pytest.mark.parametrize("backend", ["float", "golden"])
@pytest.mark.parametrize("way", WAYS)
def test_a_padded_batch_gives_what_decoding_one_sequence_gives(tiny, ids, backend, way):
    model, mask = tiny("qwen2", num_hidden_layers=1).double(), torch.ones_like(ids)
    mask[1, :5] = mask[1, -2:] = 0
    with sparsify(model, calibration=ids, backend=backend, **way):
        together = model(ids, attention_mask=mask, position_ids=mask.cumsum(1) - 1).logits
        outputs = [model(ids[1:, 5:7])]
        for token in ids[1, 7:9]:
            outputs.append(model(token.view(1, 1), **caches(outputs[-1])))
    alone = torch.cat([output.logits for output in outputs], dim=1)
    assert torch.allclose(together[1:, 5:9], alone, atol=2e-3)


@pytest.mark.parametrize("kind", ["gpt2", "gemma2", "gemma3"])
def test_a_first_token_reads_every_plane_and_calibration_leaves_no_trace(tiny, ids, kind):
    model = tiny(kind)
    dense = model(ids).logits
    with torch.inference_mode(), sparsify(model, bits=3, calibration=ids) as sparse:
        model(ids[:, :1])
        assert min(layer.bits for layer in sparse.layers.values()) > 8 > sparse.bits
    assert torch.equal(model(ids).logits, dense)
    assert all(parameter.grad is None for parameter in model.parameters())


@torch.no_grad()
def test_the_ladder_is_set_on_the_graded_model_and_no_output_loses_its_signal(tiny):
    model = tiny()
    ids = torch.randint(256, (8, 128), generator=torch.Generator().manual_seed(1))
    w, seen = model.get_submodule(UP).weight, []
    with sparsify(model, bits=1.5, calibration=ids, backend="float") as sparse:
        sparse.layers[UP].register_forward_hook(lambda _, x, y: seen.extend((x[0] @ w.T, y)))
        model(ids)
        assert 1.485 < sparse.bits <= 1.5
    exact, graded = (y.flatten(0, 1) - y.mean((0, 1)) for y in seen)
    assert (exact * graded).sum() / exact.square().sum() == pytest.approx(1, abs=0.015)


@torch.no_grad()
@pytest.mark.parametrize(("kind", "capped"), [("llama", False), ("gemma2", True)])
def test_the_heads_mean_row_comes_off_only_where_softmax_ignores_it(tiny, ids, kind, capped):
    model = tiny(kind, tie_word_embeddings=False)
    model.lm_head.weight += 1
    dense = model(ids).logits
    with sparsify(model, bits=8, grade_by="fixed", calibration=ids):
        logits = model(ids).logits
    assert ((logits - dense).abs().max() < 1) == capped
    assert torch.allclose(logits.softmax(-1), dense.softmax(-1), atol=0.02)


@pytest.mark.parametrize("way", WAYS)
def test_the_rtl_gives_the_golden_models_logits(need_sim, tiny, ids, way):
    need_sim("compiled")
    model, results, build = tiny("qwen2"), [], resolve_build(preset="graded")
    for backend in ("golden", "rtl"):
        with sparsify(model, calibration=ids, backend=backend, build=build, **way):
            results.append(model(ids[:, :3]).logits)
    assert torch.equal(*results)


def test_an_interrupted_run_resumes_to_the_same_recipe(folder, text, recipe, tmp_path, monkeypatch):
    real, calls = grading._count, []

    def interrupted_once(*args):
        real(*args)
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(grading, "_count", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        tune(folder, text=text, out=tmp_path / "r", bits=4)
    monkeypatch.setattr(grading, "_weigh", None)
    assert tune(folder, text=text, out=tmp_path / "r", bits=4).bits < 4
    assert (tmp_path / "r").read_text() == recipe.read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *((["--bits", bits], "from 0.5 to 8") for bits in (0, 9, "nan")),
        (["--bits", 3], "give --calibration"),
        (["--bits", 3, "--grade-by", "fixed"], "2, 4, 6 or 8"),
        (["--bits", 3, "--grade-by", "size"], "choose from ladder, rank, fixed"),
        (["--grade-by", "rank"], "needs --bits"),
        (["--bits", 3, "--method", "var"], "--method does not go"),
        (["--bits", 3, "--keep", "top:50%"], "threshold:T or a share"),
        (["--bits", 4, "--grade-by", "fixed", "--dense-only"], "cannot grade"),
    ],
)
def test_bad_flags_are_refused_before_the_weights_load(cli, folder, text, flags, message):
    result = cli("evaluate", folder, "--text", text, *flags)
    assert result.code == 2 and message in result.err and "memory" not in result.err


@pytest.mark.parametrize(("flags", "pes"), [([], 32), (["--pes", 64], 64)])
def test_a_recipe_asks_for_the_build_that_tune_reports(cli, folder, text, tmp_path, flags, pes):
    quick = ["--windows", 1, "--grade-by", "rank", "--json"]
    result = cli("tune", folder, "--text", text, "-o", tmp_path / "r", "--bits", 3, *quick, *flags)
    assert result.json["build"]["config"]["pes"] == pes == read_recipe(tmp_path / "r").build["pes"]


def test_there_is_one_budget(cli, folder, text, recipe, tmp_path):
    both = cli("tune", folder, "--text", text, "-o", tmp_path / "r", "--bits", 3, "--density", 0.5)
    again = cli("evaluate", folder, "--text", text, "--recipe", recipe, "--bits", 3)
    assert "two budgets" in both.err and "sets its own bits" in again.err


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("matrices/lm_head/parts/0/levels", [4, 3, 2, 1], "lm_head: a ladder is four rising"),
        ("matrices/lm_head/parts/0/levels", [1, 2, 3, float("nan")], "four rising"),
        ("matrices/lm_head/parts/0/levels", [1, 2, 3], "must hold 4 numbers"),
        ("matrices/lm_head/parts/0/fixed", 4, "needs one of"),
        ("matrices/lm_head/parts/0/outputs", 65, "add up to 257"),
        ("matrices/lm_head/parts/0/shares", [2, 1, 0, 0], "must fall"),
        ("matrices/lm_head/parts/0", 5, "must be an object"),
        ("matrices/lm_head/keep", "50%", '"keep_level" is missing'),
        ("matrices/lm_head/method", "var", "not act.var"),
        ("vectors/lm_head/row_scale", [0] * 257, "above 0"),
        ("vectors/lm_head/common_row", [0], "must hold 32 finite"),
        (f"vectors/{UP}/common_row", [0] * 32, "only lm_head"),
        (f"matrices/{UP}/method", "fisher+ls", "ls needs s-pts"),
        ("version", 1, "unknown key"),
    ],
)
def test_a_bad_edit_is_named(recipe, tmp_path, path, value, message):
    table = document = json.loads(recipe.read_text())
    *parents, key = (int(word) if word.isdigit() else word for word in path.split("/"))
    for parent in parents:
        table = table[parent]
    table[key] = value
    (tmp_path / "r").write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        read_recipe(tmp_path / "r")
