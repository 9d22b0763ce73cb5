"""The whole engine under cocotb, against the golden model, over dirty memory with random stalls."""

import re
from itertools import combinations, product

import numpy as np
import pytest

from fiberloom.golden.quantise import quantise
from fiberloom.golden.select import calibrate, magnitudes
from fiberloom.host.driver import Driver
from fiberloom.host.files import bundled
from fiberloom.hw.export.design import Design
from fiberloom.spec.config import Config
from fiberloom.spec.keep import Dense, TopN
from fiberloom.spec.requantise import Requantise
from fiberloom.verif.check import check_layer
from fiberloom.verif.devices import open_device

PATTERNS = ((2, 4), (4, 8), (8, 16), (16, 32))
PES = (1, 5, 32)
BUSES = (32, 128, 512)
CODES = ("bitmask", "index", "enumerative")

# Two orthogonal Latin squares, with a fourth row for the fourth pattern.
ROWS = [
    (pattern, pes, BUSES[(i + j) % 3], CODES[(2 * i + j) % 3])
    for (i, pattern), (j, pes) in product(enumerate(PATTERNS), enumerate(PES))
]
# A Verilator build costs more than the run, so it takes only enough rows to meet every setting.
CASES = [(*row, "icarus") for row in ROWS] + [(*row, "verilator") for row in ROWS[::2]]

UNUSUAL = {
    "wide": {"act_bits": 16, "weight_bits": 16, "addr_bits": 64, "max_burst": 2, "max_reads": 3},
    "dense-only": {"dense_only": True, "max_burst": 1, "max_reads": 1},
}


def small_build(pattern, pes, bus_bits=32, metadata="bitmask", **settings):
    """Buffers so small that a slice of a layer already takes several tiles and strips."""
    n, m = pattern
    rows_per_word = Config(pes=pes, bus_bits=bus_bits).rows_per_word
    depths = {"accumulator_depth": max(16, 2 * rows_per_word), "weight_depth": 128}
    return Config(n=n, m=m, pes=pes, bus_bits=bus_bits, metadata=metadata, **depths, **settings)


def real_slice(config, tokens, inputs, outputs):
    x, w = bundled.load()
    x, w = quantise(x, config.act_bits)[0], quantise(w, config.weight_bits)[0]
    return x[-tokens:, :inputs], w[:outputs, :inputs]


def hard_case(config, rng, inputs, outputs):
    """A token each of: the most negative value, ties, an all-zero block, and nothing at all."""
    low, weight_low = -(1 << config.act_bits - 1), -(1 << config.weight_bits - 1)
    x = np.zeros((4, inputs), np.int64)
    x[0] = low
    x[1] = rng.choice([-3, 3, 0], inputs)
    x[2, config.m :] = rng.choice([low, low + 1, ~low, 1], inputs - config.m)
    w = rng.choice([weight_low, ~weight_low, -1, 0, 2], (outputs, inputs))
    w[0] = weight_low
    return x, w


def test_the_builds_cover_every_pair_of_settings():
    axes = (PATTERNS, PES, BUSES, CODES, ("icarus", "verilator"))
    for a, b in combinations(range(len(axes)), 2):
        assert {(case[a], case[b]) for case in CASES} == set(product(axes[a], axes[b]))


@pytest.mark.parametrize(
    ("pattern", "pes", "bus_bits", "code", "sim"),
    [*CASES[:-4], *(pytest.param(*case, marks=pytest.mark.signoff) for case in CASES[-4:])],
    ids=str,
)
def test_pairwise_builds_are_bit_exact(pattern, pes, bus_bits, code, sim):
    config = small_build(pattern, pes, bus_bits, code)
    seed = CASES.index((pattern, pes, bus_bits, code, sim))
    rng = np.random.default_rng(seed)
    native = TopN(config.n, config.m)
    x, w = real_slice(config, tokens=3, inputs=37, outputs=2 * config.pes + 1)
    hard = hard_case(config, rng, inputs=35, outputs=config.pes + 1)
    others = [
        {"keep": calibrate(magnitudes(x), 0.4), "storage": "compressed"},
        {"keep": TopN(1, 2), "storage": "bitmask"},
        {"keep": Dense()},
        {"keep": calibrate(magnitudes(x), 0.3), "requantise": output_stage(rng, len(w))},
        {"keep": native},
    ]
    with open_device(config, sim, stall=0.25, latency=seed % 7, seed=seed) as device:
        driver = Driver(device, config)
        assert check_layer(driver, x, w, keep=native, storage="structured").mismatch is None
        assert check_layer(driver, *hard, keep=native).mismatch is None
        assert check_layer(driver, x, w, **others[seed % len(others)]).mismatch is None


def output_stage(rng, outputs):
    bias, scale = rng.integers(-2000, 2000, (2, outputs))
    return Requantise(bias=bias, scale=scale, shift=rng.integers(12, 18, outputs), relu=True)


@pytest.mark.parametrize("sim", ["icarus"])
@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_builds_pass_lint_and_are_bit_exact(name, need_tool, tmp_path, sim):
    config = small_build((4, 4), 3, **UNUSUAL[name])
    (tmp_path / "design.v").write_text(Design(config).verilog())
    need_tool("verilator").run("--lint-only", "design.v", cwd=tmp_path, timeout=300)
    keep = Dense() if config.dense_only else TopN(2, 4)
    base = (1 << config.addr_bits) - (1 << 20)
    with open_device(config, sim, stall=0.25, memory_base=base, memory_bytes=1 << 20) as device:
        driver = Driver(device, config)
        hard = hard_case(config, np.random.default_rng(0), inputs=19, outputs=4)
        for x, w in (real_slice(config, tokens=2, inputs=21, outputs=7), hard):
            assert check_layer(driver, x, w, keep=keep).mismatch is None


@pytest.mark.parametrize("sim", ["icarus"])
@pytest.mark.parametrize(
    ("module", "right", "wrong"),
    [
        ("selector", r"(plane_0\[0\] \?) (\S+) : (\d+'d0)", r"\1 ~\3 : \2"),
        ("lanes", r"\) \* \$signed", ") + $signed"),
    ],
    ids=["tie-rule", "multiplier"],
)
def test_the_bench_fails_when_the_rtl_is_wrong(sim, module, right, wrong, tmp_path):
    config = small_build(*ROWS[0])
    verilog = Design(config).verilog()
    modules = re.compile(rf"^module fiberloom_{module}.*?^endmodule", re.MULTILINE | re.DOTALL)
    mutant = modules.sub(lambda found: re.sub(right, wrong, found[0]), verilog)
    assert mutant != verilog
    (path := tmp_path / "mutant.v").write_text(mutant)
    x, w = hard_case(config, np.random.default_rng(0), inputs=35, outputs=2)
    with open_device(Design(config, verilog_path=path), sim) as device:
        checked = check_layer(Driver(device, config), x, w, keep=TopN(2, 4))
    assert re.match(r"token \d, output \d: the RTL gave -?\d+ and the golden", checked.mismatch)


def test_amaranth_and_compiled_agree_to_the_cycle():
    config = small_build(*ROWS[0])
    x, w = real_slice(config, tokens=2, inputs=21, outputs=5)
    counters = []
    for sim in ("amaranth", "compiled"):
        with open_device(config, sim, quick=True) as device:
            checked = check_layer(Driver(device, config), x, w, keep=TopN(2, 4))
        assert checked.mismatch is None
        counters.append(checked.counters)
    assert counters[0] == counters[1]
