"""Compiles the chat firmware for the SoC's processor."""

from collections.abc import Mapping
from pathlib import Path

from ..base.files import write_files
from ..base.scratch import scratch_folder
from ..base.tools import Tool, require
from .plan import DRAM_BASE, IMAGE_BASE, IMAGE_ROOM, SRAM_BYTES

_OURS = Path(__file__).with_name("firmware")
_TIMEOUT = 300
# The processor hangs on compressed instructions.
_FLAGS = (
    *("-march=rv32im", "-mabi=ilp32", "-std=c99", "-Os", "-Wall", "-Wextra", "-ffreestanding"),
    *("-nostdlib", "-static", "-fno-pie", "-ffunction-sections", "-Wl,--gc-sections"),
)


def compile_firmware(
    sources: Mapping[str, bytes], addresses: Mapping[str, int], hertz: float
) -> bytes:
    """The program as it lies at ``DRAM_BASE``. ``sources`` are the portable files, by name."""
    compiler = require("riscv-gcc")
    copier = compiler.path.with_name(compiler.path.name.removesuffix("gcc") + "objcopy")
    shared = {"DRAM_BASE": DRAM_BASE, "IMAGE_BASE": IMAGE_BASE}
    defines = {**addresses, **shared, "IMAGE_ROOM": IMAGE_ROOM, "HERTZ": round(hertz)}
    symbols = {**shared, "stack_top": addresses["sram"] + SRAM_BYTES}
    with scratch_folder() as folder:
        write_files({folder / name: content for name, content in sources.items()})
        compiler.run(
            *_FLAGS,
            *(f"-D{name.upper()}={value:#x}u" for name, value in defines.items()),
            *(f"-Wl,--defsym={name}={value:#x}" for name, value in symbols.items()),
            *("-I.", "-T", _OURS / "link.ld", _OURS / "board.c"),
            *(name for name in sources if name.endswith(".c")),
            *("-lgcc", "-o", "firmware.elf"),
            cwd=folder,
            timeout=_TIMEOUT,
        )
        Tool("objcopy", compiler.version, copier).run(
            "-O", "binary", "firmware.elf", "firmware.bin", cwd=folder, timeout=_TIMEOUT
        )
        return (folder / "firmware.bin").read_bytes()
