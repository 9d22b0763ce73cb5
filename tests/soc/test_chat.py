import io
import json
import os
import pty
import select
import shutil
import threading
import tty

import pytest

from fiberloom.api.chat import chat, open_chat
from fiberloom.base.errors import CheckError, InputError
from fiberloom.soc.folder import BOOT_FILE, MANIFEST
from fiberloom.soc.plan import FIRMWARE_BYTES
from fiberloom.soc.simulator import preloaded


def test_the_soc_gives_the_golden_models_tokens(made, expected, cli):
    outcome = cli("chat", made, "--simulate", "--prompt", "hi", "--tokens", 3, "--json")
    reply = outcome.json
    assert reply["token_ids"] == expected and reply["clock_mhz"] == 100
    first, *later = reply["step_cycles"]
    assert first > max(later) and reply["tokens_per_second"] == pytest.approx(2e8 / sum(later))
    assert "lanes: ok" in outcome.err and "each new token will take" in outcome.err


@pytest.mark.signoff
def test_the_next_turn_works_after_each_mishap(made, expected):
    def press_ctrl_c(_):
        raise KeyboardInterrupt

    with open_chat(made) as conversation:
        with pytest.raises(InputError, match="the context holds 64"):
            conversation.ask("x" * 64)
        with pytest.raises(InputError, match="UTF-8"):
            conversation.ask("\udcff")
        with pytest.raises(KeyboardInterrupt):
            conversation.ask("hi", on_text=press_ctrl_c)
        filling = conversation.ask("y" * 14)
        assert (filling.stop_reason, filling.restarted) == ("context", False)
        again = conversation.ask("hi", tokens=3)
        assert again.restarted and again.token_ids == expected


def test_each_line_of_the_input_is_a_turn(made, expected, cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\xff\n\nhi\r\nand?\n")))
    outcome = cli("chat", made, "--simulate", "--tokens", 1, "--json")
    first, second = outcome.json["turns"]
    assert first["token_ids"] == expected[:1] and "not valid UTF-8" in outcome.err
    assert not second["restarted"] and outcome.json["token_ids"] == second["token_ids"]


def test_a_board_answers_on_a_serial_port(made, expected):
    (wire, port), ended = pty.openpty(), threading.Event()
    tty.setraw(port)

    def serve():
        while not ended.is_set():
            if select.select([wire], [], [], 0)[0]:
                board.write(os.read(wire, 4096))
            os.write(wire, board.read(4096))

    with preloaded(made) as board:
        (thread := threading.Thread(target=serve)).start()
        try:
            reply = chat(made, "hi", port=os.ttyname(port), tokens=2)
        finally:
            ended.set(), thread.join(), os.close(wire), os.close(port)
    assert reply.token_ids == expected[:2] and not reply.simulated


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: flip(data, 100), "firmware in .* is damaged"),
        (lambda data: flip(data, FIRMWARE_BYTES + 5000), "checksum: the image is damaged"),
        (lambda data: data[:-100], "image: it is cut short"),
        (lambda data: data[:100], "firmware in .* is damaged"),
    ],
)
def test_a_spoiled_boot_file_is_never_run(made, tmp_path, spoil, cause):
    folder = shutil.copytree(made, tmp_path / "soc")
    (folder / BOOT_FILE).write_bytes(spoil((made / BOOT_FILE).read_bytes()))
    with pytest.raises(CheckError, match=cause):
        chat(folder, "hi")


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [(None, "has no soc.json"), ({"version": 2}, "version 2"), ({"version": 1}, "no 'model'")],
)
def test_a_folder_of_another_kind_is_refused(cli, tmp_path, manifest, cause):
    if manifest:
        (tmp_path / MANIFEST).write_text(json.dumps(manifest))
    outcome = cli("chat", tmp_path, "--simulate", "--prompt", "hi")
    assert outcome.code == 2 and cause in outcome.err
