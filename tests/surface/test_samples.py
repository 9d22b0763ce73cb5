"""A file of each format that was released still opens whole, and means what it meant."""

import gzip
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from fiberloom.api.build import Config, resolve_build
from fiberloom.api.device import open_device
from fiberloom.api.estimate import estimate
from fiberloom.api.pack import pack
from fiberloom.api.simulate import simulate
from fiberloom.api.sweep import sweep
from fiberloom.api.synth import _earlier_files
from fiberloom.base.files import write_files
from fiberloom.host.chat.protocol import Kind, Stop, decode_frame
from fiberloom.host.controller import Controller
from fiberloom.host.files.dense import read_arrays
from fiberloom.host.files.recipe import read_recipe
from fiberloom.host.image.sources import driver_sources
from fiberloom.llm.journal import Journal
from fiberloom.soc.folder import BOOT_FILE, check_firmware, read_manifest
from fiberloom.soc.plan import FIRMWARE_BYTES
from fiberloom.sweep import report
from fiberloom.verif.signoff.builds import NAMED
from fiberloom.verif.sim.firmware import HUNG_UP, NOTHING, Processor, compile_driver

SAMPLES = Path(__file__).parent / "samples"
SMALL = NAMED["small-transformer"]
SOC_IMAGE = range(0x4001_0000, 0x4011_0000)


def stored(name):
    return json.loads((SAMPLES / name).read_text())


def unzipped(name):
    return gzip.decompress((SAMPLES / name).read_bytes())


def test_a_config_file():
    config = resolve_build(config_file=SAMPLES / "config.toml").config
    changes = {"bus_bits": 64, "max_burst": 16, "units": ("corrections",)}
    assert config == Config(n=2, m=4, pes=32, metadata="index", **changes)


def test_generated_verilog_runs_under_the_driver(tmp_path, need_sim, caplog):
    shutil.copy(SAMPLES / "npu.json", tmp_path)
    (tmp_path / "npu.v").write_bytes(unzipped("npu.v.gz"))
    build, x = resolve_build(build_dir=tmp_path), np.array([3, -9, 4, 1])
    result = simulate(x, np.ones((1, 4), int), build=build, keep="2:4", sim=need_sim("icarus"))
    assert result.match and result.y.tolist() == [-5]
    assert "has changed" not in caplog.text


def test_a_recipe_a_model_config_and_an_energy_table():
    recipe = read_recipe(SAMPLES / "recipe.json")
    assert json.loads(recipe.to_json()) == stored("recipe.json")
    files = {"recipe": SAMPLES / "recipe.json", "energy_table": SAMPLES / "energy.toml"}
    result = estimate(SAMPLES / "config.json", **files)
    assert result.dense.macs - result.sparse.macs == (3 * 32 * 32 + 3 * 32 * 48) // 2
    assert (result.sparse.energy.table, result.cpu.name) == ("LPDDR4", "a laptop")


def test_a_graded_recipe():
    recipe = read_recipe(SAMPLES / "graded-recipe.json")
    old = stored("graded-recipe.json")  # Its density is from before its shares were rounded.
    assert json.loads(recipe.to_json()) == old | {"density": pytest.approx(old["density"], 1e-5)}
    assert all(entry.plan.grades for entry in recipe.matrices.values())


def test_the_progress_of_a_tune():
    arrays, label = read_arrays(path := SAMPLES / "recipe.json.progress")
    journal = Journal(path, label["key"])
    assert journal.arrays.keys() == arrays.keys() and len(arrays) == 8


def test_a_grid_with_its_capture_and_its_evaluation(tmp_path, need_sim):
    need_sim("compiled")
    rows = sweep(SAMPLES / "grid.toml", tmp_path, jobs=1).rows
    for row, old in zip(rows, stored("sweep.json")["rows"], strict=True):
        assert (row.name, row.macs, row.perplexity) == (old["name"], old["macs"], old["perplexity"])
        assert row.layer_error == pytest.approx(old["layer_error"])


def test_reports_are_known_as_earlier_results():
    assert report.report_files(SAMPLES, [])[0].parent == SAMPLES / report.FAILED_FOLDER
    assert "synth-netlist.json" in _earlier_files(SAMPLES)[0]


