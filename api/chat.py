"""``chat``: a conversation with the SoC, in simulation or at the end of a serial port."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from serial import SerialException

from ..base.errors import CheckError
from ..base.files import StrPath
from ..base.progress import QUIET_SECONDS
from ..host.chat.link import ChatLink, Stream
from ..host.chat.link import encode_turn as check_turn
from ..host.serial_link import open_port
from ..soc.folder import Manifest, read_manifest
from ..soc.plan import BAUD
from ..soc.simulator import Simulator, preloaded

__all__ = ["ChatResult", "Conversation", "chat", "open_chat"]

_READ_SECONDS = 0.1
_PATIENCE_SECONDS = 60
"""Of silence from a board. The BIOS and the firmware show progress more often than that."""

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ChatResult:
    model: str
    simulated: bool
    clock_mhz: float
    prompt_ids: list[int]
    """What this turn added to the conversation, with the chat template."""
    token_ids: list[int]
    text: str
    step_cycles: list[int]
    """For each token, counted in the SoC from the token before. The first includes the prompt."""
    tokens_per_second: float | None
    """At ``clock_mhz``, of the tokens after the first."""
    stop_reason: str
    """``eos``, ``length`` or ``context``."""
    restarted: bool
    """The context was full, so this turn began a new conversation."""


class Conversation:
    """Each turn adds to the cache on the SoC. :func:`open_chat` makes one."""

    def __init__(self, stream: Stream, manifest: Manifest) -> None:
        self._manifest, self._line, self._fresh = manifest, "", True
        self._paced = stream if isinstance(stream, _Paced) else None
        patience = None if self._paced else _PATIENCE_SECONDS
        self._link = ChatLink(stream, patience=patience, on_console=self._show_console)
        self._board = self._link.connect()

    def ask(
        self,
        prompt: str,
        *,
        on_text: Callable[[str], object] | None = None,
        **sampling: Any,
    ) -> ChatResult:
        """The reply, which ``on_text`` gets piece by piece. ``sampling`` is as for :func:`chat`.

        A prompt that is refused raises ``InputError``. The next turn works after it, and after a
        ``KeyboardInterrupt``, which stops the reply.
        """

        def on_prompt(ids: list[int]) -> None:
            self._fresh = False
            if self._paced:
                self._paced.begin_prompt(len(ids), self._manifest.token_cycles)

        def on_progress(tokens: int) -> None:
            if self._paced:
                self._paced.tokens_read = tokens

        def on_token(token: Any) -> None:
            if self._paced:
                self._paced.prompt_tokens = 0
            if on_text:
                on_text(token.text)

        hooks = {"on_prompt": on_prompt, "on_progress": on_progress, "on_token": on_token}
        reply = self._link.ask(prompt, fresh=self._fresh, **sampling, **hooks)
        return ChatResult(
            model=self._manifest.model,
            simulated=self._paced is not None,
            clock_mhz=round(self._board.clock_hz / 1e6, 3),
            **asdict(reply),
        )

    def _show_console(self, text: str) -> None:
        *lines, self._line = (self._line + text).replace("\r", "\n").split("\n")
        for line in filter(None, (line.strip("> ") for line in lines)):
            log.info("%s", "".join(filter(str.isprintable, line)))


class _Paced:
    """A simulator that says how far it is with a prompt, and how long a token will take."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self.write = simulator, simulator.write
        self._seconds = self._said = 0.0
        self._token_cycles = self.prompt_tokens = self.tokens_read = 0

    def begin_prompt(self, tokens: int, token_cycles: int) -> None:
        self.prompt_tokens, self.tokens_read, self._token_cycles = tokens, 0, token_cycles
        self._say()

    def read(self, size: int) -> bytes:
        began = time.monotonic()
        data = self._simulator.read(size)
        self._seconds += time.monotonic() - began
        if self.prompt_tokens and self._seconds > self._said + QUIET_SECONDS:
            self._say()
        return data

    def _say(self) -> None:
        self._said, rate = self._seconds, self._simulator.cycles / self._seconds
        log.info(
            "read %d of the prompt's %d tokens. At %s cycles a second, each new token will take "
            "about %.2g s",
            *(self.tokens_read, self.prompt_tokens, f"{rate:,.0f}", self._token_cycles / rate),
        )


@contextmanager
def open_chat(folder: StrPath, port: StrPath | None = None) -> Iterator[Conversation]:
    """A conversation with the board at ``port`` or, with no port, with the simulated SoC.

    ``folder`` is what ``soc`` wrote. A failed self-test raises ``CheckError``, and names the part.
    """
    folder = Path(folder)
    manifest = read_manifest(folder)
    if port is not None:
        with open_port(port, BAUD, _READ_SECONDS, _PATIENCE_SECONDS) as line:
            try:
                yield Conversation(line, manifest)
            except SerialException as error:
                raise CheckError(f"the board at {port} has gone: {error}") from error
        return
    with preloaded(folder) as simulator:
        yield Conversation(_Paced(simulator), manifest)


def chat(
    folder: StrPath,
    prompt: str,
    *,
    port: StrPath | None = None,
    tokens: int | None = None,
    raw: bool = False,
    temperature: float = 0.0,
    top_k: int | None = None,
    seed: int = 0,
    on_text: Callable[[str], object] | None = None,
) -> ChatResult:
    """One reply of at most ``tokens`` tokens. ``raw`` leaves out the chat template.

    A ``temperature`` of 0 takes the best token. A higher one draws from the ``top_k`` best.
    """
    check_turn(prompt, tokens, temperature, top_k, seed)
    sampling = {"tokens": tokens, "temperature": temperature, "top_k": top_k, "seed": seed}
    with open_chat(folder, port) as conversation:
        return conversation.ask(prompt, raw=raw, on_text=on_text, **sampling)
