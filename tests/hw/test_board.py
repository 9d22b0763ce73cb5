"""The iCEBreaker's whole design, with Yosys's model of the SPRAM, through its UART."""

import json
import os
import pty
import random
import signal
import subprocess
import sys
from contextlib import closing
from itertools import takewhile

import numpy as np
import pytest

from fiberloom.api.boards import open_board
from fiberloom.api.build import resolve_build
from fiberloom.base.errors import InputError
from fiberloom.golden.layer import linear
from fiberloom.host.driver import Driver
from fiberloom.host.jobs import add_layer
from fiberloom.host.program import Program
from fiberloom.host.serial_device import SerialDevice
from fiberloom.host.serial_link import LinkError
from fiberloom.spec import bridge
from fiberloom.spec.boards import BOARDS
from fiberloom.spec.bridge import ReplyStatus, sealed
from fiberloom.spec.keep import TopN
from fiberloom.spec.registers import IDENTITY, REGISTERS
from fiberloom.verif.check import check_layer
from fiberloom.verif.sim.board import SimulatedBoard, on_terminal

BUILD = resolve_build(board="icebreaker")
DESCRIPTOR = REGISTERS["descriptor"].offset
KEEP = TopN(8, 16)


class Cable:
    """Stands between a board and its port, and can damage what passes."""

    def __init__(self, board):
        self.board, self.byte_cycles = board, board.byte_cycles
        self.silence_cycles = board.silence_cycles
        self.on_request = self.on_reply = bytes
        self.idles = True

    def run(self, data, idle_cycles):
        if not data:
            return self.board.run(data, idle_cycles * self.idles)
        reply = self.board.run(self.on_request(data), 40 * self.byte_cycles)
        return reply and self.on_reply(reply)


def flipped(data, index=-3):
    damaged = bytearray(data)
    damaged[index] ^= 0x10
    return bytes(damaged)


def once(damage):
    damages = [damage]
    return lambda data: damages.pop()(data) if damages else data


@pytest.fixture
def board(need_sim):
    need_sim("compiled")
    with closing(SimulatedBoard(BOARDS["icebreaker"], BUILD)) as board:
        yield board


@pytest.fixture
def port(board):
    with on_terminal(board) as port:
        yield port


@pytest.fixture
def cabled(board):
    cable = Cable(board)
    with on_terminal(cable) as port, closing(SerialDevice(port, timeout=30)) as device:
        yield cable, device


def exchange(board, frame):
    """The reply, however long the bridge waits before it."""
    reply = board.run(frame, 12 * board.byte_cycles)
    return reply or board.run(b"", board.silence_cycles)


def test_frames_are_as_documented(board):
    assert sealed(b"123456789")[-2:] == b"\x29\xb1"  # the catalogue's check value
    request = bytes.fromhex("a1") + sealed(bytes.fromhex("000000 29 00000003"))
    assert exchange(board, request) == bytes.fromhex("51") + sealed(b"\x28MOLF")


def test_a_damaged_request_is_refused_and_changes_nothing(board):
    write = b"\xa1" + sealed(DESCRIPTOR.to_bytes(3) + b"\x05" + (0x1280).to_bytes(4))
    read = b"\xa1" + sealed(DESCRIPTOR.to_bytes(3) + b"\x01" + (DESCRIPTOR + 3).to_bytes(4))
    damaged = {
        **{flipped(write, index): ReplyStatus.CORRUPTED for index in (0, 3, 4, 8, 10)},
        **{write[:length]: ReplyStatus.TRUNCATED for length in (1, 10)},
    }
    for frame, outcome in damaged.items():
        reply = exchange(board, frame)
        assert reply[1:] == sealed(reply[1:2])
        assert bridge.OUTCOME.of(reply[1]) == outcome
        assert exchange(board, read)[2:6] == bytes(4)
    exchange(board, write)
    assert exchange(board, read)[2:6] == (0x1280).to_bytes(4, "little")


