"""What the cycle model expects the chains of a compiled model to count, step by step."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from ...golden.cycles.chain import (
    Attending,
    descriptor_cycles,
    first_request,
    linear_counters,
    vector_counters,
)
from ...golden.transformer.model import QuantisedModel
from ...golden.transformer.projection import span
from ...spec.config import ceil_div
from ...spec.descriptor import DESCRIPTOR_BYTES
from ...spec.indexing import Index, Indices
from ...spec.job import LinearJob
from ...spec.keep import Threshold, TopN
from ...spec.memory import Memory
from ...spec.vector import VectorJob
from .compiler import CompiledModel
from .steps import Step

StepCounters = dict[str, Counter[str]]
"""The counters of each name of a step, in the order in which the names first run."""


def feed_counters(
    compiled: CompiledModel,
    memory: Memory,
    position: int,
    tokens: int,
    value_share: float | None = None,
) -> StepCounters:
    """Of ``Session.feed``. The tiles between the first and the last cost as the middle one does.

    ``value_share`` is that of the cached values that a token reads, if it is known.
    """
    tile, totals = compiled.tile, defaultdict(Counter)
    tiles = ceil_div(tokens, tile)
    rest = tokens - (tiles - 1) * tile
    runs = [("prefill", 0, tile, 1)] * (tiles > 1)
    runs += [("prefill", (tiles - 1) * tile // 2, tile, tiles - 2)] * (tiles > 2)
    runs += [("decode" if rest == 1 else "prefill_last", tokens - rest, rest, 1)]
    for chain, first, count, times in runs:
        indices = Indices(position + first, [0] * count)
        for name, counters in _job_counters(compiled, memory, chain, indices, value_share):
            totals[name].update({counter: times * events for counter, events in counters.items()})
    return dict(totals)


def _job_counters(
    compiled: CompiledModel, memory: Memory, chain: str, indices: Indices, value_share: float | None
) -> Iterator[tuple[str, Counter[str]]]:
    """With its step's name. A job waits for its descriptor, unless the job before hid that."""
    config, steps, jobs = (
        compiled.config,
        compiled.chains[chain].steps,
        compiled.jobs(chain, indices),
    )
    means, read_whole = _mean_shares(steps, jobs), _read_whole(compiled.model)
    hidden = first_request(config)
    for step, job, following in zip(steps, jobs, [*steps[1:], None], strict=True):
        ahead = 1 + following.is_indexed if following else 0
        tiled = any(term.index == Index.LAST_TOKEN for term in step.terms)
        tokens = len(indices.token_ids) if tiled else 1
        if isinstance(job, VectorJob):
            own = vector_counters(config, job, memory, ahead)
        elif step.shares:
            whole = indices[Index.END] < tokens and (step.block, step.name) in read_whole
            shares = means[_likeness(step, job)]
            own = linear_counters(config, job, memory, ahead, shares=shares, whole=whole)
        elif isinstance(job.keep, Threshold) and job.outputs:
            threshold = (job.keep.level + 0.5) / span(config.act_bits)
            attending = Attending(tokens, threshold, value_share)
            own = linear_counters(config, job, memory, ahead, attending=attending)
        else:
            own = linear_counters(config, job, memory, ahead)
        terms = step.terms if step.is_indexed else None
        wait = max(0, descriptor_cycles(config, memory, terms, indices) - hidden)
        fetching = Counter(cycles=wait, bytes_read=DESCRIPTOR_BYTES << step.is_indexed)
        yield step.name, Counter(own) + fetching
        hidden = own["cycles"]


def _read_whole(model: QuantisedModel) -> set[tuple[int | None, str]]:
    """The block and the step of each matrix whose every plane a text's first token reads."""
    return {
        (block, projection.name.rpartition(".")[2])
        for block, feeds in (*enumerate(model.blocks), (None, [model.head]))
        for feed in feeds
        for projection in feed.projections
        if projection.whole_first
    }


def _likeness(step: Step, job: LinearJob) -> tuple[object, ...]:
    part = step if step.block is None else step.name
    return part, job.outputs, job.tiling, job.keep if isinstance(job.keep, TopN) else None


def _mean_shares(
    steps: Sequence[Step], jobs: Sequence[LinearJob | VectorJob]
) -> dict[tuple[object, ...], tuple[float, ...]]:
    """Like matrices of all the blocks are given their mean shares, and so are worked out once."""
    alike = defaultdict(list)
    for step, job in zip(steps, jobs, strict=True):
        if isinstance(job, LinearJob) and step.shares:
            alike[_likeness(step, job)].append(step.shares)
    return {key: tuple(map(fmean, zip(*each, strict=True))) for key, each in alike.items()}
