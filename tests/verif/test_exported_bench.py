"""The bench that ``generate --testbench`` writes, and the FuseSoC targets beside it."""

import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fiberloom.api.build import UNITS, Build, Config
from fiberloom.api.generate import generate
from fiberloom.host.controller import Controller
from fiberloom.host.weights import FORMATS
from fiberloom.spec.algebra import ALGEBRA
from fiberloom.spec.descriptor import Operation, last_rule
from fiberloom.spec.fused import FUSED
from fiberloom.spec.kinds import layout_of, operations_of
from fiberloom.spec.linear import LINEAR
from fiberloom.spec.vector import VECTOR
from fiberloom.verif.devices import open_device
from fiberloom.verif.signoff.builds import NAMED, build_named
from fiberloom.verif.testbench.export import bench_files, vectors

ROOT = Path(__file__).parents[2]
SMALL = Config(n=2, m=4, pes=1, bus_bits=32, accumulator_depth=16, weight_depth=128)
FLAGS = (
    "--pattern=2:4",
    "--pes=1",
    "--bus-bits=32",
    "--accumulator-depth=16",
    "--weight-depth=128",
)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    generate(Build(SMALL), folder, testbench=True)
    return folder


@pytest.fixture
def moved(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "my rtl")


def test_the_command_lists_every_file_and_writes_the_same_bytes(cli, exported, tmp_path):
    listed = cli("generate", *FLAGS, "--testbench", "-o", tmp_path, "--json").json["files"]
    assert sorted(map(Path, listed)) == sorted(p for p in tmp_path.rglob("*") if p.is_file())
    for path in map(Path, listed):
        assert path.read_bytes() == (exported / path.relative_to(tmp_path)).read_bytes()


def test_a_bench_of_the_users_own_is_not_overwritten(cli, tmp_path):
    (tmp_path / "testbench").mkdir()
    (mine := tmp_path / "testbench" / "Makefile").write_text("all:\n")
    outcome = cli("generate", *FLAGS, "--testbench", "-o", tmp_path)
    assert outcome.code == 2 and f"would overwrite {mine}" in outcome.err
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]


def test_the_bench_imports_only_what_it_says(exported):
    modules = {path.stem: path.read_text() for path in (exported / "testbench").glob("*.py")}
    imported = set(re.findall(r"^\s*(?:from|import) (\.|\w+)", "".join(modules.values()), re.M))
    assert imported - {*modules, *sys.stdlib_module_names} == {"cocotb", "cocotbext", "numpy"}


@pytest.mark.parametrize("name", ["all-units", "dense-only", "tiny", "wide-bus"])
def test_the_vectors_hold_everything_that_the_build_has(name):
    config = NAMED[name]
    jobs = [job for each in vectors(config) for job in each.program.jobs(lambda _: 0)]
    encoded = [job.encode(config, None) for job in jobs]

    def values(field, operation=None):
        chosen = (data for data in encoded if operation in (None, data[2]))
        return {data[field.offset] for data in chosen}

    assert values(LINEAR["operation"]) == set(operations_of(config))
    bits = {field.name: bits for field, bits in layout_of(LINEAR, config).items()}
    for key in ("rule", "storage", "output"):
        field = LINEAR[key]
        known = {value for value in field.values if key != "rule" or value <= last_rule(config)}
        assert values(field, Operation.LINEAR) == (known if bits[key] else {0})
    flags = np.bitwise_or.reduce([*values(LINEAR["corrections"], Operation.LINEAR)])
    assert flags == (1 << len(bits["corrections"])) - 1
    formats = {f"weights_{key}" for key, kind in FORMATS.items() if kind.unit in config.units}
    assert formats <= {each.name for each in vectors(config)}
    if config.has_algebra:
        for key in ("combine", "target", "scatter", "right_dense", "result_wide"):
            field = ALGEBRA[key]
            assert values(field, Operation.ALGEBRA) == set(field.values or (0, 1)), key
        for key in ("combine", "form", "target", "listed", "result_dense", "last_limb"):
            field = FUSED[key]
            assert values(field, Operation.FUSED) == set(field.values or (0, 1)), key
    if config.has_transformer:
        for key in ("function", "combine", "x_format", "y_format", "peak_of", "total_of"):
            assert values(VECTOR[key], Operation.VECTOR) == set(VECTOR[key].values), key


