"""The engine behind LiteDRAM."""

import ctypes
import runpy
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from fiberloom.api.build import Build
from fiberloom.base.errors import InputError
from fiberloom.spec.config import Config
from fiberloom.spec.keep import TopN
from fiberloom.spec.memory import DDR3, DDR3_BYTES
from fiberloom.verif.check import check_layer
from fiberloom.verif.devices import open_device
from fiberloom.verif.signoff.episode import Episode
from fiberloom.verif.sim import compiled, ddr3
from fiberloom.verif.sim.verilate import bench_library

ROOT = Path(__file__).parents[2]
run_trial = runpy.run_path(str(ROOT / "bench" / "_trials.py"))["run_trial"]


@pytest.fixture
def litedram(need_sim):
    need_sim("compiled", memory="ddr3")


def run_episode(episode):
    library = bench_library(Build(episode.config), quick=episode.config.pes != 16)
    return episode.run(partial(compiled.CompiledDevice, library, episode.config))


def test_one_token_of_the_bundled_layer_is_exact_and_near_the_peak(litedram, cli):
    result = cli("simulate", "--memory", "DDR3", "--tokens", 1, "--json").json
    assert (result["match"], result["memory"], result["latency"]) == (True, "ddr3", None)
    moved = result["bytes_read"] + result["bytes_written"]
    assert result["peak_share"] == moved / (8 * result["cycles"])
    assert 0.85 <= result["peak_share"] < 0.96  # refresh alone takes over 4 %


@pytest.mark.parametrize("build", ["default", "dense-only", "both-units", "bare"])
def test_the_cycle_model_is_within_5_percent(litedram, open_driver, build):
    driver, rng = open_driver(build, memory="ddr3"), np.random.default_rng(len(build))
    for _ in range(3):
        trial = run_trial(driver, DDR3, rng, 20_000, shortest=2_000)
        assert not trial.misses(0.05), trial


def test_a_drain_does_not_starve_the_lanes(litedram, open_driver, real_layer):
    driver, (x, w) = open_driver("default", memory="ddr3"), real_layer
    run = driver.linear(x, driver.load_weights(w[:256, :], tokens=64), keep=TopN(4, 16))
    assert run.counters.stall_activations + run.counters.stall_weights < 0.02 * run.counters.cycles


def test_random_chains_are_exact(litedram):
    assert run_episode(Episode("jobs", "default", 0, "ddr3")).hits["litedram: linear"]


def test_the_transformer_unit_recovers_from_faults(litedram):
    counts = run_episode(Episode("faults", "small-transformer", 0, "ddr3")).counts
    assert counts["faults"] > 2 * counts["spared"]


@pytest.mark.signoff
def test_no_command_breaks_a_timing_of_the_part(litedram, monkeypatch, capfd):
    monkeypatch.setattr(compiled, "ddr3_library", lambda: ddr3.ddr3_library(checked=True))
    run_episode(Episode("jobs", "default", 2, "ddr3"))
    ctypes.CDLL(None).fflush(None)
    assert "violation" not in capfd.readouterr().out


def test_a_memory_that_starts_anywhere_reaches_its_last_byte(litedram, open_driver):
    driver = open_driver("default", memory="ddr3", memory_base=0x5123_4000)
    driver.arena.reserve(DDR3_BYTES - 16384)
    rng = np.random.default_rng(0)
    x, w = rng.integers(-128, 128, (3, 96)), rng.integers(-128, 128, (128, 96))
    assert check_layer(driver, x, w, keep=TopN(8, 16)).mismatch is None


def test_einsum_takes_it(litedram, cli, tmp_path):
    np.save(a := tmp_path / "a.npy", np.arange(12).reshape(3, 4))
    result = cli("einsum", "ij,kj->ik", a, a, "--memory", "ddr3", "--json").json
    assert (result["match"], result["memory"]) == (True, "ddr3") and 0 < result["peak_share"] < 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--bus-bits", 64], "needs --bus-bits 128, not 64"),
        (["--bus-bits", 256], "needs --bus-bits 128, not 256"),
        (["--latency", 10], "--latency does not apply"),
        (["--stall", 0.1], "--stall does not apply"),
        (["--sim", "icarus"], "only under --sim compiled"),
        (["--board", "ulx3s"], "--memory does not apply to a board"),
        (["--memory", "ddr4"], "choose from reference, ddr3"),
    ],
)
def test_what_it_cannot_serve_is_refused(cli, flags, message):
    outcome = cli("simulate", "--memory", "ddr3", *flags)
    assert outcome.code == 2 and message in outcome.err


@pytest.mark.parametrize(
    "flags", [["--bus-bits", 64], ["--latency", 9], ["--bandwidth", "1GB/s"], ["--mhz", 75]]
)
def test_estimate_refuses_what_the_simulation_would(cli, flags):
    outcome = cli("estimate", ROOT / "examples" / "llama-2-7b.json", "--memory", "ddr3", *flags)
    assert outcome.code == 2 and flags[0] in outcome.err


def test_open_device_refuses_the_same(litedram):
    for config, options in [(Config(bus_bits=64), {}), (Config(), {"memory_bytes": 1 << 30})]:
        with pytest.raises(InputError, match="ddr3"), open_device(config, memory="ddr3", **options):
            pass
    with open_device(Config(), memory="ddr3") as device, pytest.raises(InputError, match="fail"):
        device.fail_reads(range(16))


def test_without_the_extra_the_error_says_how_to_get_it(cli, monkeypatch):
    def version(name, real=metadata.version):
        if name == "litedram":
            raise metadata.PackageNotFoundError(name)
        return real(name)

    monkeypatch.setattr(metadata, "version", version)
    outcome = cli("simulate", "--memory", "ddr3")
    assert outcome.code == 3 and 'pip install ".[ddr3]"' in outcome.err
