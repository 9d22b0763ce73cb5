"""What a linear layer cannot see for itself: which rows are padding, and whether it decodes."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from transformers import Cache

from ..base.errors import InputError


def caches(values: Mapping[str, Any]) -> dict[str, Cache]:
    """The key-value cache among a model's arguments or outputs. Releases differ on its name."""
    return {name: value for name, value in values.items() if isinstance(value, Cache)}


class Batch:
    """Follows the calls of a model, as a forward pre-hook of its base model."""

    def __init__(self) -> None:
        self.decoding = False
        """The tokens continue from a key-value cache."""
        self._real: torch.Tensor | None = None

    def observe(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        names = inspect.signature(module.forward).parameters
        given = dict(zip(names, args, strict=False)) | kwargs
        mask = given.get("attention_mask")
        if mask is not None and getattr(mask, "ndim", None) != 2:
            raise InputError(
                "the engine's layers find padding in a [batch, tokens] attention mask; "
                "use the default cache, not a static one, and no 4-D mask"
            )
        self.decoding = any(cache.get_seq_length() > 0 for cache in caches(given).values())
        self._real = None if mask is None or mask.all() else mask.bool()

    def jobs(self, x: torch.Tensor, by_sequence: bool) -> list[torch.Tensor] | None:
        """The flattened rows of ``x`` that run together, without padding. None is all as one."""
        if x.ndim != 3 or (self._real is None and not (by_sequence and len(x) > 1)):
            return None
        sequences, tokens, _ = x.shape
        rows = torch.arange(sequences * tokens, device=x.device).view(sequences, tokens)
        real = rows >= 0 if self._real is None else self._real[:, -tokens:].to(x.device)
        jobs = map(torch.masked_select, rows, real) if by_sequence else [rows[real]]
        return [job for job in jobs if len(job)]
