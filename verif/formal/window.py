"""Addresses that the engine works out by itself: from the position, and from any stride.

The proof ``engine-with-units`` holds every address against the window, whatever its source. These
two close what that one leaves open: a write burst's length, and the limits of a prefix.
"""

from typing import Any

from amaranth import Cat, Const, Mux, Signal
from amaranth.lib.wiring import connect

from ...hw.shell.write_port import write_burst_bits
from ...hw.transformer.shell.indexer import Indexer
from ...hw.transformer.shell.write_splitter import WriteSplitter
from ...hw.transformer.vector.unit import VectorDatapath
from ...hw.transformer.vector.writer import ResultWriter
from ...spec.config import Config, log2
from ...spec.descriptor import DESCRIPTOR_BYTES
from ...spec.indexing import PREFIX, Index
from ...spec.registers import TOKEN_SLOTS, Fault
from ...spec.scratchpad import RESERVED, scratchpad
from ...spec.vector import Y_BYTES, Combine, YFormat
from .bench import Bench
from .probes import add_probed


class _Run:
    """Claims that each beat has the address after the last, unless that one ``ends``."""

    def __init__(self, bench: Bench, name: str, beats: Any, ends: Any) -> None:
        address = beats.payload.address
        self.open, self.next = Signal(name=f"{name}_open"), Signal.like(address, name=name)
        self.stays_open = Mux(beats.valid, ~ends, self.open)
        self.then_next = Mux(beats.valid, address + 1, self.next)[: len(address)]
        bench.m.d.sync += [self.open.eq(self.stays_open), self.next.eq(self.then_next)]
        bench.claim(f"{name}_are_consecutive", address == self.next, when=beats.valid & self.open)


def strided_writes(bench: Bench, config: Config) -> None:
    """The vector job's writer and the splitter, with each row at any address, at any stride."""
    bench.induction = 8
    writer, splitter = ResultWriter(config), bench.add("splitter", WriteSplitter(config))
    inner = add_probed(bench, "writer", writer)
    job = bench.any_job(writer)
    connect(bench.m, writer.writer, splitter.i)
    bench.assume("descriptor_is_valid", ~Cat(VectorDatapath(config).broken_rules(job)).any())
    for name, words in (("peak", writer.peaks), ("total", writer.totals)):
        bench.assume(f"a_{name}_is_one_word", words.payload.ends_row, when=words.valid)

    def lies_in(addresses: range, beat: Any) -> Any:
        address = beat * config.beat_bytes
        return (address >= addresses.start) & (address < addresses.stop)

    written, sent, kept = writer.writer.beats, splitter.to_memory.beats, splitter.to_scratchpad
    low = write_burst_bits(config)
    runs = _Run(bench, "runs", written, written.payload.ends_run)
    bursts = _Run(bench, "bursts", sent, sent.payload.ends_run | sent.payload.address[:low].all())
    reserved, on_chip = (
        written.valid & lies_in(addresses, written.payload.address)
        for addresses in (RESERVED, scratchpad(config))
    )
    bench.claim("memory_gets_its_beats", sent.valid == bench.past(written.valid & ~reserved))
    bench.claim("scratchpad_gets_its_beats", kept.valid == bench.past(on_chip))
    bench.claim("others_are_refused", splitter.fault.valid == bench.past(reserved & ~on_chip, 2))
    bench.claim("no_burst_is_left_open", ~bursts.open, when=bench.past(reserved))

    follows = runs.open & (runs.next == bursts.then_next) & runs.next[:low].any()
    bench.claim("burst_is_of_the_run", follows & ~lies_in(RESERVED, runs.next), bursts.stays_open)
    _writer_lemmas(bench, config, inner, job, runs)

    backwards = job.y_element_stride[-1]
    bench.cover("backwards", sent.valid & bench.past(sent.valid) & backwards)
    bench.cover("burst_of_several_beats", sent.valid & bursts.open)
    bench.cover("runs_into_the_reserved_addresses", reserved & runs.open & sent.valid)
    bench.cover("runs_off_the_scratchpad", splitter.fault.valid & bench.past(on_chip, 3))


