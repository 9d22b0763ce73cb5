"""Greedy generation, one token at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from .batch import caches
from .capture import to_numpy


@torch.no_grad()
def greedy(model: Any, prompt: Sequence[int], tokens: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each new token with its logits: ``tokens`` of them, or up to an end-of-text token."""
    ends = np.ravel(model.generation_config.eos_token_id)
    ids, cache = list(prompt), {}
    for _ in range(tokens):
        batch = torch.tensor([ids], device=model.device)
        output = model(input_ids=batch, use_cache=True, logits_to_keep=1, **cache)
        logits, cache = to_numpy(output.logits[0, -1]), caches(output)
        ids = [int(logits.argmax())]
        yield ids[0], logits
        if ids[0] in ends:
            return
