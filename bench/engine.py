"""The cycles and bytes of single layers, measured on the RTL.

    python bench/engine.py [TABLE ...]

Rewrites the named tables of ``docs/figures.md``, or all of them; ``cycles`` also writes
``docs/data/cycles.csv``. Exits with 1 if a result differs from the golden model's.
"""

import logging
import time
from collections.abc import Iterator
from functools import cache
from statistics import median_low
from typing import Any

import numpy as np
from _pages import DOCS, Rows, rewrite_tables, write_data

from fiberloom.api.build import Build, resolve_build
from fiberloom.api.simulate import Simulation, simulate
from fiberloom.golden.quantise import quantise
from fiberloom.host.driver import Driver
from fiberloom.host.files import bundled
from fiberloom.spec.keep import TopN
from fiberloom.verif.devices import open_device

SPEED_RUNS = 9
TOKENS = (1, 64)
SHAPES = ((576, 192), (576, 576), (1536, 576), (4096, 11008), (11008, 4096))
"""Inputs and outputs: SmolLM2-135M's other projections, and a 7B model's largest."""


def exact(result: Simulation) -> Simulation:
    if not result.match:
        raise SystemExit(f"mismatch: {result.mismatch}")
    return result


@cache
def run(build: Build, tokens: int, **options: Any) -> Simulation:
    return exact(simulate(build=build, tokens=tokens, sim="compiled", **options))


def baseline(tokens: int, pes: int = 16, **options: Any) -> Simulation:
    return run(resolve_build(dense_only=True, pes=pes), tokens, **options)


def with_sparse_weights(tokens: int, sparsity: str, keep: str) -> Simulation:
    return run(Build(), tokens, keep=keep, weight_sparsity=sparsity, compress_weights=True)


def speed_up(result: Simulation, dense: Simulation) -> str:
    return f"{dense.cycles / result.cycles:.2f}×"


def percent(share: float | None) -> str:
    return f"{100 * (share or 0):.1f} %"


def every_job() -> Iterator[tuple[str, Simulation, Simulation]]:
    """How the weights were pruned, the job, and the same layer on a dense-only build."""
    for tokens in TOKENS:
        for pes in (16, 64):
            dense = baseline(tokens, pes)
            yield "", dense, dense
            yield "", run(resolve_build(pes=pes), tokens, keep="8:16"), dense
        yield "", run(Build(), tokens, keep="4:16"), baseline(tokens)
        for sparsity in ("75%", "2:4"):
            for keep in ("dense", "8:16"):
                yield sparsity, with_sparse_weights(tokens, sparsity, keep), baseline(tokens)
    for storage in ("structured", "bitmask", "compressed"):
        yield "", run(Build(), 64, keep="8:16", storage=storage), baseline(64)
    yield "", run(resolve_build(pes=64), 1, latency=100), baseline(1, 64, latency=100)
    rng = np.random.default_rng(0)
    for inputs, outputs in SHAPES:
        x, w = (rng.integers(-128, 128, (rows, inputs), np.int8) for rows in (1, outputs))
        builds = Build(), resolve_build(dense_only=True)
        sparse, dense = (exact(simulate(x, w, build=build, sim="compiled")) for build in builds)
        yield "", sparse, dense


def data() -> Rows:
    settings = "inputs", "outputs", "tokens", "keep", "storage", "latency"
    counts = "cycles", "bytes_read", "weight_bytes"
    yield "pes", "weight_sparsity", *settings, *counts, "utilisation", "speedup"
    for sparsity, job, dense in every_job():
        values = (getattr(job, name) for name in (*settings, *counts))
        ratios = f"{job.utilisation:.3f}", f"{dense.cycles / job.cycles:.3f}"
        yield job.build.config.pes, sparsity, *values, *ratios


def cycles() -> Rows:
    write_data("cycles", data())
    yield "PEs", "Job", "Cycles, 1 token", "Speed-up", "Cycles, 64 tokens", "Speed-up"
    jobs = {
        "dense-only": baseline,
        "8:16": lambda tokens, pes: run(resolve_build(pes=pes), tokens, keep="8:16"),
        "4:16": lambda tokens, _: run(Build(), tokens, keep="4:16"),
        "8:16, W 75 % zeros": lambda tokens, _: with_sparse_weights(tokens, "75%", "8:16"),
    }
    for pes, names in ((16, jobs), (64, ("dense-only", "8:16"))):
        for name in names:
            pairs = [(jobs[name](tokens, pes), baseline(tokens, pes)) for tokens in TOKENS]
            yield pes, name, *(cell for a, b in pairs for cell in (a.cycles, speed_up(a, b)))


def ddr3() -> Rows:
    yield "Job", "Cycles", "Speed-up", "Share of the peak", "Layer error"
    jobs = {"dense": {"keep": "dense"}, "8:16": {"keep": "8:16"}, "graded, 3 bits": {"bits": 3}}
    build = resolve_build(preset="graded")
    results = {name: run(build, 1, memory="ddr3", **job) for name, job in jobs.items()}
    for name, result in results.items():
        shares = percent(result.peak_share), percent(result.error)
        yield name, result.cycles, speed_up(result, results["dense"]), *shares


def ddr3_batch() -> Rows:
    yield "Job", "Cycles", "Speed-up", "Share of the peak", "Utilisation"
    dense = baseline(64, 64, memory="ddr3")
    for result in dense, run(resolve_build(pes=64), 64, memory="ddr3"):
        shares = percent(result.peak_share), percent(result.utilisation)
        yield result.keep, result.cycles, speed_up(result, dense), *shares


def simulator() -> Rows:
    yield "Cycles a second, median", "Slowest", "Fastest"
    x, w = (quantise(operand, 8)[0] for operand in bundled.load())
    with open_device(Build(), "compiled") as device:
        driver = Driver(device, Build().config)
        loaded = driver.load_weights(w)
        rates = []
        for _ in range(SPEED_RUNS):
            began = time.perf_counter()
            cycles = driver.linear(x, loaded, keep=TopN(8, 16)).counters.cycles
            rates.append(int(round(cycles / (time.perf_counter() - began), -4)))
    yield median_low(rates), min(rates), max(rates)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="(%(message)s)")
    rewrite_tables(DOCS / "figures.md", __doc__, cycles, ddr3, ddr3_batch, simulator)
