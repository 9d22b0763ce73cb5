"""Runs each page's examples in order, on a tiny model and the files that they name."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from fiberloom.api.build import resolve_build
from fiberloom.api.tune import tune
from fiberloom.cli.main import _parser
from fiberloom.golden.energy import read_energy_table
from fiberloom.golden.methods.grades import Budget
from fiberloom.golden.methods.pricing import grade_layer
from fiberloom.host.files import bundled
from fiberloom.host.files.recipe import Entry, Recipe
from fiberloom.spec.keep import Dense
from fiberloom.sweep.grid import read_grid

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# These need a board or a hub's data set, or run for long or until they are stopped.
ONLY_PARSED = re.compile(r"--port|--program|--tasks|--serve|fiberloom sweep")
QUICK = ("api", "algebra", "formats")


def blocks(page):
    text = PAGES[page].read_text(encoding="utf-8")
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(script, model):
    script = re.sub(r"\$?MODEL\b(?!=)|(?<!=)HuggingFaceTB/\S+", str(model), script)
    return [shlex.split(line, comments=True) for line in script.splitlines()]


def test_every_command_is_understood():
    scripts = [body for page in PAGES for kind, body in blocks(page) if kind == "sh"]
    lines = [words for script in scripts for words in commands(script, "model")]
    ours = [words[1:-2] if ">" in words else words[1:] for words in lines if "fiberloom" in words]
    assert len(ours) > 50
    for words in ours:
        _parser(words[0]).parse_args(words)


@pytest.fixture(scope="module")
def inputs(folder, text, tmp_path_factory):
    place, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    shutil.copytree(ROOT / "examples", place / "examples")
    for name in ("sample", "test", "valid"):
        shutil.copy(text, place / f"{name}.txt")
    shapes = {"x": (3, 40), "w": (20, 40), "vector": 5, "c": (2, 3), "d": (2, 4)}
    for name, shape in shapes.items():
        np.save(place / name, rng.integers(-9, 10, shape))
    scipy.io.mmwrite(place / "matrix.mtx", scipy.sparse.eye_array(5, dtype=int))
    (place / "tensor.tns").write_text("1 1 1 2\n2 3 4 -3\n")
    tune(folder, text=text, out=place / "recipe.json", steps=1, windows=1)
    (x, w), notes = bundled.load(), bundled.METADATA
    matrices = {notes["layer"]: Entry(w.shape, grade_layer(x, w, Budget(3, "ladder"), Dense(), 16))}
    recipe = Recipe(
        model=notes["model"], fingerprint=notes["fingerprint"], build={}, matrices=matrices
    )
    (place / "bundled.json").write_text(recipe.to_json())
    return place


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=() if page in QUICK else pytest.mark.signoff)
        for page in PAGES
        if any("fiberloom" in body for _, body in blocks(page))
    ],
)
def test_the_examples_run(
    page, inputs, folder, tiny, ids, cli, tmp_path, monkeypatch, need_sim, request
):
    need_sim("compiled")
    if page == "chat":  # which needs a model with a chat template
        folder = request.getfixturevalue("chat_model")()
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "page"))
    for kind, body in blocks(page):
        if kind == "toml":
            Path("file.toml").write_text(re.sub(r"HuggingFaceTB/[\w-]+", str(folder), body))
            readers = {"estimates": read_grid if "[workload]" in body else read_energy_table}
            assert readers.get(page, lambda file: resolve_build(config_file=file))("file.toml")
        elif kind == "python" and "fiberloom" in body:
            names = {"model": tiny(), "ids": ids, "x": np.load("x.npy"), "w": np.load("w.npy")}
            exec(body.replace('"/dev/ttyUSB0"', "None"), names)
        elif kind == "sh":
            script = body.replace("simulate --recipe recipe.json", "simulate --recipe bundled.json")
            if "--liberty" in script:
                library = shlex.quote(str(request.getfixturevalue("osu")))
                script = re.sub(r"(?<=--liberty )\S+", library, script)
            for words in commands(script, folder):
                run(words, cli)


def run(words, cli):
    if words[:2] == ["python", "-m"]:
        subprocess.run([sys.executable, *words[1:]], check=True)
    elif words[:2] == ["make", "-f"]:
        subprocess.run(words, check=True)
    elif words[0] == "fiberloom" and not ONLY_PARSED.search(" ".join(words)):
        words = words[:-2] if ">" in words else words
        outcome = cli(*words[1:], *["--no-route"] * (words[1] == "synth"))
        assert outcome.code == 0, f"{shlex.join(words)}: {outcome.err}"
