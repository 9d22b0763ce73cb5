"""Perplexity, and the divergence from the dense model, over separate windows of text."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from ..base.progress import counting
from .capture import to_numpy

LEAST_STRETCHES = 8
COMPARED_TOKENS = 32
"""The tokens whose distributions are in memory at once."""


Scorer = Callable[[torch.Tensor], torch.Tensor]
"""Gives the logits after each token of a text window but the last."""


class Comparison(NamedTuple):
    """Each is ``[windows, tokens - 1]``, in nats."""

    losses: np.ndarray
    dense_losses: np.ndarray
    divergences: np.ndarray
    """KL(dense ‖ sparse) of each prediction."""


@torch.no_grad()
def token_losses(model: Any, windows: torch.Tensor) -> np.ndarray:
    """``[windows, tokens - 1]``: the negative log-likelihood of each token but the first."""
    losses = []
    for window in counting(windows.to(model.device), "perplexity: window"):
        logits = window_logits(model, window).float()
        losses.append(torch.nn.functional.cross_entropy(logits, window[1:], reduction="none"))
    return to_numpy(torch.stack(losses))


@torch.no_grad()
def compare(engine: Scorer, own: Scorer, windows: torch.Tensor) -> Comparison:
    """Scores each window on the engine, and with the model's own layers."""
    pieces = []
    for window in counting(windows, "perplexity: window"):
        ours, dense = engine(window), own(window)
        stretches = (each.split(COMPARED_TOKENS) for each in (ours, dense, window[1:, None]))
        for guess, target, labels in zip(*stretches, strict=True):
            guess, target = guess.float().log_softmax(-1), target.float().log_softmax(-1)
            divergence = (target.exp() * (target - guess)).sum(-1)
            losses = (-each.gather(1, labels)[:, 0] for each in (guess, target))
            pieces.append(to_numpy(torch.stack([*losses, divergence])))
        del ours, dense, stretches
    return Comparison(*np.hstack(pieces).reshape(3, len(windows), -1))


def window_logits(model: Any, window: torch.Tensor) -> torch.Tensor:
    return model(input_ids=window[None], use_cache=False).logits[0, :-1]


def perplexity(losses: np.ndarray) -> float:
    return float(np.exp(losses.mean(dtype=np.float64)))


def standard_error(losses: np.ndarray) -> float | None:
    """Of the perplexity. None for a single token.

    Neighbouring tokens are alike in difficulty, so the samples are the windows' mean losses. Too
    few windows are cut into equal stretches instead.
    """
    count = min(losses.size, max(len(losses), LEAST_STRETCHES))
    if count < 2:
        return None
    means = [part.mean(dtype=np.float64) for part in np.array_split(losses.ravel(), count)]
    return perplexity(losses) * float(np.std(means, ddof=1)) / count**0.5
