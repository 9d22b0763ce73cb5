"""Readers of the three ways in which packed X says where its values belong."""

from math import comb
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ....spec.config import Config, log2
from ....spec.tiling import COORDINATE_LIMIT
from ...cells.pipeline import data_register, stage


class Positions(wiring.Component):
    """Takes a header of ``header_atoms`` atoms, then says of each element if it is stored.

    After the ``step`` over an element with ``ends_header`` high, it needs the next header.
    A ``slow`` reader needs an idle cycle after each ``load`` and each ``step``.
    ``restart`` begins a new tile.
    """

    load: Signal
    atom: Signal
    step: Signal
    offset: Signal
    restart: Signal
    present: Signal
    ends_header: Signal

    slow = False

    def __init__(self, config: Config, header_bits: int, **members: wiring.Member) -> None:
        self.config, self.header_bits = config, header_bits
        self.header_atoms = header_bits // config.act_bits
        super().__init__(
            {
                "load": In(1),
                "atom": In(config.act_bits),
                "step": In(1),
                "offset": In(range(config.band)),
                "restart": In(1),
                "present": Out(1),
                "ends_header": Out(1),
                **members,
            }
        )

    def _header(self, m: Module, consume: Any = 0, bits: int = 0) -> Signal:
        """The header register. It drops its lowest ``bits`` when ``consume`` is high."""
        header = data_register(self.header_bits, "header")
        with m.If(self.load):
            m.d.sync += header.eq(Cat(header[self.config.act_bits :], self.atom))
        with m.Elif(consume):
            m.d.sync += header.eq(header >> bits)
        return header


class MaskPositions(Positions):
    """One bit for each channel of a band."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, config.band)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.comb += [
            self.present.eq(self._header(m, self.step, 1)[0]),
            self.ends_header.eq(self.offset.all()),
        ]
        return m


class CoordinatePositions(Positions):
    """The index of one value in its tile. One that does not rise is never reached.

    With ``walked`` high no element lies between two values, so one that rises is reached at once.
    """

    slow = True

    walked: Signal
    coordinate: Signal

    def __init__(self, config: Config) -> None:
        bits = log2(COORDINATE_LIMIT)
        super().__init__(config, bits, walked=In(1), coordinate=Out(bits))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        header = self._header(m)
        bands = Signal(len(header) + 1 - len(self.offset))
        first = Signal(init=1)
        with m.If(self.step):
            m.d.sync += first.eq(0)
        with m.If(self.restart):
            m.d.sync += [bands.eq(0), first.eq(1)]
        with m.Elif(self.step & self.offset.all() & ~bands[-1]):
            m.d.sync += bands.eq(bands + 1)
        rises = first | (header > stage(m, "previous", header, self.step))
        reached = stage(m, "reached", Mux(self.walked, rises, Cat(self.offset, bands) == header))
        m.d.comb += [
            self.present.eq(reached),
            self.ends_header.eq(reached),
            self.coordinate.eq(header),
        ]
        return m


class CodePositions(Positions):
    """The fixed-length codes of one record. An invalid word stores fewer than N positions."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, config.record_blocks * config.code_bits)

    def _ends_block(self, m: Module) -> Any:
        ends_block = self.offset[: log2(self.config.m)].all()
        block = Signal(range(self.config.record_blocks))
        with m.If(self.restart):
            m.d.sync += block.eq(0)
        with m.Elif(self.step & ends_block):
            m.d.sync += block.eq(block + 1)
        m.d.comb += self.ends_header.eq(ends_block & block.all())
        return ends_block

    def _wanted(self, m: Module, ends_block: Any) -> Signal:
        """Positions of this block still to be stored."""
        wanted = Signal(range(self.config.n + 1), init=self.config.n)
        with m.If(self.step):
            m.d.sync += wanted.eq(Mux(ends_block, self.config.n, wanted - self.present))
        return wanted


class IndexPositions(CodePositions):
    """N rising offsets a block."""

    slow = True

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bits = log2(self.config.m)
        wanted = self._wanted(m, self._ends_block(m))
        header = self._header(m, self.step & self.present, bits)
        matches = (header[:bits] == self.offset[:bits]) & (wanted != 0)
        m.d.comb += self.present.eq(stage(m, "matches", matches))
        return m


def binomial_table(config: Config, later: int) -> Memory:
    """At ``Cat(offset, wanted)``, the ways to store ``wanted - 1 - later`` more positions
    among those after ``offset + later``."""

    def ways(offset: int, wanted: int) -> int:
        free, needed = config.m - 1 - offset - later, wanted - 1 - later
        reachable = config.n - wanted <= offset
        return comb(free, needed) if reachable and min(free, needed) >= 0 else 0

    words = [ways(offset, wanted) for wanted in range(config.n + 1) for offset in range(config.m)]
    return Memory(shape=config.code_bits, depth=len(words), init=words)


class EnumerativePositions(CodePositions):
    """The rank of a block's offsets among all choices of N, in lexicographic order.

    The choices that store the current position rank first: a rank below their number stores it,
    and any other skips them all. Pascal's rule gives the next position's number from one table.
    """

    slow = True

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, bits = self.config, self.config.code_bits
        ends_block = self._ends_block(m)
        wanted = self._wanted(m, ends_block)
        header = self._header(m, self.step & ends_block, bits)
        m.submodules.binomials = binomials = binomial_table(config, later=1)
        if_stored = binomials.read_port()
        m.d.comb += if_stored.addr.eq(Cat(self.offset[: log2(config.m)], wanted))

        first = comb(config.m - 1, config.n - 1)
        storing = Signal(bits, init=first)
        difference = stage(m, "difference", header[:bits] - storing)
        m.d.comb += self.present.eq(difference[-1])
        with m.If(self.step & ends_block):
            m.d.sync += storing.eq(first)
        with m.Elif(self.step & self.present):
            m.d.sync += storing.eq(if_stored.data)
        with m.Elif(self.step):
            m.d.sync += [storing.eq(storing - if_stored.data), header[:bits].eq(difference)]
        return m
