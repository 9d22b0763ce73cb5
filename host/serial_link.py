"""Requests and replies over a serial port, as ``spec.bridge`` describes them."""

import errno
import logging
import os
import secrets
from contextlib import suppress

import serial

from ..base.errors import CheckError, InputError
from ..base.files import StrPath
from ..spec import bridge
from ..spec.bridge import CRC_BYTES, ReplyStatus, Space, sealed

ATTEMPTS = 3
TIMEOUT = 5.0
"""Seconds that a reply may take."""

_PAUSE = 20 * bridge.SILENCE_SECONDS
_MOST_PAUSES = 10

log = logging.getLogger(__name__)


class LinkError(CheckError):
    """The board cannot be reached, or frames keep getting damaged."""


class _Damage(Exception):
    """One exchange failed. A register write that the board refused has not happened."""

    def __init__(self, what: str, *, refused: bool = False) -> None:
        super().__init__(what)
        self.refused = refused


class SerialLink:
    """A damaged exchange is reported and repeated, unless repeating it could do harm."""

    def __init__(self, port: StrPath, baud: int, timeout: float) -> None:
        if not 0 < baud < 1 << 31:
            raise InputError(f"--baud {baud}: must be a positive number of bits a second")
        self.name, self._timeout = os.fspath(port), timeout
        self.bytes_moved = 0
        """Bytes sent and received so far, with their headers and checksums."""
        self._tag, self._status = secrets.randbits(bridge.TAG.width), 0
        self._port = open_port(port, baud, timeout, timeout)

    def read(self, space: Space, address: int, size: int) -> bytes:
        return self._request(space, address, address + size - 1, size=size)

    def write(self, address: int, data: bytes) -> None:
        self._request(Space.MEMORY, address, address + len(data) - 1, data=data)

    def write_register(self, offset: int, value: int) -> None:
        self._request(Space.REGISTERS, offset, value)

    def interrupt(self) -> bool:
        """The engine's interrupt line, which every reply carries."""
        self.read(Space.BOARD, 0, 1)
        return bool(bridge.IRQ.of(self._status))

    def close(self) -> None:
        self._port.close()

    def _request(
        self, space: Space, address: int, argument: int, *, size: int = 0, data: bytes = b""
    ) -> bytes:
        """Exchanges one frame, and returns the reply's data. A ``size`` of 0 makes it a write."""
        repeatable = size > 0 or space == Space.MEMORY
        attempt = 0
        while True:
            attempt += 1
            self._tag = (self._tag + 1) % (1 << bridge.TAG.width)
            command = space | (not size) << bridge.WRITE.low | self._tag << bridge.TAG.low
            header = address.to_bytes(bridge.ADDRESS_BYTES) + bytes([command])
            frame = bytes([bridge.REQUEST_MARKER]) + sealed(header + argument.to_bytes(4))
            try:
                try:
                    return self._exchange(frame + (data and sealed(data)), size)
                except _Damage as damage:
                    self._recover(damage, repeatable, attempt)
            except OSError as error:
                raise LinkError(f"lost {self.name}: is the board unplugged? ({error})") from error

    def _exchange(self, frame: bytes, size: int) -> bytes:
        self._port.write(frame)
        start = self._port.read(2)
        if not start:
            raise LinkError(
                f"no answer from {self.name} in {self._timeout:g} s. Does the board hold a "
                "bitstream from `fiberloom synth --board`, and is this the port of its UART?"
            )
        if start[0] != bridge.REPLY_MARKER:
            raise _Damage(
                f"the reply is corrupted, or comes from another design: it starts with "
                f"{start[0]:#04x}, not {bridge.REPLY_MARKER:#04x}"
            )
        status = start[-1]
        outcome = bridge.OUTCOME.of(status)
        length = 2 + (0 if outcome else size) + CRC_BYTES
        reply = start + (self._port.read(length - 2) if len(start) == 2 else b"")
        self.bytes_moved += len(frame) + len(reply)
        if len(reply) < length:
            raise _Damage(f"the reply is truncated: {len(reply)} of {length} bytes came")
        if sealed(reply[1:-CRC_BYTES]) != reply[1:]:
            raise _Damage("the reply is corrupted: its checksum is wrong")
        if outcome:
            how = "truncated" if outcome == ReplyStatus.TRUNCATED else "corrupted"
            raise _Damage(f"the request reached the board {how}", refused=True)
        if bridge.TAG.of(status) != self._tag:
            raise _Damage("the reply answers an earlier request")
        self._status = status
        return reply[2:-CRC_BYTES]

    def _recover(self, damage: _Damage, repeatable: bool, attempt: int) -> None:
        """Lets the line fall silent, which puts both ends at the start of a frame."""
        self._port.timeout = _PAUSE
        pauses = 0
        while pauses < _MOST_PAUSES and self._port.read(2 * bridge.BLOCK_BYTES):
            pauses += 1
        self._port.timeout = self._timeout
        if not repeatable and (pauses or not damage.refused):
            raise LinkError(
                f"{self.name}: {damage}. A register write that may have happened is not repeated"
            )
        if attempt == ATTEMPTS:
            raise LinkError(
                f"{self.name}: {damage}. Gave up after {ATTEMPTS} attempts; check the cable, "
                "the bitstream and --baud"
            )
        log.warning("%s: %s; trying again", self.name, damage)


def open_port(port: StrPath, baud: int, read_seconds: float, write_seconds: float) -> serial.Serial:
    name = os.fspath(port)
    try:
        line = serial.Serial(
            name, baud, timeout=read_seconds, write_timeout=write_seconds, exclusive=True
        )
    except (OSError, ValueError) as error:
        raise InputError(f"--port {name}: {_why_not_open(error)}") from error
    # An FTDI chip otherwise holds each short reply back for 16 ms.
    with suppress(ValueError, NotImplementedError):
        line.set_low_latency_mode(True)
    return line


def _why_not_open(error: Exception) -> str:
    match getattr(error, "errno", None):
        case errno.ENOENT:
            from serial.tools.list_ports import comports

            ports = ", ".join(sorted(port.device for port in comports() if port.vid)) or "none"
            return f"no such port. Is the board plugged in? USB serial ports here: {ports}"
        case errno.EACCES:
            return "permission denied. On Linux, join the group that owns it, often dialout"
        case errno.EWOULDBLOCK | errno.EBUSY:
            return "another program is using it"
        case _:
            return f"cannot open it as a serial port ({error})"
