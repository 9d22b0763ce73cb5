"""The shapes of a language model's matrices, from its ``config.json`` alone."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...base.errors import InputError, MissingToolError
from ...base.files import StrPath, read_text
from ...base.json_text import lower_keys, parse_json

MAX_CONFIG_BYTES = 16 << 20
MAX_BLOCKS = 1024
MAX_SIZE = 1 << 24

_SIZES = (
    *("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers"),
    *("num_attention_heads", "num_key_value_heads", "head_dim", "max_position_embeddings"),
)
_DEFAULTS = {
    "llama": (32000, 4096, 11008, 32, 32, None, None, 2048),
    "mistral": (32000, 4096, 14336, 32, 32, 8, None, 131072),
    "phi3": (32064, 3072, 8192, 32, 32, None, None, 4096),
    "qwen2": (151936, 4096, 22016, 32, 32, 32, None, 32768),
    "qwen3": (151936, 4096, 22016, 32, 32, 32, 128, 32768),
    "gemma": (256000, 3072, 24576, 28, 16, 16, 256, 8192),
    "gemma2": (256000, 2304, 9216, 26, 8, 4, 256, 8192),
    "gemma3": (262208, 2304, 9216, 26, 8, 4, 256, 131072),
    "gemma3_text": (262208, 2304, 9216, 26, 8, 4, 256, 131072),
    "granite": (32000, 4096, 11008, 32, 32, None, None, 2048),
    "olmo2": (50304, 4096, 11008, 32, 32, None, None, 2048),
    "smollm3": (128256, 2048, 11008, 36, 16, 4, None, 32768),
}
"""The values of ``_SIZES`` in transformers' classes. Where it is None, others decide it."""

ARCHITECTURES: dict[str, dict[str, int | None]] = {
    **{kind: dict(zip(_SIZES, sizes, strict=True)) for kind, sizes in _DEFAULTS.items()},
    "gpt2": {"vocab_size": 50257, "n_embd": 768, "n_layer": 12, "n_positions": 1024},
}
"""Each ``model_type``, with what its files may leave unsaid."""

_GPT2_NAMES = {
    "hidden_size": "n_embd",
    "num_hidden_layers": "n_layer",
    "max_position_embeddings": "n_positions",
}
"""Transformers also takes the usual names for GPT-2's own, and lets them win."""

_EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts")


@dataclass(frozen=True, kw_only=True)
class ModelShapes:
    name: str
    architecture: str
    matrices: dict[str, tuple[int, int]]
    """``[out, in]`` of the decoder's linear layers, named as PyTorch and a recipe name them."""
    head: tuple[int, int]
    blocks: int
    heads: int
    query_width: int
    """Heads × their size."""
    key_width: int
    context: int
    """The most tokens that it takes."""
    settings: dict[str, Any]
    """All that the file says of the text model."""


def read_model(model: StrPath) -> ModelShapes:
    """``model`` is a ``config.json``, a folder that holds one, or a name on the hub."""
    name = os.path.expanduser(model)
    return shapes_of(name, read_settings(_locate(name)))


