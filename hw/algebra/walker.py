"""Walks one compressed level: from the number of a fiber to its entries."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out, connect, flipped

from ...spec.algebra import COORDINATE_BITS, NARROW_ENTRY, POSITION_BITS, SEGMENT
from ...spec.config import Config, log2
from ...spec.registers import Fault
from ..cells.pipeline import copy_fields, delay, flow, send, stage, strobe
from ..shell.interfaces import fault_signature, report
from .fetcher import Fetcher
from .interfaces import ENTRY, ITEM_BITS, ROW_ITEM, Part, array_burst_layout, row_item_bits


class LevelWalker(Part):
    """Gives the entries of each fiber asked for, one a cycle; a fiber takes at least two cycles.

    Nothing unchecked becomes an address. Segments must not fall or pass the tensor's capacity,
    coordinates must rise and stay within ``last_coordinate``, and values, taken as unsigned and 32
    bits wide, within ``last_value``. With ``dense``, fiber k is entry k, and takes one cycle.

    With ``listed``, the entries are wide, need not rise, and have ``listed_coordinate`` in their
    second word. With ``rows``, a request names the first item of a dense row, and the items up to
    ``last_item`` after it go to ``row_items``, as they are.

    Cost: a fetcher for the segments, another for the entries, and the checks' comparators.
    """

    i: stream.Interface
    room: Signal
    dense: Signal
    listed: Signal
    rows: Signal
    last_item: Signal
    last_coordinate: Signal
    last_value: Signal
    segments_bursts: stream.Interface
    segments_beats: stream.Interface
    entries_bursts: stream.Interface
    entries_beats: stream.Interface
    o: stream.Interface
    listed_coordinate: Signal
    row_items: stream.Interface
    o_room: Signal
    fault: stream.Interface

    def __init__(self, config: Config, tensor: str) -> None:
        self._tensor = tensor
        bursts, beats = stream.Signature(array_burst_layout(config)), flow(config.bus_bits)
        super().__init__(
            config,
            {
                "i": In(flow(POSITION_BITS)),
                "room": Out(1),
                "dense": In(1),
                "listed": In(1),
                "rows": In(1),
                "last_item": In(row_item_bits(config)),
                "last_coordinate": In(COORDINATE_BITS),
                "last_value": In(32, init=(1 << 32) - 1),
                "segments_bursts": Out(bursts),
                "segments_beats": In(beats),
                "entries_bursts": Out(bursts),
                "entries_beats": In(beats),
                "o": Out(flow(ENTRY)),
                "listed_coordinate": Out(COORDINATE_BITS),
                "row_items": Out(flow(ROW_ITEM)),
                "o_room": In(1),
                "fault": Out(fault_signature(config)),
            },
        )

    def _field(self, name: str) -> Signal:
        return getattr(self.job, f"{self._tensor}_{name}")

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.segments = segments = Fetcher(
            self.config, item_bits=8 * SEGMENT.itemsize, extra_bits=1
        )
        m.submodules.entries = entries = Fetcher(
            self.config, item_bits=ITEM_BITS, extra_bits=POSITION_BITS
        )
        connect(m, segments.bursts, flipped(self.segments_bursts))
        connect(m, flipped(self.segments_beats), segments.beats)
        connect(m, entries.bursts, flipped(self.entries_bursts))
        connect(m, flipped(self.entries_beats), entries.beats)
        direct = stage(m, "direct", self.dense | self.rows)
        wide = stage(m, "wide", self._field("wide") | self.listed | self.rows)
        m.d.comb += [
            self.room.eq(segments.room & entries.room),
            segments.i.valid.eq(self.i.valid & ~direct),
            segments.i.payload.first.eq(self.i.payload),
            segments.i.payload.extra.eq(1),
            segments.o_room.eq(entries.room),
            entries.paired.eq(stage(m, "narrow", ~wide)),
            entries.o_room.eq(self.o_room),
            self.row_items.valid.eq(entries.o.valid & self.rows),
            self.row_items.payload.item.eq(entries.o.payload.item),
            self.row_items.payload.last.eq(entries.o.payload.last),
        ]
        bad_segment, segment_offset = self._check_segments(m, segments.o, entries.i, direct)
        bad_entry, entry_offset = self._check_entries(m, entries.o, wide)

        base = Mux(bad_segment, self._field("segments"), self._field("entries"))
        offset = Mux(bad_segment, segment_offset, entry_offset)
        address = stage(m, "fault_base", base) + stage(m, "fault_offset", offset)
        report(m, self.fault, strobe(m, "bad", bad_segment | bad_entry), Fault.METADATA, address)
        return m

    def _check_segments(self, m: Module, words: Any, spans: Any, direct: Signal) -> tuple[Any, Any]:
        end = words.payload.item
        start = stage(m, "start", end, words.valid)
        paired = strobe(m, "segment_read", words.valid & words.payload.last)
        falls = stage(m, "segment_falls", end < start)
        overruns = stage(m, "segment_overruns", end > self._field("capacity"))
        bad = paired & (falls | overruns)
        first = stage(m, "first", start)
        extra = stage(m, "extra", end + ~start)
        empty = stage(m, "empty", end == start)
        send(
            m,
            spans,
            paired & ~bad | self.i.valid & direct,
            first=Mux(direct, self.i.payload, first),
            extra=Mux(direct, self.last_item, extra),
            empty=empty & ~direct,
        )
        return bad, stage(m, "segment_position", words.payload.position) << log2(SEGMENT.itemsize)

    def _check_entries(self, m: Module, items: Any, wide: Signal) -> tuple[Any, Any]:
        item = items.payload
        words = [item.item.word_select(index, 32) for index in range(4)]
        narrow = Mux(item.position[0], Cat(words[2:]), Cat(words[:2]))
        read = Signal(ENTRY)
        m.d.comb += [
            read.coordinate.eq(Mux(wide, words[0], narrow[:32])),
            read.value.eq(Mux(wide, Cat(words[2:]).as_signed(), narrow[32:].as_signed())),
            *(read[name].eq(value) for name, value in copy_fields(item, "empty", "last").items()),
        ]
        entry, arrived = stage(m, "entry", read), strobe(m, "entry_read", items.valid & ~self.rows)
        m.d.comb += self.listed_coordinate.eq(delay(m, "listed_coordinate", words[1], 2))

        # The output's register holds the previous entry, whose coordinate the new one must pass.
        previous = stage(m, "previous", entry, arrived)
        inside = Signal()
        with m.If(arrived):
            m.d.sync += inside.eq(~entry.last & ~self.listed)
        broken = Cat(
            inside & (entry.coordinate <= previous.coordinate),
            entry.coordinate > self.last_coordinate,
            entry.value[:32] > self.last_value,
        )
        checked = strobe(m, "entry_checked", arrived)
        bad = checked & ~previous.empty & stage(m, "entry_broken", broken).any()
        m.d.comb += [self.o.valid.eq(checked & ~bad), self.o.payload.eq(previous)]
        position = delay(m, "entry_position", item.position, 2)
        return bad, Mux(wide, position << 1, position) << log2(NARROW_ENTRY.itemsize)
