"""``pack`` with no simulator: its files, its refusals, and its C under other compilers."""

import json
import re
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from fiberloom.api.build import UNITS, resolve_build
from fiberloom.api.pack import pack
from fiberloom.host.image.format import HEADER
from fiberloom.spec.description import render_description
from fiberloom.verif.sim.firmware import C_FLAGS, RV32_FLAGS, WARNINGS

EXAMPLE = Path(__file__).parents[2] / "examples" / "firmware"
X, W = np.array([[1, -5, 3, 2], [7, 7, 7, 0]]), np.array([[1, 2, 3, 4], [-1, 0, 1, 0], [9] * 4])


@pytest.fixture
def operands(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "w.npy", W)
    return tmp_path / "x.npy", tmp_path / "w.npy"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("packed")
    pack(X, W, base=0x8010_0000, out=path, build=resolve_build(act_bits=16, units=",".join(UNITS)))
    return path


def test_the_manifest_describes_the_files(cli, operands, tmp_path):
    out = tmp_path / "out é"
    result = cli("pack", *operands, "--keep", "2:4", "--base", "0x2000", "-o", out, "--json").json
    assert sorted(map(Path, result["files"])) == sorted(out.iterdir())
    manifest, image = json.loads((out / "image.json").read_text()), (out / "image.bin").read_bytes()
    [layer] = manifest["layers"]
    assert np.fromfile(out / "expected.bin", "<i4").tolist() == [-1, 3, -18, 21, -7, 126]
    assert list(image[layer["x_address"] - 0x2000 :][:4]) == [1, 251, 3, 2]
    header = np.frombuffer(image, HEADER.dtype, 1)[0]
    assert image[:4] == b"FLIM" and header["version"] == manifest["version"] == 2
    assert header["file_bytes"] == manifest["file_bytes"] == len(image)
    assert header["data_crc"] == zlib.crc32(image[HEADER.dtype.itemsize : header["table"]])
    assert header["build_hash"] == int(result["build"]["hash"], 16)
    assert result["build"]["config"]["act_bits"] == 8


def test_every_run_writes_the_same_bytes(tmp_path):
    first, second = (pack(base=0, tokens=2, out=tmp_path / name).files for name in "ab")
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--base", "0x1100"], "multiple of 0x1000"),
        (["--base", "0x100000000"], "not a 32-bit address"),
        (["--base=-4096"], "not a 32-bit address"),
        (["--base", "80000000h"], "not an address"),
        (
            ["--base", "0xFFFFF000", "--pes", 256, "--weight-bits", 16, "--with", "corrections"],
            "past the end",
        ),
        (["--keep", "16:32"], "build's M"),
        (["--tokens", 3], "from 1 to 2"),
        (["--method", "var"], "for a model"),
    ],
)
def test_a_refusal_leaves_the_last_result(cli, operands, tmp_path, flags, message):
    command = ["pack", *operands, "--base", 0, "-o", tmp_path / "out"]
    before = {Path(path): Path(path).read_bytes() for path in cli(*command, "--json").json["files"]}
    result = cli(*command, *flags)
    assert result.code == 2 and message in result.err
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_the_header_of_another_design_is_not_replaced(cli, operands, tmp_path):
    description = render_description(resolve_build(pes=8).config, "fiberloom", "")
    (tmp_path / "fiberloom.json").write_text(description)
    command = ["pack", *operands, "--base", 0, "-o", tmp_path]
    assert "another build" in cli(*command).err
    assert cli(*command, "--pes", 8).code == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--keep", "50%", "--method", "d-pts-mean"], "give --calibration"),
        (["--decode-keep", "top:50%"], "software only"),
        (["--method", "clact"], "no clact"),
        (["--method", "d-pts+var"], "no d-pts"),
        (["--method", "r-sparse"], "no r-sparse"),
        (["--tokens", 0], "from 1 to 65,535"),
    ],
)
def test_what_firmware_cannot_run_is_refused_before_loading(cli, tmp_path, flags, message):
    result = cli("pack", tmp_path / "absent", "--base", 0, "-o", tmp_path, *flags)
    assert result.code == 2 and message in result.err


def test_only_a_model_needs_pytorch(operands, tmp_path):
    script = """if True:
        import sys
        sys.modules["torch"] = None
        from fiberloom.cli.main import main
        sources = sys.argv[1:], ["./model"]
        print(*(main(["pack", *source, "--base", "0", "-o", "out"]) for source in sources))"""
    command = [sys.executable, "-c", script, *operands]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("0 3\n") and ".[llm]" in done.stderr


@pytest.mark.parametrize("level", ["-O0", "-Os", "-O3"])
def test_rv32_needs_no_libc(need_tool, folder, level):
    """With no library at all but for floats, which take the compiler's own. Linking proves it."""
    gcc = need_tool("riscv-gcc")
    command = [*C_FLAGS, *RV32_FLAGS, level, "-nostdlib", "-Wl,-e,fiberloom_example"]
    integer = [path for path in folder.glob("*.c") if path.name != "fiberloom_float.c"]
    gcc.run(*command, "-r", *integer, "-o", "integer.o", cwd=folder, timeout=120)
    gcc.run(*command, "integer.o", cwd=folder, timeout=120)
    gcc.run(*command, "integer.o", "fiberloom_float.c", "-lgcc", cwd=folder, timeout=120)


def test_the_bare_metal_example_builds(need_tool, folder):
    prefix = str(need_tool("riscv-gcc").path).removesuffix("gcc")
    command = ["make", "-s", "-f", EXAMPLE / "Makefile", "PACKED=.", f"CROSS={prefix}"]
    output = subprocess.check_output(command, cwd=folder, text=True)
    assert re.search(r"example\.elf$", output)
    assert (folder / "example.elf").read_bytes()[24:28] == (0x8000_0000).to_bytes(4, "little")


def test_the_headers_compile_as_cpp_and_link_with_c(need_tool, folder):
    (folder / "main.cpp").write_text("""
        #include "fiberloom_example.h"
        static_assert(sizeof(fiberloom_algebra_descriptor) == FIBERLOOM_DESCRIPTOR_BYTES, "");
        int main() {
            fiberloom_engine engine;
            return fiberloom_init(&engine, nullptr) != FIBERLOOM_BAD_ARGUMENT;
        }\n""")
    need_tool("cc").run(*C_FLAGS, "-c", "fiberloom_driver.c", cwd=folder, timeout=120)
    sources = ["main.cpp", "fiberloom_driver.o", "-o", "main"]
    need_tool("c++").run("-std=c++11", *WARNINGS, *sources, cwd=folder, timeout=120)
    subprocess.run(folder / "main", check=True)
