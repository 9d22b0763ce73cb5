"""From outcomes to rows, advice and files. The tools are mocked."""

import csv
import json

import pytest

from fiberloom.base.errors import InputError
from fiberloom.golden.methods.plan import Plan
from fiberloom.host.files.recipe import Entry, Recipe
from fiberloom.spec.keep import TopN
from fiberloom.sweep.measure import Simulation, Synthesis

PATTERNS = 'pattern = ["2:4", "8:16"]\n'


def by_name(result):
    return {row.name: row for row in result.rows}


def test_a_row_has_the_median_the_range_and_its_baseline(mock_sweep):
    rows = by_name(mock_sweep("pes = 16", seeds=3))
    sparse = rows["8:16, 16 PEs"]
    dense = rows[sparse.baseline]
    assert (sparse.fmax_min_mhz, sparse.fmax_mhz, sparse.fmax_max_mhz) == (98, 100, 110)
    assert (sparse.gmacs_min, sparse.gmacs, sparse.gmacs_max) == pytest.approx((3.136, 3.2, 3.52))
    assert (sparse.luts, dense.luts, sparse.area_ratio) == (4700, 4000, 1.175)
    assert (sparse.cycle_speedup, sparse.speedup) == pytest.approx((2, 2 * 100 / 120))
    delays = [row.cycles / row.fmax_mhz for row in (dense, sparse)]
    gain = dense.energy_j * delays[0] / (sparse.energy_j * delays[1])
    assert sparse.energy_delay_gain == pytest.approx(gain)
    assert sum(sparse.energy_parts_j.values()) == pytest.approx(sparse.energy_j)
    luts = {group: counts["luts"] for group, counts in sparse.groups.items()}
    assert (luts["selector"], luts["codec"], sum(luts.values())) == (400, 300, 4700)


def test_nothing_is_measured_twice(mock, mock_sweep):
    text = (
        PATTERNS + 'target = ["ecp5-85f", "generic"]\n[workload]\nstorage = ["dense", "structured"]'
    )
    first = mock_sweep(text, seeds=2)
    assert len(set(mock.tasks)) == len(mock.tasks) == first.measured == 5 + 3 * 2 + 3
    again = mock_sweep(text, seeds=2)
    assert (again.measured, again.cached, again.rows) == (0, 14, first.rows)
    assert mock_sweep(text, seeds=3).measured == 3
    assert mock_sweep(PATTERNS + 'measure = "area"').measured == 0
    assert mock_sweep(PATTERNS + "[workload]\nlatency = 100").measured == 3


def test_a_damaged_cache_entry_is_measured_again(mock_sweep, empty_cache):
    first = mock_sweep('measure = "cycles"')
    next(empty_cache.rglob("outcome.json")).write_text('{"stat')
    again = mock_sweep('measure = "cycles"')
    assert (again.measured, again.rows) == (1, first.rows)


@pytest.mark.parametrize(
    ("measure", "kinds", "speed", "size"),
    [
        ('"cycles"', {Simulation}, "macs_per_cycle", "pes"),
        ('"area"', {Synthesis}, None, "luts"),
        ('["cycles", "area"]', {Simulation, Synthesis}, "macs_per_cycle", "luts"),
    ],
)
def test_a_grid_may_ask_for_less(mock, mock_sweep, measure, kinds, speed, size):
    result = mock_sweep(f"measure = {measure}")
    assert set(map(type, mock.tasks)) == kinds
    assert not any(getattr(task, "seed", None) for task in mock.tasks)
    [view] = result.views
    assert (view.speed, view.size, view.pick) == (speed, size, "8:16, 16 PEs")


