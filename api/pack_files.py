"""The folder that ``pack`` writes: an image, its manifest, its expected results and its C files."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ..base.errors import InputError, writing
from ..base.files import StrPath, make_folder, write_files
from ..base.outputs import check_outputs
from ..base.scratch import scratch_folder
from ..host.image.sources import driver_sources
from ..spec.description import read_description
from ..spec.names import DEFAULT_NAME
from .build import Build

_IMAGE, _MANIFEST, _EXPECTED = "image.bin", "image.json", "expected.bin"


@dataclass(frozen=True, kw_only=True)
class Packed:
    source: str
    sparsity: str
    build: Build
    offload: str
    """``linear`` for layers, or ``all`` for a whole model."""
    memory: str
    """What the layout and the tilings suit. The image runs on any memory."""
    base: int
    file_bytes: int
    """Of ``image.bin``."""
    memory_bytes: int
    """What must be free from ``base`` on: the file, then the work area."""
    layers: list[dict[str, Any]]
    """As in ``image.json``. A whole model has none."""
    model: dict[str, Any] | None
    """A whole model's sizes and addresses, as in ``image.json``."""
    files: list[Path]


def check_packed(out: StrPath, build: Build, *inputs: object, chat: bool = False) -> None:
    """The header that ``generate`` wrote is no input here: this writes the same one again."""
    names = _IMAGE, _MANIFEST, _EXPECTED, *driver_sources(build.config, chat=chat)
    same = build.verilog_path if build.name == DEFAULT_NAME else None
    files = set(build.files) - {same and same.with_name(f"{DEFAULT_NAME}.h")}
    check_outputs([Path(out, name) for name in names], [*inputs, *files])


def destination(out: StrPath, build: Build) -> Path:
    """The driver's header must not replace that of another design."""
    folder = make_folder(out)
    if (path := folder / f"{DEFAULT_NAME}.json").is_file():
        description = read_description(path)
        if description and description.config != build.config:
            raise InputError(
                f"-o {folder} holds the Verilog and header of another build; "
                f"pack for that one with --build {folder}, or choose another folder"
            )
    return folder


def write_packed(
    folder: Path,
    write: Callable[[IO[bytes], IO[bytes]], dict[str, Any]],
    *,
    source: str,
    sparsity: str,
    build: Build,
    memory: str,
) -> Packed:
    """``write`` fills the image and the file of expected results, and returns the manifest."""
    with writing(folder), scratch_folder(folder) as drafts:
        image, expected = Path(drafts, _IMAGE), Path(drafts, _EXPECTED)
        with open(image, "w+b") as image_file, open(expected, "wb") as expected_file:
            manifest = write(image_file, expected_file)
        layers, model = manifest.pop("layers"), manifest.get("model")
        named = {key: value for key, value in build.as_dict().items() if key != "verilog"}
        document = {**manifest, "sparsity": sparsity, "build": named, "layers": layers}
        contents: dict[str, bytes | str | Path] = {
            _IMAGE: image,
            _MANIFEST: json.dumps(document, indent=2) + "\n",
            _EXPECTED: expected,
            **driver_sources(build.config, chat=model is not None),
        }
        write_files({folder / name: content for name, content in contents.items()})
    return Packed(
        source=source,
        sparsity=sparsity,
        build=build,
        offload="all" if model else "linear",
        memory=memory,
        base=manifest["base"],
        file_bytes=manifest["file_bytes"],
        memory_bytes=manifest["memory_bytes"],
        layers=layers,
        model=model,
        files=[folder / name for name in contents],
    )