def shapes_of(name: str, settings: dict[str, Any]) -> ModelShapes:
    """``settings`` is the object in the model's ``config.json``."""
    try:
        return _shapes(name, lower_keys(settings))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def read_settings(path: Path) -> dict[str, Any]:
    """The object in a ``config.json``."""
    text = read_text(path, max_bytes=MAX_CONFIG_BYTES)
    try:
        document = parse_json(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a model's config.json, or a damaged one: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f'{path}: it has no "model_type", so it is not a Hugging Face config.json')
    return document


def _locate(name: str) -> Path:
    path = Path(name)
    if path.suffix.lower() in (".gguf", ".safetensors", ".bin") and not path.is_dir():
        raise InputError(f"{name} holds weights; give the model's config.json, or its hub name")
    if name and os.path.exists(path):
        return path / "config.json" if path.is_dir() else path
    if path.suffix.lower() == ".json" or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise InputError(f"{name!r}: no such file or folder")
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise MissingToolError(
            f"{name} is no file or folder here; for a name on the hub, run "
            "`pip install huggingface_hub`, or download the model's config.json and give that"
        ) from None
    try:
        return Path(hf_hub_download(name, "config.json"))
    except Exception as error:  # its HTTP client's errors have no common base
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(
            f"{name}: no such file or folder, and the hub did not supply its config.json; check "
            f"the spelling and the connection, and for a gated model run `hf auth login` ({reason})"
        ) from error


def _shapes(name: str, document: dict[str, Any]) -> ModelShapes:
    if not isinstance(kind := document.get("model_type"), str):
        raise InputError('it has no "model_type", so it is not a Hugging Face config.json')
    kind = kind.strip().lower()
    settings = lower_keys(document.get("text_config")) if kind == "gemma3" else document
    if not isinstance(settings, dict):
        raise InputError('"text_config" is missing')
    if any(settings.get(key) not in (None, 0, 1) for key in _EXPERTS):
        raise InputError(f"{kind!r} is a mixture of experts, which the estimate does not cover")
    if kind not in ARCHITECTURES:
        raise InputError(
            f"the estimate does not know the architecture {kind!r}; "
            f"it knows {', '.join(ARCHITECTURES)}"
        )

    def size(key: str, default: int | None = None, limit: int = MAX_SIZE) -> int:
        value = settings.get(key, ARCHITECTURES[kind].get(key))
        value = default if value is None else value
        if value is None:
            raise InputError(f'"{key}" is missing')
        if type(value) not in (int, float) or not 1 <= value <= limit or value != int(value):
            raise InputError(f'"{key}" must be a whole number from 1 to {limit:,}, not {value!r}')
        return int(value)

    if kind == "gpt2":
        settings |= {own: settings[key] for key, own in _GPT2_NAMES.items() if key in settings}
        stack, blocks, positions = "transformer.h", size("n_layer", None, MAX_BLOCKS), "n_positions"
        width = queries = keys = size("n_embd")
        inner, heads = size("n_inner", 4 * width), size("n_head", 12)
        block = {
            "attn.c_attn": (3 * width, width),
            "attn.c_proj": (width, width),
            "mlp.c_fc": (inner, width),
            "mlp.c_proj": (width, inner),
        }
    else:
        stack = "model.language_model.layers" if kind == "gemma3" else "model.layers"
        blocks, positions = size("num_hidden_layers", None, MAX_BLOCKS), "max_position_embeddings"
        width, heads = size("hidden_size"), size("num_attention_heads")
        head_size = size("head_dim", width // heads)
        queries, keys = heads * head_size, size("num_key_value_heads", heads) * head_size
        block = _gated_block(width, size("intermediate_size"), queries, keys, fused=kind == "phi3")
    return ModelShapes(
        name=name,
        architecture=kind,
        matrices={
            f"{stack}.{index}.{part}": shape
            for index in range(blocks)
            for part, shape in block.items()
        },
        head=(size("vocab_size"), width),
        blocks=blocks,
        heads=heads,
        query_width=queries,
        key_width=keys,
        context=size(positions, ARCHITECTURES[kind][positions], 1 << 32),
        settings=settings,
    )


def _gated_block(
    width: int, inner: int, queries: int, keys: int, fused: bool
) -> dict[str, tuple[int, int]]:
    attention = {"qkv": queries + 2 * keys} if fused else {"q": queries, "k": keys, "v": keys}
    mlp = {"gate_up": 2 * inner} if fused else {"gate": inner, "up": inner}
    return {
        **{f"self_attn.{part}_proj": (outputs, width) for part, outputs in attention.items()},
        "self_attn.o_proj": (width, queries),
        **{f"mlp.{part}_proj": (outputs, width) for part, outputs in mlp.items()},
        "mlp.down_proj": (width, inner),
    }
