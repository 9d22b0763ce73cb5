import json
import random
import shutil
from dataclasses import dataclass, field

import pytest

from fiberloom.api.build import resolve_build
from fiberloom.api.evaluate import Evaluation
from fiberloom.api.results import plain
from fiberloom.api.sweep import sweep
from fiberloom.base.errors import InputError
from fiberloom.sweep import measure, runners
from fiberloom.sweep.model.tasks import TASKS


@pytest.fixture
def grid(tmp_path):
    """``grid(text)`` gives the path of a grid file."""

    def write(text):
        (tmp_path / "grid.toml").write_text(text, encoding="utf-8")
        return tmp_path / "grid.toml"

    return write


@dataclass
class Mock:
    """Stands in for the tools with round figures, so that a report can be checked by hand."""

    tasks: list = field(default_factory=list)
    trouble: object = lambda task: None
    """Gives an outcome to use instead, or raises."""

    def execute(self, request, *_):
        task, _ = measure.decode(request, *TASKS)
        self.tasks.append(task)
        if isinstance(task, TASKS):
            return self.trouble(task) or self.on_model(task)
        made = self.chip if isinstance(task, measure.Synthesis) else self.job
        return self.trouble(task) or made(task)

    def on_model(self, task):
        """A tiny model is measured for real."""
        try:
            return task.run(None)
        except InputError as error:
            return {"status": "failed", "message": str(error)}

    def chip(self, task):
        config = task.config
        if config.pes > 28 and task.target == "ecp5-25f":
            return {"status": "does not fit", "message": "it needs 35 DSPs of 28"}
        logic = {"lanes": 100 * config.pes, "feeder": 800, "read_port": 900, "walker": 700}
        if not config.dense_only:
            logic |= {"selector": 25 * config.m, "decoder": 200, "encoder": 100}
        if config.has_corrections:
            logic["corrections"] = 2000
        key = "gates" if task.target == "generic" else "luts"
        return {
            "status": "ok",
            "area": {key: sum(logic.values()), "ffs": 2 * sum(logic.values())},
            "blocks": {name: {key: size, "ffs": 2 * size} for name, size in logic.items()},
            "fmax_mhz": task.seed
            and (120.0 if config.dense_only else 100.0) + (0, 10, -2)[task.seed - 1],
        }

    def job(self, task):
        n, m = (1, 1) if task.keep == "dense" else map(int, task.keep.split(":"))
        macs, read = task.tokens * 576 * 1536 * n // m, 576 * 1536 * min(m, n * task.tokens) // m
        cycles = max(macs // task.config.pes, read // 16)
        counters = {"cycles": cycles, "macs": macs, "bytes_read": read, "bytes_written": 6144}
        counters["lane_rows"] = macs // task.config.pes
        error = (1 - n / m) * (0.4 + 0.8 / m)
        return {"status": "ok", "counters": counters, "error": error, "bits": 8 * n / m}


@pytest.fixture
def mock(monkeypatch, empty_cache, need_sim):
    need_sim("compiled")
    monkeypatch.setattr(runners, "execute", (mock := Mock()).execute)
    return mock


@pytest.fixture
def mock_sweep(mock, grid, tmp_path):
    return lambda text, **options: sweep(grid(text), tmp_path / "out", jobs=1, **options)


@pytest.fixture
def model_files(chat_model, tmp_path):
    """A tiny model and a text, beside the grid."""
    shutil.copytree(chat_model(), tmp_path / "model")
    words = random.Random(0).choices("the loom weaves a thin fiber of 16 strands".split(), k=300)
    (tmp_path / "text.txt").write_text(" ".join(words))
    return tmp_path


@pytest.fixture
def evaluation(tmp_path):
    """Writes what ``evaluate --json`` prints."""

    def write(name, sparsity, perplexity, *, model="smol", density=0.5, bits=4, **settings):
        result = Evaluation(
            model=model,
            sparsity=sparsity,
            arithmetic="integer",
            perplexity=perplexity,
            perplexity_stderr=None,
            dense_perplexity=None,
            kl=None,
            tokens=2048,
            density=density,
            bits=bits,
            tasks={},
            build=resolve_build(**settings),
        )
        (tmp_path / name).write_text(json.dumps(plain(result)))

    return write
