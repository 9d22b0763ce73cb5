"""Runs a harness through SymbiYosys, with ABC as its solver."""

import json
import re
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...base import tools
from ...base.cache import cache_root, cached
from ...base.errors import CheckError
from ...base.files import make_folder, write_text
from .bench import Bench, convert

TIMEOUT = 1800
"""Seconds of the clock for one task, which leaves room for a busy machine."""

_SEARCH_DEPTH = 100
"""Cycles in which to look for a cover, or for the trace behind a failed induction."""

# Yosys replays each trace, so no SMT solver is needed. ABC has its own time limit because
# SymbiYosys starts it outside our process group. RAMs are mapped early, so that the free words past
# the end of one get the names that a trace needs.
_TASK = """\
[options]
{mode}
expect pass,fail,unknown,timeout
timeout {timeout}
aigsmt none
vcd_sim on

[engines]
abc {engine} -T {timeout}

[script]
read_rtlil design.il
delete top.{dropped}_*/t:$check
{changes}
prep -top top -flatten
memory_map -formal

[files]
design.il
"""

# The table of binomials is a ROM.
_ANY_STATE = ["setattr -unset init top.part_*/w:*", "delete t:$meminit_v2 r:MEMID=*binomials* %d"]
_FORGET_RAMS = ["proc", "memory_nordff", "cutpoint t:$memrd*", "opt_clean"]


@dataclass(frozen=True)
class Proof:
    name: str
    claim: str
    parameters: str
    harness: Callable[[Bench], None]
    depth: int | None = None
    """Cycles that are explored, or None for all time."""
    quick: bool = False
    """Whether ``make test`` runs it."""


@dataclass(frozen=True)
class Verdict:
    passed: bool
    """Every claim holds, and every cover has a trace."""
    covers_reached: int
    covers: int
    message: str


class _Failed(CheckError):
    def __init__(self, cause: str, evidence: Path, covers_reached: int = 0) -> None:
        super().__init__(cause)
        self.evidence, self.covers_reached = evidence, covers_reached


def prove(proof: Proof) -> Verdict:
    """Runs the proof, unless the same circuit has passed before. A missing tool raises."""
    versions = [str(tools.require(name)) for name in ("sby", "yosys", "yosys-abc")]
    design, bench = convert(proof.harness)
    tasks, covers = _tasks(proof, bench), len(bench.covers)
    kept = cache_root() / "failed-proofs" / proof.name

    def build(folder: Path) -> None:
        write_text(folder / "design.il", design)
        for name, task in tasks.items():
            write_text(folder / f"{name}.sby", task)
        try:
            _check_claims(folder, prepared="search" in tasks)
            _check_covers(folder, bench.covers)
        except _Failed:
            shutil.rmtree(kept, ignore_errors=True)
            shutil.move(folder, make_folder(kept.parent) / kept.name)
            raise
        for task in ("claims", "covers"):
            shutil.rmtree(folder / task)

    try:
        folder = cached("proofs", [design, *tasks.values(), *versions], build)
    except _Failed as failure:
        message = f"{failure}: see {kept / failure.evidence}"
        return Verdict(False, failure.covers_reached, covers, message)
    reach = f"for {proof.depth} cycles" if proof.depth else "for all time"
    return Verdict(True, covers, covers, f"holds {reach}; the cover traces are in {folder}")


