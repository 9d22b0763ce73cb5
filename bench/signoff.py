"""Runs sign-off, and writes its figures: ``make signoff``.

    python bench/signoff.py [PART ...]

Rewrites the rows of ``docs/verification.md`` that the named parts measure, or all of them. Exits
with 1 if a check fails or a figure falls short. Each result, but for ``tests``, is cached by the
sources that made it.
"""

import argparse
import logging
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from _pages import DOCS, rewrite_row, write_data

from fiberloom.base.errors import FiberloomError
from fiberloom.base.files import make_folder, write_text
from fiberloom.base.scratch import scratch_folder
from fiberloom.spec.vector import Function
from fiberloom.verif.formal import PROOFS, prove
from fiberloom.verif.signoff import campaign, code_coverage, mutation, scale
from fiberloom.verif.signoff.episode import Tally
from fiberloom.verif.signoff.functional import BINS
from fiberloom.verif.signoff.functions import FUNCTIONS, check_function
from fiberloom.verif.signoff.results import kept

WORKERS = int(os.environ.get("WORKERS", 2))
UNREACHED = DOCS.parent / "build" / "unreached"
PROPORTION = 1.5
"""How much faster than the work a cost may grow."""

Figures = Iterator[tuple[str, int | str]]

log = logging.getLogger("signoff")
missed: list[str] = []


