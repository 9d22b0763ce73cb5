"""From the counters that the cycle model expects of each step, to what a token costs."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..golden.energy import Energy, EnergyTable, estimate_energy
from ..golden.methods.plan import HEAD, Plan
from ..golden.transformer.model import outline_model
from ..host.files.model_config import ModelShapes
from ..host.token_work import Chain, matrix_chains
from ..host.transformer import family
from ..host.transformer.compiler import CompiledModel
from ..host.transformer.costs import StepCounters, feed_counters
from ..spec.config import Config
from ..spec.keep import Dense
from ..spec.memory import MEMORIES, Memory, peak_share
from .build import Build

_HEAD_STEPS = (HEAD, "candidates")


@dataclass(frozen=True, kw_only=True)
class StepCost:
    """A token's share of one step, such as ``up_proj`` or ``softmax``, in all the blocks."""

    name: str
    cycles: int
    bytes_read: int
    bytes_written: int


@dataclass(frozen=True, kw_only=True)
class Projection:
    """A token on one build: all that the engine runs of it."""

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
    steps: list[StepCost]
    memory_bytes: int | None = None
    """With ``offload`` all: the model, its chains and its cache."""


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What is projected, whatever the build and its plans."""

    shapes: ModelShapes
    tokens: int
    memory: str
    timing: Memory
    mhz: float
    table: EnergyTable
    value_threshold: float
    value_share: float | None

    def chains(self, config: Config, plans: Mapping[str, Plan]) -> dict[str, list[Chain]]:
        """What the host starts for each matrix. The LM head runs on the last token alone."""
        memory, head = MEMORIES[self.memory], plans.get(HEAD, Plan(keep=Dense()))
        decoder = {
            name: matrix_chains(config, shape, plans[name], self.tokens, memory)
            for name, shape in self.shapes.matrices.items()
        }
        return decoder | {HEAD: matrix_chains(config, self.shapes.head, head, 1, memory)}

    def linear(self, build: Build, plans: Mapping[str, Plan]) -> Projection:
        """With ``--offload linear``."""
        jobs, steps = Counter(), defaultdict(Counter)
        for name, chains in self.chains(build.config, plans).items():
            jobs.update((name.rpartition(".")[2], job) for chain in chains for job in chain)
        for (step, job), times in jobs.items():
            one = job.predicted(build.config, self.timing)
            steps[step].update({name: times * events for name, events in one.items()})
        return self._project(build, steps)

    def whole(self, build: Build, plans: Mapping[str, Plan], position: int) -> Projection:
        """With ``--offload all``, for tokens that follow ``position`` others."""
        config, architecture = build.config, family.architecture_of(self.shapes)
        context = family.choose_context(self.shapes, config, None, position + self.tokens)
        model = outline_model(architecture, plans, config, context, self.value_threshold)
        compiled = CompiledModel(model, config, MEMORIES[self.memory])
        steps = feed_counters(compiled, self.timing, position, self.tokens, self.value_share)
        return replace(self._project(build, steps), memory_bytes=compiled.memory_bytes)

    def _project(self, build: Build, steps: StepCounters) -> Projection:
        config, timing, total = build.config, self.timing, Counter[str]()
        for counters in steps.values():
            total.update(counters)
        each = {name: events / self.tokens for name, events in total.items()}
        head = sum(steps[name]["cycles"] for name in _HEAD_STEPS if name in steps)
        seconds = each["cycles"] / (self.mhz * 1e6)
        limit = timing.bytes_per_cycle or config.beat_bytes
        moved = each["bytes_read"] + bool(timing.bytes_per_cycle) * each["bytes_written"]

        def shared(counters: Counter[str]) -> dict[str, int]:
            names = ("cycles", "bytes_read", "bytes_written")
            return {name: round(counters[name] / self.tokens) for name in names}

        return Projection(
            build=build,
            **shared(total),
            macs=round(each["macs"]),
            decoder_cycles=round((total["cycles"] - head) / self.tokens),
            seconds=seconds,
            tokens_per_second=1 / seconds,
            utilisation=each["macs"] / (config.pes * each["cycles"]),
            bandwidth_used=moved / (limit * each["cycles"]),
            peak_share=peak_share(self.memory, moved, each["cycles"]),
            energy=estimate_energy(config, each, self.table),
            steps=[StepCost(name=name, **shared(counters)) for name, counters in steps.items()],
        )
