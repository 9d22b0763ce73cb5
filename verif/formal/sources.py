"""The blocks that feed the ports keep the promises that the ports' proofs assume."""

from typing import Any
from unittest.mock import patch

from ...hw.algebra.fetcher import Fetcher
from ...hw.algebra.gather import Gather
from ...hw.algebra.interfaces import ARRAYS, burst_bits
from ...hw.algebra.writer import LevelWriter
from ...hw.cells.fifo import Fifo
from ...hw.linear.results.packer import Packer
from ...hw.shell.write_port import write_burst_bits
from ...spec.algebra import ALIGNMENT, POSITION_BITS
from ...spec.config import PAGE_BYTES, Config, log2
from ...spec.descriptor import Operation, Output
from .bench import Bench, free_outputs, steady
from .ports import consecutive, fixed_window
from .probes import add_probed

_GATHER_LATENCY = 4


def _in_one_block(config: Config, first: Any, last_beat: Any) -> Any:
    """Whether a burst stays in one aligned block of the algebra unit's longest burst."""
    return first[: burst_bits(config)] + last_beat < 1 << burst_bits(config)


def sound_gathered_burst(
    bench: Bench, check: Any, config: Config, bursts: Any, window: Any
) -> None:
    burst = bursts.payload
    page = burst.address[log2(PAGE_BYTES // config.beat_bytes) :]
    inside = (window.first <= page) & (page <= window.last)
    check("burst_is_marked_if_outside", burst.outside | inside, when=bursts.valid)
    check("burst_in_one_block", _in_one_block(config, burst.address, burst.last_beat), bursts.valid)


def packer(bench: Bench, config: Config) -> None:
    bench.induction = 10
    part = bench.add("packer", Packer(config))
    job = bench.any_job(part)
    word, beat = part.i.payload, part.o.payload
    bench.assume("a_strip_ends_a_run", word.ends_run, when=part.i.valid & word.ends_strip)
    bench.assume("no_word_as_the_reset_ends", bench.past(1), when=part.i.valid)
    in_run, expected = consecutive(bench, bench.claim, part.o, write_burst_bits(config))
    bench.claim("address_waits", beat.address[: len(expected)] == expected, when=in_run)
    continued = part.o.valid & in_run
    bench.cover("sums", continued & (job.output == Output.SUMS) & (job.operation == 0))
    bench.cover("activations", continued & (job.operation == Operation.COMPRESS))


def level_writer(bench: Bench, config: Config) -> None:
    bench.from_power_up()
    bench.changes.enter_context(patch.object(Fifo, "elaborate", free_outputs))
    part = LevelWriter(config)
    queue = add_probed(bench, "writer", part).inside("queue").part
    # The queue is left out. What is proved of the terms that enter is assumed of those that leave.
    for side, check in ((queue.i, bench.claim), (queue.o, bench.assume)):
        closes, writes_segments = side.payload.mask[2:]
        check("segments_close_the_run", closes | ~writes_segments, when=side.valid)
    aligned = {
        name: bench.constant(name, config.addr_bits) & -ALIGNMENT
        for name in ("result_entries", "result_segments")
    }
    job = bench.any_job(part, **aligned)
    in_run, _ = consecutive(bench, bench.claim, part.o, write_burst_bits(config))
    continued = part.o.valid & in_run
    bench.cover("wide_entries", continued & job.result_wide)
    bench.cover("narrow_entries", continued & ~job.result_wide)


def algebra_fetcher(bench: Bench, config: Config, *, item_bits: int, extra_bits: int) -> None:
    """Claims that each burst of a fetcher stays in an aligned block.

    Its queue of runs is left out: what is proved of the runs that enter is assumed of those that
    leave.
    """
    bench.from_power_up()
    bench.induction = 4
    bench.changes.enter_context(patch.object(Fifo, "elaborate", free_outputs))
    part = Fetcher(config, item_bits=item_bits, extra_bits=extra_bits)
    inner = add_probed(bench, "fetcher", part)
    runs, span, bursts = inner.inside("runs").part, part.i.payload, part.bursts
    cut = burst_bits(config)
    paired = bench.constant("paired", 1)
    bench.m.d.comb += part.paired.eq(paired)
    if extra_bits > 1:
        checked = span.first + span.extra < 1 << POSITION_BITS
        bench.assume("span_is_within_the_capacity", checked, when=part.i.valid & ~span.empty)

    def rises(run: Any) -> Any:
        return (run.last < 1 << cut) & ((run.more_bursts != 0) | (run.first[:cut] <= run.last))

    bench.claim("runs_rise", rises(runs.i.payload), when=runs.i.valid)
    bench.assume("queued_runs_rise", rises(runs.o.payload), when=runs.o.valid)
    burst, active = bursts.payload, inner["active"]
    bench.claim("offers_what_it_holds", active, when=bursts.valid)
    bench.claim("ending_fits", inner["ending"] < 1 << cut, when=active)
    bench.claim("in_one_block", _in_one_block(config, burst.offset, burst.last_beat), when=active)
    # An offer is withdrawn while credit is short, but the burst is kept.
    steady(bench, bench.claim, "kept", active, bursts.valid & bursts.ready, burst)
    bench.cover("longest", bursts.valid & (burst.last_beat == (1 << cut) - 1))
    bench.cover("run_of_several_bursts", runs.i.valid & runs.i.payload.more_bursts.any())


def gather(bench: Bench, config: Config) -> None:
    """Claims that ``Gather`` queues each burst once, and marks one that is outside the window."""
    bench.from_power_up()
    bench.induction = 6
    bench.changes.enter_context(patch.object(Fifo, "elaborate", free_outputs))
    part = Gather(config)
    queue = add_probed(bench, "gather", part).inside("queue").part
    bases = {name: bench.constant(name, config.addr_bits) & -ALIGNMENT for name in ARRAYS}
    bench.any_job(part, **bases)
    fixed_window(bench, part.window)
    burst, taken = queue.i.payload, [source.valid & source.ready for source in part.i]
    for index, (name, source) in enumerate(zip(ARRAYS, part.i, strict=True)):
        asked = source.payload
        sound = _in_one_block(config, asked.offset, asked.last_beat)
        bench.assume(f"{name}_in_one_block", sound, when=source.valid)
        mine = queue.i.valid & (burst.array == index)
        bench.claim(f"{name}_one_for_one", mine == bench.past(taken[index], _GATHER_LATENCY))
        same = burst.last_beat == bench.past(asked.last_beat, _GATHER_LATENCY)
        bench.claim(f"{name}_keeps_its_length", same, when=mine)
    bench.claim("invents_nothing", burst.array < len(ARRAYS), when=queue.i.valid)
    sound_gathered_burst(bench, bench.claim, config, queue.i, part.window)
    bench.cover("inside", queue.i.valid & ~burst.outside)
    bench.cover("outside", queue.i.valid & burst.outside)
