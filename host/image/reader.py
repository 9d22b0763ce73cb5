"""What a simulation needs of an image that it preloads. The firmware makes every check."""

import os

from ...base.errors import InputError
from ...base.files import StrPath
from .file import crc_of
from .format import HEADER


def data_crc(path: StrPath, start: int = 0) -> int:
    """The CRC of what lies between the header at ``start`` and its table, whatever either says."""
    try:
        with open(path, "rb") as file:
            file.seek(start)
            table = HEADER.decode(file.read(HEADER.size).ljust(HEADER.size, b"\0"))["table"]
            end = min(start + table, os.fstat(file.fileno()).st_size)
            return crc_of(file, range(start + HEADER.size, end))
    except OSError as error:
        raise InputError(f"cannot read {path}: {(error.strerror or str(error)).lower()}") from error
