"""Queues, and the stages between them."""

from collections.abc import Iterator
from typing import Any

from amaranth import Cat, Const, Mux, Signal
from amaranth.lib import stream, wiring

from ...hw.algebra.leader import Leader
from ...hw.algebra.limbs import Limbs
from ...hw.algebra.occupancy import OccupancyLevel
from ...hw.algebra.scanner import Scanner
from ...hw.cells import pipeline
from ...hw.cells.fifo import Fifo
from ...hw.linear.activations.decoder import Decoder
from ...hw.linear.activations.reader import ActivationReader
from ...hw.linear.activations.walker import Walker
from ...hw.linear.corrections.corrector import Corrector
from ...hw.linear.corrections.unit import CorrectedScoring
from ...hw.linear.interfaces import element_layout
from ...hw.linear.switches import JobSwitch
from ...hw.linear.tiles import TileLoop
from ...hw.linear.weights.compressed.directory import Directory
from ...hw.linear.weights.dispatcher import Dispatcher
from ...hw.linear.weights.fiber_fetcher import FiberFetcher
from ...hw.units import weight_format
from ...spec.config import Config
from ...spec.linear import LINEAR
from .bench import Bench, Follower, obeys_room, steady
from .probes import QueueProbe, add_probed


def fifo(bench: Bench, *, width: int, depth: int, slack: int, latency: int) -> None:
    bench.induction = 5
    queue = Fifo(width, depth=depth, slack=slack)
    inner = QueueProbe(bench, "queue", add_probed(bench, "queue", queue))
    i, o = queue.i, queue.o
    coming = obeys_room(bench, bench.assume, "source_obeys_room", i.valid, queue.room, slack)
    item = Follower(bench, "item", i.valid, o.valid & o.ready, depth + 2)
    payload = item.recall(i.payload)

    steady(bench, bench.claim, "steady", o.valid, o.ready, o.payload)
    bench.claim("invents_nothing", item.inside != 0, when=o.valid)
    bench.claim("keeps_order_and_contents", o.payload == payload, when=o.valid & item.due)
    bench.never_for_long("keeps_nothing_back", (item.inside != 0) & ~o.valid, latency - 1)
    bench.never_for_long("makes_room", (item.inside < depth - slack - 1) & ~queue.room, 2)
    bench.claim("counted", (inner.held == item.inside) & (inner.level + coming <= depth))
    bench.claim("item_is_in_its_place", inner.entry(item.ahead) == payload, when=item.waiting)

    waited = bench.past(o.valid & ~o.ready & ~item.due & item.waiting, 3)
    bench.cover("leaves_after_others", o.valid & o.ready & item.due & waited & payload.any())
    if depth <= 16:
        bench.cover("full", item.inside == depth + latency - 1)


def skid_buffer(bench: Bench, *, width: int) -> None:
    """Claims that a skid buffer keeps its items in order, even if its source withdraws an offer."""
    i: Any = stream.Signature(width).create(path=("i",))
    o = pipeline.skid(bench.m, "o", i)
    for name, signal in (("valid", i.valid), ("payload", i.payload), ("ready", o.ready)):
        bench.m.d.comb += signal.eq(bench.free(name, len(signal)))
    item = Follower(bench, "item", i.valid & i.ready, o.valid & o.ready, 2)
    payload = item.recall(i.payload)
    steady(bench, bench.claim, "steady", o.valid, o.ready, o.payload)
    bench.claim("offers_what_it_holds", o.valid == (item.inside != 0))
    bench.claim("takes_up_to_two", i.ready == (item.inside < 2))
    bench.claim("keeps_order_and_contents", o.payload == payload, when=o.valid & item.due)
    bench.cover("leaves_after_a_stall", o.valid & o.ready & item.due & bench.past(~i.ready))


def scanner(bench: Bench, *, width: int) -> None:
    part = bench.add("scanner", Scanner(width, 2))
    m, i, o, found = bench.m, part.i, part.o, part.o.payload
    busy, left, data = Signal(), Signal(width), Signal(2)
    rest = left & left - 1
    with m.If(o.valid & o.ready):
        m.d.sync += [left.eq(rest), busy.eq(rest != 0)]
    with m.If(i.valid & i.ready):
        m.d.sync += [left.eq(i.payload.mask), data.eq(i.payload.data), busy.eq(1)]
    bench.claim("drops_no_bit", ~busy | o.ready & (rest == 0), when=i.valid & i.ready)
    steady(bench, bench.claim, "steady", o.valid, o.ready, found)
    bench.claim("has_no_gap_and_no_extra", o.valid == busy)
    bench.claim("lowest_first", Const(1) << found.index == left ^ rest, when=busy & left.any())
    flags = (found.set == left.any()) & (found.last == (rest == 0)) & (found.data == data)
    bench.claim("marks_each_item", flags, when=busy)
    bench.cover("stalled_in_a_mask", bench.past(o.valid & ~o.ready & ~found.last, 2) & found.last)
    bench.cover("empty_mask", o.valid & ~found.set)


