"""Writes the image of a whole model: the tokenizer's tables, the compiled program, and a table."""

import zlib
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from ...spec.config import PAGE_BYTES, round_up
from ..arena import ALIGNMENT
from ..transformer.compiler import CompiledModel
from .file import ImageFile
from .format import HEADER, IMAGE_VERSION, MANIFEST_FORMAT, NAME_BYTES, NETWORK, Contents

_TOKENIZER = round_up(HEADER.size, ALIGNMENT)
_TABLE_ROOM = round_up(NETWORK.size, ALIGNMENT)


@dataclass(frozen=True, eq=False)
class SampleToken:
    """A prompt of one token, and the candidates that the golden model finds after it."""

    id: int
    candidates: np.ndarray


def model_memory_bytes(compiled: CompiledModel, tables: bytes) -> int:
    """What the image needs with its work area. ``compiled`` may be an outline with no weights."""
    return round_up(_program_offset(tables) + _TABLE_ROOM + compiled.memory_bytes, PAGE_BYTES)


def write_model(
    file: IO[bytes],
    base: int,
    name: str,
    compiled: CompiledModel,
    tables: bytes,
    sample: SampleToken,
) -> dict[str, Any]:
    """Returns the manifest. ``tables`` are the tokenizer's."""
    image, start = ImageFile(file, base), _program_offset(tables)
    linked = compiled.link(base + start, gap=_TABLE_ROOM)
    table = start + round_up(compiled.stored_bytes, ALIGNMENT)
    chains = {name: chain.descriptor for name, chain in linked.chains.items()}
    addresses = {
        **{name: chains[name] for name in ("decode", "prefill", "prefill_last")},
        "all_logits": chains["logits"],
        "candidates": linked.candidates,
        "logits": linked.logits,
        "tokenizer": base + _TOKENIZER,
    }
    facts = {
        "vocabulary": compiled.vocabulary,
        "context": compiled.context,
        "tile": compiled.tile,
        "candidate_count": compiled.candidate_count,
        "tokenizer_bytes": len(tables),
        "sample_token": sample.id,
        "sample_crc": zlib.crc32(sample.candidates.tobytes()),
    }
    offsets = {member: address - base for member, address in addresses.items()}
    network = NETWORK.encode({"name": _short(name), **facts, **offsets})
    for address, data in ((base + _TOKENIZER, tables), *linked.loads, (base + table, network)):
        image.write_memory(address, data)
    sizes = {
        "file_bytes": table + NETWORK.size,
        "memory_bytes": model_memory_bytes(compiled, tables),
    }
    image.seal(compiled.config, {"contents": Contents.MODEL, "table": table, **sizes})
    return {
        "format": MANIFEST_FORMAT,
        "version": IMAGE_VERSION,
        "base": base,
        **sizes,
        "model": {"name": name, **facts, **{f"{k}_address": v for k, v in addresses.items()}},
        "layers": [],
    }


def _program_offset(tables: bytes) -> int:
    """On a page, so that the weights lie in DRAM's rows as they do when ``run`` times them."""
    return round_up(_TOKENIZER + len(tables), PAGE_BYTES)


def _short(name: str) -> bytes:
    """The end of a name, in characters that any terminal shows."""
    plain = "".join(letter if " " <= letter <= "~" else "?" for letter in name)
    return plain[1 - NAME_BYTES :].encode()
