"""``run``: greedy generation with every linear layer, or the whole model, on the engine."""

import hashlib
import logging
from contextlib import nullcontext
from dataclasses import asdict, astuple, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from ..base.errors import CheckError, InputError
from ..base.files import StrPath
from ..base.outputs import check_outputs
from ..golden.transformer.sequence import Sequence
from ..host.controller import Counters
from ..host.files.dense import write_array
from ..spec.memory import check_bus, memory_name, peak_share
from .build import Build
from .extras import require_extra
from .offload import Offload, is_whole, warn_of_saturations
from .sparsify import load_sparsified
from .sparsity import Options, Sparsity, backend_name

if TYPE_CHECKING:
    from ..llm.checkpoint import Checkpoint

__all__ = ["Cost", "Generation", "Step", "run"]

DEFAULT_TOKENS = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cost:
    """From the engine's counters, with the LM head. Only ``decoder_cycles`` leaves it out."""

    cycles: int
    decoder_cycles: int | None
    """None with ``--offload all``, where one chain runs the decoder and the head."""
    macs: int
    bytes_read: int
    bytes_written: int


@dataclass(frozen=True)
class Step:
    token_id: int
    text: str
    cost: Cost | None
    """On ``rtl``. The first step's includes the whole prompt."""


@dataclass(frozen=True, eq=False)
class Generation:
    model: str
    sparsity: str
    backend: str
    memory: str | None
    """On ``rtl``."""
    prompt_tokens: int
    text: str
    """The new text alone."""
    stop_reason: str
    """``eos`` if the model ended its text or its turn, ``length`` if ``tokens`` ran out."""
    steps: list[Step]
    density: float
    bits: float | None
    """Read for each weight by the mean token, as in ``evaluate``."""
    build: Build
    logits: np.ndarray = field(repr=False)
    """float32 ``[steps, vocabulary]``."""
    offload: str = "linear"
    saturations: int | None = None
    """With ``--offload all``: the values that passed a format's range, and were clipped."""

    @property
    def token_ids(self) -> list[int]:
        return [step.token_id for step in self.steps]

    @property
    def cost(self) -> Cost | None:
        """Of all the steps."""
        costs = [astuple(step.cost) for step in self.steps if step.cost]
        sums: list[Any] = [None if None in each else sum(each) for each in zip(*costs, strict=True)]
        return Cost(*sums) if costs else None

    @property
    def peak_share(self) -> float | None:
        """With ``ddr3``: the bytes that all the steps read and wrote, over ``8 × cycles``."""
        if not (self.memory and (cost := self.cost)):
            return None
        return peak_share(self.memory, cost.bytes_read + cost.bytes_written, cost.cycles)

    def as_dict(self) -> dict[str, Any]:
        def flat(cost: Cost | None) -> dict[str, int]:
            return asdict(cost) if cost else {}

        names = (
            *("model", "sparsity", "backend", "memory", "peak_share", "prompt_tokens"),
            *("token_ids", "text", "stop_reason", "density", "bits", "offload", "saturations"),
        )
        return {
            **{name: getattr(self, name) for name in names},
            "logits_sha256": hashlib.sha256(self.logits.tobytes()).hexdigest(),
            **flat(self.cost),
            "steps": [
                {"token_id": step.token_id, "text": step.text, **flat(step.cost)}
                for step in self.steps
            ],
            "build": self.build,
        }


class _Prompt(NamedTuple):
    ids: list[int]
    tokens: int
    """The most new ones."""
    chat: bool


class _Made(NamedTuple):
    """What either way of offloading gives."""

    steps: list[Step]
    logits: list[np.ndarray]
    ends: set[int]
    density: float
    bits: float | None
    saturations: int | None = None