CORNERS = [
    Config(pes=256, bus_bits=32, addr_bits=16, weight_bits=16, act_bits=16, n=1, m=32),
    Config(pes=1, bus_bits=512, accumulator_depth=512, units=UNITS, max_inputs=64, max_outputs=256),
    Config(pes=1, bus_bits=32, accumulator_depth=8, weight_depth=32, units=UNITS[:3], n=4, m=4),
    Config(pes=256, max_outputs=256, metadata="index", n=1, units=UNITS, accumulator_depth=8),
]


@pytest.mark.parametrize("config", CORNERS + [build_named(str(number)) for number in range(6)])
def test_a_build_at_its_limits_gets_vectors(config):
    index = json.loads(bench_files(config, "a", "")["vectors.json"])
    assert len(index["vectors"]) >= 5


@pytest.mark.parametrize(
    "name",
    [
        "all-units",
        "narrow-bus",
        *(pytest.param(str(n), marks=pytest.mark.signoff) for n in range(12)),
    ],
)
def test_the_compiled_engine_agrees_with_the_vectors(name):
    config = build_named(name)
    files = bench_files(config, "a", "")
    arrays = np.load(io.BytesIO(files["vectors.npz"]))
    for vector in json.loads(files["vectors.json"])["vectors"]:
        base, memory = vector["base"], arrays[vector["memory"]].tobytes()
        room = {"memory_base": base, "memory_bytes": len(memory)}
        with open_device(config, "compiled", quick=config.pes != 16, **room) as device:
            controller = Controller(device, config)
            device.write_memory(base, memory)
            controller.start(vector["descriptor"], device.memory)
            counters, after = controller.finish(), device.read_memory(base, len(memory))
        assert counters.macs == vector["counts"].get("macs", counters.macs)
        assert counters.cycles < vector["max_cycles"] // 4
        for result in vector["results"]:
            expected, place = arrays[result["array"]], (result["address"] - base, result["strides"])
            found = np.ndarray(expected.shape, expected.dtype, after, *place)
            assert expected.any() and np.array_equal(found, expected), result["array"]


def tie(pin, value):
    """Moves the design down one name, and wraps it in a top level that spoils one output."""

    def spoil(verilog):
        top = re.search(r"^module fiberloom\b.*?^endmodule", verilog, re.M | re.S)[0]
        ports = re.findall(r"^\s*(input|output)\s+(?:wire|reg)?\s*(\[\d+:0\])?\s*(\w+)", top, re.M)
        width = next(bits for _, bits, name in ports if name == pin)
        declared = ", ".join(" ".join(port) for port in ports)
        wired = ", ".join(f".{name}({'real_' * (name == pin)}{name})" for _, _, name in ports)
        return verilog.replace(top, top.replace("module fiberloom", "module inner", 1)) + (
            f"module fiberloom({declared}); wire {width} real_{pin};\n"
            f"inner inner({wired}); assign {pin} = {value}; endmodule\n"
        )

    return spoil


def add_for_multiply(verilog):
    lanes = re.compile(r"^module fiberloom\w*_lane.*?^endmodule", re.M | re.S)
    return lanes.sub(lambda module: module[0].replace(" * ", " + "), verilog)


FAULTS = {
    "multiplier": (add_for_multiply, r"y at token 0, output 0: the RTL gave -?\d+, and -?\d+ was"),
    "data bit": (tie("m_axi_wdata", "real_m_axi_wdata & ~(1 << 30)"), r"y at token \d, output \d"),
    "strobes": (tie("m_axi_wstrb", "real_m_axi_wstrb & 7"), r"y at token \d, output \d"),
    "address bit": (tie("m_axi_awaddr", "real_m_axi_awaddr & ~(1 << 31)"), "fault WRITE_RESPONSE"),
    "no last": (tie("m_axi_wlast", "0"), "ends without WLAST|assert last"),
    "no interrupt": (tie("irq", "0"), "irq is 0, although the chain has ended"),
    "hang": (tie("m_axi_arvalid", "0"), "timed out: the engine has done no work"),
    "unknown": (tie("m_axi_arcache", "4'bx"), "m_axi_arcache is XXXX"),
}
SLOW = ("strobes", "address bit", "no last", "no interrupt", "unknown")


