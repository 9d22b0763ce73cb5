"""A whole packed model, run by the C driver and by the chat firmware on the Verilated engine."""

import ctypes
import json
import queue
import threading
from ctypes import CFUNCTYPE, c_void_p

import numpy as np
import pytest

from fiberloom.api.build import Build
from fiberloom.api.pack import pack, pack_model
from fiberloom.api.run import run
from fiberloom.base.errors import CheckError, InputError
from fiberloom.golden.transformer.vector import best
from fiberloom.host.chat.link import ChatLink
from fiberloom.host.image.format import Phase
from fiberloom.spec.registers import Fault
from fiberloom.verif.devices import open_device
from fiberloom.verif.signoff.builds import NAMED
from fiberloom.verif.sim.firmware import HUNG_UP, NOTHING, Processor, compile_driver

BUILD = Build(NAMED["small-transformer"])
WAY = {"offload": "all", "bits": 4, "grade_by": "fixed", "context": 48, "build": BUILD}
MEMORY = range(0x1000_0000, 0x1010_0000)


@pytest.fixture(scope="module")
def folder(chat_model):
    return chat_model()


@pytest.fixture(scope="module")
def packed(folder, need_tool, tmp_path_factory):
    need_tool("cc")
    out = tmp_path_factory.mktemp("packed")
    return pack_model(folder, base=MEMORY.start, out=out, **WAY), compile_driver(out, ["-O0"])


@pytest.fixture
def cpu(packed, need_sim):
    result, library = packed
    memory = {"memory_base": MEMORY.start, "memory_bytes": len(MEMORY)}
    with open_device(BUILD, need_sim("compiled"), **memory) as device:
        cpu = Processor(library, device, MEMORY, interrupts=True)
        cpu.load(MEMORY.start, result.files[0].read_bytes())
        yield cpu


def opened(cpu):
    assert cpu.call("init", cpu.engine, cpu.port) == "ok"
    assert cpu.call("open", cpu.image, cpu.engine, cpu.region(MEMORY)) == "ok"
    assert cpu.call("model_open", cpu.model, cpu.image) == "ok"

    def feed(ids, phase=Phase.PREFILL):
        return cpu.call("run", cpu.model, np.array(ids, "<u4"), len(ids), int(phase))

    return feed


def candidates(cpu):
    return cpu.view(c_void_p(cpu.model.candidates), "u1", 64 * 8).tobytes()


