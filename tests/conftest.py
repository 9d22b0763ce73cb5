import gc
import json
import os
import signal
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from fiberloom.base import tools
from fiberloom.base.errors import MissingToolError
from fiberloom.cli.main import main
from fiberloom.verif.devices import choose_simulator


def pytest_collection_finish():
    """Keeps the garbage collector from walking through PyTorch again and again."""
    gc.freeze()


def _or_give_up(find, *arguments, **options):
    try:
        return find(*arguments, **options)
    except MissingToolError as error:
        give_up = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        give_up(str(error))


@pytest.fixture(scope="session")
def need_tool():
    """``need_tool(name)`` gives the tool. A missing one skips the test, or fails it in CI."""
    return partial(_or_give_up, tools.require)


@pytest.fixture(scope="session")
def need_sim():
    """``need_sim(name)`` does the same for all that a simulator needs."""
    return partial(_or_give_up, choose_simulator)


@pytest.fixture(scope="session")
def osu():
    """Debian's OSU 180 nm cells, installed or as ``make install`` unpacks them."""
    cells = "share/qflow/tech/osu018/osu018_stdcells.lib"
    for prefix in (Path(sys.prefix) / "usr", Path("/usr")):
        if (prefix / cells).is_file():
            return prefix / cells
    give_up = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
    give_up("Debian's qflow-tech-osu018 is needed")


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts background jobs with SIGINT ignored, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """Points the build cache at a new folder. Other tests share the user's cache."""
    monkeypatch.setenv("FIBERLOOM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


CHAT_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CHAT_SIZES = {
    "vocab_size": 259,
    "hidden_size": 32,
    "intermediate_size": 72,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "initializer_range": 0.15,
    "bos_token_id": 257,
    "eos_token_id": 258,
}


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    """``chat_model(kind, **settings)`` saves a tiny random model, with a token for each byte."""
    if os.environ.get("CI", "").lower() != "true":
        pytest.importorskip("transformers")
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|im_end|>")
    tokenizer.chat_template = CHAT_TEMPLATE

    def save(kind="llama", **settings):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **CHAT_SIZES | settings)
        model = transformers.AutoModelForCausalLM.from_config(config)
        for name, parameter in model.named_parameters():
            if parameter.ndim == 1:
                parameter.data.normal_(mean=name.endswith("weight"), std=0.3)
        path = tmp_path_factory.mktemp("chat-model")
        model.save_pretrained(path)
        tokenizer.save_pretrained(path)
        return path

    return save


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """``cli("generate", "-o", folder)`` runs the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return run
