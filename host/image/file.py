"""An image's file, written as the memory that it fills, and sealed with its checksums."""

import zlib
from collections.abc import Mapping
from typing import IO

from ...spec.config import Config
from .format import HEADER, IMAGE_MAGIC, IMAGE_VERSION

_CHUNK_BYTES = 1 << 24


class ImageFile:
    """A file as the memory from ``base`` on. What is never written reads as zeros."""

    def __init__(self, file: IO[bytes], base: int) -> None:
        self._file, self._base = file, base

    def write_memory(self, address: int, data: bytes) -> None:
        self._file.seek(address - self._base)
        self._file.write(data)

    def seal(self, config: Config, members: Mapping[str, int]) -> None:
        """Writes the header, once all else is there. ``members`` give its sizes and offsets."""
        header = {
            "magic": IMAGE_MAGIC,
            "version": IMAGE_VERSION,
            "build_hash": config.hash,
            "base": self._base,
            "table_crc": crc_of(self._file, range(members["table"], members["file_bytes"])),
            "data_crc": crc_of(self._file, range(HEADER.size, members["table"])),
            **members,
        }
        covered = HEADER.encode(header)[HEADER.offset("build_hash") :]
        self.write_memory(self._base, HEADER.encode({**header, "header_crc": zlib.crc32(covered)}))


def crc_of(file: IO[bytes], offsets: range) -> int:
    crc = 0
    file.seek(offsets.start)
    for start in offsets[::_CHUNK_BYTES]:
        crc = zlib.crc32(file.read(min(_CHUNK_BYTES, offsets.stop - start)), crc)
    return crc