def _tasks(proof: Proof, bench: Bench) -> dict[str, str]:
    changes = [] if bench.powered_up else [*_ANY_STATE]
    changes += _FORGET_RAMS if bench.forgets_rams else []

    def task(engine: str, depth: int | None, dropped: str = "cover") -> str:
        mode = f"mode bmc\ndepth {depth}" if depth else "mode prove"
        fields = {"mode": mode, "engine": engine, "dropped": dropped, "timeout": TIMEOUT}
        return _TASK.format(**fields, changes="\n".join(changes))

    reach = proof.depth or _SEARCH_DEPTH
    tasks = {"covers": task("bmc3 -a -x", reach, dropped="claim")}
    if proof.depth:
        # Merging equal nodes over all the cycles is many times faster than a cycle at a time.
        first, base = f"frames -F {proof.depth} -i; orpos; &get; &fraig -x -C 20000; &put; dsat", 1
    elif bench.induction:
        first, base = f"orpos; dc2; ind -F {bench.induction} -C 10000000", bench.induction + 1
    else:
        return tasks | {"claims": task("pdr", None)}
    # `first` gives no trace. The run after it is an induction's base, which ABC would skip
    # unless it read the circuit anew.
    engine = f"{first}; read_aiger model/design_aiger.aig; fold; strash; bmc3"
    return tasks | {"claims": task(engine, base), "search": task("bmc3", reach)}


def _run(folder: Path, task: str) -> tuple[str, str]:
    """The status that SymbiYosys gives the task, and its log."""
    programs = {"yosys": tools.require("yosys"), "abc": tools.require("yosys-abc")}
    options = [f"--{flag}={shlex.join(tool.command)}" for flag, tool in programs.items()]
    options.append(f"--witness={shlex.join(tools.require('yosys-witness').command)}")
    log = tools.require("sby").run(*options, f"{task}.sby", cwd=folder, timeout=TIMEOUT + 30)
    return (folder / task / "status").read_text().split()[0], log


def _named(kind: str, text: str) -> list[str]:
    return sorted(set(re.findall(rf"check_flatten_{kind}_(\w+?)__\d", text)))


def _check_claims(folder: Path, *, prepared: bool) -> None:
    task, doubt = "claims", "no verdict in time"
    status, log = _run(folder, task)
    if status == "PASS":
        if not prepared or re.search("engine_0: (Networks are equivalent|UNSATISFIABLE)", log):
            return
        task, doubt = "search", "not proved, but no counterexample was found"
        status, log = _run(folder, task)
    if status == "FAIL":
        claims = ", ".join(_named("claim", log))
        raise _Failed(f"{claims} fails", Path(task, "engine_0", "trace.vcd"))
    raise _Failed(doubt, Path(task, "logfile.txt"))


def _check_covers(folder: Path, covers: list[str]) -> None:
    """ABC finds all the traces in one run. A cover counts once Yosys has replayed its trace."""
    _run(folder, "covers")
    found = folder / "covers" / "engine_0" / "trace.aiw"
    traces = found.read_text().split("# CEX for output")[1:] if found.exists() else []
    model = Path("covers", "model")
    names = json.loads((folder / model / "design_aiger.ywa").read_text())["asserts"]
    script, reached = [f"read_rtlil {model / 'design_prep.il'}"], []
    for trace in traces:
        (name,) = _named("cover", names[int(trace.split()[0])][-1])
        rows = re.findall(r"^[01]+", trace, re.MULTILINE)
        stem = f"covers/{name}"
        write_text(folder / f"{stem}.aiw", "\n".join(["1", "b0", *rows, ".", ""]))
        arguments = "aiw2yw", f"{stem}.aiw", model / "design_aiger.ywa", f"{stem}.yw"
        tools.require("yosys-witness").run(*arguments, cwd=folder, timeout=TIMEOUT)
        script.append(f"sim -hdlname -r {stem}.yw -summary {stem}.json -vcd {name}.vcd")
        reached.append(name)
    tools.require("yosys").run("-q", "-p", "; ".join(script), cwd=folder, timeout=TIMEOUT)

    def replayed(name: str) -> bool:
        summary = (folder / "covers" / f"{name}.json").read_text()
        return name in _named("cover", summary) and not _named("assume", summary)

    if missed := sorted(set(covers) - set(filter(replayed, reached))):
        cause = f"no trace reaches {', '.join(missed)}"
        raise _Failed(cause, Path("covers", "logfile.txt"), len(covers) - len(missed))
