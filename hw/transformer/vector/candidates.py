"""The largest elements of a row."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import stream
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from ....spec.config import Config, log2
from ....spec.vector import DROPPED_BITS, ELEMENT_BITS, MOST_CANDIDATES
from ...cells.pipeline import data_register, settled, stage
from ...cells.registered_ram import RegisteredRam
from ..floats.number import STORED_BITS, float32, rank, unrank
from .interfaces import WORD, VectorPart

_ENTRY = StructLayout({"key": STORED_BITS, "index": ELEMENT_BITS})
_PLACE_BITS = log2(MOST_CANDIDATES)


class Candidates(VectorPart):
    """Keeps a row's best elements in a sorted list, and gives the list when the row ends.

    An element that is no better than the last of a full list takes one cycle. Any other takes
    seven more, and one for each entry that it moves down. Cost: two RAMs and two comparators.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, config: Config) -> None:
        members = {"i": In(stream.Signature(WORD)), "o": Out(stream.Signature(WORD))}
        super().__init__(config, members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        last = stage(m, "last_candidate", self.job.last_candidate)
        worst, held = Signal(STORED_BITS), Signal()
        new, ends_row = self._sieve(m, worst, held)

        # `above` runs up the list ahead of `place`, by the time that a read and a compare take.
        filled, place = Signal(_PLACE_BITS + 1), data_register(_PLACE_BITS + 1, "place")
        above, reading = data_register(signed(_PLACE_BITS + 2), "above"), Signal(4)
        written, writes = data_register(_ENTRY, "written"), Signal()
        target = stage(m, "target", place)
        listed = self._list(m, above, writes & ~target[-1], target, written)
        entry = stage(m, "entry", listed)
        under_top = stage(m, "under_top", stage(m, "in_list", ~above[-1]))
        moves = stage(m, "moves", Cat(new.key, under_top) > Cat(listed.key, 1))
        m.d.sync += [written.eq(Mux(moves, entry, new)), writes.eq(reading[-1])]
        with m.If(writes & stage(m, "at_last", place == last)):
            m.d.sync += worst.eq(written.key)

        second, taken = Signal(), self.o.valid & self.o.ready
        listing, grows = Signal(), stage(m, "grows", filled <= last)
        shown = settled(m, "shown", ~listing | taken & second, 3)
        m.d.comb += [
            self.o.valid.eq(shown),
            self.o.payload.bits.eq(Mux(second, entry.index, float32(unrank(entry.key)))),
            self.o.payload.ends_row.eq(second & stage(m, "last_shown", above == last)),
        ]
        with m.FSM():
            with m.State("sieve"):
                m.d.sync += [place.eq(filled), above.eq(filled - 1)]
                with m.If(held):
                    m.d.sync += reading.eq(1)
                    m.next = "insert"
            with m.State("insert"):
                m.d.sync += [above.eq(above - 1), reading.eq(Cat(1, reading))]
                with m.If(reading[-1]):
                    m.d.sync += place.eq(place - 1)
                with m.If(reading[-1] & ~moves):
                    m.d.sync += reading.eq(0)
                    m.next = "inserted"
            with m.State("inserted"):
                m.d.sync += [above.eq(0), filled.eq(filled + grows)]
                m.d.sync += [held.eq(ends_row), listing.eq(ends_row)]
                with m.If(ends_row):
                    m.next = "list"
                with m.Else():
                    m.next = "sieve"
            with m.State("list"), m.If(taken):
                m.d.sync += [second.eq(~second), above.eq(above + second)]
                with m.If(self.o.payload.ends_row):
                    m.d.sync += [held.eq(0), listing.eq(0), filled.eq(0), worst.eq(0)]
                    m.next = "sieve"
        return m

    def _sieve(self, m: Module, worst: Signal, held: Signal) -> tuple[Any, Signal]:
        """Sets ``held`` at an element that beats ``worst`` or ends its row, and holds it."""
        word, moving = self.i.payload, ~held
        arrived, index = Signal(), Signal(ELEMENT_BITS)
        key = stage(m, "key", rank(word.bits[DROPPED_BITS:]), moving)
        final = stage(m, "final", word.ends_row, moving)
        m.d.comb += self.i.ready.eq(moving)
        with m.If(moving):
            m.d.sync += [arrived.eq(self.i.valid), held.eq(arrived & (Cat(key, final) > worst))]
            with m.If(arrived):
                m.d.sync += index.eq(Mux(final, 0, index + 1))
        return stage(m, "new", _ENTRY(Cat(key, index)), moving), stage(m, "ends_row", final, moving)

    def _list(self, m: Module, address: Any, write: Any, target: Any, written: Any) -> Any:
        """The entry at ``address``, two cycles later. Only the keys are worth a block RAM."""
        fields = []
        for name, field in _ENTRY:
            ram = RegisteredRam(field.width, MOST_CANDIDATES, block=name == "key")
            m.submodules[f"{name}_list"] = ram
            m.d.comb += [
                ram.write.eq(write),
                ram.write_address.eq(target),
                ram.write_data.eq(written[name]),
                ram.read_address.eq(address),
            ]
            fields.append(ram.read_data)
        return _ENTRY(Cat(fields))
