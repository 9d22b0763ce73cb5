"""What a sweep measures of a model. These read the model's files, so they run beside them.

A path is no part of a task's identity. The digest beside it is.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from ...api.build import Build
from ...api.estimate import estimate
from ...api.evaluate import evaluate
from ...api.extras import require_extra
from ...api.offload import Offload
from ...api.sparsity import Options
from ...api.tune import tune
from ...base.files import read_text
from ...base.scratch import scratch_folder
from ...golden.transformer.sequence import Sequence
from ...host.controller import Counters
from ...spec.config import Config
from ...spec.memory import DDR3_BYTES
from ...verif.devices import choose_simulator
from ..measure import MISFIT, MISMATCH, OK, Measurement, Stamp, code_digest
from .workload import RTL_TOKENS

COUNTERS = ("cycles", "macs", "bytes_read", "bytes_written")


@dataclass(frozen=True, kw_only=True)
class _OfModel:
    model: str = field(compare=False)
    model_sha256: str

    @property
    def tools(self) -> object:
        return type(self)

    def stamp(self) -> Stamp:
        return {"fiberloom": self.source()}

    def source(self) -> str:
        return code_digest("golden", "host", "llm", "verif", "sweep/model")


@dataclass(frozen=True, kw_only=True)
class _OnText(_OfModel):
    text: str = field(compare=False)
    text_sha256: str

    def stamp(self) -> Stamp:
        require_extra("llm")
        return super().stamp()


@dataclass(frozen=True, kw_only=True)
class _WithRecipe(_OfModel):
    config: Config
    keep: str | None
    recipe: str | None = field(compare=False)
    recipe_sha256: str | None

    @property
    def options(self) -> Options:
        return Options(keep=self.keep, recipe=self.recipe, build=Build(self.config))


@dataclass(frozen=True, kw_only=True)
class Tuning(_OnText):
    bits: float

    def run(self, _layer: Path) -> Measurement:
        with scratch_folder() as folder:
            made = tune(self.model, text=self.text, bits=self.bits, out=folder / "recipe.json")
            return {"status": OK, "recipe": read_text(made.recipe)}


@dataclass(frozen=True, kw_only=True)
class Scoring(_OnText, _WithRecipe):
    """The golden model's logits depend on no setting of the build but the activations' width."""

    windows: int | None
    window_tokens: int | None

    def run(self, _layer: Path) -> Measurement:
        result = evaluate(
            self.model,
            text=self.text,
            windows=self.windows,
            window_tokens=self.window_tokens,
            offload="all",
            **self.options,
        )
        names = ("perplexity", "dense_perplexity", "kl", "tokens", "bits")
        return {"status": OK, **{name: getattr(result, name) for name in names}}


@dataclass(frozen=True, kw_only=True)
class Costing(_WithRecipe):
    """A step of decoding, by the cycle model. ``mhz`` matters only beside a ``bandwidth``."""

    memory: str
    bandwidth: float | None
    latency: int
    mhz: float
    context: int

    def run(self, _layer: Path) -> Measurement:
        result = estimate(
            self.model,
            offload="all",
            memory=self.memory,
            bandwidth=self.bandwidth,
            latency=self.latency,
            mhz=self.mhz,
            context=self.context,
            keep=self.keep,
            recipe=self.recipe,
            build=Build(self.config),
        )
        if self.memory == "ddr3" and (size := result.sparse.memory_bytes or 0) > DDR3_BYTES:
            message = f"the model takes {size >> 20:,} MiB, and ddr3 holds {DDR3_BYTES >> 20}"
            return {"status": MISFIT, "message": message}
        return {
            "status": OK,
            "counters": {name: getattr(result.sparse, name) for name in COUNTERS},
            "steps": {step.name: step.cycles for step in result.steps},
            "speed_up": result.speed_up,
            "bits": result.bits,
        }


@dataclass(frozen=True, kw_only=True)
class Decoding(_OnText, _WithRecipe):
    """Steps of decoding on the RTL, after the golden model has filled the cache from the text."""

    memory: str
    context: int

    @property
    def tools(self) -> object:
        return type(self), self.memory

    def stamp(self) -> Stamp:
        choose_simulator("compiled", memory=self.memory)
        return super().stamp()

    def run(self, _layer: Path) -> Measurement:
        from ...llm.text import read_windows

        length = self.context + RTL_TOKENS
        job = Offload.choose(self.model, memory=self.memory, **self.options).holding(length, None)
        [ids] = read_windows(job.checkpoint, self.text, 1, length).tolist()
        loaded, counted = job.load(), Counters()
        (golden := Sequence(loaded.model)).feed(ids[: self.context])
        with job.simulating(loaded) as session:
            session.resume(golden)
            for token in ids[self.context :]:
                counted += session.feed([token])[1]
                if not np.array_equal(session.logits(), golden.feed([token])):
                    message = f"the logits after {golden.position:,} tokens differ"
                    return {"status": MISMATCH, "message": message}
        means = {name: round(count / RTL_TOKENS) for name, count in asdict(counted).items()}
        return {"status": OK, "counters": means}


TASKS = (Tuning, Scoring, Costing, Decoding)
