"""From a Hugging Face model to one that the engine runs whole, and how the two compare."""

from functools import partial
from typing import Any

import numpy as np
import torch

from ..golden.transformer.model import QuantisedModel, quantise_model
from ..golden.transformer.sequence import Sequence
from ..spec.config import Config
from .capture import to_numpy
from .perplexity import Comparison, compare, window_logits


@torch.no_grad()
def quantise(model: Any, outline: QuantisedModel, config: Config) -> QuantisedModel:
    """RoPE's angles come from the model itself, with whatever scaling it has."""
    positions = torch.arange(outline.context, device=model.device)[None]
    cosines, sines = model.model.rotary_emb(positions.float(), positions)
    rotations = np.stack([to_numpy(cosines[0]), to_numpy(sines[0])], axis=1)
    return quantise_model(
        outline, lambda name: to_numpy(model.get_parameter(name)), rotations, config
    )


def compare_whole(golden: Sequence, model: Any, windows: torch.Tensor) -> Comparison:
    """Scores each text window from an empty cache, on ``golden`` and on the float ``model``."""

    def logits(window: torch.Tensor) -> torch.Tensor:
        golden.position = 0
        return torch.from_numpy(golden.score(window.tolist())[:-1]).to(window.device)

    return compare(logits, partial(window_logits, model), windows.to(model.device))
