import pytest

from fiberloom.api.build import Build
from fiberloom.api.run import run
from fiberloom.api.soc import soc
from fiberloom.verif.signoff.builds import NAMED

BUILD = Build(NAMED["small-transformer"])


@pytest.fixture(scope="session")
def model(chat_model):
    return chat_model()


@pytest.fixture(scope="session")
def made(model, need_sim, need_tool, tmp_path_factory):
    """The folder of a tiny model's SoC, whose context is 64."""
    need_sim("compiled")
    need_tool("riscv-gcc")
    folder = tmp_path_factory.mktemp("soc")
    soc(model, out=folder, route=False, build=BUILD, keep="dense", context=64)
    return folder


@pytest.fixture(scope="session")
def expected(model):
    """The golden model's first three tokens in answer to "hi"."""
    options = {"offload": "all", "build": BUILD, "keep": "dense"}
    return run(model, prompt="hi", tokens=3, chat=True, **options).token_ids
