"""The SoC under Verilator, which its user meets as a serial port."""

import ctypes
import mmap
import struct
import zlib
from pathlib import Path
from typing import Self

from ..base.errors import InputError
from ..base.files import read_text
from ..host.image.reader import data_crc
from ..spec.memory import DDR3_BYTES
from ..verif.sim.verilate import memory_library
from .folder import BOOT_FILE, SIMULATED, check_firmware
from .plan import DRAM_BASE, FIRMWARE_BYTES, ROM_BYTES, TOP

_NATIVE = Path(__file__).with_name("native")
_SLICE_CYCLES = 20_000
"""How far each read runs the SoC: a small fraction of a second."""


def _jump_to_dram(crc: int) -> bytes:
    """A ROM in place of the BIOS, for a DRAM that is loaded. It hands the firmware ``crc``."""
    program = (
        0x0010_0513,  # li a0, 1
        0x0100_2583,  # lw a1, 16(zero)
        0x0000_02B7 | DRAM_BASE,  # lui t0, DRAM_BASE
        0x0002_8067,  # jr t0
    )
    return struct.pack("<5I", *program, crc)


class Simulator:
    """Time passes only in :meth:`read`. ``card`` is the contents of the SD card, if any."""

    def __init__(self, verilog: str, rom: bytes, card: bytes = b"") -> None:
        self.cycles = 0
        self.dram = mmap.mmap(-1, DDR3_BYTES, flags=mmap.MAP_PRIVATE)
        # The cache knows the bench's main file alone, so the Verilog vouches for the other.
        mark = f"// {zlib.crc32((_NATIVE / 'card.h').read_bytes())}\n"
        path = memory_library(mark + verilog, TOP, str(_NATIVE / "bench.cpp"))
        self._library = library = ctypes.CDLL(str(path))
        pointer, size = ctypes.c_void_p, ctypes.c_size_t
        library.soc_open.argtypes, library.soc_open.restype = (*[pointer] * 3, size), pointer
        library.soc_run.argtypes, library.soc_run.restype = (pointer, size, pointer), size
        library.soc_type.argtypes = (pointer, pointer, size)
        library.soc_close.argtypes = library.soc_engine_cycles.argtypes = (pointer,)
        library.soc_engine_cycles.restype = size
        words = (ctypes.c_char * DDR3_BYTES).from_buffer(self.dram)
        self._arrays = (rom.ljust(ROM_BYTES, b"\0"), words, card)
        self._soc = library.soc_open(*self._arrays, len(card))
        self._printed, self._unread = ctypes.create_string_buffer(_SLICE_CYCLES), bytearray()

    @property
    def engine_cycles(self) -> int:
        """Those of ``cycles`` that went to the engine's finished chains."""
        return self._library.soc_engine_cycles(self._soc)

    def write(self, data: bytes) -> int:
        self._library.soc_type(self._soc, bytes(data), len(data))
        return len(data)

    def read(self, size: int = 1) -> bytes:
        """What the SoC has printed, up to ``size`` bytes. It may be nothing yet."""
        if not self._unread:
            count = self._library.soc_run(self._soc, _SLICE_CYCLES, self._printed)
            self._unread += self._printed[:count]  # pyright: ignore[reportOperatorIssue]
            self.cycles += _SLICE_CYCLES
        data, self._unread = bytes(self._unread[:size]), self._unread[size:]
        return data

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._library.soc_close(self._soc)


def preloaded(folder: Path) -> Simulator:
    """The SoC of a folder that ``soc`` wrote, with its boot file already in the DRAM."""
    path = folder / BOOT_FILE
    check_firmware(folder)
    if path.stat().st_size > DDR3_BYTES:
        raise InputError(f"{path} is larger than the board's {DDR3_BYTES:,} bytes of DRAM")
    rom = _jump_to_dram(data_crc(path, FIRMWARE_BYTES))
    simulator = Simulator(read_text(folder / SIMULATED), rom)
    with open(path, "rb") as file:
        file.readinto(simulator.dram)
    return simulator
