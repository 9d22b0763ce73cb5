"""The C files that go with an image, by name. They compile together in one folder."""

from importlib import resources

from ...spec.c_header import render_header
from ...spec.config import Config
from ...spec.names import DEFAULT_NAME
from ..chat.protocol import render_protocol
from ..chat.tables import render_tables
from .format import render_format


def driver_sources(config: Config, *, chat: bool = False) -> dict[str, bytes]:
    """With ``chat``, the tokenizer and the chat firmware too."""
    headers = {
        f"{DEFAULT_NAME}.h": render_header(config, DEFAULT_NAME).encode(),
        f"{DEFAULT_NAME}_format.h": render_format(config).encode(),
    }
    if not chat:
        return headers | _read_folder()
    headers[f"{DEFAULT_NAME}_protocol.h"] = render_protocol().encode()
    return headers | _read_folder() | tokenizer_sources() | _read_folder("chat")


def tokenizer_sources() -> dict[str, bytes]:
    """They are the same for every build."""
    return {f"{DEFAULT_NAME}_tables.h": render_tables().encode()} | _read_folder("tokenizer")


def _read_folder(*folder: str) -> dict[str, bytes]:
    files = resources.files("fiberloom.host").joinpath("firmware", *folder).iterdir()
    sources = {file.name: file.read_bytes() for file in files if file.name.endswith((".c", ".h"))}
    return dict(sorted(sources.items()))
