"""What the linear layers of a model are given as it reads a text."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from ..base.progress import counting
from ..spec.config import ceil_div
from .matrices import Matrix, decoder, find_matrices

SAMPLE_TOKENS = 1024


class _Captured(Exception):
    """Ends a forward pass whose later layers are of no interest."""


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", torch.float32).numpy()


@contextmanager
def watching(
    matrices: Iterable[Matrix], watch: Callable[[Matrix, torch.Tensor, torch.Tensor], None]
) -> Iterator[None]:
    """Calls ``watch(matrix, x, y)`` whenever one of these layers has run."""

    def hook(matrix: Matrix, _: object, args: tuple[torch.Tensor, ...], y: torch.Tensor) -> None:
        watch(matrix, args[0], y)

    with ExitStack() as hooks:
        for matrix in matrices:
            hooks.enter_context(matrix.module.register_forward_hook(partial(hook, matrix)))
        yield


def sample_bytes(matrices: dict[str, Matrix]) -> int:
    """A bound on the memory that :func:`sample_inputs` takes."""
    return 4 * SAMPLE_TOKENS * sum(matrix.shape[1] for matrix in matrices.values())


def sample_inputs(
    model: Any, windows: torch.Tensor, head: Matrix | None = None
) -> dict[str, np.ndarray]:
    """For every matrix and ``head``, ``[tokens, in]``: an even sample of its inputs.

    A window's first token is left out: it is the attention sink, and unlike any other.
    """
    step = ceil_div(windows.numel(), SAMPLE_TOKENS)
    pieces: dict[str, list[np.ndarray]] = {}
    # Projections that read the same tensor, as q, k and v do, share one sample.
    source: dict[str, str] = {}
    last: tuple[torch.Tensor | None, str] = None, ""

    def record(matrix: Matrix, x: torch.Tensor, _y: torch.Tensor) -> None:
        nonlocal last
        if x is not last[0]:
            last = x, matrix.name
            pieces.setdefault(matrix.name, []).append(to_numpy(x[0, 1::step]).copy())
        source[matrix.name] = last[1]

    matrices = find_matrices(model)
    with torch.no_grad(), watching(matrices.values(), record):
        for window in counting(windows, "sampling the inputs: window"):
            hidden = decoder(model)(input_ids=window[None].to(model.device), use_cache=False)[0]
            if head:
                record(head, hidden, hidden)
    samples = {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}
    return {name: samples[source[name]] for name in [*matrices, *([head.name] if head else [])]}


def layer_inputs(model: Any, matrix: Matrix, ids: torch.Tensor) -> np.ndarray:
    """``[tokens, in]``: the inputs of one layer for a sequence of token ids."""
    seen = []

    def stop(_matrix: Matrix, x: torch.Tensor, _y: torch.Tensor) -> None:
        seen.append(to_numpy(x[0]))
        raise _Captured

    with torch.no_grad(), watching([matrix], stop), suppress(_Captured):
        decoder(model)(input_ids=ids[None].to(model.device), use_cache=False)
    return seen[0]
