"""The SoC's Verilog, pin constraints, addresses and BIOS, from LiteX and through the cache."""

import json
import logging
import os
import re
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from .. import hw
from ..base import process
from ..base.cache import cached
from ..base.errors import MissingToolError
from ..base.files import read_text, write_bytes, write_files
from ..base.scratch import scratch_folder
from ..base.tools import require
from ..hw.export.design import Design
from ..spec.names import DEFAULT_NAME
from ..verif.sim.ddr3 import SOURCES as DRAM_SOURCES
from .plan import TOP

PACKAGES = (
    *("litex", "litedram", "liteeth", "litex-boards", "migen", "meson", "ninja"),
    *("pythondata-cpu-vexriscv", "pythondata-software-compiler-rt", "pythondata-software-picolibc"),
)
_TIMEOUT = 1800
_HERE = Path(__file__).parent
_PORTS = Path(hw.__file__).with_name("cells") / "axi.py"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gateware:
    verilog: str
    """The module ``TOP`` and its processor. The engine's module is still to be added."""
    constraints: str
    """The board's pins, as an LPF file. Empty for the simulation."""
    addresses: dict[str, int]
    """Of LiteX's registers and regions, by their names."""
    headers: str
    """What the BIOS is compiled against."""

    def around(self, design: Design, primitives: str | None = None) -> str:
        """The whole SoC as one file."""
        named = re.sub(rf"(?m)^{DEFAULT_NAME} (?=engine\()", f"{design.name} ", self.verilog)
        return named + design.verilog(primitives)


def require_litex() -> list[str]:
    """The versions of ``PACKAGES``."""
    try:
        return [metadata.version(name) for name in PACKAGES]
    except metadata.PackageNotFoundError as missing:
        raise MissingToolError(
            f"the SoC needs the `soc` extra (missing: {missing.name}); "
            'in a clone of fiberloom, run `pip install ".[soc]"`'
        ) from None


def gateware(hertz: float, *, simulated: bool, rom: bytes = b"") -> Gateware:
    def build(draft: Path) -> None:
        log.info("generating the %s with LiteX", "simulated SoC" if simulated else "SoC")
        with scratch_folder() as folder:
            write_bytes(folder / "rom.bin", rom)
            _litex(folder, hertz, simulated, *(("--rom", "rom.bin") if rom else ()))
            built, included = folder / "gateware", folder / "software" / "include" / "generated"
            verilog = _with_contents(_undated(built / f"{TOP}.v"), built)
            files = {
                "soc.v": verilog + read_text(folder / "processor.v"),
                "pins.lpf": "" if simulated else built / f"{TOP}.lpf",
                "csr.json": folder / "csr.json",
                "headers.h": "".join(map(_undated, sorted(included.glob("*.h")))),
            }
            write_files({draft / name: content for name, content in files.items()})

    ours = (*sorted(_HERE.glob("gateware/*.py")), _HERE / "plan.py", Path(__file__))
    sources = [path.read_bytes() for path in (*ours, *DRAM_SOURCES, _PORTS)]
    folder = cached("soc", [*require_litex(), *sources, repr((hertz, simulated)), rom], build)
    described = json.loads(read_text(folder / "csr.json"))
    addresses = {name: register["addr"] for name, register in described["csr_registers"].items()}
    addresses |= {name: region["base"] for name, region in described["memories"].items()}
    verilog, pins, headers = (
        read_text(folder / name) for name in ("soc.v", "pins.lpf", "headers.h")
    )
    return Gateware(verilog, pins, addresses, headers)


def bios(hertz: float, *, simulated: bool) -> bytes:
    """LiteX's BIOS, which starts the DDR3, levels its reads, and boots from the SD card."""
    compiler = require("riscv-gcc")

    def build(draft: Path) -> None:
        log.info("compiling LiteX's BIOS, which takes about a minute and is cached")
        with scratch_folder() as folder:
            _litex(folder, hertz, simulated, "--compile-bios")
            write_files({draft / "bios.bin": folder / "software" / "bios" / "bios.bin"})

    key = [*require_litex(), str(compiler), gateware(hertz, simulated=simulated).headers]
    return (cached("bios", key, build) / "bios.bin").read_bytes()


def _litex(folder: Path, hertz: float, simulated: bool, *options: str) -> None:
    compiler = require("riscv-gcc")
    environment = compiler.environment() | {
        "LITEX_ENV_CC_TRIPLE": compiler.path.name.removesuffix("-gcc"),
        "PYTHONHASHSEED": "0",
        "GIT_DIR": os.devnull,  # Or the BIOS names the commit of whatever lies around LiteX.
    }
    command = [sys.executable, "-m", f"{__package__}.gateware", repr(hertz), *options]
    command += ["--simulated"] * simulated
    process.run(command, name="LiteX", timeout=_TIMEOUT, cwd=folder, env=environment)


def _undated(path: Path) -> str:
    """A file of LiteX's, less the comments at its margin, which hold the time of day."""
    return re.sub(r"(?m)^//.*\n", "", read_text(path))


def _with_contents(verilog: str, folder: Path) -> str:
    """Writes out each ``$readmemh``, so that the text alone is the design."""

    def assignments(call: re.Match[str]) -> str:
        words = read_text(folder / call[1]).split()
        return "".join(f"\t{call[2]}[{index}] = 'h{word};\n" for index, word in enumerate(words))

    return re.sub(r'\t\$readmemh\("(.+)", (\w+)\);\n', assignments, verilog)
