"""Adds the engine to a stock SoC of LiteX-Boards, and writes its Verilog and headers in a folder.

    python examples/litex_soc.py build

The firmware then finds the engine's registers at ENGINE_BASE, in generated/mem.h.
"""

import sys

from litex.soc.integration.builder import Builder
from litex_boards.targets.lambdaconcept_ecpix5 import BaseSoC

from fiberloom.api.build import resolve_build
from fiberloom.api.litex import add_engine

# The engine goes past the L2 cache, so the SoC has none.
soc = BaseSoC(sys_clk_freq=50e6, l2_size=0, integrated_rom_size=0x10000)
add_engine(soc, resolve_build(pes=16))
Builder(soc, output_dir=sys.argv[1], compile_software=False).build(run=False)
