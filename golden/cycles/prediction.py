"""The cycle model's entry point, which predicts a layer's counters."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...base.errors import InputError
from ...spec import layout
from ...spec.config import MAX_TOKENS, Config
from ...spec.descriptor import Storage
from ...spec.graded import PLANES, UNIT, GradedCost
from ...spec.job import Tiling
from ...spec.keep import Keep, TopN
from ...spec.memory import Memory
from ...spec.tiling import FiberCosts, Workload, choose_tiling, panel_jobs
from . import delays
from .bus import Bus
from .counts import count_events
from .dram import DramBus
from .schedule import job_cycles
from .shape import Corrected, Shape


@dataclass(frozen=True)
class Prediction:
    tiling: Tiling
    counters: dict[str, int]
    """Named as in ``spec.registers.COUNTERS``, without the stalls."""

    @property
    def cycles(self) -> int:
        return self.counters["cycles"]


def predict(
    config: Config,
    work: Workload,
    *,
    keep: Keep | None = None,
    kept: np.ndarray | None = None,
    first_share: float | None = None,
    tiling: Tiling | None = None,
    memory: Memory | None = None,
    corrected: Corrected | None = None,
    grade: float | None = None,
    w: np.ndarray | None = None,
) -> Prediction:
    """What the engine's counters will read after a layer.

    ``kept``, ``[tokens, inputs]``, is non-zero at each survivor, and makes every count but the
    cycles exact. Without it no activation is taken to be zero, and each token keeps channels at
    random: by ``keep`` if that is n:m, and otherwise ``work.density`` of them on average. A text's
    first token is unlike the others, and ``first_share`` is what it keeps.

    ``tiling`` is by default the one that the driver chooses for ``work.memory``, and ``memory`` is
    by default that memory too. With a ``GradedCost`` as ``work.fibers``, ``grade`` is the planes
    that a survivor earns on average. With ``FiberCosts``, ``w`` is non-zero at each stored weight.
    It is ``[outputs, inputs]``, or has fewer channels, which then stand for the others too.
    """
    corrected = corrected or Corrected()
    _check(config, work, keep, corrected)
    _check_weights(config, work, grade, w)
    if first_share is not None and (isinstance(keep, TopN) or not 0 <= first_share <= 1):
        raise InputError("the first token's share is from 0 to 1, and does not go with n:m")
    tiling = tiling or choose_tiling(config, work)
    tiling = Tiling(min(tiling.tile_tokens, work.tokens), tiling.strip_slots)
    widest = min(tiling.strip_slots, layout.layer_slots(config, work.outputs))
    if not (
        1 <= widest <= config.max_slots and 1 <= tiling.tile_tokens * widest <= config.tile_slots
    ):
        raise InputError(f"this build has no room for {tiling}")

    memory = memory or work.memory
    shaped = partial(Shape, config, keep=keep, kept=kept, first_share=first_share, grade=grade, w=w)
    shapes = {
        shaped(job, tiling, corrected, layer_outputs=work.outputs): n
        for job, n in panel_jobs(config, replace(work, memory=memory))
    }
    tokens = Workload(tokens=work.tokens, inputs=work.inputs, outputs=1, density=0, memory=memory)
    for channels in [False] * corrected.mean + [corrected.channels] * corrected.variance:
        tables = Corrected(channels=channels, tokens=True)
        shapes[Shape(config, tokens, Tiling(1, 1), tables, linear=False)] = 1
    counters = Counter(cycles=delays.BETWEEN_JOBS * (sum(shapes.values()) - 1))
    for shape, times in shapes.items():
        bus = DramBus(config, memory, memory.rows) if memory.rows else Bus(config, memory)
        counters["cycles"] += times * round(job_cycles(shape, bus))
        counters.update({name: times * count for name, count in count_events(shape).items()})
    return Prediction(tiling, dict(counters))


def _check_weights(
    config: Config, work: Workload, grade: float | None, w: np.ndarray | None
) -> None:
    if isinstance(work.fibers, GradedCost) != (grade is not None):
        raise InputError("graded weights need a mean grade, and other weights take none")
    if grade is not None and not (config.has_graded_weights and 1 <= grade <= PLANES):
        raise InputError(f"a mean grade is from 1 to {PLANES}, on a build --with {UNIT}")
    if isinstance(work.fibers, FiberCosts) != (w is not None):
        raise InputError("compressed weights need w, and other weights take none")
    if w is not None and not config.has_sparse_weights:
        raise InputError("this build has no sparse-weights unit: add --with sparse-weights")


def _check(config: Config, work: Workload, keep: Keep | None, corrected: Corrected) -> None:
    limits = {"tokens": MAX_TOKENS, "inputs": config.max_inputs, "outputs": config.max_outputs}
    for name, limit in limits.items():
        if not 1 <= (size := getattr(work, name)) <= limit:
            raise InputError(f"a job of this build has 1 to {limit:,} {name}, not {size:,}")
    if not 0 <= work.density <= 1:
        raise InputError(f"a density of {work.density}: it must be from 0 to 1")
    if config.dense_only and work.density < 1:
        raise InputError("a --dense-only build runs only dense")
    if isinstance(keep, TopN) and keep.m > config.m:
        raise InputError(f"--keep {keep}: m cannot be larger than the build's M ({config.m})")
    if work.storage != Storage.DENSE and not config.has_codec:
        raise InputError("this build has no codec, so X must be stored dense")
    if work.requantised and config.sums_only:
        raise InputError("a --sums-only build cannot requantise")
    if (corrected != Corrected() or work.row_sums) and not config.has_corrections:
        raise InputError("this build has no corrections unit: add --with corrections")