def test_a_prompt_and_its_tokens_give_runs_logits(cpu, folder, packed):
    from fiberloom.llm.checkpoint import Checkpoint

    prompt = "A prompt of three tiles"
    expected, feed = run(folder, prompt=prompt, tokens=3, **WAY), opened(cpu)
    ids, phase, logits = Checkpoint(folder).encoder.prompt(prompt), Phase.PREFILL, c_void_p()
    tiles = -(-len(ids) // packed[0].model["tile"])
    for token, row in zip(expected.token_ids, expected.logits, strict=True):
        before = cpu.interrupts_taken
        assert feed(ids, phase) == "ok" and candidates(cpu) == best(row, 64).tobytes()
        assert cpu.interrupts_taken - before == (tiles if phase == Phase.PREFILL else 1)
        assert cpu.call("logits", cpu.model, ctypes.byref(logits)) == "ok"
        assert np.array_equal(cpu.view(logits, "<f4", len(row)), row)
        ids, phase = [token], Phase.DECODE
    assert tiles > 1 and cpu.model.position == len(prompt) + 2
    assert cpu.call("model_check", cpu.model) == cpu.call("verify", cpu.image) == "ok"
    assert candidates(cpu) == packed[0].files[2].read_bytes()


def test_a_run_that_fails_has_a_code_and_the_next_is_right(cpu):
    feed = opened(cpu)
    assert feed([1, 2]) == feed([3], Phase.DECODE) == "ok"
    right, cpu.model.position = candidates(cpu), 2
    assert (feed([7] * 9 + [259]), cpu.engine.fault) == ("fault", Fault.TOKEN)
    cpu.model.position = 48
    assert (feed([3], Phase.DECODE), cpu.engine.fault) == ("fault", Fault.CONTEXT)
    cpu.model.position = 2
    assert feed([]) == feed([1, 2], Phase.DECODE) == feed([1], 3) == "bad argument"
    ids = np.arange(20, dtype="<u4")
    assert cpu.call("model_start", cpu.model, ids, len(ids), int(Phase.PREFILL)) == "ok"
    assert cpu.call("model_poll", cpu.model) == feed([3]) == "busy"
    assert cpu.call("abort", cpu.engine) == feed([3], Phase.DECODE) == "ok"
    assert (candidates(cpu), cpu.model.position) == (right, 3)


def test_the_example_runs_a_model(cpu, packed):
    printed, room = [], MEMORY[: packed[0].memory_bytes]
    show = CFUNCTYPE(None, ctypes.c_char_p)(printed.append)
    regions = cpu.region(room), cpu.region(MEMORY[len(room) :])
    assert cpu.call("example", cpu.port, *regions, show) == "ok"
    text = b"".join(printed).decode()
    assert "sample token: ok" in text and text.count("next token") == 4


class Line:
    """Runs the chat firmware in a thread, and is its serial line."""

    def __init__(self, cpu):
        self._to, self._from = queue.SimpleQueue(), queue.SimpleQueue()
        hooks = (
            lambda: NOTHING if self._to.empty() else self._to.get(),
            lambda byte: self._from.put(bytes([byte])),
        )
        self._thread = threading.Thread(target=cpu.chat, args=hooks)
        self._thread.start()

    def write(self, data):
        for byte in data:
            self._to.put(byte)

    def read(self, _):
        try:
            return self._from.get(timeout=0.1)
        except queue.Empty:
            return b""

    def __enter__(self):
        return ChatLink(self, patience=120)

    def __exit__(self, *_):
        self.write([3, HUNG_UP])
        self._thread.join()


def test_the_chat_gives_runs_tokens_and_outlasts_ctrl_c(cpu, folder):
    expected = run(folder, prompt="Hi é", chat=True, tokens=4, **WAY)
    with Line(cpu) as link:
        stopped = link.ask("Another", on_prompt=lambda _: link.interrupt())
        assert (stopped.stop_reason, stopped.token_ids) == ("interrupted", [])
        reply = link.ask("Hi é", tokens=4)
    assert (reply.token_ids, reply.text) == (expected.token_ids, expected.text)
    assert (reply.stop_reason, len(reply.prompt_ids)) == ("length", expected.prompt_tokens)
    assert reply.step_cycles[0] > max(reply.step_cycles[1:]) > 1000


def test_the_chat_refuses_an_image_of_layers(cpu, tmp_path):
    pack(np.ones((1, 1), int), np.ones((1, 1), int), base=MEMORY.start, out=tmp_path, build=BUILD)
    cpu.load(MEMORY.start, (tmp_path / "image.bin").read_bytes())
    with Line(cpu) as link, pytest.raises(CheckError, match="holds layers, not a whole model"):
        link.connect()


def test_the_command_packs_a_whole_model(cli, folder, tmp_path):
    result = cli(
        "pack", folder, "--offload", "all", "--base", 0x1000, "-o", tmp_path, "--json"
    ).json
    manifest = json.loads((tmp_path / "image.json").read_text())
    assert (result["offload"], result["layers"], manifest["version"]) == ("all", [], 2)
    assert result["model"] == manifest["model"] and manifest["model"]["context"] == 128
    assert result["file_bytes"] == (tmp_path / "image.bin").stat().st_size
    assert (
        result["build"]
        == cli("run", folder, "--offload", "all", "--prompt", "a", "--tokens", 1, "--json").json[
            "build"
        ]
    )
    assert (tmp_path / "fiberloom_chat.c").is_file()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--offload", "all", "--tokens", 4], "--tokens is for layers"),
        (["--context", 64], "--context needs --offload all"),
        (["--offload", "all", "--base", 0xFFFF_F000], "past the end of 32-bit addresses"),
    ],
)
def test_a_refusal_leaves_nothing(cli, folder, tmp_path, flags, message):
    result = cli("pack", folder, "--base", 0, "-o", tmp_path, *flags)
    assert result.code == 2 and message in result.err and not list(tmp_path.iterdir())


def test_room_and_the_tokenizer_are_checked_before_the_weights(chat_model, tmp_path):
    folder = chat_model()
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"needs 0\.\d MiB, and the board has 0\.2"):
        pack_model(folder, base=0, out=tmp_path / "out", room=1 << 18, **WAY)
    described = json.loads((folder / "tokenizer.json").read_text())
    (folder / "tokenizer.json").write_text(json.dumps(described | {"normalizer": {"type": "NFKC"}}))
    with pytest.raises(InputError, match="normalizer NFKC"):
        pack_model(folder, base=0, out=tmp_path / "out", **WAY)
    assert not (tmp_path / "out").exists()
