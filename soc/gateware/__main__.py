"""Runs LiteX's builder in the current folder, for ``soc.generate``.

It has a process of its own because LiteX takes over the log, the standard streams and the current
folder, and because Migen's names depend on all that the process has made before.
"""

import argparse
from pathlib import Path

from litex.soc.integration.builder import Builder
from litex.soc.integration.common import get_mem_data

from ..plan import TOP

parser = argparse.ArgumentParser()
parser.add_argument("hertz", type=float)
parser.add_argument("--simulated", action="store_true")
parser.add_argument("--compile-bios", action="store_true")
parser.add_argument("--rom")
arguments = parser.parse_args()

if arguments.simulated:
    from .simulated import SimulatedSoC

    soc = SimulatedSoC(arguments.hertz)
else:
    from .ecpix5 import BoardSoC

    soc = BoardSoC(arguments.hertz)
if arguments.rom:
    soc.init_rom("rom", get_mem_data(arguments.rom, endianness="little"))
builder = Builder(
    soc, output_dir=".", compile_software=arguments.compile_bios, bios_lto=True, bios_console="lite"
)
builder.build(run=False, build_name=TOP)
[processor] = (Path(source[0]) for source in soc.platform.sources if "VexRiscv" in source[0])
Path("processor.v").write_bytes(processor.read_bytes())
