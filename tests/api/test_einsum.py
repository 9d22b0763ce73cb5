import json
import re
import shutil

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from fiberloom.api import einsum as module
from fiberloom.api.build import Build, resolve_build
from fiberloom.api.einsum import einsum
from fiberloom.api.generate import generate
from fiberloom.base.errors import InputError
from fiberloom.golden.formats.entries import Entries
from fiberloom.spec.config import Config
from fiberloom.spec.fused import FUSED

A = np.array([[1, 0, -2], [0, 0, 0], [0, 127, 3]])
X = np.array([5, -128, 7])


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scipy.io.mmwrite("a.mtx", scipy.sparse.coo_array(A))
    np.save("x.npy", X)
    return tmp_path


def test_the_command_reads_files_and_writes_the_result(cli, files, need_sim):
    need_sim("compiled")
    outcome = cli("einsum", "ij,j->i", "a.mtx", "x.npy", "--out", "y.npy", "--json")
    report = outcome.json
    assert (outcome.code, report["match"], report["simulator"]) == (0, True, "compiled")
    assert (report["macs"], report["build"]["config"]["units"]) == (4, ["algebra"])
    assert min(report["cycles"], report["bytes_read"], report["bytes_written"]) > 0
    assert (np.load("y.npy").tolist(), np.load("y.npy").dtype) == ((A @ X).tolist(), np.int64)

    outcome = cli("einsum", "ik,kj", "a.mtx", "a.mtx", "--out", "y.mtx", "--stall", "0.3")
    assert "ik,kj->ij" in outcome.out
    assert np.array_equal(scipy.io.mmread("y.mtx").toarray(), A @ A)


def test_the_result_is_sparse_if_an_operand_is(need_sim):
    need_sim("compiled")
    assert np.array_equal(einsum("ij+ij->ij", A, A.astype(float)).y, 2 * A)
    assert np.array_equal(einsum("ij+ij->ij", scipy.sparse.csc_matrix(A), A).y.toarray(), 2 * A)
    assert einsum("i,i->", X, X).y == X @ X
    assert np.array_equal(einsum(A, [0, 1], X, [1]).y, A @ X)


