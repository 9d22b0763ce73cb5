import argparse
from pathlib import Path

import pytest

from fiberloom.base.errors import InputError
from fiberloom.cli.options import add_build_flags, build_from
from fiberloom.spec.config import Config
from fiberloom.spec.presets import PRESETS
from fiberloom.sweep.agenda import LayerAgenda
from fiberloom.sweep.grid import read_grid
from fiberloom.sweep.points import make_point

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "grids").glob("*.toml"))


def test_lists_are_crossed_and_points_share_their_baseline(grid):
    plan = LayerAgenda(
        read_grid(grid('pattern = ["2:4", "8:16"]\npes = [4, 8]\nmetadata = "index"'))
    )
    assert list(plan.names.values()) == [
        "dense, 4 PEs",
        "2:4, 4 PEs, index",
        "8:16, 4 PEs, index",
        "dense, 8 PEs",
        "2:4, 8 PEs, index",
        "8:16, 8 PEs, index",
    ]
    assert plan.points[1].config == Config(n=2, m=4, pes=4, metadata="index")
    assert plan.points[1].baseline.config == Config(pes=4, dense_only=True)


def test_each_part_overrides_the_shared_settings(grid):
    text = 'pes = 2\n[[grid]]\ntarget = "ice40-up5k"\npreset = "tiny"\n[[grid]]\npes = [16, 32]'
    points = [(p.target, p.config.pes, p.config.bus_bits) for p in read_grid(grid(text)).points]
    assert points == [("ice40-up5k", 2, 32), ("ecp5-85f", 16, 128), ("ecp5-85f", 32, 128)]


def test_a_name_sums_up_a_preset(grid):
    names = LayerAgenda(read_grid(grid('preset = ["default", "tiny"]'))).names.values()
    assert [name.split(", ")[-1] for name in names] == ["128-bit bus", "bitmask", "tiny", "tiny"]


def test_units_are_alternatives_and_only_theirs_prune_the_weights(grid):
    text = (
        'with = ["none", "sparse-weights", ["algebra", "corrections"]]\nweight_sparsity = "75 %"\n'
        'bus_bits = [64, 128]\nmax_burst = [16, 256]\nkeep = ["4:16", "50%"]'
    )
    plan = LayerAgenda(read_grid(grid(text)))
    assert {(p.config.units, p.weight_sparsity) for p in plan.points} == {
        ((), None),
        (("sparse-weights",), "75%"),
        (("corrections", "algebra"), None),
    }
    assert len(set(plan.names.values())) == len(plan.points) == 24 + 4


def test_an_impossible_combination_is_left_out(grid):
    asked = read_grid(grid('pattern = ["2:4", "8:16"]\nkeep = ["2:4", "8:16"]'))
    assert len(asked.points) == 3
    [reason] = asked.skipped
    assert reason.startswith("pattern = 2:4, keep = 8:16: --keep 8:16: m cannot be larger")


