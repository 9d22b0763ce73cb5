"""The proofs pass, and each harness finds a fault that is put into its part."""

import inspect
import sys
import textwrap
from functools import reduce
from pathlib import Path

import pytest

from fiberloom.hw.algebra.fetcher import Fetcher
from fiberloom.hw.algebra.gather import Gather
from fiberloom.hw.algebra.limbs import Limbs
from fiberloom.hw.algebra.scanner import Scanner
from fiberloom.hw.algebra.writer import LevelWriter
from fiberloom.hw.cells.fifo import Fifo
from fiberloom.hw.cells.pipeline import skid
from fiberloom.hw.linear.activations.decoder import Decoder
from fiberloom.hw.linear.activations.divider import Divider
from fiberloom.hw.linear.activations.encoder import Encoder
from fiberloom.hw.linear.activations.selector import Selector
from fiberloom.hw.linear.activations.walker import Walker
from fiberloom.hw.linear.results.packer import Packer
from fiberloom.hw.linear.switches import JobSwitch
from fiberloom.hw.linear.weights.fiber_fetcher import FiberFetcher
from fiberloom.hw.linear.weights.graded.ring import PlaneRing
from fiberloom.hw.shell.control import Control
from fiberloom.hw.shell.read_port import ReadPort
from fiberloom.hw.shell.registers import Registers
from fiberloom.hw.shell.write_port import WritePort
from fiberloom.hw.transformer.shell.indexer import Indexer
from fiberloom.hw.transformer.shell.lookahead import Lookahead
from fiberloom.hw.transformer.vector.operands import Operands
from fiberloom.hw.transformer.vector.walker import Walker as VectorWalker
from fiberloom.hw.transformer.vector.writer import ResultWriter
from fiberloom.verif.formal import PROOFS, Proof, prove

BY_NAME = {proof.name: proof for proof in PROOFS}

# Proof: the method, its text, the faulty text, and a claim that must then fail.
FAULTS = {
    "engine": (Control.elaborate, "m.If(self.ports_idle)", "m.If(1)", "no_"),
    "engine-with-units": (
        ReadPort._off_the_bus,
        "outside | self",
        "outside & self",
        "ar_in_window",
    ),
    "lookahead": (Lookahead.elaborate, "m.d.sync += request.valid.eq(0)", "pass", "outlives"),
    "indexer": (Indexer.elaborate, "choice >= Index.TOKEN", "choice > Index.TOKEN", "allowed"),
    "strided-writes": (ResultWriter._take, "stride[3:].any()", "stride[3:-1].any()", "follows"),
    "plane-ring-32": (PlaneRing._deal, "(first_beat + beat)", "(first_beat | beat)", "holds_it"),
    "vector-slack": (Operands._take_turns, "vacant & self.o_room", "vacant", "queue"),
    "vector-walker-slack": (VectorWalker._take_turns, "~room | ", "", "fetcher_requests"),
    "read-port": (ReadPort._ask, "m.Elif(outside)", "m.Elif(0)", "ar_in_window"),
    "write-port": (WritePort.elaborate, "measured & ~outside", "measured", "aw_in_window"),
    "write-bursts": (WritePort.elaborate, "awlen.eq(head.last_beat", "awlen.eq(0", "wlast"),
    "registers": (Registers.elaborate, " | bus.bvalid & ~bus.bready", "", "b_steady"),
    "packer": (Packer.elaborate, "raw, word_bytes, c", "raw, 32, c", "address_waits"),
    "algebra-writer": (LevelWriter._fill_lines, '~action["add_entry"]', "~valid", "runs_are"),
    "algebra-entries": (Fetcher._ask, " - run.first[:cut]", "", "in_one_block"),
    "algebra-gather": (Gather.elaborate, "window, address)", "window, base)", "burst_is_marked"),
    "fifo-in-luts": (Fifo.elaborate, "storage.read.eq(advance)", "storage.read.eq(1)", "steady"),
    "skid": (skid, "source.payload, accepting)", "source.payload)", "keeps_order"),
    "slack": (Walker.elaborate, "self.room & ", "", "queue"),
    "scanner": (Scanner.elaborate, "self.o.ready & last", "self.o.ready", "drops_no_bit"),
    "walker": (Walker.elaborate, "self.room & ", "", "waits_for_room"),
    "job-switch": (JobSwitch.elaborate, "valid & chosen[name])", "valid)", "exactly_one"),
    "stalls": (FiberFetcher.elaborate, "address, take)", "address)", "fiber_fetcher_request"),
    "stalls-in-units": (
        Limbs.elaborate,
        "flipped(self.o))",
        "flipped(self.o)); m.d.comb += self.o.payload.weight.eq(self.weight)",
        "limbs_o",
    ),
    "stalls-in-decoder": (Decoder.elaborate, " & self.o.ready | c", " | c", "decoder_o"),
    "selector-4": (Selector._compare, "= Const(0, size - 1)", "= ~Const(0, size - 1)", "place_"),
    "round-trip-bitmask": (Encoder._code, "code[1:], stored", "code[1:], ~stored", "place_"),
    "divider": (Divider.elaborate, "channel > job", "channel >= job", "strays"),
    "invalid-bitmask": (Decoder._miscounted, "skips != self", "skips > self", "flags_each"),
}
QUICK_FAULTS = ("fifo-in-luts",)