def test_trouble_is_a_row_and_only_a_failure_is_tried_again(mock, mock_sweep):
    def crash(task):
        chosen = isinstance(task, Synthesis) and not task.config.dense_only
        if chosen and (task.config.pes, task.seed) in ((4, 1), (4, 2), (8, 2)):
            return {"status": "failed", "message": "=out of\nmemory"}

    text, mock.trouble = 'target = "ecp5-25f"\npes = [4, 8, 32]\nseeds = 2', crash
    result = mock_sweep(text)
    rows = by_name(result)
    assert [rows[f"8:16, {pes} PEs"].status for pes in (4, 8, 32)] == [
        "failed",
        "ok",
        "does not fit",
    ]
    assert rows["8:16, 8 PEs"].message.startswith("seed 2: ")
    assert rows["8:16, 32 PEs"].cycles and not rows["8:16, 32 PEs"].pareto
    assert result.views[0].pick == "8:16, 8 PEs"
    assert "1 of the 6 builds lack figures" in result.views[0].reason
    with open(result.files[1], newline="") as file:
        assert list(csv.DictReader(file))[1]["message"] == "'=out of memory"
    mock.trouble = lambda task: None
    assert mock_sweep(text).measured == 3


def test_cached_only_reports_what_there_is(mock, mock_sweep):
    mock_sweep('measure = ["cycles", "area"]')
    mock.tasks.clear()
    result = mock_sweep("pes = 16", cached_only=True)
    assert (mock.tasks, result.views[0].pick) == ([], None)
    assert [(r.status, r.luts) for r in result.rows] == [("not measured", n) for n in (4000, 4700)]


@pytest.mark.parametrize("options", [{}, {"cached_only": True}])
def test_a_sweep_with_no_result_keeps_the_earlier_report(mock, mock_sweep, caplog, options):
    good = {file: file.read_bytes() for file in mock_sweep("pes = 4").files}
    out = next(iter(good)).parent
    mock.trouble = lambda task: {"status": "failed", "message": "why"}
    failed = mock_sweep("pes = 8", **options)
    assert {file: file.read_bytes() for file in good} == good
    assert sorted(failed.files) == sorted((out / "sweep-failed").iterdir())
    assert "the earlier report" in caplog.text and "sweep-failed" in caplog.text
    (out / "sweep-failed" / "notes.txt").touch()
    assert mock_sweep("pes = 4").files == list(good)
    assert [file.name for file in (out / "sweep-failed").iterdir()] == ["notes.txt"]


def test_a_report_with_no_result_is_replaced(mock_sweep):
    first = mock_sweep("pes = 4", cached_only=True)
    assert mock_sweep("pes = 8", cached_only=True).files == first.files


def test_a_row_names_the_storage_that_ran(mock_sweep):
    text = 'metadata = ["bitmask", "none"]\n[workload]\nstorage = ["dense", "structured"]'
    result = mock_sweep(text)
    assert [(v.storage, [row.storage for row in result.rows_of(v)]) for v in result.views] == [
        ("dense", ["dense", "dense", "dense"]),
        ("structured", ["dense", "structured", "dense"]),
    ]


def test_listed_seeds_are_the_ones_routed(mock_sweep):
    result = mock_sweep("seeds = [3, 2]")
    assert (result.seeds, result.rows[1].fmax_by_seed) == (2, {2: 110, 3: 98})


def test_the_pick_is_the_fastest_then_the_best_then_the_smallest(mock_sweep):
    text = PATTERNS + "pes = [16, 64]\n[workload]\ntokens = [1, 64]\n"
    result = mock_sweep(text)
    # One token is bound by the bus, so more PEs only cost area.
    assert [view.pick for view in result.views] == ["8:16, 16 PEs", "8:16, 64 PEs"]
    assert [row.name for row in result.rows_of(result.views[0]) if row.pareto] == [
        "dense, 16 PEs",
        "2:4, 16 PEs",
    ]
    assert result.views[1].alternatives["Smallest"] == "dense, 16 PEs"


@pytest.mark.parametrize(
    ("limit", "pick"),
    [
        ("luts = 5000", "8:16, 16 PEs"),
        ("luts = 4400", "2:4, 16 PEs"),
        ("layer_error = 0.1", "dense, 64 PEs"),
        ("luts = 10", None),
    ],
)
def test_limits_bound_the_pick(mock_sweep, limit, pick):
    [view] = mock_sweep(f"{PATTERNS}pes = [16, 64]\n[limits]\n{limit}").views
    assert view.pick == pick
    assert "over the limit" in view.excluded["8:16, 64 PEs"]


