"""What the linear layers of a model are given as it reads a text."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch

from .matrices import Matrix, decoder


class _Captured(Exception):
    """Ends a forward pass whose later layers are of no interest."""


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", torch.float32).numpy()


@contextmanager
def watching(
    matrices: Iterable[Matrix], watch: Callable[[Matrix, torch.Tensor, torch.Tensor], None]
) -> Iterator[None]:
    """Calls ``watch(matrix, x, y)`` whenever one of these layers has run."""
    with ExitStack() as hooks:
        for matrix in matrices:
            hooks.enter_context(
                matrix.module.register_forward_hook(
                    lambda _, args, y, matrix=matrix: watch(matrix, args[0], y)
                )
            )
        yield


def layer_inputs(model: Any, matrix: Matrix, ids: torch.Tensor) -> np.ndarray:
    """``[tokens, in]``: the inputs of one layer for a sequence of token ids."""
    seen = []

    def stop(_matrix: Matrix, x: torch.Tensor, _y: torch.Tensor) -> None:
        seen.append(to_numpy(x[0]))
        raise _Captured

    with torch.no_grad(), watching([matrix], stop), suppress(_Captured):
        decoder(model)(input_ids=ids[None].to(model.device), use_cache=False)
    return seen[0]
