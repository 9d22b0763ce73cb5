"""Random Llamas, run whole on the RTL, beside what ``estimate`` says of their ``config.json``."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fiberloom.api.estimate import estimate
from fiberloom.api.offload import chat_build, outline_plans, whole_sparsity
from fiberloom.api.sparsity import Options
from fiberloom.base.scratch import scratch_folder
from fiberloom.golden.transformer.model import QuantisedModel, outline_model, quantise_model
from fiberloom.golden.transformer.sequence import Sequence
from fiberloom.host.driver import Driver
from fiberloom.host.files.model_config import read_model
from fiberloom.host.transformer import family
from fiberloom.host.transformer.compiler import CompiledModel
from fiberloom.host.transformer.session import Session
from fiberloom.spec.memory import MEMORIES
from fiberloom.verif.devices import open_device

COUNTERS = ("cycles", "bytes_read")
RECIPES = (
    Options(keep="dense"),
    Options(keep="8:16"),
    Options(keep="3:8", method="act+var"),
    Options(bits=4, grade_by="fixed"),
)


def token_errors(seed: int, memory: str) -> Iterator[tuple[float, ...]]:
    """The estimate's error in each of ``COUNTERS``: of a prompt, and then of a step of decoding.

    Random weights spread attention evenly, so every cached value is read.
    """
    rng, build = np.random.default_rng(seed), chat_build()
    options = RECIPES[seed % len(RECIPES)] | Options(build=build)
    with scratch_folder() as folder, open_device(build, "compiled", memory=memory) as device:
        (folder / "config.json").write_text(json.dumps(_settings(rng)), encoding="utf-8")
        model, ids = _random_model(folder, options, rng), rng.integers(0, 256, 1024).tolist()
        compiled, golden = CompiledModel(model, build.config, MEMORIES[memory]), Sequence(model)
        session = Session(Driver(device, build.config), compiled)
        for context, tokens in ((0, int(rng.integers(2, 25))), (int(rng.integers(1, 1024)), 1)):
            if context:
                golden.feed(ids[:context])
                session.resume(golden)
            _, counted = session.feed(ids[context : context + tokens])
            work = {"context": context, "tokens": tokens, "memory": memory, "value_share": 1}
            token = estimate(folder, offload="all", **work, **options).sparse
            yield tuple(tokens * getattr(token, n) / getattr(counted, n) - 1 for n in COUNTERS)


def _settings(rng: np.random.Generator) -> dict[str, object]:
    key_heads, group = map(int, rng.integers(1, 4, 2))
    return {
        "model_type": str(rng.choice(["llama", "qwen2"])),
        "num_hidden_layers": 2,
        "hidden_size": int(rng.integers(32, 320)),
        "intermediate_size": int(rng.integers(64, 700)),
        "vocab_size": int(rng.integers(256, 2000)),
        "num_attention_heads": key_heads * group,
        "num_key_value_heads": key_heads,
        "head_dim": int(rng.choice([16, 32, 48, 64])),
        "max_position_embeddings": 1024,
    }


def _random_model(folder: Path, options: Options, rng: np.random.Generator) -> QuantisedModel:
    shapes, sparsity = read_model(folder), whole_sparsity(options, calibrated=False)
    shape, config = family.architecture_of(shapes), sparsity.build.config
    outline = outline_model(shape, outline_plans(sparsity, shapes), config, shapes.context)

    def tensor(name: str) -> np.ndarray:
        owner, _, kind = name.rpartition(".")
        if owner.endswith("norm"):
            return np.ones(shape.width, np.float32)
        size = shapes.matrices.get(owner, shapes.head)
        return rng.normal(0, 0.04, size if kind == "weight" else size[0]).astype(np.float32)

    unturned = np.zeros((shapes.context, 2, shape.head_size), np.float32)
    unturned[:, 0] = 1
    return quantise_model(outline, tensor, unturned, config)
