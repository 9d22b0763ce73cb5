"""A model of the Llama family in the engine's numbers: all that a token reads, but the cache."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import e, log2, sqrt
from typing import NamedTuple

import numpy as np

from ...base.errors import InputError
from ...base.progress import counting
from ...spec.config import Config
from ...spec.keep import Dense, Threshold
from ..methods.plan import HEAD, Plan
from . import floats
from .projection import Feed, outline_projection, quantise_projection, span

CACHE_BITS = 8
MASKED = -(2.0**60)
"""Is added to the score of a later position."""
VALUE_THRESHOLD = 1 / 1024
"""The default share of a head's largest term below which a row of values is not read."""

EMBEDDINGS = "model.embed_tokens"

Tensors = Callable[[str], np.ndarray]
"""Gives a float32 parameter by its name in a Hugging Face checkpoint."""


@dataclass(frozen=True, kw_only=True)
class Architecture:
    vocabulary: int
    width: int
    inner: int
    blocks: int
    heads: int
    key_heads: int
    head_size: int
    epsilon: float
    biased: frozenset[str] = frozenset()
    """The projections that have a bias, such as ``q_proj``."""

    @property
    def group(self) -> int:
        """Query heads that share a key head."""
        return self.heads // self.key_heads


class Block(NamedTuple):
    attention: Feed
    """q, k and v."""
    output: Feed
    mlp: Feed
    """Gate and up."""
    down: Feed


@dataclass(frozen=True, kw_only=True, eq=False)
class QuantisedModel:
    architecture: Architecture
    context: int
    act_bits: int
    value_threshold: float
    blocks: tuple[Block, ...]
    head: Feed
    embeddings: np.ndarray | None = None
    """The bits of bfloat16, ``[vocabulary, width]``. An outline has None."""
    rotations: np.ndarray | None = None
    """``[context, 2, head_size]``: RoPE's cosines, and its sines with the first half negated."""

    @property
    def is_outline(self) -> bool:
        return self.embeddings is None

    @property
    def norm_constants(self) -> dict[str, float]:
        """They turn a sum of squares into what RMSNorm takes the inverse root of."""
        shape = self.architecture
        epsilon = max(shape.epsilon, floats.SMALLEST)
        return {"factor": floats.constant(1 / shape.width), "offset": floats.constant(epsilon)}

    @property
    def score_factor(self) -> float:
        """Turns a query's peak times a key's, times their integers' product, into a power of 2."""
        spans = span(self.act_bits) * span(CACHE_BITS)
        return floats.constant(log2(e) / sqrt(self.architecture.head_size) / spans)

    @property
    def value_factor(self) -> float:
        return floats.constant(1 / (span(self.act_bits) * span(CACHE_BITS)))

    @property
    def value_keep(self) -> Threshold:
        return Threshold(int(self.value_threshold * span(self.act_bits)))


def outline_model(
    architecture: Architecture,
    plans: Mapping[str, Plan],
    config: Config,
    context: int,
    value_threshold: float = VALUE_THRESHOLD,
) -> QuantisedModel:
    """The model without its weights, which is enough to compile it, size it and cost it.

    The LM head runs dense unless it has a plan.
    """
    shape, plans = architecture, {HEAD: Plan(keep=Dense()), **plans}
    queries, keys = shape.heads * shape.head_size, shape.key_heads * shape.head_size

    def feed(path: str, inputs: int, normed: bool, **outputs: int) -> Feed:
        projections = (
            outline_projection(
                path + name, (size, inputs), name in shape.biased, plans[path + name], config
            )
            for name, size in outputs.items()
        )
        norm = np.zeros(inputs, np.float32) if normed else None
        return Feed(tuple(projections), config.act_bits, norm)

    def block(index: int) -> Block:
        attention, mlp = f"model.layers.{index}.self_attn.", f"model.layers.{index}.mlp."
        return Block(
            feed(attention, shape.width, True, q_proj=queries, k_proj=keys, v_proj=keys),
            feed(attention, queries, False, o_proj=shape.width),
            feed(mlp, shape.width, True, gate_proj=shape.inner, up_proj=shape.inner),
            feed(mlp, shape.inner, False, down_proj=shape.width),
        )

    return QuantisedModel(
        architecture=shape,
        context=context,
        act_bits=config.act_bits,
        value_threshold=value_threshold,
        blocks=tuple(block(index) for index in range(shape.blocks)),
        head=feed("", shape.width, True, **{HEAD: shape.vocabulary}),
    )


def quantise_model(
    outline: QuantisedModel, tensors: Tensors, rotations: np.ndarray, config: Config
) -> QuantisedModel:
    """``rotations`` is RoPE's cosines and sines, ``[context, 2, head_size]``."""

    def read(name: str) -> np.ndarray:
        if not np.isfinite(values := tensors(name)).all():
            raise InputError(f"{name} holds NaN or infinity: the model's weights are damaged")
        return values

    def feed(empty: Feed, norm: str | None = None) -> Feed:
        projections = []
        for each in empty.projections:
            biased = each.name.rpartition(".")[2] in outline.architecture.biased
            bias = read(f"{each.name}.bias") if biased else None
            projections.append(quantise_projection(each, read(f"{each.name}.weight"), bias, config))
        weights = None if norm is None else floats.nearest(read(f"{norm}.weight"))
        return Feed(tuple(projections), empty.act_bits, weights)

    blocks = [
        Block(
            feed(block.attention, f"model.layers.{index}.input_layernorm"),
            feed(block.output),
            feed(block.mlp, f"model.layers.{index}.post_attention_layernorm"),
            feed(block.down),
        )
        for index, block in enumerate(counting(outline.blocks, "quantising block"))
    ]
    signed = floats.nearest(rotations)
    signed[:, 1, : outline.architecture.head_size // 2] *= -1
    return replace(
        outline,
        blocks=tuple(blocks),
        head=feed(outline.head, "model.norm"),
        embeddings=floats.to_bfloat16(read(f"{EMBEDDINGS}.weight")),
        rotations=signed,
    )
