"""Tiny random models. Nothing here reaches the hub."""

import os
import random

import pytest

if os.environ.get("CI", "").lower() != "true":
    pytest.importorskip("transformers")

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SIZES = {
    "vocab_size": 257,
    "hidden_size": 32,
    "intermediate_size": 72,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "initializer_range": 0.15,
    "bos_token_id": 256,
    "eos_token_id": 256,
    "pad_token_id": 256,
}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 28,
    "patch_size": 14,
}


def configure(kind, **changes):
    sizes = SIZES | changes
    if kind == "gpt2":
        del sizes["intermediate_size"], sizes["num_key_value_heads"]
    elif kind.startswith(("gemma", "qwen3")):
        sizes["head_dim"] = 8
    if kind.startswith("gemma"):
        sizes["sliding_window"] = 6
    if kind == "gemma3":
        sizes = {"text_config": sizes, "vision_config": VISION, "mm_tokens_per_image": 4}
    return transformers.AutoConfig.for_model(kind, **sizes)


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def tiny():
    def make(kind="llama", seed=0, **changes):
        torch.manual_seed(seed)
        model = transformers.AutoModelForCausalLM.from_config(configure(kind, **changes))
        for name, parameter in model.named_parameters():
            if name.endswith("bias"):
                parameter.data.normal_(std=0.3)
        return model.eval()

    return make


@pytest.fixture(scope="session")
def tokenizer():
    """One token a byte."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|endoftext|>")


@pytest.fixture(scope="session")
def saved(tiny, tokenizer, tmp_path_factory):
    def save(*args, **changes):
        path = tmp_path_factory.mktemp("model")
        tiny(*args, **changes).save_pretrained(path, max_shard_size="40KB")
        tokenizer.save_pretrained(path)
        return path

    return save


@pytest.fixture(scope="session")
def folder(saved):
    """A sharded Llama checkpoint."""
    return saved()


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    words = random.Random(0).choices(
        "the loom weaves a thin fiber of 16 strands .\n".split(" "), k=500
    )
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text(" ".join(words))
    return path


@pytest.fixture
def ids():
    return torch.randint(256, (2, 12), generator=torch.Generator().manual_seed(1))
