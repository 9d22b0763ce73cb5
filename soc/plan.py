"""What the gateware, the software and the host agree on. Nothing here needs LiteX."""

from ..base.errors import InputError
from ..spec.memory import DDR3_BYTES

TOP = "fiberloom_soc"
BAUD = 115_200
ROM_BYTES = 64 << 10
"""The most that the BIOS may take. The ROM is cut down to what it does take, about half."""
SRAM_BYTES = 8 << 10
DRAM_BASE = 0x4000_0000
FIRMWARE_BYTES = 64 << 10
"""The room at the start of the DRAM, and of the boot file, that the firmware has."""
IMAGE_BASE = DRAM_BASE + FIRMWARE_BYTES
IMAGE_ROOM = DDR3_BYTES - FIRMWARE_BYTES

BOARD_NAMES = ("ecpix5-85f", "ecpix5-85f-r03")
DEFAULT_MHZ = 100.0
SLOWEST_MHZ, FASTEST_MHZ = 50, 125


def choose_clock(mhz: float) -> float:
    """The clock nearest to ``mhz`` that the PLL makes exactly, in MHz.

    The PLL's oscillator runs at 16 to 32 times the 25 MHz that starts the DDR3's PHY, and the
    SoC's clock is half of the DDR3's.
    """
    if not SLOWEST_MHZ <= mhz <= FASTEST_MHZ:
        raise InputError(f"--mhz {mhz:g}: must be from {SLOWEST_MHZ} to {FASTEST_MHZ}")
    clocks = (25 * times / (2 * divisor) for times in range(16, 33) for divisor in range(2, 9))
    return min(clocks, key=lambda clock: (abs(clock - mhz), clock))
