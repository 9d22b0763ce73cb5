"""The folder that ``soc`` writes and ``chat`` reads."""

import zlib
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import CheckError, InputError
from ..base.files import read_text
from ..base.json_text import parse_json
from ..base.versions import check_version
from ..synth.flow import NEXTPNR_LOG
from ..synth.yosys import LOG as YOSYS_LOG
from .plan import FIRMWARE_BYTES, TOP

VERSION = 1
MANIFEST = "soc.json"
BOOT_FILE = "boot.bin"
"""``FIRMWARE_BYTES`` of firmware, and then the image. LiteX's BIOS knows the name."""
SIMULATED = f"{TOP}_simulated.v"
BITSTREAM, VERILOG, PINS, REPORT = f"{TOP}.bit", f"{TOP}.v", f"{TOP}.lpf", "route.json"
LOGS = (YOSYS_LOG, NEXTPNR_LOG)
ROUTED_FILES = (BITSTREAM, VERILOG, PINS, REPORT, *LOGS)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """What ``chat`` needs of ``MANIFEST``, which holds all of the result of ``soc``."""

    model: str
    token_cycles: int


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} has no {MANIFEST}: `fiberloom soc MODEL -o DIR` writes one")
    text = read_text(path)
    try:
        stored = parse_json(text)
        check_version(stored["version"], VERSION)
        kinds = Manifest.__annotations__.items()
        return Manifest(**{name: kind(stored[name]) for name, kind in kinds})
    except KeyError as error:
        raise InputError(f"{path}: it has no {error}") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: {error}") from None


def check_firmware(folder: Path) -> None:
    """On a board the firmware does this itself, for as long as it is whole enough to."""
    path = folder / BOOT_FILE
    if not path.is_file():
        raise InputError(f"{folder} has no {BOOT_FILE}: run `fiberloom soc` again")
    with open(path, "rb") as file:
        if zlib.crc32(file.read(FIRMWARE_BYTES - 4)).to_bytes(4, "little") != file.read(4):
            raise CheckError(f"the firmware in {path} is damaged: run `fiberloom soc` again")
