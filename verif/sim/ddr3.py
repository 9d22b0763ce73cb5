"""``--memory ddr3``: LiteDRAM under Verilator, as one library that every build's bench can use."""

import logging
from importlib import metadata
from pathlib import Path

from ...base.cache import cached
from ...base.errors import MissingToolError
from ...base.files import write_text
from ...hw import boards
from ...spec.memory import DDR3_BUS_BITS, DDR3_BYTES, DDR3_MHZ
from .verilate import memory_library

PACKAGES = ("litedram", "litex", "migen")
SOURCES = (Path(__file__).with_name("litedram_system.py"), Path(boards.__path__[0], "ddr3.py"))
"""Our own part of LiteDRAM's Verilog."""
_TOP = "ddr3"

log = logging.getLogger(__name__)


def require_litedram() -> list[str]:
    """The versions of ``PACKAGES``."""
    try:
        return [metadata.version(name) for name in PACKAGES]
    except metadata.PackageNotFoundError as missing:
        raise MissingToolError(
            f"--memory ddr3 needs the `ddr3` extra (missing: {missing.name}); "
            'in a clone of fiberloom, run `pip install ".[ddr3]"`'
        ) from None


def ddr3_library(*, checked: bool = False) -> Path:
    """With ``checked`` it is slower, and prints each DRAM timing that a command breaks."""

    def build(folder: Path) -> None:
        from .litedram_system import system_verilog

        log.info("generating LiteDRAM's Verilog, which every build reuses")
        write_text(folder / "ddr3.v", system_verilog(_TOP, checked=checked))

    sources = [path.read_bytes() for path in SOURCES]
    key = [*require_litedram(), *sources, repr((checked, DDR3_MHZ, DDR3_BUS_BITS, DDR3_BYTES))]
    verilog = (cached("litedram", key, build) / "ddr3.v").read_text(encoding="utf-8")
    return memory_library(verilog, _TOP, "ddr3.cpp")