def run(
    model: StrPath,
    *,
    prompt: str,
    tokens: int = DEFAULT_TOKENS,
    chat: bool = False,
    calibration: StrPath | None = None,
    backend: str = "golden",
    memory: str = "reference",
    offload: str = "linear",
    context: int | None = None,
    value_threshold: float | None = None,
    logits: StrPath | None = None,
    device: str = "cpu",
    dtype: str = "auto",
    **options: Unpack[Options],
) -> Generation:
    """Continues ``prompt`` by ``tokens`` tokens, or to the model's end-of-text token.

    With ``chat`` the prompt is a user's turn in the model's chat template. Norms, attention and
    activation functions stay on the host, unless ``offload`` is ``all``. ``logits`` is a file to
    write.
    """
    if tokens < 1:
        raise InputError(f"--tokens {tokens}: must be at least 1")
    if not prompt:
        raise InputError("--prompt is empty")
    if any("\ud800" <= character <= "\udfff" for character in prompt):
        raise InputError("--prompt is not valid UTF-8")
    whole = is_whole(offload, context=context, value_threshold=value_threshold)
    backend = backend_name(backend)
    if (memory := memory_name(memory)) != "reference" and backend != "rtl":
        raise InputError(f"--memory {memory} needs --backend rtl: no other back end counts cycles")
    job, place = None, {"device": device, "dtype": dtype}
    if whole:
        if backend == "float":
            raise InputError("--offload all has no float back end: choose golden or rtl")
        settings: dict[str, Any] = {"context": context, "value_threshold": value_threshold, **place}
        job = Offload.choose(model, memory=memory, calibration=calibration, **settings, **options)
        sparsity, checkpoint = job.sparsity, job.checkpoint
    else:
        sparsity = Sparsity.choose(options, backend, calibrated=calibration is not None)
        check_bus(memory, sparsity.build.config)
        require_extra("llm")
        from ..llm.checkpoint import Checkpoint

        checkpoint = Checkpoint(model, **place)
    from ..llm.model_files import model_files

    encoder = checkpoint.encoder
    if not encoder.plain(prompt):
        raise InputError("--prompt has no tokens")
    ids = encoder.chat(prompt) if chat else encoder.prompt(prompt)
    checkpoint.check_length(len(ids) + tokens, "--prompt and --tokens")
    inputs = calibration, options.get("recipe"), *sparsity.build.files, *model_files(model)
    check_outputs([logits], inputs)

    asked = _Prompt(ids, tokens, chat)
    if job:
        made = _offload_all(job.holding(len(ids) + tokens, context), asked, backend)
    else:
        made = _offload_linear(checkpoint, sparsity, calibration, memory, asked)
    if logits is not None:
        write_array(logits, np.stack(made.logits), "logits")
    new = [step.token_id for step in made.steps]
    return Generation(
        model=checkpoint.name,
        sparsity=str(sparsity),
        backend=backend,
        memory=memory if backend == "rtl" else None,
        prompt_tokens=len(ids),
        text=continuation(checkpoint.tokenizer, ids, new, skip_special_tokens=True),
        stop_reason="eos" if new[-1] in made.ends else "length",
        steps=made.steps,
        density=made.density,
        bits=made.bits,
        build=sparsity.build,
        logits=np.stack(made.logits),
        offload="all" if whole else "linear",
        saturations=made.saturations,
    )


def _offload_linear(
    checkpoint: "Checkpoint",
    sparsity: Sparsity,
    calibration: StrPath | None,
    memory: str,
    prompt: _Prompt,
) -> _Made:
    from ..llm.generation import end_tokens, greedy

    steps, rows, spent = [], [], Cost(0, 0, 0, 0, 0)
    with load_sparsified(checkpoint, sparsity, calibration, len(prompt.ids), memory) as sparse:
        log.info("reading the prompt's %d tokens", len(prompt.ids))
        ends = end_tokens(sparse.model, checkpoint.encoder, chat=prompt.chat)
        for token, row in greedy(sparse.model, prompt.ids, prompt.tokens, ends):
            cost = None
            if sparsity.backend == "rtl":
                before, spent = spent, _cost(sparse.counters, sparse.decoder_counters.cycles)
                cost = Cost(*(a - b for a, b in zip(astuple(spent), astuple(before), strict=True)))
            steps.append(_step(checkpoint, prompt, steps, token, cost))
            rows.append(row)
    return _Made(steps, rows, ends, sparse.density, sparse.bits)


def _offload_all(job: Offload, prompt: _Prompt, backend: str) -> _Made:
    """The golden model runs beside the RTL too, to check it and to measure density and bits."""
    from ..llm.generation import end_tokens

    if backend == "rtl":
        job.check_simulation()
    loaded = job.load()
    ends = end_tokens(loaded.torch_model, job.checkpoint.encoder, chat=prompt.chat)
    golden, ids, steps, rows, counted = Sequence(loaded.model), prompt.ids, [], [], Counters()
    with job.simulating(loaded) if backend == "rtl" else nullcontext() as session:
        log.info("reading the prompt's %d tokens", len(ids))
        for _ in range(prompt.tokens):
            expected = golden.feed(ids)
            token, row, cost = int(expected.argmax()), expected, None
            if session:
                candidates, counters = session.feed(ids)
                token, row = int(candidates["index"][0]), session.logits()
                if not np.array_equal(row, expected):
                    raise CheckError(
                        f"the RTL's logits for token {len(steps) + 1} are not the golden model's"
                    )
                cost, counted = _cost(counters, None), counted + counters
            steps.append(_step(job.checkpoint, prompt, steps, token, cost))
            rows.append(row)
            ids = [token]
            if token in ends:
                break
    saturations = counted.saturations if session else golden.saturations
    warn_of_saturations(saturations)
    return _Made(steps, rows, ends, golden.density, golden.bits, saturations)


def _step(
    checkpoint: "Checkpoint", prompt: _Prompt, earlier: list[Step], token: int, cost: Cost | None
) -> Step:
    before = prompt.ids + [step.token_id for step in earlier]
    text = continuation(checkpoint.tokenizer, before, [token])
    log.info("token %d of %d: %r", len(earlier) + 1, prompt.tokens, text)
    return Step(token, text, cost)


def continuation(tokenizer: Any, before: list[int], new: list[int], **options: Any) -> str:
    """The text that ``new`` adds. Decoded alone, it would lose a SentencePiece leading space."""
    start, whole = (tokenizer.decode(ids, **options) for ids in (before, before + new))
    return whole[len(start) :] if whole.startswith(start) else tokenizer.decode(new, **options)


def _cost(whole: Counters, decoder_cycles: int | None) -> Cost:
    return Cost(whole.cycles, decoder_cycles, whole.macs, whole.bytes_read, whole.bytes_written)
