"""``bits`` and ``grade_by`` as axes."""

import pytest

from fiberloom.api.build import resolve_build
from fiberloom.api.simulate import simulate
from fiberloom.base.errors import InputError
from fiberloom.host.files import bundled
from fiberloom.sweep import measure
from fiberloom.sweep.grid import read_grid

AXES = 'measure = "cycles"\nbits = ["none", 3, 4]\ngrade_by = ["ladder", "fixed"]\n'


def test_a_number_of_bits_adds_the_unit_and_keeps_every_activation(grid):
    read = read_grid(grid(AXES))
    assert [(p.keep, str(p.budget), p.config.has_graded_weights) for p in read.points] == [
        ("8:16", "None", False),
        ("dense", "graded by ladder at 3 bits", True),
        ("dense", "graded by ladder at 4 bits", True),
        ("dense", "graded by fixed at 4 bits", True),
    ]
    [skipped] = read.skipped
    assert "2, 4, 6 or 8" in skipped


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bits = 9", "from 0.5 to 8"),
        ('bits = "few"', "give a number"),
        ("bits = true", "give a number"),
        ('grade_by = "rank"', "needs --bits"),
        ("bits = 3\npes = 12", "a power of two"),
    ],
)
def test_a_bad_axis_is_refused(grid, text, message):
    with pytest.raises(InputError, match=message):
        read_grid(grid(text))


def test_a_graded_score_goes_to_its_own_point_and_is_never_the_dense_one(
    mock_sweep, evaluation, tmp_path
):
    evaluation("dense.json", "dense", 21.0)
    evaluation("three.json", "dense, graded by ladder at 3 bits", 20.0)
    evaluation("tuned.json", "recipe, graded", 22.0, bits=4.02)
    result = mock_sweep(f'{AXES}quality = ["dense.json", "three.json", "tuned.json"]')
    assert {(row.keep, row.bits, row.perplexity) for row in result.rows} == {
        ("dense", None, 21.0),
        ("8:16", None, None),
        ("dense", 3, 20.0),
        ("dense", 4, 22.0),
    }
    assert len({row.name for row in result.rows}) == len(result.rows) == 5
    assert "3 bits by ladder" in (tmp_path / "out" / "sweep.html").read_text(encoding="utf-8")


def test_a_graded_point_is_measured_as_simulate_measures_it(need_sim):
    need_sim("compiled")
    build = resolve_build(preset="graded")
    task = measure.Simulation(build.config, "dense", None, 1, "dense", 30, "", 3.0, "rank")
    outcome = measure.decode(measure.encode(task, {}))[0].run(bundled.PATH)
    run = simulate(build=build, bits=3, grade_by="rank", tokens=1)
    assert outcome["counters"] == run.counters and outcome["bits"] == run.bits <= 3
    assert outcome["error"] == pytest.approx(run.error, rel=1e-3)
