"""The way of a board: the BIOS starts the DRAM, and copies the boot file from a FAT card."""

import struct

import pytest

from fiberloom.host.chat.link import ChatLink
from fiberloom.soc.folder import BOOT_FILE, SIMULATED
from fiberloom.soc.generate import bios
from fiberloom.soc.plan import DRAM_BASE, FIRMWARE_BYTES
from fiberloom.soc.simulator import Simulator

BLOCK, CLUSTER_BLOCKS, CLUSTERS, TABLE_BLOCKS = 512, 8, 4200, 17
MOST_CYCLES, MOST_CYCLES_A_BYTE = 100_000_000, 200


def fat16_card(name, data):
    """A boot block, one table, one block of root folder, and then the file."""
    blocks, used = 2 + TABLE_BLOCKS + CLUSTERS * CLUSTER_BLOCKS, -(-len(data) // 4096)
    layout = struct.pack("<HBHBHHBH", BLOCK, CLUSTER_BLOCKS, 1, 1, 16, blocks, 0xF8, TABLE_BLOCKS)
    boot = ((b"\xeb\x3c\x90" + bytes(8) + layout).ljust(54, b"\0") + b"FAT16   ").ljust(510, b"\0")
    table = struct.pack(f"<{used + 2}H", 0xFFF8, 0xFFFF, *range(3, used + 2), 0xFFFF)
    stem, suffix = name.upper().encode().split(b".")
    entry = struct.pack("<8s3s15xHI", stem.ljust(8), suffix, 2, len(data))
    parts = boot, b"\x55\xaa", table.ljust(TABLE_BLOCKS * BLOCK, b"\0"), entry.ljust(BLOCK, b"\0")
    return b"".join((*parts, data)).ljust(blocks * BLOCK, b"\0")


def read_until(board, ending):
    console = ""
    while ending not in console:
        console += board.read(4096).decode(errors="replace")
        assert board.cycles < MOST_CYCLES and "No boot medium" not in console, console
    return console


@pytest.mark.signoff
def test_the_bios_loads_the_card_and_the_firmware_chats(made, expected):
    file = (made / BOOT_FILE).read_bytes()
    rom, card = bios(100e6, simulated=True), fat16_card(BOOT_FILE, file)
    with Simulator((made / SIMULATED).read_text(), rom, card) as board:
        assert "Memtest OK" in read_until(board, f"Copying {BOOT_FILE}")
        began = board.cycles
        read_until(board, "Liftoff")
        assert board.dram[: len(file)] == file
        print(f"{len(file)} bytes were copied in {board.cycles - began} cycles")
        assert board.cycles - began < MOST_CYCLES_A_BYTE * len(file)
        console = read_until(board, "\n> ")
        assert "checksum: ok" in console and "sample token: ok" in console, console
        assert ChatLink(board).ask("hi", tokens=3, fresh=True).token_ids == expected


@pytest.mark.signoff
@pytest.mark.parametrize(
    ("at", "message"),
    [(FIRMWARE_BYTES - 100, "firmware: FAILED"), (FIRMWARE_BYTES + 5000, "checksum: FAILED")],
)
def test_the_processor_itself_finds_a_flipped_bit(made, at, message):
    # As the BIOS ends: li a0, 0; lui t0, DRAM_BASE; jr t0.
    jump = struct.pack("<3I", 0x0000_0513, 0x0000_02B7 | DRAM_BASE, 0x0002_8067)
    with Simulator((made / SIMULATED).read_text(), jump) as board:
        board.dram.write((made / BOOT_FILE).read_bytes())
        board.dram[at] ^= 1
        assert "sample token" not in read_until(board, message)
