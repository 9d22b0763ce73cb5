"""``evaluate``: a model's quality under a pattern and a method, or a recipe."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from ..base.errors import InputError
from ..base.files import StrPath
from ..golden.transformer import sequence
from .build import Build
from .extras import require_extra
from .offload import Offload, is_whole, warn_of_saturations
from .sparsify import load_sparsified
from .sparsity import Options, Sparsity

if TYPE_CHECKING:
    from torch import Tensor

    from ..llm.checkpoint import Checkpoint
    from ..llm.perplexity import Comparison

__all__ = ["Evaluation", "TaskScore", "evaluate"]

DEFAULT_TOKENS = 32_768
"""How much of a text is scored, unless ``windows`` says."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaskScore:
    accuracy: float
    stderr: float
    items: int
    metrics: dict[str, float]
    """All that the harness reports."""


@dataclass(frozen=True)
class Evaluation:
    model: str
    sparsity: str
    arithmetic: str
    """``integer`` or ``float``."""
    perplexity: float | None
    """None without a text."""
    perplexity_stderr: float | None
    """One standard error, from the spread among the text windows."""
    dense_perplexity: float | None
    """Of the model's own float layers, on the same windows."""
    kl: float | None
    """The mean KL divergence of a prediction from the dense model's, in nats."""
    tokens: int
    density: float
    bits: float | None
    """Read for each weight, the LM head's too, if each token were decoded alone."""
    tasks: dict[str, TaskScore]
    build: Build
    offload: str = "linear"
    saturations: int | None = None
    """With ``--offload all``: the values that passed a format's range, and were clipped."""
    value_share: float | None = None
    """With ``--offload all``: the rows of cached values that the tokens read, of all."""


def evaluate(
    model: StrPath,
    *,
    text: StrPath | None = None,
    calibration: StrPath | None = None,
    in_float: bool = False,
    windows: int | None = None,
    window_tokens: int | None = None,
    tasks: Sequence[str] = (),
    tasks_dir: StrPath | None = None,
    limit: int | None = None,
    offload: str = "linear",
    value_threshold: float | None = None,
    device: str = "cpu",
    dtype: str = "auto",
    **options: Unpack[Options],
) -> Evaluation:
    """Perplexity over the first ``windows`` windows of ``text``, and accuracy on ``tasks``.

    ``windows`` defaults to those of the first 32,768 tokens, or all of a shorter text. Tasks come
    from the hub, or from ``<task>.jsonl`` files in ``tasks_dir``. ``limit`` takes the first items
    of each. With ``offload`` as ``all``, the golden model runs every step, and there are no tasks.
    """
    if text is None and not tasks and tasks_dir is None:
        raise InputError("nothing to measure: give --text, --tasks or both")
    if limit is not None and limit < 1:
        raise InputError(f"--limit {limit}: must be at least 1")
    with_tasks = bool(tasks) or tasks_dir is not None
    place: dict[str, Any] = {"device": device, "dtype": dtype}
    if is_whole(offload, value_threshold=value_threshold):
        if in_float or with_tasks or text is None:
            raise InputError(f"{'--float' if in_float else '--tasks'} needs --offload linear")
        job = Offload.choose(
            model, value_threshold=value_threshold, calibration=calibration, **place, **options
        )
        return _evaluate_whole(job, _read(job.checkpoint, text, windows, window_tokens))
    sparsity = Sparsity.choose(
        options, "float" if in_float else "golden", calibrated=calibration is not None
    )
    if options.get("decode_keep") is not None and text is not None:
        if not with_tasks:
            raise InputError("--decode-keep needs --tasks: perplexity is all prefill")
        log.warning("perplexity is all prefill, so --decode-keep acts on the tasks alone")
    require_extra("tasks" if with_tasks else "llm")
    from ..llm.checkpoint import Checkpoint
    from ..llm.perplexity import compare, window_logits
    from ..llm.tasks import BATCH_TOKENS, load_tasks, score_task

    checkpoint = Checkpoint(model, **place)
    tokenizer = checkpoint.tokenizer
    ids = None if text is None else _read(checkpoint, text, windows, window_tokens)
    loaded = load_tasks(tasks, tasks_dir, limit) if with_tasks else {}
    longest = max(0 if ids is None else ids.shape[1], BATCH_TOKENS if loaded else 0)
    with load_sparsified(checkpoint, sparsity, calibration, longest) as sparse:
        logits = partial(window_logits, sparse.model)

        def own(window: "Tensor") -> "Tensor":
            with sparse.paused():
                return logits(window)

        scored = None if ids is None else compare(logits, own, ids.to(checkpoint.device))
        scores = {name: score_task(sparse.model, tokenizer, task) for name, task in loaded.items()}
    return Evaluation(
        model=checkpoint.name,
        sparsity=str(sparsity),
        arithmetic="float" if in_float else "integer",
        **_text_figures(scored),
        tokens=0 if ids is None else ids.numel(),
        density=sparse.density,
        bits=sparse.bits,
        tasks={
            name: TaskScore(score.accuracy, score.stderr, len(score.correct), score.metrics)
            for name, score in scores.items()
        },
        build=sparsity.build,
    )


def _evaluate_whole(job: Offload, ids: "Tensor") -> Evaluation:
    from ..llm.whole import compare_whole

    length = ids.shape[1]
    loaded = job.holding(length, length).load(length)
    golden = sequence.Sequence(loaded.model)
    scored = compare_whole(golden, loaded.torch_model, ids)
    warn_of_saturations(golden.saturations)
    return Evaluation(
        model=job.checkpoint.name,
        sparsity=str(job.sparsity),
        arithmetic="integer",
        **_text_figures(scored),
        tokens=ids.numel(),
        density=golden.density,
        bits=golden.bits,
        tasks={},
        build=job.build,
        offload="all",
        saturations=golden.saturations,
        value_share=golden.value_share,
    )


def _read(
    checkpoint: "Checkpoint", text: StrPath, windows: int | None, window_tokens: int | None
) -> "Tensor":
    from ..llm.text import read_windows

    least, most = (1, DEFAULT_TOKENS) if windows is None else (windows, None)
    return read_windows(checkpoint, text, least, window_tokens, most=most)


def _text_figures(scored: "Comparison | None") -> dict[str, Any]:
    from ..llm.perplexity import perplexity, standard_error

    if scored is None:
        return dict.fromkeys(("perplexity", "perplexity_stderr", "dense_perplexity", "kl"))
    return {
        "perplexity": perplexity(scored.losses),
        "perplexity_stderr": standard_error(scored.losses),
        "dense_perplexity": perplexity(scored.dense_losses),
        "kl": max(0.0, float(scored.divergences.mean(dtype=float))),
    }
