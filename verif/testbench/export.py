"""The files of the bench that ``generate --testbench`` writes beside the Verilog."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import InputError
from ...spec.config import Config
from ...spec.description import render_description
from ...spec.descriptor import DESCRIPTOR_BYTES
from ..sim.cells import with_models
from ..sim.verilate import PORTS, visible_signals
from .algebra_vectors import algebra_vectors
from .fused_vectors import fused_vectors
from .linear_vectors import linear_vectors
from .transformer_vectors import transformer_vectors
from .vector import Vector

VECTORS_FORMAT = "fiberloom-vectors"
VECTORS_VERSION = 1

SOURCES = (linear_vectors, algebra_vectors, fused_vectors, transformer_vectors)
"""Each gives the vectors of one kind of job, and none for a build that lacks it."""

_HERE = Path(__file__).parent
_CHECKED_COUNTERS = ("cycles", "macs", "bytes_read", "bytes_written")


def vectors(config: Config) -> list[Vector]:
    return [vector for source in SOURCES for vector in source(config)]


def register_map(config: Config, counters: Iterable[str]) -> dict[str, Any]:
    """What ``runtime.control.Control`` needs to know, as plain data."""
    description = json.loads(render_description(config, "", ""))
    return {key: description[key] for key in ("registers", "faults")} | {"counters": [*counters]}


def bench_files(config: Config, name: str, verilog: str) -> dict[str, str | bytes]:
    """The contents of each file, for a folder below the one that holds ``<name>.v``."""
    entries, arrays = [], {}
    for number, vector in enumerate(vectors(config)):
        entry, own = vector.link(number)
        entries.append(entry)
        arrays |= own
    index = {
        "format": VECTORS_FORMAT,
        "version": VECTORS_VERSION,
        "config": config.as_dict(),
        "vectors": entries,
        "descriptor_bytes": DESCRIPTOR_BYTES,
        **register_map(config, _CHECKED_COUNTERS),
    }
    np.savez(archive := io.BytesIO(), **arrays)
    models = with_models(verilog).removeprefix(verilog)
    cells = {"cells.v": models.lstrip()} if models else {}
    words = {
        "NAME": name,
        "HASH": f"{config.hash:08x}",
        "SOURCES": " ".join([f"../{name}.v", *cells]),
    }
    makefile = (_HERE / "Makefile.in").read_text(encoding="utf-8")
    for key, word in words.items():
        makefile = makefile.replace(f"@{key}@", word)
    return {
        "Makefile": makefile,
        **_modules(),
        "vectors.json": json.dumps(index, indent=1) + "\n",
        "vectors.npz": archive.getvalue(),
        "ports.vlt": visible_signals(name, PORTS),
        **cells,
    }


def _modules() -> dict[str, str]:
    """The modules of ``runtime``, which lie there side by side and in no package."""
    return {
        path.name: path.read_text(encoding="utf-8").replace("\nfrom .", "\nfrom ")
        for path in sorted((_HERE / "runtime").glob("[a-z]*.py"))
    }


def check_replaceable(folder: Path, names: Iterable[str]) -> None:
    """Refuses to overwrite a file in a folder that is no exported bench, such as the user's own."""
    index = folder / "vectors.json"
    if index.is_file() and VECTORS_FORMAT.encode() in index.read_bytes():
        return
    for name in names:
        if (folder / name).exists():
            raise InputError(
                f"--testbench would overwrite {folder / name}, which it did not write: "
                "move that file, or choose another folder"
            )