def test_a_mismatch_is_named_and_not_saved(cli, files, monkeypatch, need_sim):
    need_sim("compiled")
    monkeypatch.setattr(module.golden, "einsum", lambda *_: Entries.of([-9, 4, A[2] @ X]))
    outcome = cli("einsum", "ij,j->i", "a.mtx", "x.npy", "--out", "y.npy", "--json")
    assert (outcome.code, outcome.json["match"]) == (1, False)
    assert "at (1,) the engine gave 0 and the golden model 4" in outcome.err
    assert not (files / "y.npy").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ij->ii", "a.mtx"], "repeats"),
        (["ij,j->i", "a.mtx"], "takes 2 operands"),
        (["ij,j->i", "a.mtx", "gone.npy"], "gone.npy"),
        (["ij,j->i", "a.mtx", "x.npy", "--float-bits", "12"], "8, 16, 32, 64"),
        (["ij,j->i", "a.mtx", "x.npy", "--out", "y.csv"], "must end in"),
        (["ij,j->i", "a.mtx", "x.npy", "--out", "x.npy"], "overwrite an input"),
        (["ij,j->i", "a.mtx", "x.npy", "--dense-only"], "--dense-only"),
    ],
)
def test_bad_input_is_refused_before_anything_is_built(cli, files, empty_cache, arguments, message):
    outcome = cli("einsum", *arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert not empty_cache.exists()


def test_a_result_past_the_limit_is_refused_though_each_tile_would_fit(empty_cache):
    with pytest.raises(InputError, match="may hold 400,000,000 entries"):
        einsum("i,j", np.ones(20_000), np.ones(20_000))
    assert not empty_cache.exists()


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    """A generated 8-bit design, which shares its simulator with the default build."""
    generate(Build(Config(units=("algebra",))), folder := tmp_path_factory.mktemp("build"))
    return resolve_build(build_dir=folder)


def test_a_generated_design_is_never_widened_and_stays_exact(narrow, need_sim):
    need_sim("compiled")
    result = einsum("ij,j->i", A * 300, X * 70_001, build=narrow)
    assert (result.match, result.build.config.weight_bits) == (True, 8)
    assert result.y.tolist() == (A @ X * 300 * 70_001).tolist()


def test_a_design_from_before_the_fused_job_gets_none(narrow, tmp_path, caplog, need_sim):
    need_sim("compiled")
    path = shutil.copytree(narrow.verilog_path.parent, tmp_path / "old") / "fiberloom.json"
    description = json.loads(path.read_text())
    del description[FUSED.structure]
    path.write_text(json.dumps(description))
    for build, jobs in ((narrow, 1), (resolve_build(build_dir=path.parent), 2)):
        assert "generate it again" not in caplog.text
        result = einsum("ij,ik,jk->ij", A, A, A, build=build)
        assert (result.jobs, result.y.tolist()) == (jobs, (A * (A @ A.T)).tolist())
    assert "generate it again" in caplog.text


@pytest.mark.parametrize(
    ("text", "operands", "y"),
    [
        ("i,i->", ([100_001, 50], [1, 1000]), 150_001),
        ("i,i->", ([100_001.0, 32_768], [-32_769, 1]), 32_768 - 100_001 * 32_769),
        ("i,i->", ([2**62 + 1, 3, 2**63 - 1], [1, 2**60, -1]), 3 * 2**60 - 2**62 + 2),
        ("i-i->i", ([2**63 - 1, -(2**62)], [2**62 + 5, 2**62]), [2**62 - 6, -(2**63)]),
        ("i-ij,j->i", ([7, 2**61], [[2**31, 1], [3, 2**30]], [5, 2**31]), [7 - 6 * 2**31, -15]),
        ("ij->i", (np.uint32([[2**32 - 1, 2], [0, 1]]),), [2**32 + 1, 1]),
        ("ij,jk,k->i", (A * 99_999, A * 77_777, X), (A @ A @ X * 99_999 * 77_777).tolist()),
    ],
)
def test_whole_numbers_are_exact_up_to_64_bits(text, operands, y, narrow, need_sim):
    need_sim("compiled")
    result = einsum(text, *operands, build=narrow)
    assert (result.match, result.y.dtype, result.y.tolist()) == (True, np.int64, y)
    assert all(operand.exact for operand in result.operands)


@pytest.mark.parametrize(
    ("text", "operands", "on_host"),
    [
        ("ij,jk,k->i", (A, A, X), []),
        ("i-ij,j->i", (X, A, X), []),
        ("ii,i->", (A, X), ["take the diagonal"]),
        ("i,j,k->ijk", (A[0], A[0], X), ["read back and lay out again"]),
        ("ij,j->i", (A // 100, X / 2), ["scale and round to 8-bit digits"]),
        ("i,i->", (X << 8 | 1, X), ["cut to 8-bit digits", "line up the partial results"]),
    ],
)
def test_the_plan_names_the_steps_of_the_host(text, operands, on_host, narrow, need_sim):
    need_sim("compiled")
    result = einsum(text, *operands, build=narrow)
    assert [step.action for step in result.plan if step.where == "host"] == on_host
    assert (result.match, result.host_steps) == (True, len(on_host))


def test_the_command_prints_the_plan(cli, files, need_sim):
    need_sim("compiled")
    arguments = "einsum", "i-ij,j->i", "x.npy", "a.mtx", "x.npy"
    assert re.search(r"2 +engine +i-i->i +x.npy, step 1 +add +\d+\n", cli(*arguments).out)
    report = cli(*arguments, "--json").json
    assert [step["operands"] for step in report["plan"]] == [
        ["a.mtx", "x.npy"],
        ["x.npy", "step 1"],
    ]
    assert report["estimated_cycles"] == pytest.approx(report["cycles"], rel=0.25)


def test_the_engine_multiplies_every_digit(narrow, need_sim):
    need_sim("compiled")
    assert einsum("i,i->", [100_001], [100_001], build=narrow).macs >= 9


@pytest.mark.parametrize(
    ("text", "operands", "y"),
    [
        ("i,i->i", ([2**40 + 1, 1], [0.5, 0.5]), [2**39 + 0.5, 0.5]),
        ("i+i->i", ([2**60, 0], [0, 1e-9]), [2**60, 1e-9]),
        ("i,i->i", ([1e10], [1e10]), [1e20]),
        ("i,i,i->i", ([1e200], [1e200], [1e-300]), [1e100]),
    ],
)
def test_a_float_result_keeps_its_whole_range(text, operands, y, narrow, need_sim):
    need_sim("compiled")
    result = einsum(text, *operands, build=narrow)
    assert result.y.dtype == np.float64
    assert result.y == pytest.approx(y, rel=3 / 2**11, abs=0)


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([1e200], [1e200], "too large for float64"),
        ([1e-200], [1e-200], "too close to zero for float64"),
        ([2**32], [2**31], "9,223,372,036,854,775,808, which does not fit int64"),
        (np.uint64([2**63]), [1], "operand 1 holds .* does not fit int64"),
    ],
)
def test_a_number_out_of_range_is_an_error(a, b, message, tmp_path, narrow, need_sim):
    need_sim("compiled")
    with pytest.raises(InputError, match=message):
        einsum("i,i->", a, b, build=narrow, out=tmp_path / "y.npy")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("operand", [[[1, 2], [3]], [["a"]], None, np.ma.masked_equal(A, 1)])
def test_what_is_no_array_of_numbers_is_refused(operand):
    with pytest.raises(InputError, match="operand 1"):
        einsum("ij->i", operand)