def walker(bench: Bench, config: Config) -> None:
    bench.induction = 6
    part = bench.add("walker", Walker(config))
    bench.any_job(part)
    element, taken = part.o.payload, part.i.valid & part.i.ready
    bench.claim("one_for_one", part.o.valid == bench.past(taken))
    value = Mux(element.keep, bench.past(part.i.payload), 0)
    bench.claim("keeps_the_value", element.value == value, when=part.o.valid)
    bench.claim("waits_for_room", bench.past(part.room), when=taken)
    bench.cover("padding", part.o.valid & ~element.keep)


def job_switch(bench: Bench, config: Config) -> None:
    part = bench.add("switch", JobSwitch(weight_format(config), CorrectedScoring.branches))
    valid_job = bench.any_job(part).operation.matches(*LINEAR.operations(config))
    bench.assume("the_operation_is_linear", valid_job)
    source = part.survivors
    sinks = [part.branch(name) for name in ("lanes", "encoder", "statistics")]
    taken = sum(sink.valid & sink.ready for sink in sinks)
    bench.claim("exactly_one_takes_it", taken == (source.valid & source.ready))
    same = Cat(
        sink.payload[name] == source.payload[name]
        for sink in sinks
        for name, _ in sink.payload.shape()
    )
    bench.claim("unchanged", same.all())
    bench.cover("each_kind_of_job", sinks[-1].valid & source.ready)


def _streams(part: Any, prefix: str = "") -> Iterator[tuple[str, Any, bool]]:
    """Each stream of the part that can stall, and whether the part is its source."""
    for name, member in part.signature.members.items():
        if member.is_signature and not member.dimensions:
            port = getattr(part, name)
            if "ready" not in member.signature.members:
                yield from _streams(port, f"{prefix}{name}_")
            elif isinstance(port.ready, Signal):
                yield prefix + name, port, member.signature.members["valid"].flow == wiring.Out


def _holds(bench: Bench, name: str, part: Any) -> None:
    bench.forgets_rams = True
    if hasattr(part, "job"):
        bench.any_job(part)
    for label, port, is_source in _streams(part, f"{name}_"):
        check = bench.claim if is_source else bench.assume
        steady(bench, check, f"{label}_steady", port.valid, port.ready, port.payload)
        if is_source:
            bench.cover(f"{label}_stalled", bench.past(port.valid & ~port.ready) & port.ready)


def linear_sources(bench: Bench, config: Config) -> None:
    bench.induction = 10
    tiles = bench.add("tiles", TileLoop(config))
    bench.m.d.comb += Cat(tiles.by_band, tiles.by_strip).eq(bench.constant("loops", 2))
    _holds(bench, "tiles", tiles)
    for name, part in (
        ("reader", ActivationReader(config)),
        ("dispatcher", Dispatcher(weight_format(config))),
        ("fiber_fetcher", FiberFetcher(weight_format(config))),
    ):
        _holds(bench, name, bench.add(name, part))


def optional_sources(bench: Bench, config: Config) -> None:
    _holds(
        bench,
        "directory",
        bench.add("directory", Directory(weight_format(config), element_layout(config))),
    )
    for name, kind in (
        ("corrector", Corrector),
        ("leader", Leader),
        ("limbs", Limbs),
    ):
        _holds(bench, name, bench.add(name, kind(config)))
    _holds(bench, "occupancy", bench.add("occupancy", OccupancyLevel(config, 0)))


def decoder_source(bench: Bench, config: Config) -> None:
    bench.induction = 10
    part = Decoder(config)
    inner = add_probed(bench, "decoder", part)
    phases = sum(inner[name] for name in ("loading", "running", "resting", "closing"))
    bench.claim("one_phase", phases <= bench.past(1))
    bench.assume("closed_only_while_it_waits", bench.past(1) & (phases == 0), when=part.closed)
    _holds(bench, "decoder", part)
    offset = bench.count("offset", config.band - 1, part.o.valid & part.o.ready)
    bench.m.d.comb += part.offset.eq(offset)
