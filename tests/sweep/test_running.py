"""Real tools, real processes and a real Dask cluster."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest

from fiberloom.api.build import Build
from fiberloom.api.simulate import simulate
from fiberloom.api.sweep import sweep
from fiberloom.base.cache import cache_root
from fiberloom.base.errors import InputError, MissingToolError
from fiberloom.base.files import make_folder, write_text
from fiberloom.spec.config import Config
from fiberloom.sweep import measure, runners

CYCLES = 'measure = "cycles"\n[workload]\nlayer = "layer.npz"'


@pytest.fixture
def new_cache(tmp_path, need_sim):
    """``new_cache(name)`` has no outcomes, but the simulators that other tests have built."""
    need_sim("compiled")
    shared = cache_root()

    def make(name):
        for kind in ("verilog", "verilator", "verilator-runtime"):
            link = make_folder(tmp_path / name / "v2") / kind
            link.symlink_to(make_folder(shared / "v2" / kind))
        return str(tmp_path / name)

    return make


@pytest.fixture
def expected(tmp_path, need_sim):
    """Writes a small layer, and gives the cycles and the error of the dense and the sparse run."""
    need_sim("compiled")
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-100, 100, (rows, 64)) for rows in (3, 128))
    np.savez(tmp_path / "layer.npz", x=x, w=w)
    runs = [simulate(x, w, build=Build(Config(dense_only=only))) for only in (True, False)]
    errors = [np.linalg.norm(run.y - x @ w.T) / np.linalg.norm(x @ w.T) for run in runs]
    assert errors[0] == 0 < errors[1]
    return [(run.cycles, pytest.approx(error)) for run, error in zip(runs, errors, strict=True)]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_an_interrupted_sweep_resumes(grid, expected, new_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("FIBERLOOM_CACHE", new_cache("cache"))
    path, out, scratch = grid(CYCLES), make_folder(tmp_path / "out"), make_folder(tmp_path / "tmp")
    (out / "sweep.csv").write_text("earlier")
    command = [sys.executable, "-m", "fiberloom.cli", "sweep", path, "-o", out, "-j", "1"]
    env = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        next(line for line in process.stderr if line.endswith(" cycles\n"))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert [file.read_text() for file in out.iterdir()] == ["earlier"]
    assert not list(scratch.iterdir())
    result = sweep(path, out)
    assert result.cached >= 1
    assert [(row.cycles, row.layer_error) for row in result.rows] == expected


def test_a_measurement_ends_when_its_sweep_is_killed(grid, tmp_path, empty_cache, need_sim):
    need_sim("compiled")
    path = grid('measure = "cycles"')
    command = [sys.executable, "-m", "fiberloom.cli", "sweep", path, "-o", tmp_path, "-j1"]
    with psutil.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path)}) as process:
        wait_for(lambda: any(tmp_path.glob(".fiberloom-scratch-*/work/log")) and process.children())
        [worker] = process.children()
        process.kill()
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert not list(empty_cache.rglob("outcome.json"))


@pytest.fixture
def cluster(new_cache, tmp_path):
    """A scheduler and two workers, each with a working folder and a cache of its own."""
    with ExitStack() as stack:

        def start(name, program, *arguments):
            home = new_cache(name)
            process = subprocess.Popen(
                [sys.executable, "-m", f"distributed.cli.{program}", *arguments, *common],
                cwd=home,
                env={**os.environ, "FIBERLOOM_CACHE": home, "TMPDIR": home},
            )
            stack.callback(process.wait)
            stack.callback(process.kill)

        common = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        file = tmp_path / "scheduler.json"
        start("scheduler", "dask_scheduler", "--port", "0", "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for name in ("worker-1", "worker-2"):
            start(name, "dask_worker", address, "--nthreads", "1", "--no-nanny")
        yield address


def test_a_cluster_shares_no_disk(grid, expected, cluster, tmp_path, empty_cache, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = grid(CYCLES).name
    result = sweep(path, "out", scheduler=cluster)
    assert [(row.cycles, row.layer_error) for row in result.rows] == expected
    assert len(list(tmp_path.glob("worker-*/v2/sweep/*/outcome.json"))) == 2
    assert [kind.name for kind in (empty_cache / "v2").iterdir()] == ["sweep"]
    assert sweep(path, "out").cached == 2

    monkeypatch.setattr(measure, "code_digest", lambda *_: "another release")
    with pytest.raises(MissingToolError, match="has another fiberloom"):
        sweep(path, "out", scheduler=cluster)


def test_a_port_without_a_scheduler_is_named(grid, tmp_path, monkeypatch):
    monkeypatch.setattr(runners, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(InputError, match=f"{address}: no Dask scheduler there"):
            sweep(grid("pes = 4"), tmp_path, scheduler=address)


def test_a_process_that_goes_wrong_is_an_outcome(empty_cache):
    task = measure.Synthesis(Config(), "generic", None)
    request = measure.encode(task, {**task.stamp(), "yosys": "yosys 0.1"})
    for text, timeout, message in (
        (request, 0.01, "stopped after 0.01 seconds"),
        (request, 60, "yosys 0.1, and this worker has"),
        ("{}", 60, "exit code 1: KeyError"),
    ):
        outcome = runners.execute(text, b"", timeout)
        assert outcome["status"] == "failed" and message in outcome["message"]


def test_a_stamp_follows_a_source_into_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "_ROOT", tmp_path)
    monkeypatch.setattr(measure, "code_digest", measure.code_digest.__wrapped__)
    task = measure.Simulation(Config(), "8:16", None, 1, "dense", 30, "")
    with pytest.raises(FileNotFoundError):
        task.source()
    stamps = set()
    for name in ("api", "base", "golden", "host", "verif"):
        make_folder(tmp_path / name)
    for name in ("api/new/a.py", "golden/b.toml", "verif/new/c.cpp", "verif/formal/d.py"):
        write_text(tmp_path / name, name)
        stamps.add(task.source())
    assert len(stamps) == 3  # The proofs move no figure.


def test_synthesis_gives_area_and_fmax_or_a_misfit(tmp_path, monkeypatch):
    """On designs far smaller than an engine."""

    def run(file, target, seed):
        design = Build(name="probe", verilog_path=file)
        monkeypatch.setattr(measure, "Build", lambda _: design)
        return measure.Synthesis(Config(), target, seed).run(tmp_path)

    routed = run(Path(__file__).parents[1] / "synth" / "probe.v", "ice40-up5k", 2)
    assert routed["fmax_mhz"] > 10
    assert routed["area"]["dsps"] == routed["blocks"]["multiplier"]["dsps"] == 1
    (tmp_path / "large.v").write_text(
        "module probe(input clk, input [13:0] a, input [15:0] d, input w, output reg [15:0] q);\n"
        "reg [15:0] ram [0:8191]; always @(posedge clk) if (w) ram[a] <= d; else q <= ram[a];\n"
        "endmodule\n"
    )
    misfit = run(tmp_path / "large.v", "ice40-up5k", None)
    assert misfit["status"] == "does not fit" and "32 block RAMs" in misfit["message"]
