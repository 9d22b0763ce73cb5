"""C programs under the sanitizers."""

import os
import subprocess
from pathlib import Path

import pytest

if os.environ.get("CI", "").lower() != "true":
    pytest.importorskip("transformers")

from fiberloom.verif.sim.firmware import WARNINGS

SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g", "-O0")


@pytest.fixture(scope="session")
def sanitized(need_tool, tmp_path_factory):
    """Builds a bench of this folder with some sources, and gives its command."""

    def build(bench, sources):
        folder = tmp_path_factory.mktemp("bench")
        for name, text in sources.items():
            (folder / name).write_bytes(text)
        files = [Path(__file__).with_name(bench), *folder.glob("*.c")]
        need_tool("cc").run(
            "-std=c99", *WARNINGS, *SANITIZERS, "-I.", *files, cwd=folder, timeout=300
        )
        # Finding leaks needs ptrace, and the firmware has no heap.
        return ["env", "ASAN_OPTIONS=detect_leaks=0", folder / "a.out"]

    return build


@pytest.fixture(scope="session")
def feed():
    """Runs a bench on blocks of bytes, each after its length, and gives its lines."""

    def run(command, blocks):
        data = b"".join(len(block).to_bytes(4, "little") + block for block in blocks)
        done = subprocess.run(command, input=data, capture_output=True, timeout=600)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().splitlines()

    return run
