"""Talks to the chat firmware over any stream of bytes: a serial port, or a simulation's UART."""

import codecs
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ...base.errors import CheckError, InputError
from .protocol import (
    FRAME_END,
    FRAME_START,
    INTERRUPT,
    PROTOCOL_VERSION,
    TURN_BYTES,
    Frame,
    Kind,
    Stop,
    decode_frame,
    encode_frame,
)

MAX_TEMPERATURE = 100.0

_WORD_LIMIT = (1 << 32) - 1
_TAGS = 0xFFFF
_READY = "\n> "
"""The firmware prints this once it listens."""
_FIRST_PAUSE = 2.0
"""Seconds before a greeting is sent again. Each pause is twice the last."""
_MOST_DIGITS = 1 << 17
"""More than any frame has."""
_MOST_TEXT = 1 << 16
"""More characters than a board prints as it starts."""
_NOTE_CHARACTERS = 200
_DAMAGE = "was damaged on the serial line; check the cable and the baud rate"


class Stream(Protocol):
    def write(self, data: bytes, /) -> object: ...

    def read(self, size: int, /) -> bytes:
        """Gives ``b""`` if nothing comes in a short while."""
        ...


@dataclass(frozen=True)
class Board:
    clock_hz: int
    context: int
    candidates: int
    """The most that ``top_k`` may be."""


class Token(NamedTuple):
    id: int
    text: str
    """The characters that it completes."""
    cycles: int


@dataclass(frozen=True)
class Reply:
    prompt_ids: list[int]
    """What this turn added to the conversation."""
    token_ids: list[int]
    text: str
    step_cycles: list[int]
    """For each token, from the one before. The first includes the prompt."""
    tokens_per_second: float | None
    """Of the tokens after the first."""
    stop_reason: str
    """``eos``, ``length``, ``context`` or ``interrupted``."""
    restarted: bool
    """The context was full, so this turn began a new conversation."""


def _ignore(_: object) -> None:
    pass


def encode_turn(
    prompt: str, tokens: int | None, temperature: float, top_k: int | None, seed: int
) -> tuple[dict[str, int], bytes]:
    """The fields and the text of a request. It needs no board, so a command can check first."""
    try:
        text = prompt.encode()
    except UnicodeEncodeError:
        raise InputError("the prompt is not valid UTF-8") from None
    if not 1 <= len(text) <= TURN_BYTES:
        raise InputError(f"the prompt has {len(text):,} bytes, and must have 1 to {TURN_BYTES:,}")
    for name, value, least in (("--tokens", tokens, 1), ("top_k", top_k, 1), ("--seed", seed, 0)):
        if value is not None and not least <= value <= _WORD_LIMIT:
            raise InputError(f"{name} {value}: must be from {least} to {_WORD_LIMIT:,}")
    if not 0 <= temperature <= MAX_TEMPERATURE:
        raise InputError(f"--temperature {temperature}: must be from 0 to {MAX_TEMPERATURE:g}")
    fields = {"tokens": tokens or 0, "top_k": top_k or 0, "seed": seed}
    return fields | {"temperature": round(1000 * temperature)}, text