KEEPS = 'keep = ["8:16", "2:16"]\n'


def test_with_no_limit_a_ruinous_build_is_passed_over_and_the_pick_has_its_cost(
    mock, cli, grid, tmp_path
):
    command = "sweep", grid(KEEPS), "-o", tmp_path / "out"
    report = cli(*command, "--json").json
    [view] = report["views"]
    assert [row["pareto"] for row in report["rows"]] == [True, True, False]
    assert view["pick"] == "8:16, 16 PEs"
    assert view["quality_cost"]["layer_error"] == pytest.approx(0.225)
    why = "layer_error 0.394 is over the default limit of 0.33"
    assert view["excluded"] == {"8:16, 16 PEs, keep 2:16": why}
    text = " ".join(cli(*command).out.split())
    assert "speed-up layer error" in text and "6.67 39.4 %" in text and why in text
    assert "Its cost in quality: an error of 22.5 % in this layer's result." in text
    assert "for one layer (64 tokens)" in text and "rule out 1 build that" in text


def test_a_limit_on_quality_replaces_the_default_ones_and_another_limit_does_not(mock_sweep):
    [view] = mock_sweep(KEEPS + "[limits]\nlayer_error = 1").views
    assert view.pick == "8:16, 16 PEs, keep 2:16" and "an error of 39.4 %" in view.reason
    assert mock_sweep(KEEPS + "[limits]\nluts = 9000").views[0].pick == "8:16, 16 PEs"


@pytest.mark.parametrize(
    ("scores", "pick", "cost"),
    [
        ({"dense": 21, "2:16": 30}, "8:16, 16 PEs, keep 2:16", "perplexity 30.0 (dense 21.0)"),
        ({"dense": 21, "8:16": 46, "2:16": 2e6}, "8:16, 16 PEs", "perplexity 46.0 (dense 21.0)"),
        ({"dense": 21, "8:16": 106}, "dense, 16 PEs", "perplexity 21.0 (dense 21.0)"),
        ({"2:16": 2e6}, "8:16, 16 PEs", "The whole model's loss is not known"),
        ({"8:16": 46}, "8:16, 16 PEs", "perplexity 46.0 (no dense score was given)"),
    ],
)
def test_a_score_beside_the_dense_one_outweighs_a_layer(mock_sweep, evaluation, scores, pick, cost):
    for keep, perplexity in scores.items():
        evaluation(f"{keep}.json", keep, perplexity)
    [view] = mock_sweep(f"{KEEPS}quality = {[f'{keep}.json' for keep in scores]}").views
    assert view.pick == pick and cost in view.reason


def test_a_pick_by_area_says_that_its_quality_is_not_known(mock_sweep):
    [view] = mock_sweep('measure = "area"').views
    assert "cost in quality was not measured" in view.reason and view.scope is None


def test_a_score_goes_to_the_builds_that_can_run_it(mock_sweep, evaluation):
    evaluation("dense.json", "dense", 21.0, density=1)
    evaluation("act.json", "8:16 act", 46.0)
    evaluation("wide.json", "8:16 act", 40.0, act_bits=16)
    evaluation("weights.json", "8:16 act, weights 2:4 by magnitude", 39.0)
    evaluation("tuned.json", "recipe", 30.0, units="corrections")
    files = [f"{name}.json" for name in ("dense", "act", "wide", "weights", "tuned")]
    text = f'{PATTERNS}with = ["none", "corrections"]\nquality = {files}\n'
    result = mock_sweep(text)
    assert {row.name: row.perplexity for row in result.rows} == {
        "dense, 16 PEs": 21,
        "2:4, 16 PEs": None,
        "2:4, 16 PEs, +corrections": None,
        "8:16, 16 PEs": 46,
        "8:16, 16 PEs, +corrections": 30,
    }
    assert result.views[0].pick == "8:16, 16 PEs, +corrections"
    assert mock_sweep(text + "[limits]\nperplexity = 25").views[0].pick == "dense, 16 PEs"


