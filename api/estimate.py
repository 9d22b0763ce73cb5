"""``estimate``: what a token of a language model would cost, from the model's shapes alone."""

import logging
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..base.bandwidth import parse_bandwidth
from ..base.errors import InputError
from ..base.files import StrPath
from ..golden.cycles import Memory
from ..golden.energy import (
    Baseline,
    Energy,
    cpu_baseline,
    read_energy_table,
)
from ..golden.methods.grades import Grades
from ..golden.methods.plan import HEAD, AbsoluteShare, Plan
from ..golden.methods.pricing import fixed_plan
from ..host.files import bundled
from ..host.files.model_config import ModelShapes, read_model
from ..host.token_work import LeftOut, host_share
from ..host.transformer import family
from ..spec import layout
from ..spec.config import MAX_TOKENS, Config
from ..spec.keep import Dense, Share, TopN
from ..spec.memory import DDR3_BYTES, DDR3_MHZ, MEMORIES, check_bus, memory_name
from ..verif.sim.conditions import REFERENCE_LATENCY, Conditions
from .build import GRADED_ACT_BITS, Build
from .extras import require_extra
from .offload import choose_value_threshold, is_whole, whole_sparsity
from .projection import Projection, Setting, StepCost
from .sparsify import load_planned
from .sparsity import Options, Sparsity, model_build
from .tuned import grade_on_sample

__all__ = ["Energy", "Estimate", "LeftOut", "Projection", "StepCost", "estimate"]

DEFAULT_MHZ = 100.0
DEFAULT_CONTEXT = 1024
MAX_MHZ = 10_000
MAX_CONTEXT = 1 << 24

SCOPE = "the engine's time in the linear layers and the LM head, without the host's share"
WHOLE_SCOPE = "every step of the model, from a token's id to the best logits"

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """Every figure is for one token, and comes from a model: nothing ran."""

    estimate: bool = field(default=True, init=False)
    model: str
    architecture: str
    weights: int
    sparsity: str
    bits: float
    """What a token would read for each weight if it were decoded alone, with any scales."""
    grades: str | None
    """With graded weights, where the share of the activations at each grade came from."""
    values: str | None
    """With ``offload`` all, where the share of the cached values that are read came from."""
    build: Build
    offload: str
    tokens: int
    context: int
    """Earlier tokens that attention reads. With ``offload`` all, those before the first token."""
    mhz: float
    memory: str
    bandwidth: float
    """Bytes a second: for ``ddr3``, the peak."""
    latency: int | None
    """Of the reference memory."""
    peak_share: float | None
    """That of ``sparse``."""
    sparse: Projection
    dense: Projection
    """With dense 8-bit weights: on a ``dense_only`` build, or with ``offload`` all on the same."""
    steps: list[StepCost]
    """Those of ``sparse``."""
    speed_up: float
    """Of ``sparse`` over ``dense``, within ``scope``, at a cost in ``quality``."""
    scope: str
    quality: str
    """Shapes cannot tell it, so this names the command that measures it."""
    skipped: float
    """The share of the dense multiplies that sparsity saves."""
    left_out: LeftOut | None
    """With ``offload`` all, nothing is left out."""
    cpu: Baseline


