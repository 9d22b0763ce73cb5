"""What the compiler takes: the models, builds and plans. It refuses the rest by name."""

from collections.abc import Mapping
from typing import Any, NoReturn

from ...base.errors import InputError
from ...golden.methods.plan import Plan, TopShare
from ...golden.transformer.model import Architecture
from ...spec.config import Config
from ...spec.keep import Dense, Share
from ...spec.vector import ELEMENT_BITS
from ..files.model_config import ModelShapes

DEFAULT_CONTEXT = 2048
FAMILY = ("llama", "mistral", "qwen2")

_OTHERS = {
    "qwen3": "its norms of q and k",
    "phi3": "its fused projections",
    "gpt2": "its LayerNorm, GELU and learned positions",
    **dict.fromkeys(("gemma", "gemma2", "gemma3", "gemma3_text"), "its GELU and its extra norms"),
}
_FIXED_ROPES = ("default", "linear", "llama3", "yarn", "dynamic")
"""Within the model's own context, their angles depend on nothing but the position."""
_ATTENTION = ("q_proj", "k_proj", "v_proj")
_MLP = ("gate_proj", "up_proj", "down_proj")


def refuse(what: str) -> NoReturn:
    raise InputError(f"--offload all cannot run {what}; --offload linear can")


def architecture_of(shapes: ModelShapes) -> Architecture:
    kind, settings = shapes.architecture, shapes.settings
    if kind not in FAMILY:
        refuse(f"a {kind} model, because of {_OTHERS.get(kind, 'its kind of block')}")
    if (activation := settings.get("hidden_act", "silu")) not in ("silu", "swish"):
        refuse(f"the activation {activation}, only SiLU")
    rope = settings.get("rope_parameters") or settings.get("rope_scaling") or {}
    if not isinstance(rope, Mapping):
        raise InputError(f"{shapes.name}: its settings of RoPE must be an object, not {rope!r}")
    if (scaling := rope.get("rope_type", rope.get("type", "default"))) not in _FIXED_ROPES:
        refuse(f"RoPE scaled by {scaling}")
    head_size = shapes.query_width // shapes.heads
    if {**settings, **rope}.get("partial_rotary_factor") not in (None, 1) or head_size % 2:
        refuse("RoPE over only a part of each head")
    key_heads = shapes.key_width // head_size
    if shapes.heads % key_heads:
        raise InputError(f"{shapes.name}: {shapes.heads} heads cannot share {key_heads} key heads")
    biased = _ATTENTION if kind == "qwen2" else ()
    if kind == "llama":
        biased += (*_ATTENTION, "o_proj") if settings.get("attention_bias") else ()
        biased += _MLP if settings.get("mlp_bias") else ()
    return Architecture(
        vocabulary=shapes.head[0],
        width=shapes.head[1],
        inner=shapes.matrices["model.layers.0.mlp.up_proj"][0],
        blocks=shapes.blocks,
        heads=shapes.heads,
        key_heads=key_heads,
        head_size=head_size,
        epsilon=_number(shapes, "rms_norm_eps", 1e-6),
        biased=frozenset(biased),
    )


def choose_context(shapes: ModelShapes, config: Config, asked: int | None, least: int = 1) -> int:
    """The positions that the cache holds: ``asked``, or the default but at least ``least``."""
    window, room = _sliding_window(shapes), min(config.max_inputs, config.max_outputs)
    usual = min(DEFAULT_CONTEXT, shapes.context, window or shapes.context, room)
    context = max(usual, least) if asked is None else asked
    if context < least:
        raise InputError(f"--context {context}: it must be at least {least:,}, to hold every token")
    if context > shapes.context:
        raise InputError(f"{context:,} tokens pass the model's context of {shapes.context:,}")
    if window and context > window:
        refuse(f"a sliding window of {window:,} tokens in a context of {context:,}")
    if context > room:
        flag = "--max-inputs" if room == config.max_inputs else "--max-outputs"
        raise InputError(f"a context of {context:,} passes this build's {room:,}: raise {flag}")
    return context


def check_build(shape: Architecture, config: Config) -> None:
    if config.pes & (config.pes - 1):
        raise InputError(f"--offload all needs --pes a power of two, not {config.pes}")
    if config.weight_bits != 8:
        raise InputError("--offload all needs --weight-bits 8, the width of its cache")
    queries, keys = shape.heads * shape.head_size, shape.key_heads * shape.head_size
    limits = {
        "--max-inputs": (max(shape.width, shape.inner, queries), config.max_inputs),
        "--max-outputs": (max(shape.width, shape.inner, queries + 2 * keys), config.max_outputs),
        "--accumulator-depth": (2 * shape.group * config.rows_per_word, config.accumulator_depth),
    }
    for flag, (needed, given) in limits.items():
        if needed > given:
            raise InputError(f"this model needs {flag} {needed} or more, not {given}")
    if shape.vocabulary > 1 << ELEMENT_BITS:
        refuse(f"a vocabulary of more than {1 << ELEMENT_BITS:,} tokens")


def check_plan(plan: Plan, *, calibrating: bool = False) -> None:
    """``calibrating`` says that a share will become an absolute threshold."""
    if plan.decode_keep not in (None, plan.keep):
        refuse("--decode-keep, because its prompt and its reply share one set of tables")
    if plan.keep == Dense() and not plan.grades:
        return
    if isinstance(plan.keep, TopShare):
        refuse(f"--keep {plan.keep}, which the host selects")
    method = plan.method
    if method.score == "clact":
        refuse("clact, whose scores the host works out")
    if method.shift == "d-pts":
        refuse("d-pts, whose medians the host finds (it does run d-pts-mean)")
    if method.rank:
        refuse("the side path of r-sparse")
    if isinstance(plan.keep, Share) and not calibrating:
        refuse(f"{plan.keep} of each token, only a threshold that --calibration has set")


def _sliding_window(shapes: ModelShapes) -> int | None:
    settings = shapes.settings
    sliding = shapes.architecture == "mistral"
    if shapes.architecture == "qwen2" and settings.get("use_sliding_window"):
        sliding = _number(shapes, "max_window_layers", 28) < shapes.blocks
        if isinstance(kinds := settings.get("layer_types"), list):
            sliding = "sliding_attention" in kinds
    if not sliding or settings.get("sliding_window", 4096) is None:
        return None
    return int(_number(shapes, "sliding_window", 4096))


def _number(shapes: ModelShapes, key: str, default: float) -> float:
    value: Any = shapes.settings.get(key, default)
    if type(value) not in (int, float) or not 0 <= value < 1 << 32:
        raise InputError(f'{shapes.name}: "{key}" must be a number from 0 up, not {value!r}')
    return value