def test_memory_keeps_bytes_at_any_alignment_in_every_bank(port):
    rng = random.Random(0)
    with closing(SerialDevice(port, timeout=30)) as device:
        size = len(device.memory)
        assert (device.memory, device.clock_mhz) == (BOARDS["icebreaker"].memory(BUILD.config), 21)
        spans = [(0, 9), (1021, 1030), (size - 5, 5)]
        spans += [((1 << bit) + bit, 3) for bit in range(12, size.bit_length() - 1)]
        contents = {address: bytearray(rng.randbytes(length)) for address, length in spans}
        for address, data in contents.items():
            device.write_memory(address, bytes(data))
        for offset in range(1, 5):
            contents[0][offset] = offset
            device.write_memory(offset, bytes([offset]))
        assert {at: device.read_memory(at, len(data)) for at, data in contents.items()} == contents
        with pytest.raises(InputError, match="outside the board's memory"):
            device.write_memory(size - 1, b"ab")


def test_a_reply_fits_the_smallest_usb_buffer(board):
    """An FT231X drops what passes 512 bytes while its host is busy elsewhere."""
    cable, data = Cable(board), random.Random(1).randbytes(1100)
    whole_reply = 1100 * board.byte_cycles
    cable.run = lambda request, _: request and board.run(request, whole_reply)[:512]
    with on_terminal(cable) as port, closing(SerialDevice(port, timeout=5)) as device:
        device.write_memory(1000, data)
        assert device.read_memory(1000, len(data)) == data


def test_a_slice_of_the_real_layer_is_exact_through_the_uart(cli, need_sim):
    need_sim("compiled")
    result = cli("simulate", "--board", "iCEBreaker", "--json").json
    assert (result["match"], result["simulator"], result["jobs"]) == (True, "simulated board", 1)
    assert 0 < result["macs"] <= 4 * result["cycles"]


def test_simulate_runs_on_a_served_board(cli, need_sim, real_layer, tmp_path):
    need_sim("compiled")
    x, w = real_layer[0][:2, :70], real_layer[1][:9, :70]
    files = [tmp_path / name for name in ("x.npy", "w.npy")]
    for file, array in zip(files, (x, w), strict=True):
        np.save(file, array)
    command = [sys.executable, "-m", "fiberloom.cli", "simulate", "--board", "icebreaker"]
    with subprocess.Popen([*command, "--serve", "--json"], stdout=subprocess.PIPE) as server:
        try:
            lines = takewhile(lambda line: line != b"}\n", server.stdout)
            port = json.loads(b"".join(lines) + b"}")["port"]
            flags = ("--port", port, "--preset", "icebreaker", "--out", tmp_path / "y.npy")
            assert f"at {port}" in cli("simulate", *files, *flags).out
            other = cli("simulate", *files, "--port", port)
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
    assert np.array_equal(np.load(tmp_path / "y.npy"), linear(x, w, keep=KEEP, act_bits=8))
    assert other.code == 1
    assert "holds another build" in other.err
    assert "--preset tiny" in other.err


def test_a_layer_larger_than_the_free_memory_is_split(port, real_layer):
    with open_board(port=port, build=BUILD) as driver:
        driver.arena.reserve(len(driver.device.memory) - 4096)
        run = check_layer(driver, real_layer[0][:12, :176], real_layer[1][:26, :176], keep=KEEP)
    assert run.mismatch is None
    assert driver.chains > 2