@pytest.mark.parametrize("sim", ["icarus"])
@pytest.mark.parametrize(
    "fault", [pytest.param(key, marks=[pytest.mark.signoff] * (key in SLOW)) for key in FAULTS]
)
def test_make_fails_when_the_rtl_is_wrong(sim, fault, moved, make):
    spoil, message = FAULTS[fault]
    verilog = moved / "fiberloom.v"
    verilog.write_text(spoil(verilog.read_text()))
    outcome = make(moved / "testbench", f"SIM={sim}", "COCOTB_TEST_FILTER=linear_top_n")
    assert outcome.code and outcome.tests["linear_top_n"], outcome.log
    assert re.search(message, outcome.log)


@pytest.mark.parametrize("sim", ["icarus"])
def test_fusesoc_lints_and_simulates_and_sees_a_failure(sim, moved, shell, need_tool):
    need_tool("verilator")

    def fusesoc(target, **variables):
        home = {f"XDG_{kind}_HOME": str(moved.parent) for kind in ("CACHE", "CONFIG", "DATA")}
        command = ("--cores-root", moved, "run", "--target", target, "fiberloom:engine:fiberloom")
        return shell(moved.parent, "fusesoc", *command, **home, **variables)

    done = fusesoc("lint")
    assert done.returncode == 0 and "%Warning" not in done.stdout, done.stdout
    done, tests = fusesoc("sim"), len(vectors(SMALL)) + 2
    assert done.returncode == 0 and f"TESTS={tests} PASS={tests} " in done.stdout, done.stdout

    # The bench is left over from another build.
    (moved / "fiberloom.v").write_text(Build(NAMED["small-index"]).verilog())
    done = fusesoc("sim", COCOTB_TEST_FILTER="registers")
    assert done.returncode and "holds another build" in done.stdout, done.stdout
    generate(Build(SMALL), moved)
    done = fusesoc("sim", COCOTB_TEST_FILTER="registers")
    assert done.returncode and "There is no bench" in done.stdout, done.stdout


@pytest.mark.signoff
@pytest.mark.parametrize("sim", ["verilator"])
def test_from_a_wheel_three_unlike_builds_pass_under_both_simulators(sim, shell, make, tmp_path):
    """Each build is generated over the last, in a folder that has moved since."""

    def environment(name, *packages):
        subprocess.run([sys.executable, "-m", "venv", tmp_path / name], check=True)
        pip = ("-m", "pip", "install", "--quiet", "-c", ROOT / "constraints.txt", *packages)
        subprocess.run([python := tmp_path / name / "bin" / "python", *pip], check=True)
        return python

    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    for name in filter(None, files):
        (copy := tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy)
    wheel = ("-m", "pip", "wheel", "--quiet", "--no-deps", tmp_path / "source")
    subprocess.run([sys.executable, *wheel], cwd=tmp_path, check=True)
    generator = environment("generator", *tmp_path.glob("*.whl"))
    bare = environment("bare", "cocotb", "cocotbext-axi", "numpy")
    assert shell(tmp_path, bare, "-c", "import fiberloom").returncode

    builds = (
        f"--name npu --pattern 4:8 --pes 4 --bus-bits 64 --with {','.join(UNITS)}",
        "--name npu --preset tiny --dense-only --primitives ecp5",
        "--name My__2 --pattern 16:32 --pes 3 --bus-bits 512 --metadata enumerative "
        "--act-bits 16 --weight-bits 16 --addr-bits 64",
    )
    (folder := tmp_path / "rtl").mkdir()
    for number, flags in enumerate(builds):
        command = ("fiberloom", "generate", "--testbench", "-o", folder, *flags.split())
        done = shell(tmp_path, *command, python=generator)
        assert done.returncode == 0, done.stdout
        folder = folder.rename(tmp_path / f"moved {number}")
        listed = json.loads((folder / "testbench" / "vectors.json").read_text())["vectors"]
        for simulator in ("icarus", "verilator"):
            outcome = make(folder / "testbench", f"SIM={simulator}", python=bare)
            assert outcome.code == 0, outcome.log
            assert list(outcome.tests.values()) == [None] * (len(listed) + 2)
            print(f"{flags}: {len(outcome.tests)} tests pass under {simulator}")
