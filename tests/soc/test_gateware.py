import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from fiberloom.base.errors import InputError
from fiberloom.hw.boards.ddr3 import Part
from fiberloom.soc.gateware.core import Engine
from fiberloom.soc.generate import gateware
from fiberloom.soc.plan import choose_clock
from fiberloom.spec.config import Config

EXAMPLE = Path(__file__).parents[2] / "examples" / "litex_soc.py"

# Micron's MT41K256M16 at DDR3L-1600: the least clocks and nanoseconds between two commands.
DATASHEET = {
    "tRP": (0, 13.75),
    "tRCD": (0, 13.75),
    "tRAS": (0, 35),
    "tRC": (0, 48.75),
    "tWR": (0, 15),
    "tRFC": (0, 260),
    "tFAW": (0, 40),
    "tRRD": (4, 7.5),
    "tWTR": (4, 7.5),
    "tCCD": (4, 0),
    "tZQCS": (64, 0),
}
LONGEST_REFRESH_NS = 64e6 / 8192


def test_the_example_joins_every_port_of_the_engine(tmp_path):
    subprocess.run([sys.executable, EXAMPLE, tmp_path], check=True, capture_output=True)
    engine = (tmp_path / "gateware/fiberloom.v").read_text()
    soc = (tmp_path / "gateware/lambdaconcept_ecpix5.v").read_text()
    declared = re.findall(r"(?s)\nmodule fiberloom ?\((.*?)\);", engine)[0]
    joined = re.findall(r"(?s)\nfiberloom engine\((.*?)\n\);", soc)[0]
    ports = set(re.findall(r"(\w+),?\n", declared))
    assert len(ports) > 50 and set(re.findall(r"\t\.(\w+) +\(\w+\)", joined)) == ports
    described = json.loads((tmp_path / "csr.json").read_text())
    assert described["memories"]["engine"]["size"] == 4096
    assert "engine_interrupt" in described["constants"]


@pytest.mark.parametrize(
    ("port_bits", "origin", "config", "cause"),
    [
        (128, 0x4000_0000, Config(bus_bits=64), "bus has 64 bits"),
        (256, 0x4000_0000, Config(bus_bits=256), "port has 256"),
        (128, 0x4800_0000, Config(), "from 0x48000000"),
        (128, 0x4000_0000, Config(addr_bits=30), "--addr-bits 30"),
    ],
)
def test_the_core_refuses_what_would_give_wrong_sums(port_bits, origin, config, cause):
    crossbar = SimpleNamespace(controller=SimpleNamespace(data_width=port_bits))
    bus = SimpleNamespace(regions={"main_ram": SimpleNamespace(origin=origin, size=1 << 20)})
    soc = SimpleNamespace(sdram=SimpleNamespace(crossbar=crossbar), bus=bus)
    with pytest.raises(InputError, match=cause):
        Engine(soc, config, "fiberloom", "engine")


@pytest.mark.parametrize("mhz", sorted({choose_clock(mhz) for mhz in range(50, 126)}))
def test_the_controller_keeps_the_datasheet_at_every_clock(mhz):
    cycles, period = Part(mhz * 1e6, "1:2").timing_settings, 1000 / mhz
    for name, (clocks, ns) in DATASHEET.items():
        assert getattr(cycles, name) * 2 >= clocks, name
        # The second command may come on the first half of its cycle, and the first on the second.
        assert (getattr(cycles, name) - 0.5) * period >= ns, name
    assert cycles.tREFI * period <= LONGEST_REFRESH_NS


def test_the_board_has_the_exact_clock_and_the_addresses_of_the_simulation():
    mhz = choose_clock(94)
    board, simulated = gateware(mhz * 1e6, simulated=False), gateware(100e6, simulated=True)
    setting = {k: int(v) for k, v in re.findall(r"\.(CLK\w+)_DIV +\(\d+'d(\d+)\)", board.verilog)}
    [feedback] = re.findall(r'FEEDBK_PATH +\("INT_(\w+)"', board.verilog)
    oscillator = 100 / setting["CLKI"] * setting["CLKFB"] * setting[f"CLK{feedback}"]
    assert oscillator / setting["CLKOP"] / 2 == mhz == 93.75
    used = [name for name in simulated.addresses if name.startswith(("uart", "timer", "engine"))]
    assert len(used) > 10 and all(
        board.addresses[name] == simulated.addresses[name] for name in used
    )