def test_the_pick_can_run_a_given_recipe(mock_sweep, tmp_path, caplog):
    matrices = {"up": Entry((8, 16), Plan(keep=TopN(12, 16)))}
    needs = {"pattern": "8:16", "act_bits": 16}
    recipe = Recipe(model="smol", fingerprint=None, build=needs, matrices=matrices)
    (tmp_path / "r.json").write_text(recipe.to_json())
    text = 'quality = "r.json"\nact_bits = [8, 16]\n'
    assert mock_sweep(text).views[0].pick is None
    assert "no point suits r.json: it needs a keep near 75%" in caplog.text
    result = mock_sweep(text + 'keep = ["8:16", "12:16"]')
    assert result.views[0].pick == "8:16, 16 PEs, A16, keep 12:16"


def test_quality_files_are_checked_before_anything_runs(mock, mock_sweep, evaluation, tmp_path):
    evaluation("a.json", "dense", 21.0)
    evaluation("b.json", "8:16 act", 9.0, model="llama")
    with pytest.raises(InputError, match=r"a\.json and b\.json differ in their model"):
        mock_sweep('quality = ["a.json", "b.json"]')
    for text in (
        "[]",
        "{",
        '{"cycles": 1}',
        (tmp_path / "a.json").read_text().replace("21.0", "NaN"),
    ):
        (tmp_path / "b.json").write_text(text)
        with pytest.raises(
            InputError, match="neither the output of `evaluate --json` nor a recipe"
        ):
            mock_sweep('quality = "b.json"')
    assert not mock.tasks and not (tmp_path / "out").exists()


def test_the_command_prints_and_writes_the_same_rows(mock, cli, grid, tmp_path):
    command = "sweep", grid(PATTERNS), "-o", tmp_path / "out"
    printed = cli(*command, "--json").json
    assert json.loads((tmp_path / "out" / "sweep.json").read_text()) == printed
    with open(tmp_path / "out" / "sweep.csv", newline="") as file:
        lines = [(line["name"], int(line["luts"]), line["hash"]) for line in csv.DictReader(file)]
    assert lines == [(row["name"], row["luts"], row["build"]["hash"]) for row in printed["rows"]]
    assert "fiberloom generate --pattern 8:16 --pes 16 -o rtl" in cli(*command).out


@pytest.mark.parametrize(("status", "code"), [("mismatch", 1), ("failed", 1), ("does not fit", 0)])
def test_the_exit_code_tells_a_wrong_result_from_a_misfit(mock, cli, grid, tmp_path, status, code):
    mock.trouble = lambda task: {"status": status, "message": "why"}
    outcome = cli("sweep", grid("pes = 4"), "-o", tmp_path, "--json")
    assert (outcome.code, {row["status"] for row in outcome.json["rows"]}) == (code, {status})


@pytest.mark.parametrize(
    "flags", [("--seeds", 0), ("--jobs", 0), ("--timeout", "nan"), ("--scheduler", "127.0.0.1:x")]
)
def test_a_bad_flag_is_named(mock, cli, grid, tmp_path, flags):
    outcome = cli("sweep", grid("pes = 4"), "-o", tmp_path, *flags)
    assert outcome.code == 2 and flags[0] in outcome.err


def test_a_layer_runs_on_each_memory_that_serves_its_bus(mock, mock_sweep, need_sim):
    need_sim("compiled", memory="ddr3")
    work = "[workload]\ntokens = 1\nlatency = 99"
    result = mock_sweep(f'bus_bits = [64, 128]\nmemory = ["reference", "ddr3"]\n{work}')
    reference, ddr3 = (result.rows_of(view) for view in result.views)
    assert (len(reference), len(ddr3), result.views[1].title) == (4, 2, "ecp5-85f, 1 token, ddr3")
    runs = {(t.memory, t.latency) for t in mock.tasks if isinstance(t, Simulation)}
    assert runs == {("reference", 99), ("ddr3", 30)}
    assert ddr3[0].fmax_mhz == 120 and ddr3[0].gmacs == ddr3[0].macs_per_cycle / 10
