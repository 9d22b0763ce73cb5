"""From the results of each row to beats."""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....spec.config import Config, log2
from ....spec.vector import ADDRESS_BITS, FLOAT_BYTES, Y_BYTES, Combine, YFormat
from ...cells.pipeline import data_register, send, stage, strobe
from ...shell.interfaces import Writer, writer_signature
from .interfaces import RUN, WORD, WRITES, VectorPart, one_of


class _Item(NamedTuple):
    """One element to write. It has one byte, two, or else four."""

    valid: Any
    address: Any
    bits: Any
    byte: Any
    half: Any
    ends_run: Any
    ends_job: Any


class ResultWriter(VectorPart):
    """Takes the words of each run from their source, a word a cycle, and packs them into beats.

    A run takes one cycle more than its words. Elements that are not adjacent take a beat each. In
    a ``CANDIDATES`` job the elements go to ``sieve``, and those of ``y`` come from ``candidates``.
    Only one source moves in a cycle, so ``saturation`` can count them all. Cost: two adders, and
    a register for a beat.
    """

    runs: stream.Interface
    elements: stream.Interface
    sieve: stream.Interface
    candidates: stream.Interface
    peaks: stream.Interface
    totals: stream.Interface
    writer: Writer
    saturation: Signal

    def __init__(self, config: Config) -> None:
        words = stream.Signature(WORD)
        members = {
            "runs": In(stream.Signature(RUN)),
            **dict.fromkeys(("elements", "candidates", "peaks", "totals"), In(words)),
            "sieve": Out(words),
            "writer": Out(writer_signature(config)),
            "saturation": Out(1),
        }
        super().__init__(config, members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._pack(m, self._place(m, self._take(m)))
        return m

    def _take(self, m: Module) -> _Item:
        job, run, elements = self.job, self.runs.payload, self.elements
        selects = one_of(m, "selects", job.y_format, YFormat.CANDIDATES)
        sources = (elements, self.candidates, self.peaks, self.totals)
        chosen, idle = Signal(len(sources)), Signal(init=1)
        room = strobe(m, "room", self.writer.room)
        taken = Cat(source.valid for source in sources) & chosen & room.replicate(len(sources))
        ends = (taken & Cat(source.payload.ends_row for source in sources)).any()
        word = Const(0)
        for source, mine in zip(sources, chosen, strict=True):
            m.d.comb += source.ready.eq(mine & room)
            word |= Mux(mine, source.payload.bits, 0)
        m.d.comb += [
            self.sieve.valid.eq(elements.valid & chosen[1]),
            self.sieve.payload.eq(elements.payload),
            elements.ready.eq(chosen[0] & room | chosen[1] & self.sieve.ready),
            self.runs.ready.eq(idle),
        ]
        counted = (s.valid & s.ready & s.payload.saturated for s in (elements, self.totals))
        m.d.sync += self.saturation.eq(Cat(counted).any())

        with m.If(idle):
            y, *others = (self.runs.valid & (run.array == index) for index in range(len(WRITES)))
            m.d.sync += [chosen.eq(Cat(y & ~selects, y & selects, *others))]
            m.d.sync += idle.eq(~self.runs.valid)
        with m.Elif(ends):
            m.d.sync += [chosen.eq(0), idle.eq(1)]

        # The address moves a cycle behind the words, which keeps their handshake off its enable.
        moved, began = strobe(m, "moved", taken.any()), strobe(m, "began", idle)
        address, first = data_register(ADDRESS_BITS, "address"), stage(m, "first", run.address)
        with m.If(began):
            m.d.sync += address.eq(first)
        with m.Elif(moved):
            m.d.sync += address.eq(address + job.y_element_stride)

        def has_size(size: int) -> Any:
            formats = (format_ for format_, own in Y_BYTES.items() if own == size)
            return one_of(m, f"size_{size}", job.y_format, *formats)

        sizes = {size: has_size(size) for size in (1, 2, FLOAT_BYTES)}
        step = stage(
            m, "short_step", Mux(job.y_element_stride[3:].any(), 0, job.y_element_stride[:3])
        )
        apart = stage(m, "apart", step != Cat(sizes.values()))
        dropped = chosen[0] & one_of(m, "drops", job.y_format, YFormat.NONE)
        return _Item(
            valid=strobe(m, "kept", taken.any() & ~dropped),
            address=address,
            bits=stage(m, "word", word),
            byte=stage(m, "byte", chosen[0] & sizes[1]),
            half=stage(m, "half", chosen[0] & sizes[2]),
            ends_run=stage(m, "ends_run", ends | apart),
            ends_job=stage(m, "ends_job", ends & stage(m, "last_run", run.ends_job, idle)),
        )

    def _place(self, m: Module, item: _Item) -> _Item:
        """Moves a scattered integer to its place, and repeats a short one to fill a word."""
        scatters = one_of(m, "scatters", self.job.combine, Combine.SCATTER)
        bits, place = item.bits, item.bits[16:]
        offset = Mux(scatters & item.byte, place, Mux(scatters & item.half, place << 1, 0))
        short = Mux(item.byte, bits[:8].replicate(2), bits[:16])
        item = item._replace(
            address=(item.address + offset)[:ADDRESS_BITS],
            bits=Mux(item.byte | item.half, short.replicate(2), bits),
            ends_run=item.ends_run | scatters,
        )
        data = (stage(m, f"placed_{name}", getattr(item, name)) for name in item._fields[1:])
        return _Item(strobe(m, "placed", item.valid), *data)

    def _pack(self, m: Module, item: _Item) -> None:
        beats, size = self.writer.beats, self.config.beat_bytes
        low = item.address[: log2(size)]
        free = Cat(~item.byte, ~item.byte & ~item.half)
        hit = Cat((low | free) == (index | free) for index in range(size))
        data = data_register(self.config.bus_bits, "data")
        for index in range(size):
            with m.If(hit[index]):
                byte = item.bits.word_select(index % FLOAT_BYTES, 8)
                with m.If(item.valid):
                    m.d.sync += data.word_select(index, 8).eq(byte)
        marked = Signal(size)
        m.d.sync += marked.eq(Mux(beats.valid, 0, marked) | Mux(item.valid, hit, 0))
        m.d.comb += [beats.payload.data.eq(data), beats.payload.strobe.eq(marked)]
        send(
            m,
            beats,
            item.valid & (item.ends_run | hit[-1]),
            address=item.address[log2(size) :],
            ends_run=item.ends_run,
            ends_job=item.ends_job,
        )
