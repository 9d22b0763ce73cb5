import re
import tomllib
from fnmatch import filter as matching
from pathlib import Path

import pytest

from fiberloom.verif.formal import PROOFS
from fiberloom.verif.signoff.functional import BINS

TESTS = Path(__file__).parent
PLAN = tomllib.loads((TESTS / "plan.toml").read_text(encoding="utf-8"))


def all_tests():
    for path in TESTS.rglob("test_*.py"):
        file = path.relative_to(TESTS).with_name(path.stem.removeprefix("test_"))
        for name in re.findall(r"^def test_(\w+)", path.read_text(encoding="utf-8"), re.MULTILINE):
            yield f"{file}::{name}"


EVIDENCE = {
    "tests": set(all_tests()),
    "bins": {name.partition(": ")[0] for name in BINS},
    "proofs": {proof.name for proof in PROOFS},
}


def test_each_feature_has_a_claim_and_a_test():
    for name, feature in PLAN.items():
        assert feature["claim"] and feature["tests"], name
        assert feature.keys() <= {"claim", *EVIDENCE}, name


@pytest.mark.parametrize("kind", EVIDENCE)
def test_the_plan_names_all_the_evidence_and_nothing_else(kind):
    named = set()
    for name, feature in PLAN.items():
        for pattern in feature.get(kind, ()):
            whole_file = kind == "tests" and "::" not in pattern
            found = matching(EVIDENCE[kind], pattern + "::*" * whole_file)
            assert found, f"{name}: nothing matches {pattern}"
            named.update(found)
    assert not sorted(EVIDENCE[kind] - named), "these belong to no feature of tests/plan.toml"


def test_no_two_bins_share_a_name():
    assert len(set(BINS)) == len(BINS)
