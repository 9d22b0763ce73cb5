"""Perplexity over separate windows of text."""

from typing import Any

import numpy as np
import torch

from .capture import to_numpy
from .progress import counting


@torch.no_grad()
def token_losses(model: Any, windows: torch.Tensor) -> np.ndarray:
    """``[windows, tokens - 1]``: the negative log-likelihood of each token but the first."""
    losses = []
    for window in counting(windows.to(model.device), "perplexity: window"):
        logits = model(input_ids=window[None], use_cache=False).logits[0, :-1].float()
        losses.append(torch.nn.functional.cross_entropy(logits, window[1:], reduction="none"))
    return to_numpy(torch.stack(losses))


def perplexity(losses: np.ndarray) -> float:
    return float(np.exp(losses.mean(dtype=np.float64)))
