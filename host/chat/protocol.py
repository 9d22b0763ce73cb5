"""The frames that a program and the chat firmware exchange, on the line that a terminal also uses.

A frame is ``FRAME_START``, then in lower-case hexadecimal a header, a body and their CRC-32, then
``FRAME_END``. All else on the line is text for a person. No frame holds Ctrl-C, which stops a reply
at any time, nor a line's end or a key that stops a boot loader, so a broken frame starts nothing.
The firmware sends frames only in answer to one.
"""

import zlib
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from ..image.structure import Structure, enum_constants, render_structures

PROTOCOL_VERSION = 1
FRAME_START, FRAME_END, INTERRUPT = b"\x1e", b"\x1f", b"\x03"
TURN_BYTES = 4096
"""The most UTF-8 in one turn."""
SCRATCH_BYTES = 256 << 10
"""What the firmware needs for itself, past the image's memory."""
_CRC_BYTES = 4


class Kind(IntEnum):
    """A program sends the first two. Every version answers a ``HELLO`` with its own header."""

    HELLO = 1
    ASK = 2
    FACTS = 3
    PROMPT = 4
    PROGRESS = 5
    TOKEN = 6
    END = 7


class Stop(IntEnum):
    """Why a reply ended."""

    EOS = 1
    LENGTH = 2
    CONTEXT = 3
    INTERRUPTED = 4
    REFUSED = 5
    FAILED = 6
    DAMAGED = 7
    """The request could not be read, so this answer has the tag 0."""


HEADER = Structure(
    "frame",
    "The start of a frame.",
    {
        "version": ("u1", "Version of this protocol."),
        "kind": ("u1", "A FIBERLOOM_KIND_ value."),
        "tag": ("<u2", "Chosen by a request, and repeated by its answers."),
    },
)


def _body(name: str, doc: str, **members: str) -> Structure:
    return Structure(name, doc, {member: ("<u4", meaning) for member, meaning in members.items()})


BODIES = {
    Kind.ASK: _body(
        "ask",
        "A turn, whose text follows. A prompt, progress, tokens and an end answer it.",
        fresh="Not 0 to forget the conversation first.",
        raw="Not 0 to leave out the chat template.",
        tokens="The longest reply, or 0 for no limit.",
        temperature="In thousandths. 0 takes the best candidate.",
        top_k="How many candidates a draw is from, or 0 for all.",
        seed="Of the draws.",
    ),
    Kind.FACTS: _body(
        "facts",
        "The answer to a greeting. If a part failed its test, the reason follows.",
        ready="1 if every part passed.",
        clock_hz="The rate of the cycles.",
        context="Tokens that a conversation may have.",
        candidates="The most that a draw is from.",
    ),
    Kind.PROMPT: _body(
        "prompt",
        "The ids that the turn adds follow, a word each.",
        restarted="1 if the earlier turns were dropped to make room.",
    ),
    Kind.PROGRESS: _body("progress", "A tile of the prompt is done.", tokens="Read so far."),
    Kind.TOKEN: _body(
        "token",
        "A new token. The characters that it completes follow.",
        id="In the vocabulary.",
        cycles_low="Since the token before, or for the first since the request had come.",
        cycles_high="The upper word of that.",
    ),
    Kind.END: _body(
        "end",
        "The last answer to a turn. After a refusal or a failure, the reason follows.",
        stop="A FIBERLOOM_STOP_ value.",
        tokens="How many were sent.",
    ),
}


class Frame(NamedTuple):
    version: int
    kind: int
    tag: int
    fields: dict[str, Any]
    """Empty for a frame of another version."""
    rest: bytes


def encode_frame(kind: Kind, tag: int, fields: Mapping[str, int], rest: bytes = b"") -> bytes:
    data = HEADER.encode({"version": PROTOCOL_VERSION, "kind": kind, "tag": tag})
    data += (BODIES[kind].encode(fields) if kind in BODIES else b"") + rest
    data += zlib.crc32(data).to_bytes(_CRC_BYTES, "little")
    return FRAME_START + data.hex().encode() + FRAME_END


def decode_frame(digits: bytes) -> Frame | None:
    """Reads what lay between a frame's two marks. None if it is damaged."""
    try:
        data = bytes.fromhex(digits.decode("ascii"))
        data, crc = data[:-_CRC_BYTES], data[-_CRC_BYTES:]
        header, rest = HEADER.decode(data), data[HEADER.size :]
        if zlib.crc32(data) != int.from_bytes(crc, "little"):
            return None
        body = BODIES.get(header["kind"]) if header["version"] == PROTOCOL_VERSION else None
        fields, rest = (body.decode(rest), rest[body.size :]) if body else ({}, rest)
    except ValueError:
        return None
    return Frame(**header, fields=fields, rest=rest)


def render_protocol() -> str:
    """The C header of the above."""
    constants = {
        "protocol_version": PROTOCOL_VERSION,
        "frame_start": FRAME_START[0],
        "frame_end": FRAME_END[0],
        "turn_bytes": TURN_BYTES,
        "chat_scratch_bytes": SCRATCH_BYTES,
        **enum_constants(Kind, Stop),
    }
    doc = "Frames of the chat firmware: a header, a body and their CRC-32, in hexadecimal."
    return render_structures("protocol", doc, constants, [HEADER, *BODIES.values()])
