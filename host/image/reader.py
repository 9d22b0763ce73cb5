"""What a simulation needs of an image that it preloads. The firmware makes every check."""

import os

from ...base.errors import InputError
from ...base.files import StrPath
from .file import crc_of
from .format import HEADER


def data_crc(path: StrPath) -> int:
    """The CRC of what the file holds between its header and its table, whatever the header says."""
    try:
        with open(path, "rb") as file:
            table = HEADER.decode(file.read(HEADER.size).ljust(HEADER.size, b"\0"))["table"]
            return crc_of(file, range(HEADER.size, min(table, os.fstat(file.fileno()).st_size)))
    except OSError as error:
        raise InputError(f"cannot read {path}: {(error.strerror or str(error)).lower()}") from error
