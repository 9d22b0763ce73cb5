"""The C files that go with an image, by name. They compile together in one folder."""

from importlib import resources

from ...spec.c_header import render_header
from ...spec.config import Config
from ...spec.names import DEFAULT_NAME
from ..chat.tables import render_tables
from .format import render_format


def driver_sources(config: Config) -> dict[str, bytes]:
    headers = {
        f"{DEFAULT_NAME}.h": render_header(config, DEFAULT_NAME).encode(),
        f"{DEFAULT_NAME}_format.h": render_format(config).encode(),
    }
    return headers | _read_folder()


def tokenizer_sources() -> dict[str, bytes]:
    """They are the same for every build."""
    return {f"{DEFAULT_NAME}_tables.h": render_tables().encode()} | _read_folder("tokenizer")


def _read_folder(*folder: str) -> dict[str, bytes]:
    files = resources.files("fiberloom.host").joinpath("firmware", *folder).iterdir()
    sources = {file.name: file.read_bytes() for file in files if file.name.endswith((".c", ".h"))}
    return dict(sorted(sources.items()))