def estimate(
    model: StrPath,
    *,
    offload: str = "linear",
    memory: str = "reference",
    bandwidth: str | float | None = None,
    mhz: float = DEFAULT_MHZ,
    latency: int = REFERENCE_LATENCY,
    tokens: int = 1,
    context: int | None = None,
    value_threshold: float | None = None,
    value_share: float | None = None,
    keep: str | None = None,
    method: str | None = None,
    recipe: StrPath | None = None,
    bits: float | None = None,
    grade_by: str | None = None,
    calibration: StrPath | None = None,
    weight_sparsity: str | None = None,
    compress_weights: bool = False,
    build: Build | None = None,
    energy_table: StrPath | None = None,
) -> Estimate:
    """Projects a token of ``model``: a ``config.json``, a folder with one, or a name on the hub.

    The arguments are those of ``fiberloom estimate``. One token is a step of decoding. More are a
    prompt, whose cost is shared among them. With no ``bandwidth``, only the bus limits the
    reference memory. ``calibration`` fits the grades of ``bits`` on the model's weights; without
    it, every matrix is taken to be graded as the bundled layer is. Pruned weights are taken to
    have their zeros at random. Without ``value_share``, attention is taken to skip as many cached
    values as SmolLM2-135M's does.
    """
    if calibration is not None and bits is None:
        raise InputError("--calibration needs --bits: no other estimate depends on it")
    if not 0.001 <= mhz <= MAX_MHZ:
        raise InputError(f"--mhz {mhz:g}: must be from 0.001 to {MAX_MHZ:,}")
    if not 1 <= tokens <= MAX_TOKENS:
        raise InputError(f"--tokens {tokens}: must be from 1 to {MAX_TOKENS:,}")
    whole = is_whole(offload, value_threshold=value_threshold, value_share=value_share)
    least, threshold = 0 if whole else 1, choose_value_threshold(value_threshold)
    if value_share is not None and not 0 < value_share <= 1:
        raise InputError(f"--value-share {value_share:g}: must be above 0, and at most 1")
    if value_share is not None and value_threshold is not None:
        raise InputError("--value-share already says what --value-threshold leaves: give one")
    if context is not None and not least <= context <= MAX_CONTEXT:
        raise InputError(f"--context {context}: must be from {least} to {MAX_CONTEXT:,}")
    rate = None if bandwidth is None else parse_bandwidth(bandwidth)
    timing = _timing(memory := memory_name(memory), latency, rate, mhz)
    rate = rate or (timing.bytes_per_cycle and timing.bytes_per_cycle * mhz * 1e6)
    table = read_energy_table(energy_table)
    options = Options(keep=keep, method=method, recipe=recipe, bits=bits, grade_by=grade_by)
    options |= Options(weight_sparsity=weight_sparsity, compress_weights=compress_weights)
    sparsity = _sparsity(options, build, whole)
    check_bus(memory, sparsity.build.config)
    shapes, build = read_model(model), sparsity.build
    if whole:
        family.check_build(family.architecture_of(shapes), build.config)
    else:
        _check_fit(build.config, shapes, memory)
    plans, grades = _plans(sparsity, shapes, model, calibration)
    bus_rate = build.config.beat_bytes * mhz * 1e6
    if rate and rate > bus_rate:
        log.info(
            "at %g MHz the %d-bit bus moves only %.3g GB/s: try a wider --bus-bits",
            *(mhz, build.config.bus_bits, bus_rate / 1e9),
        )

    setting = Setting(
        shapes=shapes,
        tokens=tokens,
        memory=memory,
        timing=timing,
        mhz=mhz,
        table=table,
        value_threshold=threshold,
        value_share=value_share,
    )
    context = _usual_context(shapes, tokens, whole) if context is None else context
    dense_plans = dict.fromkeys(plans, Plan(keep=Dense()))
    if whole:
        sparse = setting.whole(
            build, {name: _as_calibrated(plans[name]) for name in plans}, context
        )
        dense = setting.whole(build, dense_plans, context)
        _note_size(build.config, sparse.memory_bytes or 0, memory)
    else:
        baseline = Build(replace(build.config, dense_only=True, units=()))
        sparse, dense = setting.linear(build, plans), setting.linear(baseline, dense_plans)
    chains = setting.chains(build.config, plans)
    started = [chain for each in chains.values() for chain in each]
    weights = sum(rows * columns for rows, columns in (*shapes.matrices.values(), shapes.head))
    read = sum(
        job.bits(build.config) / (1 if name == HEAD else tokens)
        for name, each in chains.items()
        for chain in each
        for job in chain
    )
    return Estimate(
        model=shapes.name,
        architecture=shapes.architecture,
        weights=weights,
        sparsity=str(sparsity),
        bits=read / weights,
        grades=grades,
        values=_values(value_share) if whole else None,
        build=build,
        offload="all" if whole else "linear",
        tokens=tokens,
        context=context,
        mhz=mhz,
        bandwidth=rate or bus_rate,
        memory=memory,
        latency=latency if memory == "reference" else None,
        peak_share=sparse.peak_share,
        sparse=sparse,
        dense=dense,
        steps=sparse.steps,
        speed_up=dense.seconds / sparse.seconds,
        skipped=1 - sparse.macs / dense.macs,
        left_out=None if whole else host_share(build.config, shapes, started, tokens, context),
        scope=WHOLE_SCOPE if whole else SCOPE,
        quality=_quality(sparsity, shapes.name, options, whole),
        cpu=cpu_baseline(dense.macs, table),
    )


def _sparsity(options: Options, build: Build | None, whole: bool) -> Sparsity:
    if whole:
        return whole_sparsity({**options, "build": build}, calibrated=True)
    graded = options.get("bits") is not None
    build = build or model_build(
        options.get("keep"),
        recipe=options.get("recipe"),
        act_bits=GRADED_ACT_BITS if graded else 8,
        graded=graded,
    )
    return Sparsity.choose({**options, "build": build}, "rtl", calibrated=True)


def _as_calibrated(plan: Plan) -> Plan:
    """Calibration would turn a share into the absolute threshold that keeps so much."""
    if isinstance(plan.keep, Share):
        return replace(plan, keep=AbsoluteShare(plan.keep.percent, 0.0))
    return plan


def _values(share: float | None) -> str:
    if share is None:
        return "attention is assumed to skip as SmolLM2-135M's does; --value-share 1 is the worst"
    return f"attention reads {100 * share:g} % of the cached values, as given"