def _writer_lemmas(bench: Bench, config: Config, inner: Any, job: Any, runs: _Run) -> None:
    """Follows an open run back through the writer's stages, to its address register."""
    aligned, chosen, placed = log2(config.beat_bytes), inner["chosen"], inner["placed"]
    item = inner["placed_address"]
    bench.claim("one_source", ((chosen & chosen - 1) == 0) & ~(inner["idle"] & chosen.any()))
    bench.claim("candidates_are_wanted", job.y_format == YFormat.CANDIDATES, when=chosen[1])
    bench.claim("item_follows", item[aligned:] == runs.then_next, when=placed & runs.stays_open)
    free = Cat(~inner["placed_byte"], ~inner["placed_byte"] & ~inner["placed_half"])
    leaves = placed & (inner["placed_ends_run"] | (item[:aligned] | free).all())
    is_open = Mux(leaves, ~inner["placed_ends_run"], runs.stays_open)
    following = Mux(leaves, item[aligned:] + 1, runs.then_next)[: len(runs.next)]
    packed = Cat((job.y_format == f) & (job.y_element_stride == n) for f, n in Y_BYTES.items())
    goes_on = chosen[:2].any() | inner["kept"] & inner["ends_run"]
    holds = Cat(packed.any(), job.combine != Combine.SCATTER, goes_on, ~inner["began"])
    bench.claim("address_follows", holds.all() & (inner["address"][aligned:] == following), is_open)


def indexer(bench: Bench) -> None:
    """The indexer, on any prefix and any indices. One of the tokens' ids stands for all."""
    bench.induction = 6
    part, words = Indexer(), DESCRIPTOR_BYTES // 4
    inner = add_probed(bench, "indexer", part)
    state, choice, address = inner.in_state, part.indices.choice, part.address
    word_of = {field.name: field.offset // 4 for field in PREFIX}
    token = Cat(bench.constant("slot", log2(TOKEN_SLOTS)), Const(1))
    within = {}
    limited = {"last_token": Index.LAST_TOKEN, "last_position": Index.END, "last_id": token}
    for name, index in limited.items():
        limit, value = bench.constant(name, 32), bench.constant(f"{name}_index", 33)
        bench.assume(f"reads_{name}", part.word == limit, bench.past(address == word_of[name], 2))
        bench.assume(f"has_{name}", part.indices.value == value, bench.past(choice == index, 2))
        bench.claim(f"asks_for_{name}", address == word_of[name], when=state(name))
        within[name] = value <= limit

    fits = within["last_token"] & within["last_position"]
    bench.claim("context_is_checked", fits, when=part.done | part.write)
    bench.claim("token_is_checked", within["last_id"], when=part.write & (choice == token))
    bench.claim("writes_only_the_descriptor", address >= words, when=part.write)
    bench.claim("never_done_after_failing", ~part.done, bench.past(part.failed) | part.failed)

    adding = state("target", "shift", "multiply", "write")
    terms = adding | state("next_term", "head", "stride", "last_id")
    bench.claim("tokens_are_compared", choice == Index.LAST_TOKEN, when=state("last_token"))
    compared = (choice == Index.END) & within["last_token"]
    bench.claim("end_is_compared", compared, when=state("last_position"))
    bench.claim("terms_follow_the_limits", fits, when=terms)
    allowed = (address >= words) & ((choice != token) | within["last_id"])
    bench.claim("adds_what_is_allowed", allowed, when=adding)

    for fault in (Fault.CONTEXT, Fault.TOKEN):
        bench.cover(fault.name.lower(), part.failed & (part.code == fault))
    bench.cover("done", part.done & bench.ever("added_an_id", part.write & (choice == token)))