def case(name, quick):
    return pytest.param(name, marks=() if quick else pytest.mark.signoff)


@pytest.fixture(autouse=True)
def solver(need_tool):
    for name in ("sby", "yosys", "yosys-abc", "yosys-witness"):
        need_tool(name)


def break_method(monkeypatch, method, text, faulty):
    source = textwrap.dedent(inspect.getsource(method))
    module, defined = sys.modules[method.__module__], {}
    exec(source.replace(text, faulty), vars(module), defined)
    *owner, name = method.__qualname__.split(".")
    monkeypatch.setattr(reduce(getattr, owner, module), name, defined[name])


def test_each_fault_has_one_place_in_its_source():
    for name, (method, text, *_) in FAULTS.items():
        assert textwrap.dedent(inspect.getsource(method)).count(text) == 1, name


@pytest.mark.parametrize("name", [case(proof.name, proof.quick) for proof in PROOFS])
def test_proof(name):
    outcome = prove(BY_NAME[name])
    assert outcome.passed, outcome.message
    assert outcome.covers_reached == outcome.covers > 0


@pytest.mark.parametrize("name", [case(name, name in QUICK_FAULTS) for name in FAULTS])
def test_a_fault_gives_a_counterexample(name, monkeypatch, empty_cache):
    *change, claim = FAULTS[name]
    break_method(monkeypatch, *change)
    outcome = prove(BY_NAME[name])
    cause, _, trace = outcome.message.partition(" fails: see ")
    assert not outcome.passed and claim in cause, outcome.message
    assert "$enddefinitions" in Path(trace).read_text()


@pytest.mark.signoff
def test_a_vacuous_proof_does_not_pass(empty_cache):
    def harness(bench):
        queue = bench.add("queue", Fifo(1, depth=2))
        bench.assume("nothing_comes", ~queue.i.valid)
        bench.claim("nothing_leaves", ~queue.o.valid)
        bench.cover("room", queue.room)
        bench.cover("something_leaves", queue.o.valid)

    outcome = prove(Proof("vacuous", "", "", harness))
    assert (outcome.passed, outcome.covers_reached, outcome.covers) == (False, 1, 2)
    assert outcome.message.startswith("no trace reaches something_leaves")


@pytest.mark.signoff
def test_an_induction_needs_its_base(empty_cache):
    def harness(bench):
        bench.induction = 3
        bench.claim("not_the_first_cycle", bench.past(1))

    assert prove(Proof("base", "", "", harness)).message.startswith("not_the_first_cycle fails")


@pytest.mark.signoff
def test_an_induction_needs_its_step(empty_cache):
    def harness(bench):
        bench.induction = 3
        bench.claim("never_late", bench.count("time", 255, 1) != 200)

    assert prove(Proof("step", "", "", harness)).message.startswith("not proved")
