"""What the host makes of damaged or senseless frames: the serial bridge's, and the chat's."""

import io
from itertools import cycle

import pytest
import serial

from fiberloom.base.errors import CheckError, FiberloomError
from fiberloom.host.chat.link import ChatLink
from fiberloom.host.chat.protocol import BODIES, Kind, Stop, decode_frame, encode_frame
from fiberloom.host.serial_device import SerialDevice
from fiberloom.host.serial_link import LinkError, SerialLink
from fiberloom.spec import bridge


@pytest.fixture
def board(monkeypatch):
    """A port that answers every request with ``word``, each reply passed through ``noise``."""

    class Port:
        word, noise, waiting = b"\x11\x10\x27\x00", staticmethod(lambda reply: reply), b""

        def write(self, frame):
            status = bridge.TAG.of(frame[1 + bridge.ADDRESS_BYTES]) << bridge.TAG.low
            reply = bytes([bridge.REPLY_MARKER]) + bridge.sealed(bytes([status]) + self.word)
            self.waiting += self.noise(reply)

        def read(self, size):
            data, self.waiting = self.waiting[:size], self.waiting[size:]
            return data

        def close(self):
            self.waiting = b""

        def set_low_latency_mode(self, _):
            pass

    port = Port()
    monkeypatch.setattr(serial, "Serial", lambda *_, **__: port)
    monkeypatch.setattr("secrets.randbits", lambda _: 0)
    return port


def test_a_damaged_reply_is_never_taken_for_data(fuzz, mutate_bytes, board, caplog):
    caplog.set_level("ERROR")
    received = []

    def parse(rng):
        board.close()
        board.noise = lambda reply: mutate_bytes(rng, reply) if rng.random() < 0.7 else reply
        received.append(SerialLink("mock", bridge.BAUD, 1).read(bridge.Space.MEMORY, 0, 4))

    fuzz(parse, lambda rng: rng, LinkError)
    assert set(received) == {board.word}


@pytest.mark.parametrize("word", [b"\x11\0\0\0", b"\xff\x10\x27\0"])
def test_a_board_that_cannot_exist_is_refused(board, word):
    assert SerialDevice("mock").clock_mhz == 10
    board.word = word
    with pytest.raises(LinkError, match="another design"):
        SerialDevice("mock")


GREETING = [(Kind.FACTS, {"ready": 1, "clock_hz": 900, "context": 9, "candidates": 9}, b"")]
REPLY = [
    (Kind.PROMPT, {}, bytes(8)),
    (Kind.PROGRESS, {"tokens": 1}, b""),
    *((Kind.TOKEN, {"id": id, "cycles_low": 9}, b"%c" % id) for id in b"abc"),
    (Kind.END, {"stop": Stop.EOS, "tokens": 3}, b""),
]


class Firmware:
    """A line that answers each request with some frames, whose bytes go through ``noise``."""

    def __init__(self, greeting=GREETING, reply=REPLY, noise=bytes):
        self._answers = {Kind.HELLO: greeting, Kind.ASK: reply}
        self._noise, self._data = noise, io.BytesIO()

    def write(self, data):
        if request := decode_frame(data[1:-1]):
            answers = self._answers[request.kind]
            data = b"".join(encode_frame(kind, request.tag, *body) for kind, *body in answers)
            self._data = io.BytesIO(self._noise(data))

    def read(self, size):
        return self._data.read(size)


def test_a_damaged_chat_is_never_taken_for_whole(fuzz, mutate_bytes):
    replies = []

    def parse(rng):
        line = Firmware(noise=lambda data: mutate_bytes(rng, data) if rng.random() < 0.5 else data)
        reply = ChatLink(line, patience=0).ask("x")
        replies.append((*reply.prompt_ids, reply.text, *reply.step_cycles, reply.tokens_per_second))

    refusals = fuzz(parse, lambda rng: rng, CheckError)
    assert set(replies) == {(0, 0, "abc", 9, 9, 9, 100)}
    assert {"sent nothing" in message for message in refusals} == {False, True}


def test_senseless_frames_with_right_checksums_give_a_reply_or_a_message(fuzz):
    def draw(rng):
        greeting, reply = list(GREETING), list(REPLY)
        for _ in range(rng.choice([1, 1, 3])):
            frames = rng.choice([greeting, reply, reply])
            kind, fields, _ = frames[at := rng.randrange(len(frames))]
            if rng.random() < 0.3:
                kind, fields = rng.choice([*Kind, 0, 200]), {}
            if kind in BODIES:
                name = rng.choice(list(BODIES[kind].members))
                fields = fields | {name: rng.choice([*range(9), 2**32 - 1])}
            rest = rng.choice([b"\x1b[2J wipes a screen", rng.randbytes(41), b"a" * 5000])
            frames[at : at + rng.choice([0, 1, 1])] = [(kind, fields, rest)]
        return greeting, reply

    def parse(case):
        try:
            reply = ChatLink(Firmware(*case), patience=0).ask("x")
        except FiberloomError as error:
            assert str(error).isprintable()
            raise
        assert reply.stop_reason in ("eos", "length", "context", "interrupted")

    fuzz(parse, draw, FiberloomError)


def test_a_port_that_never_stops_talking_is_given_up(bounded):
    class Receiver:
        said = cycle(b"$GPGGA,,,,,,0,00,99.99,,,,,,*48\r\n")

        def write(self, data):
            pass

        def read(self, size):
            return bytes([next(self.said)])

    error = bounded(ChatLink(Receiver(), patience=60).connect, refusal=CheckError)
    assert "but no answer" in str(error)