def test_a_grid_reads_as_people_save_it(grid, tmp_path):
    clean = read_grid(grid('bus_bits = [64]\nmeasure = "fmax"\n[workload]\nlatency = 9'))
    text = 'Bus-Bits = ["64", 64]\r\nMEASURE = [" Fmax "]\r\n[Workload]\r\nLatency = "9"\r\n'
    (tmp_path / "grid.toml").write_text(text, encoding="utf-8-sig")
    assert read_grid(tmp_path / "grid.toml") == clean
    assert clean.measure == ("area", "fmax")


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ('patterns = ["2:4", "4:8"]', 'pattern = ["2:4", "4:8"]'),
        ("pe_counts = [4, 8]", "pes = [4, 8]"),
        ('code = "index"', 'metadata = "index"'),
        ('[[grids]]\nCodes = ["index", "none"]', 'metadata = ["index", "none"]'),
        *(
            (f'{key} = ["ecp5-25f"]', 'target = "ecp5-25f"')
            for key in ("device", "devices", "targets")
        ),
        ('board = "iCEBreaker"\npes = 2', 'preset = "tiny"\ntarget = "ice40-up5k"\npes = 2'),
        ('boards = ["ulx3s", "ecpix5"]', 'preset = "medium"\ntarget = "ecp5-85f"'),
        ("with = []", "pes = 16"),
        ('units = [[], "algebra"]', 'with = ["none", "algebra"]'),
        ("seeds = [3, 1, 2]", "seeds = 3"),
        ("route = false", 'measure = ["cycles", "area"]'),
        ('route = "True"', "pes = 16"),
        ("widths = [16]", "act_bits = 16\nweight_bits = 16"),
        ('widths = ["A16W8", "w8 a8"]', "act_bits = [16, 8]"),
        ("widths = [64, 256]", "bus_bits = [64, 256]"),
        ("bus_widths = 64", "bus_bits = 64"),
        ('[workloads]\nstorages = "bitmask"', '[workload]\nstorage = "bitmask"'),
    ],
)
def test_a_setting_goes_by_the_names_that_people_type(grid, typed, plain):
    assert read_grid(grid(typed)) == read_grid(grid(plain))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pes = [4, 999]", "--pes 999: must be from 1 to 256"),
        ("pes = [0, 4]\nbus_bits = [48, 64]", "--pes 0"),
        ('patern = ["2:4"]', "did you mean 'pattern'"),
        ('mesure = "area"', "did you mean 'measure'"),
        ('targt = "ecp5-25f"', "did you mean 'target'"),
        ('measure = ["speed"]', "choose from cycles, area, fmax"),
        ('target = ["ecp5-25f", "virtex"]', "--target virtex"),
        ("zzz = 1", "own keys are version, title, measure, route, seeds, workload, limits"),
        ("[[grid]]\nzzz = 1", "its axes are target, board, preset, pattern"),
        ('code = "index"\nmetadata = "none"', "given twice, as 'code' and as 'metadata'"),
        ('board = "ulx3s"\ndevice = "ecp5-25f"', "board or target, not both"),
        ("widths = 12", "give 8 or 16 for both operands"),
        ("widths = 16\nact_bits = 8", "both set act_bits"),
        ('route = false\nmeasure = "fmax"', "route contradicts measure"),
        ("seeds = [1, -2]", "the seed -2"),
        ('[workload]\nlayer = "~nouser/x.npz"', "~nouser/x.npz: No such file"),
        ("pes = []", "pes is an empty list"),
        ("pes = [4", "not valid TOML"),
        ("version = 2", "version 2, and this release reads 1"),
        ("tokens = 1", "tokens belongs under [workload]"),
        ("[workload]\npes = 4", "Other settings go above the first table"),
        ("[workload]\ntokens = [1, 65]", "has 64"),
        ('[workload]\nlayer = "none.safetensors"', "none.safetensors"),
        ("[[grid]]\nseeds = 2", "seeds belongs at the top"),
        ("seeds = 0", "from 1 to 32"),
        ('weight_sparsity = "75%"', 'needs with = "sparse-weights"'),
        ('measure = "cycles"\n[limits]\nluts = 1', 'needs "area" in measure'),
        ("[limits]\nperplexity = 30", "needs quality"),
        ("[limits]\nluts = nan", "must be a number"),
        (f"pes = {list(range(1, 200))}\nmax_reads = {list(range(1, 200))}", "the limit is 1,000"),
    ],
)
def test_a_mistake_is_named(grid, text, message):
    with pytest.raises(InputError) as raised:
        LayerAgenda(read_grid(grid(text)))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "settings",
    [{"with": "algebra,corrections"}, {"dense_only": True}, *({"preset": p} for p in PRESETS)],
)
def test_a_points_flags_make_its_build(settings):
    point = make_point(settings, cycles=True, area=True)
    add_build_flags(parser := argparse.ArgumentParser())
    assert build_from(parser.parse_args(point.flags.split())).config == point.config


def test_the_examples_are_grids():
    assert len(EXAMPLES) >= 3
    for path in EXAMPLES:
        if path.stem == "model":
            continue  # It names a model on the hub, so the tests of models read it.
        asked = read_grid(path)
        assert len(LayerAgenda(asked).points) > len(asked.points) > 1 and not asked.skipped
