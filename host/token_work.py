"""The work of one token of a language model, from its shapes: the engine's jobs, and the host's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..base.errors import InputError
from ..golden.cycles import Corrected, predict
from ..golden.graded import GradedMatrix
from ..golden.methods.grades import Levels, plane_bits
from ..golden.methods.plan import CHANNEL_SHIFTS, TOKEN_SHIFTS, AbsoluteShare, Plan, TopShare
from ..golden.methods.pruning import weight_mask
from ..spec import layout
from ..spec.config import Config, ceil_div, round_up
from ..spec.descriptor import DESCRIPTOR_BYTES
from ..spec.graded import GROUP, PLANE_BITS, PLANES, RUNGS
from ..spec.job import Tiling
from ..spec.keep import Dense, Share, TopN
from ..spec.memory import REFERENCE, Memory
from ..spec.sparse_weights import REST_BITS, ROW_BITS
from ..spec.tiling import FetchCost, FiberCosts, Workload, choose_panels, choose_tiling
from .files.model_config import ModelShapes
from .matrices import widest_part
from .weights import Use, choose_format

CACHE_BYTES = 2
"""Of a key or a value in the host's cache."""

_DEALT_CHANNELS = 64  # of compressed weights, which the cycle model packs


@dataclass(frozen=True)
class ShapedJob:
    """A linear job, with the statistics jobs that come before it."""

    work: Workload
    keep: TopN | None = None
    corrected: Corrected | None = None
    grade: float | None = None
    """With graded weights, the planes that a survivor earns on average."""
    tiling: Tiling | None = None
    """Given if the driver would not choose it from ``work``."""
    first_share: float | None = None
    """What the first token keeps, if it is unlike the others."""
    weight_keep: TopN | TopShare | None = None
    """With compressed weights, what is kept of each row."""

    def predicted(self, config: Config, memory: Memory | None = None) -> dict[str, int]:
        """Its counters, by the cycle model."""
        pruned = self.weight_keep and _pruned_at_random(self.work, self.weight_keep)
        return predict(
            config,
            self.work,
            keep=self.keep,
            first_share=self.first_share,
            tiling=self.tiling,
            memory=memory,
            corrected=self.corrected,
            grade=self.grade,
            w=None if pruned is None else pruned[:, :_DEALT_CHANNELS],
        ).counters

    def bits(self, config: Config) -> float:
        """Of weights and scales, that its tokens would read if each were decoded alone."""
        work, fiber = self.work, config.weight_bits * self.work.outputs
        if self.grade is not None:
            fiber = plane_bits(work.outputs)[0] + (self.grade - 1) * PLANE_BITS * work.outputs
        if isinstance(work.fibers, FiberCosts):
            fiber = sum(
                beats * config.bus_bits + ROW_BITS + REST_BITS for beats in work.fibers.beats
            )
        return float(work.tokens * work.inputs * work.density * fiber)


Chain = tuple[ShapedJob, ...]
"""Jobs that the host starts at once. Each reads what the one before it wrote."""


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    """The host's share of a token. Its time and its energy are in no other figure."""

    context: int
    macs: int
    """Of attention's two products."""
    macs_share: float
    """Of all the dense model's multiplies."""
    cache_bytes: int
    """Keys and values read."""
    values: dict[str, int]
    """The values that each other step of the host handles, with an operation or more for each."""
    operations: int
    """``macs`` and all of ``values``: the least that the host must do."""
    round_trips: float
    """Times that the host starts the engine and waits for it."""
    bytes_to_engine: int
    """X, tables and descriptors that the host writes."""
    bytes_from_engine: int
    """Sums that the host reads."""


