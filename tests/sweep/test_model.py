"""A tiny model as the workload. Its recipes are tuned, scored and costed; the tools are mocked."""

import csv
import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pytest

from fiberloom.api.estimate import estimate
from fiberloom.api.evaluate import evaluate
from fiberloom.api.sweep import sweep
from fiberloom.base.errors import InputError
from fiberloom.cli import soc
from fiberloom.sweep.grid import read_grid
from fiberloom.sweep.model.tasks import Scoring

WORK = '[workload]\nmodel = "model"\ntext = "text.txt"\nwindows = 2\nwindow_tokens = 32\n'
ESTIMATED = '[workload]\nmodel = "model/config.json"\n'


def kinds(mock):
    return Counter(type(task).__name__ for task in mock.tasks)


def scores(mock, **perplexities):
    figures = {"status": "ok", "dense_perplexity": 20.0, "kl": 0.1, "tokens": 64, "bits": 8}
    mock.trouble = lambda task: (
        isinstance(task, Scoring) and figures | {"perplexity": perplexities[task.keep]}
    )


def test_each_recipe_is_scored_once_and_costed_on_each_build(mock, mock_sweep, model_files):
    grid = f'pes = [8, 16]\n{WORK}recipes = ["Dense", "4 bits"]\ncalibration = "text.txt"\n'
    result = mock_sweep(grid + "context = 20")
    assert kinds(mock) == {"Tuning": 1, "Scoring": 2, "Costing": 4, "Synthesis": 4}
    row = {row.name: row for row in result.rows}["4 bits on 16 PEs"]
    assert {"graded-weights", "transformer"} < set(row.build.config.units)
    assert row.luts and not result.rows[0].build.config.has_graded_weights

    options = {"recipe": result.recipes["4 bits"], "build": row.build, "offload": "all"}
    cycles = estimate(model_files / "model", context=20, **options).sparse.cycles
    assert (row.cycles, row.cycles_from, row.clock_mhz) == (cycles, "estimate", 100)
    assert row.tokens_per_second == 1e8 / cycles and sum(row.steps.values()) == cycles
    text = {"text": model_files / "text.txt", "windows": 2, "window_tokens": 32}
    scored = evaluate(model_files / "model", **text, **options)
    assert (row.perplexity, row.kl) == (scored.perplexity, scored.kl)
    assert result.scored.dense_perplexity == scored.dense_perplexity
    [*_, line] = csv.DictReader(result.files[1].read_text().splitlines())
    assert (line["recipe"], line["memory"], line["cycles"]) == ("4 bits", "reference", str(cycles))

    mock.tasks.clear()
    shutil.copy(result.recipes["4 bits"], model_files / "mine.json")
    assert mock_sweep(f'pes = 16\n{WORK}recipe = "mine.json"\ncontext = 20').rows[0].kl == row.kl
    assert not mock.tasks
    with open(model_files / "text.txt", "a") as file:
        file.write(" more")
    mock_sweep(grid.replace(', "4 bits"', "").replace("calibration", "#") + "context = 20")
    assert kinds(mock) == {"Scoring": 1}


def test_the_fastest_within_the_limits_is_recommended(mock, mock_sweep, model_files):
    scores(mock, **{"dense": 20.2, "8:16": 24.0, "2:16": 26.0})
    grid = f'pes = [2, 4]\n{WORK}recipes = ["dense", "8:16", "2:16"]\ncontext = 1\n'
    result = mock_sweep(grid)
    [view] = result.views
    assert view.pick == "8:16 on 4 PEs" and "perplexity 24.0 (dense 20.0)" in view.reason
    assert set(view.excluded) == {"2:16 on 2 PEs", "2:16 on 4 PEs"}
    assert "an estimate from the cycle model" in view.scope
    assert all(row.pareto for row in result.rows)
    assert mock_sweep(f"{grid}[limits]\nperplexity = 21").views[0].pick == "dense on 4 PEs"
    assert mock_sweep(f"{grid}[limits]\nperplexity = 30\nluts = 5400").views[0].pick == (
        "2:16 on 2 PEs"
    )
    [view] = mock_sweep(f"{grid}[limits]\nperplexity = 20").views
    assert (view.pick, view.commands) == (None, [])


def test_a_memory_has_its_own_view_and_clock(mock, mock_sweep, model_files):
    result = mock_sweep(
        f'bus_bits = [64, 128]\nmemory = ["DDR3", "55MB/s"]\nseeds = 2\n{ESTIMATED}'
    )
    ddr3, slow = (result.rows_of(view) for view in result.views)
    assert [(row.build.config.bus_bits, row.clock_mhz) for row in ddr3] == [(128, 100)]
    assert "needs --bus-bits 128, not 64" in result.skipped[0]
    assert [row.clock_mhz for row in slow] == [105, 105] and slow[0].perplexity is None
    options = {"keep": "dense", "build": slow[1].build, "context": slow[1].context, "mhz": 105}
    expected = estimate(model_files / "model", offload="all", bandwidth="55MB/s", **options)
    assert slow[1].tokens_per_second == pytest.approx(expected.sparse.tokens_per_second)
    assert [bool(view.soc_command) for view in result.views] == [True, False]


