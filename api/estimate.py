"""``estimate``: what a token of a language model would cost, from the model's shapes alone."""

import logging
import re
import shlex
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..base.errors import InputError
from ..base.files import StrPath
from ..golden.cycles import Memory
from ..golden.energy import (
    Baseline,
    Energy,
    EnergyTable,
    cpu_baseline,
    estimate_energy,
    read_energy_table,
)
from ..golden.methods.grades import Grades
from ..golden.methods.plan import HEAD, Plan
from ..golden.methods.pricing import fixed_plan
from ..host.files import bundled
from ..host.files.model_config import ModelShapes, read_model
from ..host.token_work import Chain, LeftOut, host_share, matrix_chains
from ..spec import layout
from ..spec.config import MAX_TOKENS, Config
from ..spec.keep import Dense, TopN
from ..spec.memory import DDR3_BYTES, DDR3_MHZ, MEMORIES, check_bus, memory_name, peak_share
from ..verif.sim.conditions import REFERENCE_LATENCY, Conditions
from .build import GRADED_ACT_BITS, Build
from .extras import require_extra
from .sparsify import load_planned
from .sparsity import Options, Sparsity, model_build
from .tuned import grade_on_sample

__all__ = ["Energy", "Estimate", "LeftOut", "Projection", "estimate"]

DEFAULT_MHZ = 100.0
DEFAULT_CONTEXT = 1024
MAX_MHZ = 10_000
MAX_CONTEXT = 1 << 24

SCOPE = "the engine's time in the linear layers and the LM head, without the host's share"