def matrix_chains(
    config: Config, shape: tuple[int, int], plan: Plan, tokens: int, memory: Memory = REFERENCE
) -> list[Chain]:
    """What ``host.matrices`` starts for one matrix. A share stands for a fixed threshold."""
    (outputs, inputs), rule, method = shape, plan.rule(decoding=tokens == 1), plan.method
    work = Workload(tokens=tokens, inputs=inputs, outputs=outputs, density=1, memory=memory)
    if plan.grades:
        return [(job,) for job in _graded_jobs(config, work, plan)]
    decoding = Plan(keep=plan.rule(decoding=True)).density(shape, decoding=True, measured=0.5)
    if isinstance(rule, Dense):
        return [(job,) for job in _in_parts(config, ShapedJob(work), decoding, plan)]
    if not isinstance(rule, TopN | Share):
        raise InputError(
            f"--keep {rule}: only the data can tell what it keeps; give a share, as 50%"
        )
    keep = rule if isinstance(rule, TopN) else None
    density = rule.n / rule.m if isinstance(rule, TopN) else rule.percent / 100
    together = 1 if method.score == "clact" else tokens  # each token has its own factors
    work = replace(work, tokens=together, density=density, row_sums=method.shift in TOKEN_SHIFTS)
    corrected = Corrected(
        channels=method.score != "act" or method.shift in CHANNEL_SHIFTS,
        tokens=method.shift is not None or method.var,
        mean=method.shift == "d-pts-mean",
        variance=method.var,
    )
    chains: list[Chain] = [
        (job,) for job in _in_parts(config, ShapedJob(work, keep, corrected), decoding, plan)
    ]
    if rank := min(method.rank, *shape):
        down = ShapedJob(
            replace(work, outputs=rank, density=1 - density, requantised=True),
            corrected=replace(corrected, tokens=bool(method.shift), variance=False),
        )
        up = Workload(tokens=together, inputs=rank, outputs=outputs, density=1, memory=memory)
        down = replace(down, work=_as_stored(config, down.work, 1))
        chains += [(down, job) for job in _in_parts(config, ShapedJob(up), 1)]
    return chains * (tokens // together)


def host_share(
    config: Config, shapes: ModelShapes, chains: list[Chain], tokens: int, context: int
) -> LeftOut:
    """``chains`` are those of all ``tokens``. In every block a token attends to all ``context``."""
    blocks, width = shapes.blocks, shapes.head[1]
    matrices = list(shapes.matrices.values())
    _, inner = matrices[-1]  # a block ends with the matrix that follows its activation function
    weights = sum(outputs * inputs for outputs, inputs in matrices)
    weights += shapes.head[0] * width // tokens
    macs = 2 * blocks * shapes.query_width * context

    def each(totals: Iterable[int]) -> int:
        return round(sum(totals) / tokens)

    values = {
        "quantising": sum(inputs for _, inputs in matrices) + each([width]),
        "rescaling": each(job.work.tokens * job.work.outputs for *_, job in chains),
        "norms": (2 * blocks + 1) * width,
        "softmax": blocks * shapes.heads * context,
        "activations": blocks * inner,
        "residuals": 2 * blocks * width,
    }
    return LeftOut(
        context=context,
        macs=macs,
        macs_share=macs / (macs + weights),
        cache_bytes=2 * blocks * shapes.key_width * context * CACHE_BYTES // tokens,
        values=values,
        operations=macs + sum(values.values()),
        round_trips=len(chains) / tokens,
        bytes_to_engine=each(_bytes_loaded(config, chain) for chain in chains),
        bytes_from_engine=each(
            job.work.tokens * layout.y_stride(config, job.work.outputs, requantised=False)
            for *_, job in chains
        ),
    )


def _graded_jobs(config: Config, work: Workload, plan: Plan) -> Iterator[ShapedJob]:
    """Each token is graded as the mean token of the calibration was."""
    assert plan.grades is not None
    whole = plan.grades.whole_first and work.tokens > 1
    records = whole or bool(plan.method.shift) or isinstance(plan.keep, AbsoluteShare)
    expected = _kept_share(plan) if isinstance(plan.keep, TopN) else 1
    for part in plan.grades.parts:
        density, most = min(1, part.shares[0]), widest_part(config, part.outputs)
        grade = min(PLANES, sum(part.shares) / density) if density else 1
        corrected = Corrected(channels=True, tokens=records or isinstance(part.grading, Levels))
        for rest in range(part.outputs, 0, -most):
            outputs = min(rest, most)
            fibers = _graded_cost(config, outputs, work.inputs, Use(1, density, work.memory))
            kept = density + whole * (_kept_share(plan) - density) / work.tokens
            own = replace(work, outputs=outputs, density=kept, fibers=fibers)
            # The driver tiles a job before it knows the grades.
            tiling = choose_tiling(config, replace(own, density=expected))
            first = _kept_share(plan) if whole else None
            yield ShapedJob(own, corrected=corrected, grade=grade, tiling=tiling, first_share=first)


def _kept_share(plan: Plan) -> float:
    """Before grading."""
    share = plan.keep.percent / 100 if isinstance(plan.keep, AbsoluteShare) else 1
    return Plan(keep=plan.keep).density((1, 1), decoding=False, measured=share)


@lru_cache(maxsize=256)
def _graded_cost(config: Config, outputs: int, inputs: int, use: Use) -> FetchCost:
    """Of the strips that the driver chooses, which depend on no weight's value."""
    codes = np.broadcast_to(np.int8(0), (outputs, inputs))
    scales = np.broadcast_to(np.uint8(0), (ceil_div(outputs, GROUP), inputs))
    return choose_format(GradedMatrix(codes, scales), config, "auto", use).cost


def _in_parts(
    config: Config, job: ShapedJob, decoding: float, plan: Plan | None = None
) -> Iterator[ShapedJob]:
    """Weights that ``plan`` prunes are compressed where the build can, and that costs less."""
    pruning = plan.weight_keep if plan and config.has_sparse_weights else None
    for rest in range(job.work.outputs, 0, -config.max_outputs):
        part = replace(job.work, outputs=min(rest, config.max_outputs))
        fibers = pruning and _pruned_cost(config, part, pruning, decoding)
        if isinstance(fibers, FiberCosts):
            yield replace(job, work=replace(part, fibers=fibers), weight_keep=pruning)
        else:
            yield replace(job, work=_as_stored(config, part, decoding))


@lru_cache(maxsize=256)
def _pruned_cost(
    config: Config, work: Workload, keep: TopN | TopShare, decoding: float
) -> FetchCost:
    w = _pruned_at_random(work, keep)
    return choose_format(w, config, "auto", Use(1, decoding, work.memory)).cost


def _pruned_at_random(work: Workload, keep: TopN | TopShare) -> np.ndarray:
    """Ones and zeros that stand for W. Its rows are overlapping runs of one seeded sequence."""
    step = max(_DEALT_CHANNELS, keep.m if isinstance(keep, TopN) else 0)
    scores = np.random.default_rng(0).random((1, round_up(work.inputs, step) + step * work.outputs))
    kept = weight_mask(scores, keep)[0].astype(np.int8)
    return np.lib.stride_tricks.sliding_window_view(kept, work.inputs)[::step][: work.outputs]


@lru_cache(maxsize=256)
def _as_stored(config: Config, work: Workload, decoding: float) -> Workload:
    """W is stored once, in the panels that suit one token which keeps the share ``decoding``."""
    one_token = Use(1, decoding, work.memory).workload(work.outputs, work.inputs)
    return replace(work, panel_slots=choose_panels(config, one_token))


def _bytes_loaded(config: Config, chain: Chain) -> int:
    size = chain[0].work.tokens * layout.x_stride(config, chain[0].work.inputs)
    for job in chain:
        work, corrected = job.work, job.corrected or Corrected()
        panels = len(layout.panels(config, work.outputs, work.panel_slots))
        size += DESCRIPTOR_BYTES * (panels + corrected.mean + corrected.variance)
        size += corrected.channels * round_up(work.inputs, config.band) * layout.CHANNEL.itemsize
        size += corrected.tokens * work.tokens * layout.token_stride(config)
        size += (job.grade is not None) * round_up(RUNGS.itemsize, config.beat_bytes)
        if work.requantised:
            row = layout.table_row_beats(config, layout.PARAMETER.itemsize) * config.beat_bytes
            size += layout.layer_slots(config, work.outputs) * row
    return size
