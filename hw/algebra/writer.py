"""Writes the result as a compressed level: its entries, and a segment for each fiber."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out, connect

from ...spec.algebra import POSITION_BITS
from ...spec.config import Config, log2
from ..cells.fifo import Fifo
from ..cells.pipeline import flow, send, stage, strobe
from ..shell.interfaces import beat_address_bits, write_beat_layout
from .interfaces import TERM, Part, is_too_wide, line_bits
from .scanner import Scanner

_SLACK = 24
"""Terms that may still come after ``room`` falls: the length of the pipeline from the lanes."""

_ACTIONS = ("add_entry", "add_segment", "close_entries", "write_segments")
"""What a term can ask for, in order. Each takes a cycle and writes at most one line."""


class LevelWriter(Part):
    """Appends to both arrays through the one write port, which takes runs of adjacent beats.

    A line of entries is held back until the next entry comes. So when a line of segments must cut
    in, there is always a line with which to close the run. An entry past the result's capacity, or
    a value too large for a narrow entry, raises ``overfull``, and nothing more is written.

    An entry of a dense result is its value alone. Such a result is one fiber, and has no segments.

    Rate: an entry or a segment each cycle, and two cycles more for each line of segments. Cost: a
    queue of 64 terms, and a line of registers for each array.
    """

    i: stream.Interface
    room: Signal
    o: stream.Interface
    o_room: Signal
    overfull: Signal

    def __init__(self, config: Config) -> None:
        self._words = line_bits(config) // 32
        super().__init__(
            config,
            {
                "i": In(flow(TERM)),
                "room": Out(1),
                "o": Out(flow(write_beat_layout(config))),
                "o_room": In(1),
                "overfull": Out(1),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line = Signal(
            StructLayout(
                {
                    "address": beat_address_bits(self.config),
                    "data": 32 * self._words,
                    "words": self._words,
                    "ends_run": 1,
                    "ends_job": 1,
                }
            )
        )
        valid = Signal()
        room = self._send_beats(m, valid, line)
        self._fill_lines(m, *self._plan(m, room), valid, line)
        return m

    def _plan(self, m: Module, room: Signal) -> tuple[Any, Any, Any]:
        """Gives one action a cycle, its term and, a cycle sooner, the entries before it."""
        term, job = self.i.payload, self.job
        m.submodules.scanner = scanner = Scanner(len(_ACTIONS), TERM)
        m.submodules.queue = queue = Fifo(scanner.i.payload.shape(), depth=64, slack=_SLACK)
        connect(m, queue.o, scanner.i)
        word = Signal(range(self._words), init=1)
        with m.If(self.i.valid & term.ends_fiber):
            m.d.sync += word.eq(word + 1)
        flushes = term.ends_fiber & (word.all() | term.ends_job)
        compressed = stage(m, "compressed", ~job.result_dense)
        mask = Cat(term.present, term.ends_fiber & compressed, flushes, flushes & compressed)
        m.d.comb += [
            queue.i.valid.eq(self.i.valid),
            queue.i.payload.mask.eq(mask),
            queue.i.payload.data.eq(term),
            self.room.eq(queue.room),
            scanner.o.ready.eq(room),
        ]

        found = scanner.o.payload
        position = Signal(POSITION_BITS)
        due = {
            name: scanner.o.valid & room & (found.index == index)
            for index, name in enumerate(_ACTIONS)
        }
        with m.If(due["add_entry"]):
            m.d.sync += position.eq(position + 1)
        too_wide = ~job.result_wide & is_too_wide(found.data.value, 32)
        misfits = Cat(position == job.result_capacity, too_wide)
        due = {name: strobe(m, f"{name}_due", value) for name, value in due.items()}
        refused = self.overfull | due["add_entry"] & stage(m, "misfits", misfits).any()
        m.d.sync += self.overfull.eq(refused)
        actions = {name: strobe(m, name, value & ~refused) for name, value in due.items()}
        term, position = stage(m, "due_term", found.data), stage(m, "due_position", position)
        return actions, stage(m, "term", term), position

    def _fill_lines(
        self, m: Module, action: Any, term: Any, soon: Any, valid: Signal, line: Any
    ) -> None:
        job, words, word_bits = self.job, self._words, log2(self._words)
        wide, dense = stage(m, "wide", job.result_wide), stage(m, "dense", job.result_dense)
        position = stage(m, "term_position", soon)

        # An entry has one word, two or four. ``index`` numbers its first word.
        within = stage(m, "within", Cat(wide | ~dense, wide & ~dense))
        first = Mux(within[1], soon << 2, Mux(within[0], soon << 1, soon))
        index = stage(m, "index", first)
        targets = Cat((first[:word_bits] | within) == (word | within) for word in range(words))
        filling = Mux(action["add_entry"], stage(m, "targets", targets), 0)
        low, high, coordinate = term.value[:32], term.value[32:], term.coordinate
        item = Cat(
            Mux(dense, low, coordinate),
            Mux(wide, Mux(dense, high, 0), low),
            Mux(dense | wide, low, coordinate),
            Mux(wide, high, low),
        )
        entries = Cat(
            stage(m, f"entry_word_{word}", item.word_select(word % 4, 32), filling[word])
            for word in range(words)
        )
        entries_line = stage(m, "entries_line", index[word_bits:], action["add_entry"])
        held = Signal(words)
        writes_entries = action["add_entry"] & held[-1] | action["close_entries"] & held.any()
        m.d.sync += held.eq(Mux(writes_entries, 0, held) | filling)

        # The first segment is the zero that the words have after reset.
        segments = Signal(32 * words)
        filled = Signal(words, init=1)
        segments_line = Signal(POSITION_BITS - word_bits + 1)
        with m.If(action["add_segment"]):
            m.d.sync += filled.eq(Cat(1, filled))
            for word in range(words):
                with m.If(~filled[word]):
                    m.d.sync += segments.word_select(word, 32).eq(position)
        writes_segments = action["write_segments"]
        with m.If(writes_segments):
            m.d.sync += [filled.eq(0), segments_line.eq(segments_line + 1)]

        ends_arrays = Mux(dense, action["close_entries"], writes_segments)
        base = Mux(writes_segments, job.result_segments, job.result_entries)
        base = stage(m, "base", base[log2(self.config.beat_bytes) :])
        number = stage(m, "line_number", Mux(writes_segments, segments_line, entries_line))
        m.d.comb += [
            valid.eq(strobe(m, "writes", writes_entries | writes_segments)),
            line.address.eq(base + (number << log2(len(entries) // self.config.bus_bits))),
            line.data.eq(stage(m, "data", Mux(writes_segments, segments, entries))),
            line.words.eq(stage(m, "words", Mux(writes_segments, filled, held))),
            line.ends_run.eq(stage(m, "ends_run", ~action["add_entry"])),
            line.ends_job.eq(stage(m, "ends_job", ends_arrays & term.ends_job)),
        ]

    def _send_beats(self, m: Module, valid: Any, line: Any) -> Signal:
        """Sends each line, through a queue if it takes several beats. Gives the room for more."""
        bus_bits, room = self.config.bus_bits, self.o_room
        beats = len(line.data) // bus_bits
        data, words, address, last = line.data, line.words, line.address, 1
        if beats > 1:
            m.submodules.lines = lines = Fifo(line.shape(), depth=16, slack=5)
            m.d.comb += [lines.i.valid.eq(valid), lines.i.payload.eq(line)]
            beat = Signal(range(beats))
            line, valid, last, room = lines.o.payload, lines.o.valid & room, beat.all(), lines.room
            with m.If(valid):
                m.d.sync += beat.eq(beat + 1)
            m.d.comb += lines.o.ready.eq(self.o_room & last)
            data = line.data.word_select(beat, bus_bits)
            words = line.words.word_select(beat, bus_bits // 32)
            address = Cat(beat, line.address[len(beat) :])
        send(
            m,
            self.o,
            valid,
            address=address,
            data=data,
            strobe=Cat(word.replicate(4) for word in words),
            ends_run=line.ends_run & last,
            ends_job=line.ends_job & last,
        )
        return room
