"""How close the cycle model comes to the RTL, and what the estimates say.

    python bench/estimates.py [TABLE ...]

Rewrites the named tables of ``docs/estimates.md``, or all of them. Exits with 1 if the model misses
a whole token by more than 5 %. It also does so if, given the survivors, it misses any count but the
cycles at all, or the cycles of a layer by more than 3 % (on DDR3, of one layer in twenty by 5 %).
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from _pages import DOCS, Rows, rewrite_tables, write_data
from _tokens import token_errors
from _trials import LATENCIES, Trial, random_build, run_trial
from engine import baseline, run

from fiberloom.api.build import Build, Config, resolve_build
from fiberloom.api.estimate import estimate
from fiberloom.golden.cycles import Memory
from fiberloom.golden.energy import estimate_energy
from fiberloom.host.driver import Driver
from fiberloom.spec.memory import DDR3, DDR3_BUS_BITS, MEMORIES
from fiberloom.verif.devices import open_device

ROOT = Path(__file__).parents[1]
MODELS = 8  # on each memory
ERRORS = "Trials", "Median error", "95th percentile", "Worst", "Worst in bytes"


@cache
def reference_trials() -> list[Trial]:
    done = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        print(Build(config := random_build(rng)), flush=True)
        for latency in LATENCIES:
            with open_device(config, "compiled", quick=True, latency=latency) as device:
                driver, memory = Driver(device, config), Memory(latency=latency)
                done += [run_trial(driver, memory, rng, 200_000) for _ in range(2)]
    return done


@cache
def ddr3_trials() -> list[Trial]:
    done = []
    for seed, named in enumerate([Config(), Config(pes=64), *[None] * 6]):
        drawn = random_build(np.random.default_rng(seed))
        config = named or replace(drawn, bus_bits=DDR3_BUS_BITS)
        rng = np.random.default_rng([seed, 1])
        print(Build(config), flush=True)
        with open_device(config, memory="ddr3", quick=not named) as device:
            driver = Driver(device, config)
            done += [run_trial(driver, DDR3, rng, 100_000, 2_000) for _ in range(12)]
    return done


@cache
def token_trials(memory: str) -> list[tuple[float, ...]]:
    first = MODELS * list(MEMORIES).index(memory)
    return [one for seed in range(first, first + MODELS) for one in token_errors(seed, memory)]


def spread(errors: Sequence[Sequence[float]]) -> tuple[object, ...]:
    """``errors`` has each trial's in cycles and in bytes read."""
    cycles, read = np.abs(errors).T
    figures = *np.percentile(cycles, (50, 95, 100)), read.max()
    return len(errors), *(f"{100 * error:.2f}%" for error in figures)


def tokens() -> Rows:
    yield "Whole tokens", *ERRORS
    for memory in MEMORIES:
        yield f"`{memory}`", *spread(token_trials(memory))


def layers() -> Rows:
    yield "Layers, given", *ERRORS
    for memory, trials in (("reference", reference_trials()), ("ddr3", ddr3_trials())):
        for given, known in (("survivors", True), ("shape", False)):
            errors = [(each.error(known), each.error(known, "bytes_read")) for each in trials]
            yield f"`{memory}`, {given}", *spread(errors)


def projections() -> Rows:
    yield "PEs, bus, memory", "Tokens a second", "Joules a token", "Speed, of the CPU's", "Energy"
    for pes, bus_bits, bandwidth in ((16, 128, "1.6 GB/s"), (64, 512, None)):
        build = resolve_build(pes=pes, bus_bits=bus_bits, act_bits=16, addr_bits=33)
        result = estimate(ROOT / "examples" / "llama-2-7b.json", build=build, bandwidth=bandwidth)
        sparse, dense, cpu = result.sparse, result.dense, result.cpu
        yield (
            f"{pes}, {bus_bits}, {result.bandwidth / 1e9:g} GB/s",
            f"{sparse.tokens_per_second:.2f} ({dense.tokens_per_second:.2f})",
            f"{sparse.energy.total_j:.2f} ({dense.energy.total_j:.2f})",
            f"{cpu.seconds / sparse.seconds:.2f}×",
            f"1/{cpu.energy_j / sparse.energy.total_j:.1f}",
        )


def energy() -> Rows:
    """Every part goes to ``docs/data/energy.csv``, and the totals to the page."""
    names = "1 token, 8:16", "1 token, dense-only", "64, 8:16", "64, dense-only"
    results = [one for n in (1, 64) for one in (run(Build(), n, keep="8:16"), baseline(n))]
    energies = [estimate_energy(result.build.config, result.counters) for result in results]
    parts = {part: [one.on_chip[part] for one in energies] for part in energies[0].on_chip}
    totals = {"On chip": [one.on_chip_j for one in energies]}
    totals["Off chip"] = [one.off_chip_j for one in energies]

    def rows(joules: dict[str, list[float]]) -> Rows:
        yield "µJ", *names
        yield from ((name, *(f"{1e6 * j:.2f}" for j in each)) for name, each in joules.items())

    write_data("energy", rows(parts))
    return rows(totals)


def layer_misses() -> list[str]:
    missed = [f"{t}: {misses}" for t in reference_trials() if (misses := t.misses(0.03))]
    slow = [(t, misses) for t in ddr3_trials() if (misses := t.misses(0.05))]
    if 20 * len(slow) >= len(ddr3_trials()) or any(set(misses) - {"cycles"} for _, misses in slow):
        missed += [f"{trial}: {misses}" for trial, misses in slow]
    return missed


def main() -> None:
    names = rewrite_tables(DOCS / "estimates.md", __doc__, tokens, layers, projections, energy)
    missed = layer_misses() if "layers" in names else []
    if "tokens" in names and max(np.abs(token_trials(each)).max() for each in MEMORIES) > 0.05:
        missed.append("a whole token is more than 5 % off")
    if missed:
        raise SystemExit("\n".join(missed))


if __name__ == "__main__":
    main()