def in_parallel(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    results = []
    with ProcessPoolExecutor(WORKERS) as pool:
        for item, result in zip(items, pool.map(work, items), strict=True):
            results.append(result)
            log.info("%d of %d: %s", len(results), len(items), getattr(item, "name", item))
    return results


def judged(measure: str, found: str, met: bool) -> tuple[str, str]:
    missed.extend([measure] * (not met))
    return measure, found if met else f"{found}, **too few**"


def share(measure: str, part: int, whole: int, percent: int) -> tuple[str, str]:
    found = f"{1000 * part // whole / 10:.1f} %: {part:,} of {whole:,}"
    return judged(measure, found, 100 * part >= percent * whole)


def tallied(batches: list[campaign.Batch]) -> dict[campaign.Batch, Tally]:
    return dict(zip(batches, in_parallel(campaign.Batch.run, batches), strict=True))


def total(tallies: dict[campaign.Batch, Tally], *sims: str) -> Counter[str]:
    return sum((t.counts for batch, t in tallies.items() if batch.sim in sims), Counter())


def quick() -> Figures:
    """A share of ``jobs``, whose rows count it too."""
    counts = total(tallied(campaign.quick_batches()), "compiled", "ddr3")
    log.info("%d chains and %d faults passed", counts["jobs"], counts["faults"])
    yield from ()


def jobs() -> Figures:
    tallies = tallied(campaign.batches())
    counts = total(tallies, *{batch.sim for batch in tallies})
    builds = len({batch.episodes[0].config for batch in tallies})
    cocotb = total(tallies, "verilator", "icarus")["jobs"]
    found = f"{counts['jobs']:,} on {builds} builds; {cocotb:,} under cocotb"
    yield judged("Random chains", found, counts["jobs"] >= 20_000)
    yield judged("Injected faults", f"{counts['faults']:,}", counts["faults"] >= 4000)
    hits = {name for tally in tallies.values() for name in tally.hits}
    for name in set(BINS) - hits:
        log.warning("no job reached the bin %s", name)
    yield share("Functional bins", len(hits.intersection(BINS)), len(BINS), 100)
    endings = ((key.split(": "), count) for key, count in sorted(counts.items()))
    rows = [(*key[1:], count) for key, count in endings if key[0] == "fault"]
    write_data("faults", [("fault", "ending", "count"), *rows])


def count_points(batch: campaign.Batch) -> Counter[str]:
    def count() -> Counter[str]:
        points = code_coverage.measure(batch.episodes)
        unreached = (f"{p.kind} {p.block} {p.what}\n" for p in points if not p.hit)
        write_text(make_folder(UNREACHED) / f"{batch.build}.txt", "".join(sorted(unreached)))
        log.info("the points that were not reached are in %s", UNREACHED)
        return Counter(key for p in points for key in (p.kind, *[f"{p.kind} hit"] * p.hit))

    return Counter(kept(f"code coverage of {batch.build}", count))


def coverage() -> Figures:
    counts = sum(in_parallel(count_points, campaign.THOROUGH), Counter())
    yield share("Lines and branches", counts["line hit"], counts["line"], 99)
    yield share("Toggles, each way", counts["toggle hit"], counts["toggle"], 95)


def mutants() -> Figures:
    rows = []
    for build in (batch.build for batch in campaign.THOROUGH):
        if (fate := mutation.fate(build, 0))[0] != "survived":
            raise SystemExit(f"the netlist of {build} fails with no mutant: {fate[1]}")
        drawn = mutation.mutants(build).all
        fates = in_parallel(partial(mutation.fate, build), [mutant.number for mutant in drawn])
        rows += [(build, m.number, m, fate) for m, (fate, _) in zip(drawn, fates, strict=True)]
    write_data("mutants", [("build", "mutant", "change", "fate"), *rows])
    counts = Counter(row[-1] for row in rows)
    killed = counts["check"] + counts["timing"]
    measure, found = share("Mutants killed", killed, killed + counts["survived"], 96)
    others = f"{counts['timing']} by a counter alone; {counts['equivalent']} more are equivalent"
    yield measure, f"{found}, {others}"


def sweep(function: Function) -> int:
    return kept(f"every argument of {function.name}", partial(check_function, function))


def functions() -> Figures:
    yield "Arguments of each non-linear function", min(in_parallel(sweep, FUNCTIONS))


def proofs() -> Figures:
    rows = []
    for proof, outcome in zip(PROOFS, in_parallel(prove, PROOFS), strict=True):
        if not outcome.passed:
            raise SystemExit(f"proof {proof.name}: {outcome.message}")
        reach = f"{proof.depth} cycles" if proof.depth else "all time"
        rows.append((proof.name, proof.claim, proof.parameters, reach, outcome.covers_reached))
    write_data("proofs", [("proof", "claim", "parameters", "holds_for", "covers"), *rows])
    yield "Proofs", f"{len(PROOFS)}, {sum(not proof.depth for proof in PROOFS)} for all time"


def size() -> Figures:
    for pair in scale.PAIRS:
        small, large = (scale.cost_of(shape) for shape in pair)
        growth = max(large.seconds / small.seconds, large.peak_bytes / small.peak_bytes)
        measure = "{:,} tokens through {:,} → {:,}".format(*pair[1])
        if growth > 10 * PROPORTION:
            raise SystemExit(f"{measure} costs {growth:.0f} times what a tenth of it does")
        cost = f"{large.seconds:.0f} s, {large.peak_bytes // 10**6} MB"
        yield measure, f"{large.cycles:,} cycles, {cost}"


def tests() -> Figures:
    selections = {
        "Properties, fuzzing and host faults": ["tests/properties", "tests/robustness", "-m", ""],
        "Proofs and benches, with faults that they must find": ["tests/verif", "-m", "signoff"],
        "Equivalence of the Verilog, standard cells and bitstreams": [
            *("tests", "-m", "signoff"),
            *(f"--ignore=tests/{name}" for name in ("verif", "llm", "robustness")),
        ],
        "The manual's slower examples": ["tests/llm", "-m", "signoff"],
    }
    environment = {**os.environ, "FIBERLOOM_SIGNOFF": "1", "CI": "true"}
    passed, failed = 0, []
    for name, arguments in selections.items():
        with scratch_folder() as folder:
            report = Path(folder, "report.xml")
            command = [sys.executable, "-m", "pytest", f"-n{WORKERS}", f"--junitxml={report}"]
            if subprocess.run([*command, *arguments], cwd=DOCS.parent, env=environment).returncode:
                failed.append(name)
            suite = ElementTree.parse(report).getroot()[0].attrib
        passed += int(suite["tests"]) - int(suite["skipped"])
    if failed:
        raise SystemExit(f"failed: {'; '.join(failed)}")
    yield "Longer tests passed", passed


def main() -> None:
    parts = quick, functions, proofs, jobs, coverage, mutants, size, tests
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description="Runs sign-off, and writes its figures.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(by_name))
    names = parser.parse_args().parts or list(by_name)
    if unknown := set(names) - set(by_name):
        parser.error(f"no part {min(unknown)}: choose from {', '.join(by_name)}")
    for name in names:
        for row in by_name[name]():
            rewrite_row(DOCS / "verification.md", "signoff", [("Measure", "Measured"), row])
    if missed:
        raise SystemExit(f"too few: {'; '.join(missed)}")


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    log.setLevel(logging.INFO)
    try:
        main()
    except FiberloomError as error:
        raise SystemExit(str(error)) from None