def test_the_host_may_use_the_memory_while_a_job_runs(cabled, real_layer):
    cable, device = cabled
    driver, x, w = Driver(device, BUILD.config), real_layer[0][:16, :192], real_layer[1][:48, :192]
    spare = driver.arena.reserve(64)
    program = Program(BUILD.config)
    layer = add_layer(program, x, driver.load_weights(w), keep=KEEP)
    first = driver.install(program).descriptor
    cable.idles = False  # so the job's progress depends on the frames alone, not on the host's pace
    driver.controller.start(first, driver.arena.used)
    device.write_memory(spare, bytes(range(24)))
    assert device.read_memory(spare, 24) == bytes(range(24))
    assert not device.wait(0)
    cable.idles = True
    driver.controller.finish()
    y = np.frombuffer(driver.read(layer.y.buffer), "<i4")
    assert np.array_equal(y.reshape(16, 48), linear(x, w, keep=KEEP, act_bits=8))


@pytest.mark.parametrize(
    ("side", "damage", "message"),
    [
        ("on_request", flipped, "the request reached the board corrupted"),
        ("on_request", lambda data: data[:-4], "the request reached the board truncated"),
        ("on_reply", flipped, "the reply is corrupted: its checksum"),
        ("on_reply", lambda data: b"login:", "comes from another design"),
    ],
)
def test_a_damaged_frame_is_reported_and_sent_again(cabled, caplog, side, damage, message):
    cable, device = cabled
    setattr(cable, side, once(damage))
    device.write_memory(5, b"fibers")
    assert message in caplog.text
    setattr(cable, side, damage)
    with pytest.raises(LinkError, match=f"{message}.*Gave up after 3"):
        device.write_memory(50, b"looms")
    setattr(cable, side, bytes)
    assert device.read_memory(5, 6) == b"fibers"


def test_a_register_write_is_repeated_only_if_the_board_refused_it(cabled):
    cable, device = cabled
    cable.on_request = once(flipped)
    device.write_register(DESCRIPTOR, 0x100)
    assert device.read_register(DESCRIPTOR) == 0x100
    cable.on_reply = once(flipped)
    with pytest.raises(LinkError, match="may have happened is not repeated"):
        device.write_register(DESCRIPTOR, 0x200)


def test_a_late_reply_is_not_taken_for_the_next(cabled, caplog):
    cable, device = cabled
    replies = []
    cable.on_reply = lambda reply: replies.append(reply) or reply
    assert device.read_register(DESCRIPTOR) == 0
    cable.on_reply = once(lambda reply: replies[0] + reply)
    assert device.read_register(0) == IDENTITY
    assert "earlier request" in caplog.text


def test_a_truncated_reply_is_an_error(board):
    cable = Cable(board)
    cable.on_reply = lambda reply: reply[:-1]
    with on_terminal(cable) as port, pytest.raises(LinkError, match="truncated: 7 of 8 bytes"):
        SerialDevice(port, timeout=1)


def test_an_unplugged_board_is_an_error(board):
    with on_terminal(board) as port:
        device = SerialDevice(port, timeout=30)
        with pytest.raises(InputError, match="another program is using it"):
            SerialDevice(port)
    with closing(device), pytest.raises(LinkError, match="is the board unplugged"):
        device.read_register(0)


def test_a_silent_port_is_an_error():
    ends = pty.openpty()
    with pytest.raises(LinkError, match=r"no answer .* Does the board hold a bitstream"):
        SerialDevice(os.ttyname(ends[1]), timeout=0.05)
    for end in ends:
        os.close(end)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--port {}/ttyUSB0", "no such port"),
        ("--port {}/notes.txt", "cannot open it as a serial port"),
        ("--port {}/notes.txt --baud 0", "--baud 0"),
        ("--port {}/notes.txt --stall 0.5", "--stall does not apply"),
        ("--board arty", "choose from icebreaker"),
        ("--baud 9600", "needs --port"),
        ("--serve", "--serve takes --board"),
    ],
)
def test_bad_flags_are_refused(cli, tmp_path, flags, message):
    (tmp_path / "notes.txt").write_text("mine")
    outcome = cli("simulate", *(word.format(tmp_path) for word in flags.split()))
    assert outcome.code == 2
    assert message in outcome.err
    assert (tmp_path / "notes.txt").read_text() == "mine"
