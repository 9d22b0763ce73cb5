"""A linear job of a chain: its descriptor was read ahead, and X, records or Y may be on chip."""

from functools import lru_cache
from typing import NamedTuple

from ....spec.config import Config
from ....spec.descriptor import DESCRIPTOR_BYTES, Operation, Packing
from ....spec.graded import PLANES, GradedCost
from ....spec.job import LinearJob, Tiling
from ....spec.keep import TopN
from ....spec.memory import Memory
from ....spec.scratchpad import scratchpad
from ....spec.tiling import DenseCost, Workload
from ..counts import count_events
from ..schedule import job_cycles
from ..shape import Corrected, Shape
from .bus import ON_CHIP, chain_bus
from .values import Attending


class _Work(NamedTuple):
    """All of a job that its time depends on, so that the same step of every block is equal."""

    load: Workload
    tiling: Tiling
    corrected: Corrected
    on_chip: tuple[str, ...]
    linear: bool
    keep: TopN | None
    attending: Attending | None
    first_share: float | None
    grade: float | None
    pitch: int | None


def linear_counters(
    config: Config,
    job: LinearJob,
    memory: Memory,
    ahead: int,
    *,
    shares: tuple[float, ...] = (1,),
    whole: bool = False,
    attending: Attending | None = None,
) -> dict[str, int]:
    """``ahead`` descriptors are read while the job runs.

    ``shares`` are of the activations that read each plane, or that survive. With ``whole``, the
    first token reads every plane of graded weights. ``attending`` is given if W is cached values.
    """
    tables, tokens, linear = job.tables, job.x.tokens, job.operation == Operation.LINEAR
    places = {"x": job.x.address, "y": job.y_address, "records": tables.token_address}
    density, grade, fibers = min(1, shares[0]) * linear, None, DenseCost()
    if job.weights.get("compressed_weights") == Packing.GRADED:
        # Only a token that is alone in its tile fetches by its grades.
        first = whole * (min(tokens, job.tiling.tile_tokens) == 1) / tokens
        planes, kept = first * PLANES + (1 - first) * sum(shares), first + (1 - first) * density
        grade = min(PLANES, max(1, planes / (kept or 1)))
        fibers = GradedCost(job.tiling.strip_slots, grade)
    whole = whole and grade is not None and not isinstance(job.keep, TopN)
    load = Workload(
        tokens=tokens,
        inputs=job.x.inputs,
        outputs=max(1, job.outputs),
        density=density + whole * (1 - density) / tokens,
        row_sums=tables.row_sum_address is not None,
        memory=memory,
        fibers=fibers,
    )
    work = _Work(
        load=load,
        tiling=Tiling(min(tokens, job.tiling.tile_tokens), job.tiling.strip_slots),
        corrected=Corrected(
            channels=tables.channel_address is not None, tokens=tables.token_address is not None
        ),
        on_chip=tuple(name for name, at in places.items() if at and at in scratchpad(config)),
        linear=linear,
        keep=job.keep if isinstance(job.keep, TopN) and linear and grade is None else None,
        attending=attending,
        first_share=1 if whole and tokens > 1 else None,
        grade=grade,
        pitch=job.weights.get("w_stride") if grade is None else None,
    )
    return _counters(config, work, ahead)


@lru_cache(maxsize=1024)
def _counters(config: Config, work: _Work, ahead: int) -> dict[str, int]:
    load, on_chip = work.load, work.on_chip
    shape = Shape(
        config,
        load,
        work.tiling,
        work.corrected,
        keep=work.keep,
        kept=work.attending.kept(load.tokens, load.inputs) if work.attending else None,
        first_share=work.first_share,
        linear=work.linear,
        grade=work.grade,
        pitch=work.pitch,
    )
    shape.places = shape.places._replace(**dict.fromkeys((*on_chip, "descriptor"), ON_CHIP))
    counters = count_events(shape)
    pieces = len(shape.strip_slots) * load.tokens * shape.bands * config.beat_bytes
    unread = ("x" in on_chip) * shape.chunk_beats + ("records" in on_chip) * shape.token_beats
    counters["bytes_read"] -= pieces * unread + DESCRIPTOR_BYTES
    counters["bytes_written"] *= "y" not in on_chip
    return counters | {"cycles": round(job_cycles(shape, chain_bus(config, load.memory, ahead)))}
