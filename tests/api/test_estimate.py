import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fiberloom.api.build import resolve_build
from fiberloom.api.estimate import estimate
from fiberloom.base.bandwidth import parse_bandwidth
from fiberloom.base.errors import InputError
from fiberloom.golden.graded import quantise_graded
from fiberloom.host.files.model_config import read_model
from fiberloom.host.weights import Use, choose_format

LLAMA = Path(__file__).parents[2] / "examples" / "llama-2-7b.json"
DECODER, HEAD = 12 * 2 * 32**2, 300 * 32


@pytest.fixture
def small(tmp_path):
    settings = {"model_type": "gpt2", "n_embd": 32, "n_layer": 2, "vocab_size": 300}
    (tmp_path / "config.json").write_text(json.dumps(settings | {"n_positions": 100}))
    return tmp_path


def test_a_7b_model_without_pytorch():
    program = "import sys; sys.modules['torch'] = None; from fiberloom.cli.main import main; main()"
    flags = ["estimate", LLAMA, "--bandwidth", "800 MB/s", "--mhz", "100", "--json"]
    done = subprocess.run([sys.executable, "-c", program, *flags], capture_output=True, check=True)
    result = json.loads(done.stdout)
    decoder, head = 32 * 4096 * (4 * 4096 + 3 * 11008), 32000 * 4096
    sparse, dense = result["sparse"], result["dense"]
    assert (sparse["macs"], dense["macs"]) == (decoder // 2 + head, decoder + head)
    for one in (sparse, dense):
        assert one["seconds"] == pytest.approx(one["macs"] / 800e6, rel=0.03)
        assert one["energy"]["off_chip_j"] == pytest.approx(one["macs"] * 160e-12, rel=0.03)
    assert result["estimate"] and dense["build"]["config"]["dense_only"]
    assert result["left_out"]["macs"] == 2 * 32 * 4096 * 1024
    assert b"--addr-bits 33" in done.stderr


def test_the_table(cli, small):
    outcome = cli("estimate", small, "--keep", "25%", "--bandwidth", "100GB/s")
    assert outcome.code == 0 and "moves only 1.6 GB/s" in outcome.err
    for row in (r"multiplies +15,744 +34,176 +2\.17×", "off chip", "over 100 tokens", "Raspberry"):
        assert re.search(row, outcome.out)
    for row in ("speed-up .*dense-only", "scope .*host", "quality .*evaluate", "round trips.* 9\n"):
        assert re.search(row, outcome.out)


def test_graded_weights_read_their_bits_in_every_matrix_and_the_head(cli, tmp_path):
    settings = {"model_type": "gpt2", "n_embd": 768, "n_layer": 1, "vocab_size": 3072}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    flags = ("estimate", tmp_path, "--preset", "graded", "--bandwidth", "400MB/s", "--json")
    plain = cli(*flags, "--keep", "dense").json
    assert (plain["bits"], plain["grades"]) == (8, None)
    for way, bits, grades in (
        (["3"], 3, "assumed"),
        (["4", "--grade-by", "fixed"], 4.125, "fixed"),
    ):
        graded = cli(*flags, "--bits", *way).json
        assert graded["bits"] == pytest.approx(bits, rel=1e-3) and grades in graded["grades"]
        assert bits < 8 * graded["sparse"]["bytes_read"] / graded["weights"] < 1.08 * bits
        assert graded["speed_up"] == pytest.approx(8 / bits, rel=0.1)
        assert "--bits" in graded["quality"]
    assert "needs --bits" in cli(*flags, "--calibration", "text.txt").err


def test_pruned_weights_pay_only_where_they_are_compressed(cli, tmp_path):
    settings = {"model_type": "gpt2", "n_embd": 512, "n_layer": 1, "vocab_size": 16}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    plain = cli("estimate", tmp_path, "--json").json
    flags = ("estimate", tmp_path, "--json", "--weight-sparsity", "75%")
    stored, compressed = cli(*flags).json, cli(*flags, "--compress-weights").json
    assert stored["sparse"] == plain["sparse"] and "--weight-sparsity 75%" in stored["quality"]
    assert compressed["skipped"] == pytest.approx(7 / 8, abs=0.01)
    assert 1 / 4 < compressed["sparse"]["cycles"] / plain["sparse"]["cycles"] < 0.6
    read = 8 * compressed["sparse"]["bytes_read"] / compressed["weights"]
    assert compressed["bits"] == pytest.approx(read, rel=0.05)
    weights = cli("estimate", tmp_path, "--json", "--method", "wt", "--compress-weights").json
    assert weights["skipped"] == pytest.approx(1 / 2, abs=0.01) and " wt " in weights["quality"]


def test_graded_strips_are_wide_where_narrow_ones_would_save_next_to_no_cycles():
    config = resolve_build(act_bits=16, units="graded-weights").config
    for outputs, slots in ((192, 12), (1536, 32)):
        w, _ = quantise_graded(np.ones((outputs, 576)))
        assert choose_format(w, config, "auto", Use(1, 0.8)).cost.strip_slots == slots


def test_the_hosts_share_is_counted_from_the_shapes(cli):
    outcome = cli("estimate", LLAMA, "--act-bits", 16, "--json").json
    host, blocks, width, inner, vocabulary = outcome["left_out"], 32, 4096, 11008, 32000
    inputs = blocks * (6 * width + inner) + width
    outputs = blocks * (5 * width + 2 * inner) + vocabulary
    assert host["round_trips"] == 7 * blocks + 1
    assert host["bytes_to_engine"] == 2 * inputs + 128 * host["round_trips"]
    assert host["bytes_from_engine"] == outcome["sparse"]["bytes_written"] == 8 * outputs
    assert host["values"] == {
        "quantising": inputs,
        "rescaling": outputs,
        "norms": 65 * width,
        "softmax": blocks * 32 * 1024,
        "activations": blocks * inner,
        "residuals": 64 * width,
    }
    assert host["operations"] == host["macs"] + sum(host["values"].values())
    assert "host" in outcome["scope"] and "--keep 8:16" in outcome["quality"]


def test_clact_runs_a_prompt_one_token_at_a_time(small):
    together, apart = (estimate(small, tokens=20, method=method) for method in ("norm", "clact"))
    assert (together.left_out.round_trips, apart.left_out.round_trips) == (9 / 20, 161 / 20)
    assert apart.sparse.bytes_read > DECODER / 2 > together.sparse.bytes_read


def test_a_prompt_shares_its_weights_and_has_one_head(small):
    decoding, prompt = estimate(small), estimate(small, tokens=20)
    assert prompt.dense.macs == DECODER + HEAD // 20
    assert prompt.dense.bytes_read < decoding.dense.bytes_read / 2


def test_a_head_wider_than_the_build_runs_in_parts(small):
    assert estimate(small, build=resolve_build(max_outputs=256)).dense.macs == DECODER + HEAD


def test_a_recipe_sets_each_matrix_and_the_build(cli, small):
    matrices = {
        name: {"shape": shape, "keep": "dense", "decode_keep": "4:16" if "mlp" in name else "12:16"}
        for name, shape in read_model(small).matrices.items()
    }
    recipe = {"format": "fiberloom-recipe", "version": 1, "model": "m", "build": {"pes": 4}}
    path = small / "recipe.json"
    path.write_text(json.dumps(recipe | {"matrices": matrices}))
    sparse = cli("estimate", small, "--recipe", path, "--json").json["sparse"]
    assert sparse["macs"] == HEAD + DECODER * (8 * 4 + 4 * 12) // (12 * 16)
    assert sparse["build"]["config"]["pes"] == 4
    assert estimate(small, recipe=path, tokens=2).skipped == 0
    assert "for another model" in cli("estimate", LLAMA, "--recipe", path).err


@pytest.mark.parametrize(
    ("typed", "rate"),
    [
        *((typed, 1.6e9) for typed in ("1.6GB/s", " 1.6 gb/s ", "1.6G", "1.6", "1.6e9", 1.6e9)),
        *((typed, 1.6e9) for typed in ("1,600 MB/sec", "1.6 GBps", "1.6 GByte/s")),
        *((typed, 1.25e9) for typed in ("10Gb/s", "10 gbps", "10 Gbit/s")),
        ("2 MiB/s", 2 << 20),
        ("11520 B/s", 11520),
    ],
)
def test_bandwidths_as_people_type_them(typed, rate):
    assert parse_bandwidth(typed) == pytest.approx(rate)


@pytest.mark.parametrize("typed", ["", "fast", "0", "-1GB/s", "1,6GB/s", "3200", "3200MT/s", "inf"])
def test_a_bandwidth_that_could_be_misread_is_refused(typed):
    with pytest.raises(InputError, match="--bandwidth"):
        parse_bandwidth(typed)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--mhz", "nan"), "--mhz nan"),
        (("--tokens", 0), "--tokens 0"),
        (("--context", 0), "--context 0"),
        (("--latency", -1), "--latency -1"),
        (("--keep", "threshold:9"), "give a share"),
        (("--keep", "top:50%"), "software only"),
        (("--weight-sparsity", "75%", "--bits", 3), "does not go with graded"),
        (("--max-inputs", 64), "raise --max-inputs"),
        (("--energy-table", "gone.toml"), "gone.toml"),
    ],
)
def test_bad_input(cli, small, flags, message):
    outcome = cli("estimate", small, *flags)
    assert (outcome.code, outcome.out) == (2, "") and message in outcome.err


