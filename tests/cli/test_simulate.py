import re

import numpy as np
import pytest


@pytest.fixture
def files(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", rng.integers(-128, 128, (3, 21), dtype=np.int8))
    np.save(tmp_path / "w.npy", rng.integers(-128, 128, (5, 21), dtype=np.int16))
    return tmp_path / "x.npy", tmp_path / "w.npy"


def test_json_and_the_saved_sums(cli, files, tmp_path, need_sim):
    need_sim("compiled")
    outcome = cli("simulate", *files, "--keep", "dense", "--out", tmp_path / "y.npy", "--json")
    assert outcome.code == 0
    result = outcome.json
    assert (result["match"], result["macs"], result["simulator"]) == (True, 315, "compiled")
    assert result["utilisation"] == 315 / (16 * result["cycles"])
    assert result["bytes_read"] >= 21 * (3 + 5) and result["bytes_written"] >= 15 * 4
    assert result["build"]["config"]["pes"] == 16
    x, w = (np.load(file).astype(np.int64) for file in files)
    y = np.load(tmp_path / "y.npy")
    assert y.dtype == np.int64 and np.array_equal(y, x @ w.T)


def test_the_table(cli, need_sim):
    need_sim("compiled")
    outcome = cli("simulate", "--tokens", 1)
    assert outcome.code == 0
    for row in ("SmolLM2", "bit-exact", r"utilisation +9\d\.\d %", r"stall cycles: weights +\d"):
        assert re.search(row, outcome.out)


def test_a_mismatch_says_where_and_spares_the_earlier_result(cli, files, tmp_path, need_sim):
    need_sim("icarus")
    design, out, waves = tmp_path / "design", tmp_path / "y.npy", tmp_path / "waves.vcd"
    flags = ("--pattern", "2:4", "--pes", 1, "--bus-bits", 32, "--accumulator-depth", 16)
    assert cli("generate", "-o", design, "--name", "core", *flags).code == 0
    command = ("simulate", *files, "--build", design, "--sim", "icarus", "--seed", 7, "--out", out)
    assert cli(*command).code == 0
    earlier = out.read_bytes()

    verilog = design / "core.v"
    verilog.write_text(verilog.read_text().replace(") * $signed(", ") + $signed("))
    outcome = cli(*command, "--json")
    assert (outcome.code, outcome.json["match"]) == (1, False)
    first = np.load(out)[0, 0]
    assert re.search(rf"token 0, output 0: the RTL gave -?\d+ .* model {first} ", outcome.err)
    assert "Seed 7; add --waves" in outcome.err
    assert out.read_bytes() == earlier

    assert str(waves) in cli(*command, "--waves", waves).err
    assert "m_axi_wdata" in waves.read_text()


def test_a_truncated_file_gets_one_message(cli, files):
    x, w = files
    w.write_bytes(w.read_bytes()[:-9])
    outcome = cli("simulate", x, w, "--json")
    assert (outcome.code, outcome.out) == (2, "")
    assert re.fullmatch(r"fiberloom: .*w\.npy: truncated.*\n", outcome.err)


def test_the_result_may_not_replace_an_input(cli, files):
    outcome = cli("simulate", *files, "--out", files[0])
    assert outcome.code == 2 and "would overwrite an input" in outcome.err


def test_compressed_weights_add_their_unit_and_change_no_result(cli, tmp_path, need_sim):
    need_sim("compiled")
    job = ("simulate", "--tokens", 1, "--weight-sparsity", "75%", "--json", "--out")
    plain = cli(*job, tmp_path / "plain.npy").json
    packed = cli(*job, tmp_path / "packed.npy", "--compress-weights", "--with", "corrections")
    assert "sparse-weights" in packed.err
    assert (plain["weight_format"], packed.json["weight_format"]) == ("dense", "compressed")
    assert packed.json["weight_bytes"] <= 0.45 * plain["weight_bytes"]
    assert np.array_equal(np.load(tmp_path / "plain.npy"), np.load(tmp_path / "packed.npy"))
