"""From the beats of the inputs to the operands of an element."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out, connect, flipped

from ....spec.config import Config, log2
from ....spec.vector import DROPPED_BITS, EXPONENT_BIAS, X_BYTES, Spread, XFormat
from ...cells.pipeline import data_register, delay, flow, stage, strobe
from ..floats.number import either, from_fixed, from_fixed_latency, read_float
from .buffers import X_SLOT_BYTES, FloatBuffer, XBuffer
from .interfaces import (
    CHUNK_BITS,
    FLOAT_INPUTS,
    OPERANDS,
    SLOTS,
    WIDEST,
    Marks,
    VectorPart,
    arrival_layout,
    chunk_layout,
    one_of,
)

_TURN = StructLayout(
    {"index": CHUNK_BITS, "slot": range(SLOTS), "starts_row": 1, "ends_chunk": 1, "ends_row": 1}
)
"""An element that is to be read from the buffers."""

_READ_LATENCY = 4


def operands_latency(config: Config) -> int:
    """The most cycles from the start of a chunk to its first operands."""
    return _READ_LATENCY + from_fixed_latency(config.accumulator_bits)


class Operands(VectorPart):
    """Buffers the inputs, and gives all operands of an element each cycle, as floats.

    A chunk starts once it is offered and there is ``o_room``, and then never stalls. There
    is no gap between chunks. ``freed`` pulses as a slot falls vacant. Cost: the two buffers, and
    the shifter that makes floats of sums.
    """

    beats: stream.Interface
    chunks: stream.Interface
    o: stream.Interface
    o_room: Signal
    freed: Signal

    def __init__(self, config: Config) -> None:
        members = {
            "beats": In(flow(arrival_layout(config))),
            "chunks": In(stream.Signature(chunk_layout(config))),
            "o": Out(flow(OPERANDS)),
            "o_room": In(1),
            "freed": Out(1),
        }
        super().__init__(config, members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job = self.config, self.job
        m.submodules.x_buffer = x_buffer = XBuffer(config)
        m.submodules.float_buffer = float_buffer = FloatBuffer(config)
        connect(m, flipped(self.beats), x_buffer.i)
        connect(m, flipped(self.beats), float_buffer.i)
        valid, turn, position = self._take_turns(m, self.chunks)
        m.d.comb += [x_buffer.slot.eq(turn.slot), x_buffer.position.eq(position)]
        sums = one_of(m, "sums", job.x_format, XFormat.SUMS)
        position = delay(m, "position", position[: log2(len(x_buffer.word) // 8)], 2)
        x = either(
            sums,
            self._read_sum(m, x_buffer.word, position),
            self._read_float(m, x_buffer.word, position),
        )

        # The other inputs are read late by the time that a sum takes to become a float.
        wait = from_fixed_latency(config.accumulator_bits)
        valid = Mux(sums, strobe(m, "late_valid", valid, wait), valid)
        turn = _TURN(Mux(sums, delay(m, "late_turn", turn, wait), turn))
        m.d.comb += [float_buffer.slot.eq(turn.slot), float_buffer.index.eq(turn.index)]
        m.d.sync += self.freed.eq(valid & turn.ends_chunk)
        starts_row = delay(m, "starts_row", valid & turn.starts_row, _READ_LATENCY - 2)
        spreads = {name: getattr(job, f"{name}_spread") for name in FLOAT_INPUTS[:-1]}
        spreads["row_scale"] = Mux(job.has_row_scale, Spread.PER_ROW, Spread.ABSENT)
        floats = {}
        for name, bits in zip(FLOAT_INPUTS, float_buffer.floats, strict=True):
            absent = one_of(m, f"{name}_absent", spreads[name], Spread.ABSENT)
            loads = stage(m, f"{name}_loads", starts_row | (spreads[name] == Spread.PER_ELEMENT))
            floats[name] = read_float(m, name, bits, absent=absent, enable=loads)
        Marks(valid, turn.ends_row).after(m, "read", _READ_LATENCY).drive(m, self.o, x=x, **floats)
        return m

    def _take_turns(self, m: Module, chunks: stream.Interface) -> tuple[Signal, Any, Signal]:
        """Counts through each chunk. Gives each turn, and the position of its ``x`` in the slot."""
        job, chunk = self.job, chunks.payload
        step = data_register(range(WIDEST + 1), "x_step")
        for format_, size in X_BYTES.items():
            along = (job.x_format == format_) & (job.x_spread == Spread.PER_ELEMENT)
            m.d.sync += step[log2(size)].eq(along)

        valid, vacant = Signal(), Signal(init=1)
        slot, last_chunk = Signal(range(SLOTS), init=SLOTS - 1), Signal(init=1)
        index, left = data_register(CHUNK_BITS, "index"), data_register(CHUNK_BITS, "left")
        position, starts_row = data_register(range(X_SLOT_BYTES), "position"), Signal()
        m.d.comb += chunks.ready.eq(vacant & self.o_room)
        starts = chunks.valid & chunks.ready
        m.d.sync += starts_row.eq(starts & last_chunk)
        with m.If(vacant):
            m.d.sync += [index.eq(0), left.eq(chunk.last_index), position.eq(chunk.offset)]
            m.d.sync += [valid.eq(starts), vacant.eq(~starts | (chunk.last_index == 0))]
        with m.Else():
            m.d.sync += [index.eq(index + 1), left.eq(left - 1), position.eq(position + step)]
            m.d.sync += vacant.eq(left == 1)
        with m.If(starts):
            m.d.sync += [slot.eq(slot + 1), last_chunk.eq(chunk.ends_row)]
        return valid, _TURN(Cat(index, slot, starts_row, vacant, vacant & last_chunk)), position

    def _read_float(self, m: Module, word: Signal, position: Signal) -> Any:
        """A float32 or a bfloat16, two cycles later."""
        wide = one_of(m, "wide", self.job.x_format, XFormat.FLOAT)
        high = word.word_select(position[1:] | wide, 16)
        low = Mux(wide, word.word_select(position[2:], 32)[DROPPED_BITS:16], 0)
        return read_float(m, "x_float", stage(m, "x_bits", Cat(low, high)))

    def _read_sum(self, m: Module, word: Signal, position: Signal) -> Any:
        """A sum as a float, ``from_fixed_latency`` and two cycles later."""
        bits = self.config.accumulator_bits
        value = stage(m, "x_sum", word.word_select(position[log2(WIDEST) :], 8 * WIDEST)[:bits])
        negative = value[-1]
        size = stage(m, "x_size", ((value ^ negative.replicate(bits)) + negative)[:bits])
        flags = Cat(stage(m, "x_negative", negative), 0)
        return from_fixed(m, "x_rounded", size, Const(EXPONENT_BIAS + bits - 1), flags)
