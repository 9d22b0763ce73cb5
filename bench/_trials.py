"""Random builds and layers, run on the RTL, with what the cycle model needs to predict each."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from fiberloom.golden import layer
from fiberloom.golden.cycles import Corrected, Memory, predict
from fiberloom.host.driver import Driver
from fiberloom.spec.config import CODES, NO_CODE, Config
from fiberloom.spec.corrections import Corrections
from fiberloom.spec.descriptor import Storage
from fiberloom.spec.job import Tiling
from fiberloom.spec.keep import Dense, Keep, Threshold, TopN
from fiberloom.spec.requantise import Requantise
from fiberloom.spec.tiling import Workload

LATENCIES = (1, 10, 30, 100, 300)


@dataclass(frozen=True, kw_only=True, eq=False)
class Trial:
    config: Config
    memory: Memory
    work: Workload
    keep: Keep
    kept: np.ndarray = field(repr=False)
    tiling: Tiling
    corrected: Corrected
    w: np.ndarray | None = field(repr=False)
    """Given with compressed weights."""
    measured: dict[str, int]

    def predicted(self, with_data: bool) -> dict[str, int]:
        return predict(
            self.config,
            self.work,
            keep=self.keep,
            kept=self.kept if with_data else None,
            tiling=self.tiling,
            memory=self.memory,
            corrected=self.corrected,
            w=self.w,
        ).counters

    def error(self, with_data: bool, counter: str = "cycles") -> float:
        return self.predicted(with_data)[counter] / self.measured[counter] - 1

    def misses(self, tolerance: float) -> dict[str, tuple[int, int]]:
        """Predicted and measured: cycles that are too far off, and other counts that are off."""
        return {
            name: (count, self.measured[name])
            for name, count in self.predicted(with_data=True).items()
            if abs(count - self.measured[name])
            > (name == "cycles") * tolerance * self.measured[name]
        }


def random_build(rng: np.random.Generator) -> Config:
    def any_of(*values: Any) -> Any:
        return values[rng.integers(len(values))]

    m, dense_only = any_of(4, 8, 16, 32), rng.random() < 0.15
    units = any_of((), (), (), ("corrections",), ("corrections", "sparse-weights"))
    bare = not units and rng.random() < 0.25
    return Config(
        n=m // 2,
        m=m,
        pes=_spread(rng, 80),
        bus_bits=any_of(32, 64, 128, 256, 512),
        act_bits=any_of(8, 16),
        weight_bits=any_of(8, 8, 16),
        metadata=NO_CODE if bare else any_of(*CODES),
        sums_only=bare,
        units=() if dense_only else units,
        dense_only=dense_only,
        max_burst=any_of(4, 16, 256, 256),
        max_reads=any_of(2, 8, 32, 32, 64),
        accumulator_depth=any_of(128, 512, 512),
        weight_depth=any_of(64, 256, 512, 512),
        activation_depth=any_of(4, 8, 32, 32),
        survivor_depth=any_of(128, 512, 512),
    )


def run_trial(
    driver: Driver, memory: Memory, rng: np.random.Generator, cycles: int, shortest: int = 0
) -> Trial:
    """A layer that takes about ``cycles`` at most. Each size is even on a log scale."""
    config = driver.config
    while True:
        tokens = _spread(rng, 200) if rng.random() < 0.7 else 1
        limits = config.max_inputs, config.max_outputs
        inputs, outputs = (_spread(rng, min(4000, limit)) for limit in limits)
        keep, density = _random_keep(config, rng)
        work = Workload(tokens=tokens, inputs=inputs, outputs=outputs, density=density)
        if tokens * inputs * outputs < 20 * cycles * config.pes:
            expected = predict(config, work, memory=memory).cycles
            if max(shortest, cycles * rng.random() ** 4 / 2) < expected < cycles:
                break
    x = rng.integers(1, 128, (tokens, inputs)) * rng.choice((-1, 1), (tokens, inputs))
    w = rng.integers(-128, 128, (outputs, inputs))
    corrected = Corrected()
    storage = Storage.DENSE
    if config.has_corrections and rng.random() < 0.5:
        channels, mean, variance = (rng.random(3) < 0.5).tolist()
        corrected = Corrected(
            channels=channels, tokens=mean or variance, mean=mean, variance=variance
        )
    elif config.has_codec and keep != Dense() and rng.random() < 0.3:
        fits = isinstance(keep, TopN) and keep.n * config.m <= config.n * keep.m
        storage = Storage(rng.integers(1 if fits else 2, 4))
    if storage == Storage.COMPRESSED and rng.random() < 0.7:
        keep, x = Threshold(0), x * (rng.random(x.shape) < 10 ** rng.uniform(-3, 0))
        density = np.count_nonzero(x) / x.size
    form = "compressed" if config.has_sparse_weights and rng.random() < 0.6 else "dense"
    if form == "compressed":
        w = w * (rng.random(w.shape) < rng.uniform(0.02, 0.6))
    corrections = Corrections(
        channel_factor=rng.integers(1, 2, inputs) if corrected.channels else None,
        token_mean=corrected.mean,
        variance_limit=8192 if corrected.variance else None,
    )
    ones, requantised = np.ones(outputs, int), rng.random() < 0.25 and not config.sums_only
    weights = driver.load_weights(w, form, tokens=tokens, density=density)
    run = driver.linear(
        x,
        weights,
        keep=keep,
        storage=storage.name.lower(),
        corrections=None if corrected == Corrected() else corrections,
        requantise=Requantise(bias=ones, scale=ones, shift=ones) if requantised else None,
    )
    kept = layer.survivors(layer.shifted(x, corrections, config.act_bits), keep, corrections) != 0
    kept |= keep == Dense()
    work = Workload(
        tokens=tokens,
        inputs=inputs,
        outputs=outputs,
        density=float(kept.mean()) if isinstance(keep, Threshold) else density,
        storage=storage,
        requantised=requantised,
        row_sums=corrected.mean,
        fibers=weights.format.cost,
        panel_slots=weights.format.panel_slots,
        memory=weights.memory,
    )
    return Trial(
        config=config,
        memory=memory,
        work=work,
        keep=keep,
        kept=kept,
        tiling=run.tiling,
        corrected=corrected,
        w=w if form == "compressed" else None,
        measured=asdict(run.counters),
    )


def _spread(rng: np.random.Generator, largest: int) -> int:
    return int((largest + 1) ** rng.random())


def _random_keep(config: Config, rng: np.random.Generator) -> tuple[Keep, float]:
    kind = 0 if config.dense_only else rng.random()
    if kind < 0.15:
        return Dense(), 1
    if kind < 0.35:
        level = int(rng.integers(0, 125))
        return Threshold(level), 1 - level / 127
    m = max(2, config.m >> int(rng.integers(3)))
    n = m // 2 if kind < 0.7 else int(rng.integers(1, m + 1))
    return TopN(n, m), n / m
