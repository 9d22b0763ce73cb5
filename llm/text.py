"""Text as token ids: tokenised as one piece, with no special tokens."""

import torch

from ..base.errors import InputError
from ..base.files import StrPath, read_text
from .checkpoint import Checkpoint

WINDOW_TOKENS = 512
"""The default, for a model whose context is as long."""
POOL_TOKENS = 1_000_000
MARGIN_TOKENS = 1024
"""A cut in the text changes no token this far ahead of it."""


def read_tokens(checkpoint: Checkpoint, path: StrPath, count: int) -> torch.Tensor:
    """The first ``count`` tokens of a file, or all if it has fewer. Only its start is tokenised."""
    text = read_text(path)
    length = 8 * (count + MARGIN_TOKENS)
    while True:
        ids = checkpoint.tokenizer(text[:length], add_special_tokens=False, verbose=False).input_ids
        if length >= len(text) or len(ids) >= count + MARGIN_TOKENS:
            return torch.tensor(ids[:count], dtype=torch.long)
        length *= 2


def read_windows(
    checkpoint: Checkpoint,
    path: StrPath,
    windows: int,
    window_tokens: int | None,
    *,
    everything: bool = False,
) -> torch.Tensor:
    """The first windows of a file, as ``[windows, window_tokens]``.

    With ``everything`` they are followed by the other whole windows, up to a million tokens.
    """
    if window_tokens is None:
        window_tokens = min(WINDOW_TOKENS, int(checkpoint.text_config.max_position_embeddings))
    if windows < 1:
        raise InputError(f"--windows {windows}: must be at least 1")
    if window_tokens < 2:
        raise InputError(f"--window-tokens {window_tokens}: must be at least 2")
    checkpoint.check_length(window_tokens, "--window-tokens")
    needed = windows * window_tokens
    ids = read_tokens(checkpoint, path, max(needed, POOL_TOKENS) if everything else needed)
    if len(ids) < needed:
        raise InputError(
            f"{path} is too short: it has {len(ids):,} tokens, and {windows} windows of "
            f"{window_tokens} need {needed:,}; give more text, or lower --windows or "
            "--window-tokens"
        )
    return ids[: len(ids) - len(ids) % window_tokens].view(-1, window_tokens)


def spread(windows: torch.Tensor, count: int) -> torch.Tensor:
    """``count`` windows at even steps, so that no single article speaks for the whole text."""
    return windows[:: len(windows) // count][:count]
