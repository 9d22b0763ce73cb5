import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_holds_every_file_of_every_package(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = project["tool"]["setuptools"]["package-dir"].values()
    assert sorted(folders) == sorted(path.parent.name for path in ROOT.glob("*/__init__.py"))
    junk = shutil.ignore_patterns("__pycache__", ".*")
    for folder in folders:
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=junk)
    sources = {path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)
    [wheel] = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        packed = {Path(name) for name in archive.namelist() if name.startswith("fiberloom/")}
    assert packed == {"fiberloom" / source for source in sources}