_BANDWIDTH = re.compile(
    r"(?P<number>(\d{1,3}(,\d{3})+|\d+)(\.\d*)?(e[-+]?\d{1,2})?|\.\d+)\s*+"
    r"((?P<prefix>[kmgt])(?P<binary>i)?)?(?P<unit>bytes?|bits?|b)?\s*+(?P<rate>/\s*s(ec)?|ps)?",
    re.IGNORECASE,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Projection:
    """A token on one build: the decoder's linear layers and the LM head."""

    build: Build
    cycles: int
    decoder_cycles: int
    """Without the LM head, which is dense unless the weights are graded."""
    macs: int
    bytes_read: int
    bytes_written: int
    seconds: float
    tokens_per_second: float
    utilisation: float
    """``macs / (PEs × cycles)``."""
    bandwidth_used: float
    """A share of the memory's bandwidth, or of the bus's if none was given."""
    peak_share: float | None
    """With ``ddr3``: the bytes read and written, over ``8 × cycles``."""
    energy: Energy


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
    build: Build
    tokens: int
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
    speed_up: float
    """Of ``sparse`` over ``dense``, within ``scope``, at a cost in ``quality``."""
    scope: str
    quality: str
    """Shapes cannot tell it, so this names the command that measures it."""
    skipped: float
    """The share of the dense multiplies that sparsity saves."""
    left_out: LeftOut
    cpu: Baseline


def estimate(
    model: StrPath,
    *,
    memory: str = "reference",
    bandwidth: str | float | None = None,
    mhz: float = DEFAULT_MHZ,
    latency: int = REFERENCE_LATENCY,
    tokens: int = 1,
    context: int | None = None,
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
    have their zeros at random.
    """
    if calibration is not None and bits is None:
        raise InputError("--calibration needs --bits: no other estimate depends on it")
    if not 0.001 <= mhz <= MAX_MHZ:
        raise InputError(f"--mhz {mhz:g}: must be from 0.001 to {MAX_MHZ:,}")
    if not 1 <= tokens <= MAX_TOKENS:
        raise InputError(f"--tokens {tokens}: must be from 1 to {MAX_TOKENS:,}")
    if context is not None and not 1 <= context <= MAX_CONTEXT:
        raise InputError(f"--context {context}: must be from 1 to {MAX_CONTEXT:,}")
    rate = None if bandwidth is None else parse_bandwidth(bandwidth)
    timing = _timing(memory := memory_name(memory), latency, rate, mhz)
    rate = rate or (timing.bytes_per_cycle and timing.bytes_per_cycle * mhz * 1e6)
    table = read_energy_table(energy_table)
    build = build or model_build(
        keep,
        recipe=recipe,
        act_bits=8 if bits is None else GRADED_ACT_BITS,
        graded=bits is not None,
    )
    options = Options(keep=keep, method=method, recipe=recipe, bits=bits, grade_by=grade_by)
    options |= Options(weight_sparsity=weight_sparsity, compress_weights=compress_weights)
    sparsity = Sparsity.choose({**options, "build": build}, "rtl", calibrated=True)
    check_bus(memory, sparsity.build.config)
    shapes, build = read_model(model), sparsity.build
    _check_fit(build.config, shapes, memory)
    plans, grades = _plans(sparsity, shapes, model, calibration)
    bus_rate = build.config.beat_bytes * mhz * 1e6
    if rate and rate > bus_rate:
        log.info(
            "at %g MHz the %d-bit bus moves only %.3g GB/s: try a wider --bus-bits",
            *(mhz, build.config.bus_bits, bus_rate / 1e9),
        )

    baseline = Build(replace(build.config, dense_only=True, units=()))
    dense_plans = dict.fromkeys(plans, Plan(keep=Dense()))
    sparse, dense = (
        _project(one, shapes, its_plans, tokens, memory, timing, mhz, table)
        for one, its_plans in ((build, plans), (baseline, dense_plans))
    )
    if context is None:
        context = (tokens + 1) // 2 if tokens > 1 else DEFAULT_CONTEXT
        context = min(context, shapes.context or context)
    decoder, head = _chains(build.config, shapes, plans, tokens, memory)
    weights = sum(rows * columns for rows, columns in (*shapes.matrices.values(), shapes.head))
    read = [
        sum(job.bits(build.config) for jobs in each for job in jobs) for each in (decoder, head)
    ]
    return Estimate(
        model=shapes.name,
        architecture=shapes.architecture,
        weights=weights,
        sparsity=str(sparsity),
        bits=(read[0] / tokens + read[1]) / weights,
        grades=grades,
        build=build,
        tokens=tokens,
        mhz=mhz,
        bandwidth=rate or bus_rate,
        memory=memory,
        latency=latency if memory == "reference" else None,
        peak_share=sparse.peak_share,
        sparse=sparse,
        dense=dense,
        speed_up=dense.seconds / sparse.seconds,
        skipped=1 - sparse.macs / dense.macs,
        left_out=host_share(build.config, shapes, decoder + head, tokens, context),
        scope=SCOPE,
        quality=_quality(sparsity, shapes.name, options),
        cpu=cpu_baseline(dense.macs, table),
    )


def _timing(memory: str, latency: int, rate: float | None, mhz: float) -> Memory:
    Conditions(memory=memory, latency=latency)
    if memory == "reference":
        return Memory(latency=latency, bytes_per_cycle=rate and rate / (mhz * 1e6))
    if rate is not None:
        raise InputError(f"--bandwidth does not apply to --memory {memory}, which times itself")
    if mhz != DDR3_MHZ:
        raise InputError(f"--mhz {mhz:g}: the timings of --memory {memory} hold at {DDR3_MHZ} MHz")
    return MEMORIES[memory]


def parse_bandwidth(typed: str | float) -> float:
    """Bytes a second, from ``12.8GB/s``, ``800 MiB/s``, ``10 Gbit/s``, ``1.6e9`` and the like.

    A bare number below 1,000 counts GB/s. ``Gb/s`` and ``gbps`` are bits, and ``gb/s`` is bytes.
    """
    match = _BANDWIDTH.fullmatch(str(typed).strip())
    if not match:
        raise InputError(f"--bandwidth {typed!r}: expected a rate such as 1.6GB/s or 10Gbit/s")
    rate, prefix, unit = float(match["number"].replace(",", "")), match["prefix"], match["unit"]
    if prefix:
        rate *= (1024 if match["binary"] else 1000) ** ("kmgt".index(prefix.lower()) + 1)
    elif not (unit or match["rate"]) and rate < 1e6:
        if rate >= 1000:
            raise InputError(f"--bandwidth {typed}: give the unit, as in {typed}MB/s")
        rate *= 1e9
    bits = unit == "b" and ((prefix or "").isupper() or match["rate"] == "ps")
    if bits or (unit or "").lower().startswith("bit"):
        rate /= 8
    if not 1e3 <= rate <= 1e15:
        raise InputError(f"--bandwidth {typed}: must be from 1 kB/s to 1,000 TB/s")
    return rate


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


def _quality(sparsity: Sparsity, model: str, options: Options) -> str:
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
    if memory == "ddr3" and size >= DDR3_BYTES:
        log.warning(
            "%d MiB of weights pass the ECPIX-5's %d MiB: a larger DRAM is taken to be as fast",
            *(size >> 20, DDR3_BYTES >> 20),
        )
    if size >> config.addr_bits:
        log.info(
            "to hold all %.1f GB of weights takes --addr-bits %d", size / 1e9, size.bit_length()
        )


def _chains(
    config: Config, shapes: ModelShapes, plans: dict[str, Plan], tokens: int, memory: str
) -> tuple[list[Chain], list[Chain]]:
    """Those of the decoder, and those of the LM head, which runs on the last token alone."""
    decoder = [
        chain
        for name, shape in shapes.matrices.items()
        for chain in matrix_chains(config, shape, plans[name], tokens, MEMORIES[memory])
    ]
    head = plans.get(HEAD, Plan(keep=Dense()))
    return decoder, matrix_chains(config, shapes.head, head, 1, MEMORIES[memory])


def _project(
    build: Build,
    shapes: ModelShapes,
    plans: dict[str, Plan],
    tokens: int,
    memory: str,
    timing: Memory,
    mhz: float,
    table: EnergyTable,
) -> Projection:
    config = build.config

    def count(chains: list[Chain]) -> Counter[str]:
        totals: Counter[str] = Counter()
        for job, times in Counter(job for chain in chains for job in chain).items():
            one = job.predicted(config, timing)
            totals.update({name: times * events for name, events in one.items()})
        return totals

    decoder, head = map(count, _chains(config, shapes, plans, tokens, memory))
    each = {name: (events + head[name]) / tokens for name, events in decoder.items()}
    seconds = each["cycles"] / (mhz * 1e6)
    limit = timing.bytes_per_cycle or config.beat_bytes
    moved = each["bytes_read"] + bool(timing.bytes_per_cycle) * each["bytes_written"]
    return Projection(
        build=build,
        **{name: round(each[name]) for name in ("cycles", "macs", "bytes_read", "bytes_written")},
        decoder_cycles=round(decoder["cycles"] / tokens),
        seconds=seconds,
        tokens_per_second=1 / seconds,
        utilisation=each["macs"] / (config.pes * each["cycles"]),
        bandwidth_used=moved / (limit * each["cycles"]),
        peak_share=peak_share(memory, moved, each["cycles"]),
        energy=estimate_energy(config, each, table),
    )