def test_the_commands_make_the_pick(mock_sweep, model_files, cli, monkeypatch):
    monkeypatch.chdir(model_files)
    shutil.move("model", "my model's")
    work = WORK.replace('"model"', '"my model\'s"')
    result = mock_sweep(f'pes = 2\nact_bits = 8\nmemory = "ddr3"\nmeasure = "cycles"\n{work}')
    [view], [row], asked = result.views, result.rows, []
    for command in view.commands:
        outcome = cli(*shlex.split(command)[1:], "--json")
        assert json.loads(outcome.out)["build"]["hash"] == f"{row.build.config.hash:08x}"

    def refuse(model, **options):
        asked.append((model, options["build"].config, options["keep"]))
        raise InputError("enough")

    monkeypatch.setattr(soc, "soc", refuse)
    cli(*shlex.split(view.soc_command)[1:])
    assert asked == [(str(model_files / "my model's"), row.build.config, "dense")]


def test_a_text_that_serves_no_recipe_ends_the_sweep_at_once(mock, mock_sweep, model_files):
    with pytest.raises(InputError, match=r"no recipe could be scored: .* is too short"):
        mock_sweep(WORK.replace("windows = 2", "windows = 9999"))
    assert kinds(mock) == {"Scoring": 1}


def test_the_example_is_a_grid(grid, model_files):
    text = (Path(__file__).parents[2] / "examples/grids/model.toml").read_text()
    asked = read_grid(
        grid(text.replace("HuggingFaceTB/SmolLM2-135M", "model").replace("128", "99"))
    )
    assert (len(asked.points), len(asked.model.scenes), asked.skipped) == (12, 2, ())
    assert len({point.config for point in asked.points}) == 3


def test_cached_only_measures_nothing(mock, mock_sweep, model_files):
    result = mock_sweep(f'{WORK}recipes = "3 bits"\ncalibration = "text.txt"', cached_only=True)
    assert [row.status for row in result.rows] == ["not measured"] and not mock.tasks


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('model = "model"', "model belongs under [workload]"),
        ('[workload]\nrecipes = "dense"', "recipe needs a model"),
        ('[workload]\nmodel = ["a", "b"]', "one folder or one name"),
        ('[workload]\nmodel = "./absent"', "no such file or folder"),
        (f"{WORK}recipes = [3]", 'such as "3 bits"'),
        (f'{WORK}recipes = "absent.json"', "there is no file"),
        (f'{WORK}recipes = "text.txt"', "recipes 'text.txt': "),
        (f'{WORK}recipes = "9 bits"', "must be from 0.5 to 8"),
        (f'{WORK}recipes = "3 bits"', "give calibration"),
        (f'{WORK}calibration = "text.txt"', "calibration is only for"),
        (f'pattern = "2:4"\n{WORK}recipes = "8:16"', "8:16"),
        (f"pes = 24\n{WORK}", "a power of two"),
        (f"bits = 3\n{WORK}", "a model takes recipes"),
        (f"{WORK}tokens = 1", "tokens is for a layer"),
        (f'measure = "area"\n{WORK}', 'needs "cycles"'),
        (f"{WORK}context = 9999", "pass the model's context"),
        (f'{WORK}memory = "sdram"', "reference, ddr3 or a bandwidth"),
        (f'memory = "ddr3"\n{WORK}memory = "ddr3"', "given twice"),
        (f'{WORK}memory = "ddr3"\nlatency = 5', "times itself"),
        (f'bus_bits = 64\n{WORK}memory = "ddr3"', "needs --bus-bits 128"),
        (f'{WORK}memory = "1GB/s"\nbackend = "rtl"', "only the memories"),
        (f"{WORK}mhz = 0", "mhz 0"),
        (f"{WORK}[limits]\nlayer_error = 1", "limit its perplexity"),
        (f"{ESTIMATED}[limits]\nperplexity = 9", "needs a text"),
        (f'{ESTIMATED}recipes = ["dense", "2:4"]', "compared by their perplexity"),
    ],
)
def test_a_bad_grid_names_its_cause(grid, model_files, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read_grid(grid(text))


@pytest.mark.signoff
def test_the_rtl_counts_the_cycles_if_asked(need_sim, grid, model_files):
    need_sim("compiled", memory="ddr3")
    text = f'preset = "chat"\nmeasure = "cycles"\nmemory = "ddr3"\n{WORK}backend = "rtl"'
    [row] = sweep(grid(text), model_files / "out", jobs=1).rows
    assert row.cycles_from == "rtl" and row.counters["stall_weights"] > 0
    assert row.estimated_cycles == pytest.approx(row.cycles, rel=0.05)
