"""Synthesised netlists, simulated: whether they are exact, and how much they switch.

    python bench/netlists.py

Rewrites the toggles of ``docs/figures.md``, and ``docs/data/netlist-*.csv``. Exits with 1 if a
netlist's result differs from the golden model's, or any of its counters from the RTL's.
"""

import argparse
import logging
import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from _pages import DOCS, Rows, markdown, rewrite, write_data
from _toggles import count_toggles
from engine import exact

from fiberloom.api.build import Build, resolve_build
from fiberloom.api.operands import load_operands
from fiberloom.api.simulate import Simulation, simulate
from fiberloom.base.scratch import scratch_folder

ECP5, ICE40 = "ecp5-85f", "ice40-up5k"
TOKENS, INPUTS, OUTPUTS = 4, 576, 128
BLOCKS_SHOWN = 7


def run(build: Build, outputs: int = OUTPUTS, **options: Any) -> Simulation:
    part = load_operands(None, None, build.config).corner(TOKENS, INPUTS, outputs)
    return exact(simulate(part.x, part.w, build=build, sim="compiled", **options))


def exactness() -> Rows:
    yield "preset", "target", "job", "rtl_cycles", "netlist_cycles", "outputs_that_match"
    for preset, target in (("default", ECP5), ("tiny", ICE40)):
        build = resolve_build(preset=preset)
        jobs: dict[str, dict[str, Any]] = {
            "the slice": {},
            "latency 1, stall 0.3": {"latency": 1, "stall": 0.3},
            "one output a lane": {"outputs": build.config.pes},
        }
        if build.config.has_codec:
            jobs["X compressed"] = {"compress_activations": True}
        for name, job in jobs.items():
            rtl, cells = run(build, **job), run(build, netlist=target, **job)
            if cells.counters != rtl.counters:
                raise SystemExit(f"{target}, {name}: {cells.counters}, not {rtl.counters}")
            same = f"{(cells.y == rtl.y).sum()} of {rtl.y.size}"
            yield preset, target, name, rtl.cycles, cells.cycles, same


@cache
def switching(dense_only: bool) -> tuple[Simulation, Counter[str]]:
    """A run of the ECP5 netlist, and the toggles of each block's nets."""
    with scratch_folder() as folder:
        waves = Path(folder, "waves.vcd")
        result = run(resolve_build(dense_only=dense_only), netlist=ECP5, waves=waves)
        blocks: Counter[str] = Counter()
        for net, toggles in count_toggles(waves).items():
            blocks[re.split(r"[.~\[]", net)[0]] += toggles
    return result, blocks


def ratios() -> Rows:
    yield "Measure", "8:16", "Dense-only", "Ratio"
    results, blocks = zip(switching(False), switching(True), strict=True)
    measures = {
        "Cycles": [result.cycles for result in results],
        "Estimated on-chip energy, nJ": [1e9 * result.energy.on_chip_j for result in results],
        "Toggles": [each.total() for each in blocks],
    }
    for name, (sparse, dense) in measures.items():
        yield name, round(sparse), round(dense), f"{sparse / dense:.3f}"


def parts() -> Rows:
    """The toggles by block, and the estimate by part."""
    yield "measure", "part", "sparse", "dense_only"
    (result, sparse), (dense_result, dense) = switching(False), switching(True)
    shown = [name for name, _ in sparse.most_common(BLOCKS_SHOWN)]
    for name in shown:
        yield "toggles", name, sparse[name], dense[name]
    rest = (each.total() - sum(each[name] for name in shown) for each in (sparse, dense))
    yield "toggles", "the rest", *rest
    for part, joules in result.energy.on_chip.items():
        if any(both := (joules, dense_result.energy.on_chip[part])):
            yield "estimated nJ", part, *(round(1e9 * each) for each in both)


def main() -> None:
    argparse.ArgumentParser(description=__doc__.splitlines()[0]).parse_args()
    logging.basicConfig(level=logging.INFO, format="(%(message)s)")
    write_data("netlist-runs", exactness())
    write_data("netlist-toggles", parts())
    rewrite(DOCS / "figures.md", "toggles", markdown(ratios()))


if __name__ == "__main__":
    main()
