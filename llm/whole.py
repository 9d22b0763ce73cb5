"""What the compiler of whole models needs from a Hugging Face model."""

from typing import Any

import numpy as np
import torch

from ..golden.transformer.model import QuantisedModel, quantise_model
from ..spec.config import Config
from .capture import to_numpy


@torch.no_grad()
def quantise(model: Any, outline: QuantisedModel, config: Config) -> QuantisedModel:
    """RoPE's angles come from the model itself, with whatever scaling it has."""
    positions = torch.arange(outline.context, device=model.device)[None]
    cosines, sines = model.model.rotary_emb(positions.float(), positions)
    rotations = np.stack([to_numpy(cosines[0]), to_numpy(sines[0])], axis=1)
    return quantise_model(
        outline, lambda name: to_numpy(model.get_parameter(name)), rotations, config
    )