def _usual_context(shapes: ModelShapes, tokens: int, whole: bool) -> int:
    if whole:
        return 0 if tokens > 1 else min(DEFAULT_CONTEXT, shapes.context - 1)
    context = (tokens + 1) // 2 if tokens > 1 else DEFAULT_CONTEXT
    return min(context, shapes.context or context)


def _timing(memory: str, latency: int, rate: float | None, mhz: float) -> Memory:
    Conditions(memory=memory, latency=latency)
    if memory == "reference":
        return Memory(latency=latency, bytes_per_cycle=rate and rate / (mhz * 1e6))
    if rate is not None:
        raise InputError(f"--bandwidth does not apply to --memory {memory}, which times itself")
    if mhz != DDR3_MHZ:
        raise InputError(f"--mhz {mhz:g}: the timings of --memory {memory} hold at {DDR3_MHZ} MHz")
    return MEMORIES[memory]


def _plans(
    sparsity: Sparsity, shapes: ModelShapes, model: StrPath, calibration: StrPath | None
) -> tuple[dict[str, Plan], str | None]:
    """A plan for each matrix, and ``Estimate.grades``."""
    source, budget = sparsity.source, sparsity.budget
    matrices = {**shapes.matrices, HEAD: shapes.head} if sparsity.is_graded else shapes.matrices
    if not isinstance(source, Plan):
        source.check_shapes(matrices)
        plans = dict(zip(source.matrices, sparsity.outlines, strict=True))
        return plans, "as in the recipe's calibration" if sparsity.is_graded else None
    if budget is None:
        return dict.fromkeys(matrices, *sparsity.outlines), None
    if calibration is not None:
        require_extra("llm")
        from ..llm.checkpoint import Checkpoint

        _, plans = load_planned(Checkpoint(model), sparsity, calibration, 1)
        return plans, f"fitted on {calibration}"
    if budget.by == "fixed" and isinstance(keep := source.keep, Dense | TopN):
        return {
            name: fixed_plan(rows, budget, keep) for name, (rows, _) in matrices.items()
        }, "fixed"
    plan = grade_on_sample(sparsity, *bundled.load())
    assert plan.grades is not None
    [part], plans = plan.grades.parts, {}
    for name, (outputs, _) in matrices.items():
        plans[name] = replace(plan, grades=Grades((replace(part, outputs=outputs),)))
    return plans, "assumed to be the bundled layer's; --calibration or a recipe gives the model's"


def _quality(sparsity: Sparsity, model: str, options: Options, whole: bool) -> str:
    source, config = sparsity.source, sparsity.build.config
    folder = str(Path(model).parent) if Path(model).name == "config.json" else model
    words = [
        "fiberloom",
        "evaluate",
        "MODEL" if folder.endswith(".json") else folder,
        "--text",
        "FILE",
    ]
    if isinstance(source, Plan) and (budget := sparsity.budget):
        words += ["--keep", str(source.keep), "--bits", f"{budget.bits:g}", "--grade-by", budget.by]
        words += ["--calibration", "FILE"]
    elif isinstance(source, Plan) and (kept := source.weight_keep):
        words += ["--keep", str(kept), "--method", "wt"]
    elif isinstance(source, Plan):
        words += ["--keep", str(source.keep), "--method", str(source.method)]
        words += ["--calibration", "FILE"] * bool(source.method.vectors)
    else:
        words += ["--recipe", str(options.get("recipe"))]
    if pruning := options.get("weight_sparsity"):
        words += ["--weight-sparsity", pruning]
    words += ["--offload", "all"] * whole
    words += ["--backend", "golden", "--act-bits", str(config.act_bits)]
    words += ["--weight-bits", str(config.weight_bits)]
    return f"not estimated; measure it with `{shlex.join(words)}`"


def _check_fit(config: Config, shapes: ModelShapes, memory: str) -> None:
    matrices = [*shapes.matrices.values(), shapes.head]
    if (deepest := max(inputs for _, inputs in matrices)) > config.max_inputs:
        raise InputError(
            f"{shapes.name} has a layer of {deepest:,} inputs, and the build takes "
            f"{config.max_inputs:,}: raise --max-inputs"
        )
    size = sum(inputs * layout.w_stride(config, outputs) for outputs, inputs in matrices)
    _note_size(config, size, memory)


def _note_size(config: Config, size: int, memory: str) -> None:
    if memory == "ddr3" and size >= DDR3_BYTES:
        log.warning(
            "%d MiB of weights pass the ECPIX-5's %d MiB: a larger DRAM is taken to be as fast",
            *(size >> 20, DDR3_BYTES >> 20),
        )
    if size >> config.addr_bits:
        log.info(
            "to hold all %.1f GB of weights takes --addr-bits %d", size / 1e9, size.bit_length()
        )