def test_a_whole_token_is_estimated_from_a_bare_config(tmp_path, cli):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2}
    settings = {"model_type": "llama", "num_hidden_layers": 2, "vocab_size": 300, **sizes}
    (config := tmp_path / "config.json").write_text(json.dumps(settings))

    def steps(*flags):
        result = json.loads(cli("estimate", config, "--offload", "all", *flags, "--json").out)
        assert sum(step["cycles"] for step in result["steps"]) == result["sparse"]["cycles"]
        return {step["name"]: step for step in result["steps"]}

    short, usual, worst = steps("--context", 9), steps(), steps("--value-share", 1)
    assert short["up_proj"] == usual["up_proj"]
    assert usual["scores"]["bytes_read"] > 2 * 64 * 1025 > short["scores"]["bytes_read"]
    strict = steps("--value-threshold", 0.1)
    read = [each["values"]["bytes_read"] for each in (strict, usual, worst)]
    assert read[0] < read[1] < 2 * 64 * 1025 < read[2]
    for flags, cause in {
        "--value-share 1": "needs --offload all",
        "--offload all --value-share 0": "must be above 0",
        "--offload all --context 2048": "pass the model's context",
        "--offload all --pes 24": "a power of two",
    }.items():
        assert cause in cli("estimate", config, *flags.split()).err
