"""Gets the native tools that this machine lacks. Run by ``make install``.

Tools that are already here are left alone. The rest come from conda-forge into ``.tools/``, or
else from the system's package manager. What is still missing is named, and is no error:
``simulate`` falls back on Amaranth's simulator, and ``synth`` on YoWASP.
"""

import argparse
import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from fiberloom.api.doctor import doctor
from fiberloom.base import tools
from fiberloom.verif.sim.verilate import COCOTB_VERILATOR

PREFIX = Path(__file__).resolve().parent.parent / ".tools"

CONDA_PINS = {"verilator": "5.052", "iverilog": "13_0", "yosys": "0.69"}
MINIMUM = {"verilator": COCOTB_VERILATOR}
APT = {
    "verilator": "verilator",
    "iverilog": "iverilog",
    "c++": "build-essential",
    "chromium": "chromium",
    "riscv-gcc": "gcc-riscv64-unknown-elf",
    "opensta": "opensta",
}
BREW = {
    "verilator": "verilator",
    "iverilog": "icarus-verilog",
    "yosys-abc": "yosys",
    "chromium": "chromium",
    "riscv-gcc": "riscv64-elf-gcc",
}

FOR_TESTS = ("chromium", "riscv-gcc", "yosys-abc", "opensta")
FOR_BOARDS = ("openFPGALoader", "iceprog")
"""Of no use without a board, so left to its owner."""

OSU_PACKAGE = "qflow-tech-osu018"
OSU_CELLS = "usr/share/qflow/tech/osu018/osu018_stdcells.lib"


def succeeds(*command: str) -> bool:
    print(shlex.join(command), flush=True)
    return subprocess.run(command, check=False).returncode == 0


def from_conda() -> None:
    names = [n for n in CONDA_PINS if not tools.find(n, minimum=MINIMUM.get(n), source="native")]
    if not tools.find("yosys-abc") and "yosys" not in names:
        names.append("yosys")
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if not names or not conda:
        return
    # Not every platform has the pinned versions.
    for packages in ([f"{name}={CONDA_PINS[name]}" for name in names], names):
        action = "install" if (PREFIX / "conda-meta").is_dir() else "create"
        options = ["-q", "-y", "-p", str(PREFIX), "--override-channels", "-c", "conda-forge"]
        if succeeds(conda, action, *options, *packages):
            return


def from_system(unwanted: tuple[str, ...]) -> None:
    def missing(packages: dict[str, str]) -> list[str]:
        return [packages[name] for name in packages if not (name in unwanted or tools.find(name))]

    if sys.platform == "darwin":
        if shutil.which("brew") and (packages := missing(BREW)):
            succeeds("brew", "install", *packages)
    elif shutil.which("apt-get") and (packages := missing(APT)):
        apt = ["apt-get", "-q"] if os.geteuid() == 0 else ["sudo", "apt-get", "-q"]
        # sudo may ask for a password, so only where someone can answer.
        if os.geteuid() == 0 or (sys.stdin.isatty() and shutil.which("sudo")):
            succeeds(*apt, "update")
            succeeds(*apt, "install", "-y", "--no-install-recommends", *packages)


def standard_cells() -> None:
    """Unpacks Debian's OSU cells into ``.venv``. Installing them brings all of qflow."""
    present = any(Path(root, OSU_CELLS).is_file() for root in ("/", sys.prefix))
    if present or not shutil.which("apt-get"):
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        download = ("apt-get", "-q", "download", OSU_PACKAGE)
        if not succeeds(*download) and os.geteuid() == 0 and succeeds("apt-get", "-q", "update"):
            succeeds(*download)
        for package in Path().glob("*.deb"):
            succeeds("dpkg-deb", "--extract", str(package), ".")
            shutil.copytree("usr", Path(sys.prefix, "usr"), dirs_exist_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Gets the native tools that this machine lacks.")
    parser.add_argument("--tests", action="store_true", help="also get what only the tests need")
    parser.add_argument("--soc", action="store_true", help="also get the SoC's C compiler")
    arguments = parser.parse_args()
    for_tests = arguments.tests
    wanted = FOR_TESTS if for_tests else ("riscv-gcc",) * arguments.soc
    unwanted = tuple(name for name in (*FOR_BOARDS, *FOR_TESTS) if name not in wanted)
    from_conda()
    from_system(unwanted)
    if for_tests:
        standard_cells()
    findings = [finding for finding in doctor().tools if finding.name not in unwanted]
    for remedy in dict.fromkeys(finding.remedy for finding in findings if finding.remedy):
        print(f"Still missing: {remedy}.")


if __name__ == "__main__":
    main()
