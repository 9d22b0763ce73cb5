import re
import tracemalloc

import numpy as np
import pytest
from amaranth import Instance, Module, Signal
from amaranth.hdl import DriverConflict
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from fiberloom.host.driver import Driver
from fiberloom.hw.cells.registered_ram import RegisteredRam
from fiberloom.hw.export.design import Design
from fiberloom.hw.export.verilog import convert
from fiberloom.spec.config import Config
from fiberloom.spec.keep import TopN
from fiberloom.spec.requantise import Requantise
from fiberloom.verif.check import check_layer
from fiberloom.verif.devices import open_device
from fiberloom.verif.sim.cells import with_models

CONFIG = Config(n=2, m=4, pes=2, bus_bits=32, act_bits=16, weight_depth=128, metadata="none")


def counters_of_exact_jobs(design, sim):
    """The first has one sum a lane, so it reads each word again as soon as its RAM allows."""
    rng = np.random.default_rng(0)
    x, w = rng.choice([-32768, 32767, -1, 12345], (2, 18)), rng.choice([-128, 127, -1, 77], (5, 18))
    scale, bias = np.array([-32768, 32767, -1, 3, 999]), rng.integers(-(2**31), 2**31, 5)
    stage = Requantise(bias=bias, scale=scale, shift=np.array([32, 32, 17, 19, 27]))
    with open_device(design, sim, latency=4, stall=0.2) as device:
        driver = Driver(device, CONFIG)
        runs = [
            check_layer(driver, x[:1], w[:2], keep=TopN(2, 4)),
            check_layer(driver, x, w, keep=TopN(3, 4), requantise=stage),
        ]
    assert [run.mismatch for run in runs] == [None, None]
    return [run.counters for run in runs]


@pytest.mark.signoff
def test_ecp5_primitives_give_the_portable_results_in_the_same_cycles(need_sim, tmp_path):
    text = Design(CONFIG).verilog("ecp5")
    for cell in ("MULT18X18D", "DP16KD"):
        assert len(re.findall(rf"^  {cell} ", text, re.MULTILINE)) > CONFIG.pes
    (path := tmp_path / "design.v").write_text(with_models(text))
    sim = need_sim("icarus")
    found = counters_of_exact_jobs(Design(CONFIG, verilog_path=path), sim)
    assert found == counters_of_exact_jobs(Design(CONFIG), sim)


def exported_ram(depth):
    """The size of the Verilog, and the most memory that writing it took."""
    tracemalloc.start()
    try:
        return len(convert(RegisteredRam(512, depth), "ram")), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_deep_ram_costs_no_more_to_export_than_a_shallow_one():
    """Amaranth keeps a pointer or two for each word. A bit for each bit would be 64 bytes."""
    depth = 65536
    (text, peak), (deep_text, deep_peak) = exported_ram(32), exported_ram(depth)
    assert deep_text < text + 100
    assert deep_peak < peak + 24 * depth


class Wilful(wiring.Component):
    """Ends */ a comment, `defines a macro,
    and joins a line. \\

    This paragraph is left out.
    """

    a: In(1)
    y: Out(1)

    def elaborate(self, platform):
        m = Module()
        keyword, odd = Signal(name="reg"), Signal(name="9 läuft;", attrs={"note": 'a "b"\n*)'})
        m.d.sync += [keyword.eq(self.a), odd.eq(keyword)]
        m.submodules.end = Instance("buffer", p_WORD='say "x"\\', i_a=odd, o_y=self.y)
        return m


def test_text_stays_text(need_tool, tmp_path):
    text = convert(Wilful(), "wilful")
    assert "// Wilful: Ends */ a comment, `defines a macro, and joins a line.\nmodule " in text
    model = 'module buffer(input a, output y); parameter WORD = ""; initial $display("%s", WORD);'
    (tmp_path / "both.v").write_text(f"{text}{model} endmodule\n")
    need_tool("iverilog").run("-g2012", "both.v", cwd=tmp_path, timeout=60)
    assert need_tool("vvp").run("a.out", cwd=tmp_path, timeout=60) == 'say "x"\\\n'


class Quarrel(wiring.Component):
    y: Out(1)

    def elaborate(self, platform):
        m, inner = Module(), Module()
        m.submodules.inner = inner
        m.d.comb += self.y.eq(0)
        inner.d.comb += self.y.eq(1)
        return m


def test_a_signal_with_two_drivers_is_refused():
    with pytest.raises(DriverConflict, match="y has two drivers, one in inner"):
        convert(Quarrel(), "quarrel")