class ChatLink:
    """``patience`` is the seconds of silence to bear. ``on_console`` gets all text but frames."""

    def __init__(
        self,
        stream: Stream,
        *,
        patience: float | None = None,
        on_console: Callable[[str], None] = _ignore,
    ) -> None:
        self._stream, self._patience, self._on_console = stream, patience, on_console
        self._board: Board | None = None
        """None until the firmware is known to be waiting for a request."""
        self._tag = secrets.randbelow(_TAGS)
        self._console = codecs.getincrementaldecoder("utf-8")("replace")

    def connect(self) -> Board:
        """Waits for the firmware to start, and stops whatever reply it was giving."""
        self._board, recent, pause = None, "", _FIRST_PAUSE
        self.interrupt()
        again = self._send(Kind.HELLO, {}) + pause
        for item in self._receive():
            if isinstance(item, Frame) and item.tag == self._tag:
                self._board = _board(item)
                return self._board
            if isinstance(item, str):
                recent = (recent + item)[-len(_READY) :]
                if (item and recent == _READY) or (not item and time.monotonic() > again):
                    pause *= 1 if item else 2
                    again = self._send(Kind.HELLO, {}) + pause
        raise AssertionError("the line has no end")

    def ask(
        self,
        prompt: str,
        *,
        tokens: int | None = None,
        raw: bool = False,
        temperature: float = 0.0,
        top_k: int | None = None,
        seed: int = 0,
        fresh: bool = False,
        on_prompt: Callable[[list[int]], None] = _ignore,
        on_progress: Callable[[int], None] = _ignore,
        on_token: Callable[[Token], None] = _ignore,
    ) -> Reply:
        """The next turn of the conversation, or with ``fresh`` the first of a new one.

        ``on_progress`` gets the count of the prompt's tokens that the engine has read. Any
        exception on the way, a KeyboardInterrupt too, stops the engine.
        """
        fields, text = encode_turn(prompt, tokens, temperature, top_k, seed)
        board, self._board = self._board or self.connect(), None
        if top_k and top_k > board.candidates:
            raise InputError(f"top_k {top_k}: the engine hands over {board.candidates} candidates")
        ids, new, restarted = [], [], False
        try:
            self._send(Kind.ASK, {**fields, "fresh": fresh, "raw": raw}, text)
            while (frame := self._answer()).kind != Kind.END:
                if frame.kind == Kind.PROMPT:
                    ids = np.frombuffer(frame.rest, "<u4", len(frame.rest) // 4).tolist()
                    restarted = bool(frame.fields["restarted"])
                    on_prompt(ids)
                elif frame.kind == Kind.PROGRESS:
                    on_progress(frame.fields["tokens"])
                elif frame.kind == Kind.TOKEN:
                    cycles = frame.fields["cycles_high"] << 32 | frame.fields["cycles_low"]
                    new.append(Token(frame.fields["id"], _text(frame), cycles))
                    on_token(new[-1])
        except BaseException:
            self.interrupt()
            raise
        self._board, later = board, sum(token.cycles for token in new[1:])
        return Reply(
            prompt_ids=ids,
            token_ids=[token.id for token in new],
            text="".join(token.text for token in new),
            step_cycles=[token.cycles for token in new],
            tokens_per_second=board.clock_hz * (len(new) - 1) / later if later else None,
            stop_reason=_stop_reason(frame, len(new), bool(ids)),
            restarted=restarted,
        )

    def interrupt(self) -> None:
        """Sends Ctrl-C. A reply under way then ends as ``interrupted``."""
        self._stream.write(INTERRUPT)

    def _send(self, kind: Kind, fields: dict[str, int], rest: bytes = b"") -> float:
        """Sends a request under a new tag, and returns the time."""
        self._tag = self._tag % _TAGS + 1
        self._stream.write(encode_frame(kind, self._tag, fields, rest))
        return time.monotonic()

    def _answer(self) -> Frame:
        """The next frame that answers the last request."""
        for item in self._receive():
            if item is None:
                raise CheckError(f"the reply {_DAMAGE}")
            if isinstance(item, Frame) and item.version == PROTOCOL_VERSION:
                if item.fields.get("stop") == Stop.DAMAGED:
                    raise CheckError(f"the request {_DAMAGE}")
                if item.tag == self._tag:
                    return item
        raise AssertionError("the line has no end")

    def _receive(self) -> Iterator[Frame | str | None]:
        """Frames, None for a damaged frame, text, and an empty text after each silence."""
        digits: bytearray | None = None
        heard, printed = time.monotonic(), 0
        while printed < _MOST_TEXT:
            if not (byte := self._stream.read(1)):
                if self._patience is not None and time.monotonic() - heard > self._patience:
                    raise CheckError(
                        f"the chat firmware has sent nothing for {self._patience:g} s; check the "
                        "port and the baud rate, and that the board has its bitstream and its image"
                    )
                yield ""
                continue
            heard = time.monotonic()
            if digits is None and byte != FRAME_START:
                if text := self._console.decode(byte):
                    printed += len(text)
                    self._on_console(text)
                    yield text
            elif digits is None:
                digits = bytearray()
            elif byte in (FRAME_END, FRAME_START) or len(digits) > _MOST_DIGITS:
                yield decode_frame(bytes(digits)) if byte == FRAME_END else None
                digits = bytearray() if byte == FRAME_START else None
            else:
                digits += byte
        raise CheckError(
            f"the port has sent {printed:,} characters, but no answer; check that it is the "
            "board's, and that the board has the bitstream of `fiberloom soc`"
        )


def _text(frame: Frame) -> str:
    return frame.rest.decode(errors="replace")


def _note(frame: Frame) -> str:
    """The board's reason for a failure, with nothing that could steer a terminal."""
    return "".join(filter(str.isprintable, _text(frame)[:_NOTE_CHARACTERS]))


def _board(frame: Frame) -> Board:
    if frame.version != PROTOCOL_VERSION or frame.kind != Kind.FACTS:
        raise CheckError(
            f"the firmware speaks version {frame.version} of the chat protocol, and this fiberloom "
            f"version {PROTOCOL_VERSION}; run `fiberloom soc` again"
        )
    facts = dict(frame.fields)
    if not facts.pop("ready"):
        raise CheckError(f"the board failed its self-test at {_note(frame)}")
    return Board(**facts)


def _stop_reason(end: Frame, received: int, has_prompt: bool) -> str:
    stop = end.fields["stop"]
    if stop == Stop.REFUSED:
        raise InputError(_note(end))
    if stop == Stop.FAILED:
        raise CheckError(f"the board failed at {_note(end)}")
    if received != end.fields["tokens"] or not has_prompt or stop not in set(Stop):
        raise CheckError(f"the reply {_DAMAGE}")
    return Stop(stop).name.lower()
