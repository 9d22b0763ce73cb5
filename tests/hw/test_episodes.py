"""A seeded part of sign-off, on builds that other tests compile anyway; and tests of its checks."""

import re
from functools import partial

import numpy as np
import pytest

from fiberloom.base.errors import CheckError, InputError
from fiberloom.hw.export.design import Design
from fiberloom.verif.signoff import campaign, layers, timing
from fiberloom.verif.signoff.episode import KINDS, Episode
from fiberloom.verif.signoff.functional import BINS
from fiberloom.verif.signoff.guard import guard
from fiberloom.verif.sim.accesses import ACCESS, Kind
from fiberloom.verif.sim.compiled import CompiledDevice
from fiberloom.verif.sim.verilate import bench_library

BUILDS = ["default", "dense-only", "algebra", "both-units", "narrow-bus", "wide-bus", "bare"]
BUILDS += ["small-graded"]


@pytest.fixture
def run(need_sim):
    need_sim("compiled")

    def run(episode):
        library = bench_library(Design(episode.config), quick=episode.config.pes != 16)
        return episode.run(partial(CompiledDevice, library, episode.config))

    return run


def unreached(run, kind, build, bins):
    """Runs episodes until they have reached all the bins, and gives up after 20."""
    for number in range(20):
        if not (bins := bins - set(run(Episode(kind, build, number)).hits)):
            break
    return bins


@pytest.mark.parametrize("build", BUILDS)
def test_random_jobs_are_exact_and_touch_only_their_own_bytes(run, build):
    tallies = [run(Episode("jobs", build, number)) for number in range(3)]
    assert sum(tally.counts["jobs"] for tally in tallies) == 3 * KINDS["jobs"]
    assert sum(tally.counts["tiled"] for tally in tallies) > KINDS["jobs"]


@pytest.mark.parametrize("kind", ["faults", "refusals"])
@pytest.mark.parametrize(
    "build", ["default", "algebra", "both-units", "narrow-bus", "small-graded", "small-transformer"]
)
def test_the_engine_recovers_from_every_kind_of_fault(run, build, kind):
    counts = run(Episode(kind, build, 0)).counts
    assert counts["faults"] + counts["spared"] == KINDS[kind] > 2 * counts["spared"]


def test_jobs_behind_prefixes_and_on_the_scratchpad_are_exact(run):
    wanted = {"prefix: read ahead", "on chip: x_address", "on chip: y_address"}
    assert not unreached(run, "jobs", "small-transformer", wanted)


def test_a_descriptor_is_read_ahead_between_the_algebra_units_bursts(run):
    """In this episode the two ask for the read port in the same cycle."""
    assert run(Episode("faults", "all-units", 0)).counts["faults"]


def test_nothing_is_lost_behind_a_memory_that_takes_no_writes(run):
    wanted, vector = {name for name in BINS if name.startswith("backed up")}, {"backed up: vector"}
    assert not unreached(run, "backlog", "algebra", wanted - vector)
    assert not unreached(run, "backlog", "small-transformer", vector)


@pytest.mark.parametrize("build", ["default", "wide-bus", "bare"])
def test_the_registers_follow_their_model(run, build):
    assert run(Episode("registers", build, 0)).hits["registers: partial strobes"]


def test_random_jobs_under_cocotb(need_sim):
    tally = Episode("jobs", "small-index", 0, need_sim("icarus")).run()
    assert tally.hits["burst: write × several beats"]


def test_a_failure_names_a_seed_that_replays_it(run, monkeypatch):
    def linear(*arguments, right=layers.linear, **options):
        y = right(*arguments, **options)
        return y + (len(y) > 2)

    monkeypatch.setattr(layers, "linear", linear)
    with pytest.raises(CheckError, match="the RTL gave") as first:
        run(Episode("jobs", "default", 1))
    with pytest.raises(CheckError, match=re.escape(str(first.value))):
        run(Episode.parse(re.match(r"seed (\S+),", str(first.value))[1]))


@pytest.mark.parametrize(
    "seed", ["jobs", "walk/default/0/compiled", "faults/default/0/icarus", "backlog/default/0/ddr3"]
)
def test_a_mistyped_seed_is_refused(seed):
    with pytest.raises(InputError, match="is not a seed"):
        Episode.parse(seed)


@pytest.mark.parametrize("base", [0, (1 << 64) - 64])
def test_the_guard_allows_exactly_its_ranges(base):
    allowed = [range(base + 8, base + 16), range(base + 16, base + 24), range(base + 32, base + 64)]
    for first in range(60):
        accesses = np.array([(Kind.READ, base + first, 5, 0, 0)], ACCESS)
        guard(accesses, Kind.WRITE, [])
        if 8 <= first < 20 or first >= 32:
            guard(accesses, Kind.READ, allowed)
        else:
            with pytest.raises(CheckError, match="stray access"):
                guard(accesses, Kind.READ, allowed)


def test_the_campaign_has_its_quick_part_and_a_pin_for_each_timed_episode():
    whole = {str(episode) for batch in campaign.batches() for episode in batch.episodes}
    assert all(Episode.parse(seed) for seed in whole)
    assert {str(e) for batch in campaign.quick_batches() for e in batch.episodes} <= whole
    assert all(timing.pinned(episode)[0] for episode in timing.PINNED)