def test_an_image_runs_under_the_c_driver(tmp_path, need_tool, need_sim):
    need_tool("cc")
    manifest = stored("image.json")
    room = range(manifest["base"], manifest["base"] + manifest["memory_bytes"])
    pack(np.ones((1, 1), int), np.ones((1, 1), int), base=0, out=tmp_path)
    memory = {"memory_base": room.start, "memory_bytes": len(room)}
    with open_device(Config(), need_sim("compiled"), **memory) as device:
        cpu = Processor(compile_driver(tmp_path), device, room)
        cpu.load(room.start, (SAMPLES / "image.bin").read_bytes())
        assert cpu.call("init", cpu.engine, cpu.port) == "ok"
        assert cpu.call("open", cpu.image, cpu.engine, cpu.region(room)) == "ok"
        assert cpu.call("verify", cpu.image) == "ok"
        assert cpu.call("check", cpu.image, cpu.call("layer_at", cpu.image, 0)) == "ok"
        [layer] = manifest["layers"]
        y = device.read_memory(layer["y_address"], layer["expected_bytes"])
    assert y == (SAMPLES / "expected.bin").read_bytes()


@pytest.fixture(scope="module")
def chat_driver(need_tool, tmp_path_factory):
    need_tool("cc")
    folder = tmp_path_factory.mktemp("driver")
    write_files({folder / name: text for name, text in driver_sources(SMALL, chat=True).items()})
    return compile_driver(folder, ["-O0"])


@pytest.fixture
def small_cpu(chat_driver, need_sim):
    memory = {"memory_base": SOC_IMAGE.start, "memory_bytes": len(SOC_IMAGE)}
    with open_device(SMALL, need_sim("compiled"), quick=True, **memory) as device:
        yield Processor(chat_driver, device, SOC_IMAGE, interrupts=True)


def test_an_image_of_graded_layers(small_cpu):
    (cpu := small_cpu).load(SOC_IMAGE.start, unzipped("graded-image.bin.gz"))
    assert cpu.call("init", cpu.engine, cpu.port) == "ok"
    assert cpu.call("open", cpu.image, cpu.engine, cpu.region(SOC_IMAGE)) == "ok"
    assert cpu.call("verify", cpu.image) == "ok"
    for index in range(2):
        assert cpu.call("check", cpu.image, cpu.call("layer_at", cpu.image, index)) == "ok"


def frames_in(line):
    return [decode_frame(digits) for digits in re.findall(rb"\x1e(\w+)\x1f", line)]


def but_for_cycles(frames):
    return [frame._replace(fields=frame.fields | {"cycles_low": 0}) for frame in frames]


def test_an_soc_folder_with_its_model_its_tokenizer_and_its_frames(small_cpu, tmp_path):
    """Today's firmware gives the stored answers to the stored requests."""
    (tmp_path / BOOT_FILE).write_bytes(boot := unzipped("soc/boot.bin.gz"))
    check_firmware(tmp_path)
    assert read_manifest(SAMPLES / "soc").token_cycles == 20030
    small_cpu.load(SOC_IMAGE.start, boot[FIRMWARE_BYTES:])
    keys, printed = iter((SAMPLES / "soc/requests.bin").read_bytes()), bytearray()
    small_cpu.chat(lambda: next(keys, HUNG_UP) if b"\n> " in printed else NOTHING, printed.append)
    assert b"sample token: ok" in printed
    answers = frames_in((SAMPLES / "soc/answers.bin").read_bytes())
    assert but_for_cycles(frames_in(printed)) == but_for_cycles(answers)
    assert [frame.fields for frame in answers if frame.kind == Kind.END] == 2 * [
        {"stop": Stop.LENGTH, "tokens": 2}
    ]


@pytest.mark.parametrize(
    ("file", "units"),
    [
        ("chains", ["corrections", "sparse-weights"]),
        ("chains", ["algebra"]),
        ("fused-chains", ["algebra"]),
    ],
)
def test_chains_of_descriptors_with_every_kind_of_tensor(file, units, need_sim):
    builds = json.loads(unzipped(f"{file}.json.gz"))
    [chains] = (build["chains"] for build in builds if build["units"] == units)
    config, memory = Config(units=tuple(units)), range(1 << 20)
    with open_device(config, need_sim("compiled"), memory_base=0) as device:
        controller = Controller(device, config)
        for chain in chains:
            for address, data in chain["before"]:
                device.write_memory(address, bytes.fromhex(data))
            controller.start(chain["descriptor"], memory)
            controller.finish()
            for address, data in chain["after"]:
                assert device.read_memory(address, len(data) // 2).hex() == data
