import os
import sys

import pytest

from fiberloom.base import process, tools
from fiberloom.base.errors import MissingToolError
from fiberloom.base.process import ToolError


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A machine without tools, and a function that puts a shell script in one of its folders."""
    monkeypatch.setattr(sys, "prefix", str(tmp_path / ".venv"))
    monkeypatch.setattr(sys, "executable", str(tmp_path / ".venv/bin/python"))
    monkeypatch.setenv("PATH", str(tmp_path / "on path"))

    def script(place, body):
        path = tmp_path / place
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    return script


def test_the_nearest_folder_wins(install):
    for folder in ("on path", ".tools/bin", ".venv/bin"):
        path = install(f"{folder}/verilator", "echo Verilator 5.040")
        assert tools.require("verilator").path == path


def test_an_old_tool_gives_way_or_is_named(install):
    install(".tools/bin/verilator", "echo Verilator 5.006")
    assert tools.require("verilator").version == "5.006"
    with pytest.raises(MissingToolError, match=r"5\.036 or later .* is 5\.006.*conda install"):
        tools.require("verilator", minimum="5.036")
    install("on path/verilator", "echo Verilator 5.100")
    assert tools.require("verilator", minimum="5.036").version == "5.100"


@pytest.mark.parametrize(
    ("name", "banner", "version"),
    [
        ("iverilog", "Icarus Verilog version 11.0 (stable) ()", "11.0"),
        ("yosys", "Yosys 0.69+12 (git sha1 9f09efcdb, clang++ 15.3.0)", "0.69"),
        ("nextpnr-ice40", "nextpnr-ice40 -- Place and Route (Version nextpnr-0.10-3-gab)", "0.10"),
        ("verilator", "perl: warning: LANG = en_US.UTF-8\nVerilator 5.052 2026-01-01", "5.052"),
        ("c++", "12", "12"),
    ],
)
def test_versions_are_read(install, name, banner, version):
    install(f"on path/{name}", f"echo '{banner}'")
    assert tools.require(name, source="native").version == version


def test_a_missing_broken_or_hanging_tool_is_not_used(install, monkeypatch):
    assert tools.find("iverilog") is None
    monkeypatch.setattr(tools, "VERSION_TIMEOUT", 0.2)
    install("on path/iverilog", "echo 13.0; exit 1")
    install(".tools/bin/iverilog", "/bin/sleep 60")
    with pytest.raises(MissingToolError, match=r"gives no version, .* gives no version"):
        tools.require("iverilog")


def test_yowasp_is_the_fall_back(install):
    install("on path/yosys", "echo Yosys 0.9")
    assert tools.require("yosys").yowasp
    assert tools.find("yosys", source="native") is None
    install(".tools/bin/yosys", "echo Yosys 0.69")
    assert not tools.require("yosys").yowasp
    assert tools.require("yosys", source="yowasp").yowasp


def test_a_failure_shows_the_end_of_the_log(tmp_path):
    command = ["sh", "-c", "seq 100; echo broken >&2; exit 4"]
    with pytest.raises(ToolError, match="tool failed with exit code 4") as caught:
        process.run(command, name="tool", timeout=60, log=tmp_path / "log")
    lines = str(caught.value).splitlines()
    assert lines[-2:] == ["  100", "  broken"]
    assert len(lines) == 1 + process.TAIL_LINES
    assert (tmp_path / "log").read_text() == caught.value.output


def test_a_time_out_ends_the_grandchildren(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    command = ["sh", "-c", "(echo started; sleep 30; echo survived) > pipe & wait"]
    with pytest.raises(ToolError, match="stopped after 2 seconds"):
        process.run(command, name="tool", timeout=2, cwd=tmp_path)
    os.set_blocking(reader, True)
    with open(reader) as pipe:
        assert pipe.read() == "started\n"
