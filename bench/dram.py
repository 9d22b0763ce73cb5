"""How close the cycle model comes to the engine behind LiteDRAM.

    python bench/dram.py

Rewrites the table ``ddr3_accuracy`` of ``docs/estimates.md``. Exits with 1 if a result differs from
the golden model's, or if the model, given the survivors, misses the cycles of one layer in twenty
by more than 5 %, or any other count at all. It prints every layer that it misses.
"""

from dataclasses import replace

import numpy as np
from _pages import DOCS, markdown, rewrite
from _trials import Trial, accuracy_rows, random_build, run_trial

from fiberloom.api.build import Build, Config
from fiberloom.host.driver import Driver
from fiberloom.spec.memory import DDR3, DDR3_BUS_BITS
from fiberloom.verif.devices import open_device

RANDOM_BUILDS = 6
LAYERS = 12
SHORTEST, LONGEST = 2_000, 100_000
TOLERANCE = 0.05


def trials() -> list[Trial]:
    done = []
    for seed, named in enumerate([Config(), Config(pes=64), *[None] * RANDOM_BUILDS]):
        drawn = random_build(np.random.default_rng(seed))
        config = named or replace(drawn, bus_bits=DDR3_BUS_BITS)
        rng = np.random.default_rng([seed, 1])
        print(Build(config), flush=True)
        with open_device(config, memory="ddr3", quick=not named) as device:
            driver = Driver(device, config)
            done += [run_trial(driver, DDR3, rng, LONGEST, SHORTEST) for _ in range(LAYERS)]
    return done


def main() -> None:
    done = trials()
    rewrite(DOCS / "estimates.md", "ddr3_accuracy", markdown(accuracy_rows(done, TOLERANCE)))
    missed = [(trial, misses) for trial in done if (misses := trial.misses(TOLERANCE))]
    for trial, misses in missed:
        print(f"{trial}: {misses}")
    if 20 * len(missed) >= len(done) or any(set(misses) - {"cycles"} for _, misses in missed):
        raise SystemExit("the cycle model is too far off")


if __name__ == "__main__":
    main()
