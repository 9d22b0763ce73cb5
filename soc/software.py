"""Compiles the chat firmware for the SoC's processor."""

import zlib
from collections.abc import Mapping
from pathlib import Path

from ..base.files import write_files
from ..base.scratch import scratch_folder
from ..base.tools import Tool, require
from .plan import DRAM_BASE, FIRMWARE_BYTES, IMAGE_BASE, IMAGE_ROOM, SRAM_BYTES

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
    """All that lies before the image, with its CRC last. ``sources`` are the portable files."""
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
        program = (folder / "firmware.bin").read_bytes().ljust(FIRMWARE_BYTES - 4, b"\0")
    return program + zlib.crc32(program).to_bytes(4, "little")
