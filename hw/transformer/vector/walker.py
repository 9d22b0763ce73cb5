"""Walks the job's three loops, and works out every address."""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out, connect, flipped

from ....spec.config import Config, log2
from ....spec.vector import ADDRESS_BITS, FLOAT_BYTES, INPUTS, ROW_ARRAYS, X_BYTES, Combine, Spread
from ...cells.fifo import Fifo
from ...cells.pipeline import data_register, delay, flow, loop, stage, strobe
from ...cells.ram import Ram
from .interfaces import (
    CHUNK,
    CHUNK_BITS,
    READ,
    READS,
    RUN,
    RUNS_AHEAD,
    SLOTS,
    UNSEEN_STEPS,
    WIDEST,
    WRITES,
    VectorPart,
)

_ARRAYS = (*READS, *WRITES)


class _Chunk(NamedTuple):
    """Where the loops stand. A row that starts does so in the job, in a token, or after a row."""

    number: Any
    second_half: Any
    last_index: Any
    ends_row: Any
    last_row: Any
    starts_row: Any
    starts_token: Any
    starts_job: Any


class Walker(VectorPart):
    """Cuts rows into chunks, and asks for each input of a chunk once a slot is free for it.

    With a row's first chunk come its inputs of one element, and a run for each of its results.
    Each half of a rotated row is cut on its own. A step, for one array, takes two cycles, and a
    chunk one more. Cost: one adder and a small RAM for the addresses of all arrays, and a queue.
    """

    reads: stream.Interface
    reads_room: Signal
    runs: stream.Interface
    freed: Signal

    def __init__(self, config: Config) -> None:
        members = {"reads": Out(flow(READ)), "reads_room": In(1), "freed": In(1)}
        super().__init__(config, {**members, "runs": Out(stream.Signature(RUN))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        job, slack = self.job, len(WRITES) + UNSEEN_STEPS
        m.submodules.queue = queue = Fifo(RUN, depth=RUNS_AHEAD, slack=slack)
        connect(m, queue.o, flipped(self.runs))

        rotates = job.combine == Combine.ROTATE
        last = stage(m, "last_element", Mux(rotates, job.last_element >> 1, job.last_element))
        rotates, advance = stage(m, "rotates", rotates), Signal()
        chunk = self._count(m, last, rotates, advance)
        step, array, final = self._take_turns(m, chunk, self.reads_room & queue.room, advance)

        row = self._row_address(m, chunk, step, array)
        offset, span = self._extent(m, chunk, array, last, rotates)
        address = stage(m, "address", (row + offset)[:ADDRESS_BITS])
        span, cycles = stage(m, "span_to_end", span), 4

        valid, array = strobe(m, "step", step, cycles), delay(m, "array", array, cycles)
        reads, runs, reading = self.reads, queue.i, array < len(READS)
        m.d.comb += [
            reads.valid.eq(valid & reading),
            reads.payload.address.eq(address),
            reads.payload.span.eq(span),
            reads.payload.array.eq(array),
            reads.payload.last_index.eq(delay(m, "last_index", chunk.last_index, cycles)),
            reads.payload.ends_row.eq(delay(m, "ends_row", chunk.ends_row, cycles)),
            runs.valid.eq(valid & ~reading),
            runs.payload.address.eq(address),
            runs.payload.array.eq(array - len(READS)),
            runs.payload.ends_job.eq(delay(m, "ends_job", chunk.last_row & final, cycles)),
        ]
        return m

    def _count(self, m: Module, last: Signal, rotates: Signal, advance: Signal) -> _Chunk:
        """The loops. The chunk's fields are right two cycles after they ``advance``."""
        job, ends_row, ends_token = self.job, Signal(), Signal()
        number, last_chunk = loop(m, "chunk", last[CHUNK_BITS:], advance)
        half, last_half = loop(m, "half", rotates, advance & last_chunk)
        _, last_row = loop(m, "row", job.last_row, advance & ends_row)
        _, last_token = loop(m, "token", job.last_token, advance & ends_token)
        m.d.sync += [
            ends_row.eq(last_chunk & last_half),
            ends_token.eq(last_chunk & last_half & last_row),
        ]
        starts_row, starts_token, starts_job = Signal(init=1), Signal(init=1), Signal(init=1)
        with m.If(advance):
            m.d.sync += [starts_row.eq(ends_row), starts_token.eq(ends_token), starts_job.eq(0)]
        return _Chunk(
            number=number,
            second_half=half,
            last_index=stage(m, "last_index", Mux(last_chunk, last[:CHUNK_BITS], CHUNK - 1)),
            ends_row=ends_row,
            last_row=stage(m, "last_row", last_row & last_token),
            starts_row=starts_row,
            starts_token=starts_token,
            starts_job=starts_job,
        )

    def _take_turns(
        self, m: Module, chunk: _Chunk, room: Value, advance: Signal
    ) -> tuple[Signal, Signal, Value]:
        """Gives a step for each array of each chunk, the array, and whether it is the last."""
        job, begins = self.job, Signal()
        present = {"row_scale": job.has_row_scale, "peak": job.peak_of, "total": job.total_of}
        present = {name: chunk.starts_row & field.any() for name, field in present.items()}
        for name in INPUTS:
            spread = getattr(job, f"{name}_spread")
            present[name] = Mux(chunk.starts_row, spread.any(), spread == Spread.PER_ELEMENT)
        present |= {"x": 1, "y": chunk.starts_row}

        taken = Signal(range(SLOTS + 1), name="slots_taken")
        with m.If(begins != self.freed):
            m.d.sync += taken.eq(taken + Cat(1, self.freed).as_signed())
        blocked = strobe(m, "blocked", ~room | (taken == SLOTS))

        pending = data_register(len(_ARRAYS), "pending")
        array, step = data_register(range(len(_ARRAYS)), "array"), Signal()
        final = stage(m, "final", ~_without_lowest(pending).any())
        m.d.sync += [step.eq(0), advance.eq(0)]
        with m.FSM():
            with m.State("begin"):
                m.d.sync += pending.eq(Cat(present[name] for name in _ARRAYS))
                with m.If(~blocked):
                    m.d.comb += begins.eq(1)
                    m.next = "pick"
            with m.State("pick"):
                for index in reversed(range(len(_ARRAYS))):
                    with m.If(pending[index]):
                        m.d.sync += array.eq(index)
                rest = _without_lowest(pending)
                m.d.sync += [pending.eq(rest), step.eq(1), advance.eq(~rest.any())]
                m.next = "step"
            with m.State("step"):
                with m.If(~final):
                    m.next = "pick"
                with m.Elif(chunk.ends_row & chunk.last_row):
                    m.next = "done"
                with m.Else():
                    m.next = "begin"
            with m.State("done"):
                pass
        return step, array, final

    def _row_address(self, m: Module, chunk: _Chunk, step: Signal, array: Signal) -> Signal:
        """The address of the array's row, three cycles after its step.

        The RAM has that of each array's row and token. Its two writes are over before the array's
        next step, since the first chunk of a row takes at least five cycles.
        """
        m.submodules.addresses = addresses = Ram(ADDRESS_BITS, 2 * len(_ARRAYS))
        first, token, row = (
            self._field(m, name, array) for name in ("address", "token_stride", "row_stride")
        )
        starts = Cat(chunk.starts_row, chunk.starts_token, chunk.starts_job)
        starts_row, starts_token, starts_job = stage(m, "starts", starts)
        addend = Mux(starts_row, Mux(starts_job, first, Mux(starts_token, token, row)), 0)
        moved = stage(m, "base", Mux(starts_job, 0, addresses.read_data)) + stage(m, "move", addend)
        summed = strobe(m, "summed", step, 2)
        address = stage(m, "row_address", moved[:ADDRESS_BITS], summed)

        saves_row = strobe(m, "saves_row", summed)
        saves_token = strobe(m, "saves_token", saves_row & delay(m, "new_token", starts_token, 2))
        owner = stage(m, "owner", delay(m, "summed_array", array, 2), summed)
        m.d.comb += [
            addresses.read_address.eq(Cat(array, chunk.starts_token)),
            addresses.write.eq(saves_row | saves_token),
            addresses.write_address.eq(Cat(owner, saves_token)),
            addresses.write_data.eq(address),
        ]
        return address

    def _field(self, m: Module, field: str, array: Signal) -> Signal:
        """The array's ``field`` in bytes, a cycle later."""
        chosen = data_register(ADDRESS_BITS, f"array_{field}")
        with m.Switch(array):
            for index, name in enumerate(_ARRAYS):
                scale = log2(FLOAT_BYTES) * (name in ROW_ARRAYS and field != "address")
                with m.Case(index):
                    m.d.sync += chosen.eq(getattr(self.job, f"{name}_{field}") << scale)
        return chosen

    def _extent(
        self, m: Module, chunk: _Chunk, array: Signal, last: Signal, rotates: Signal
    ) -> tuple[Signal, Signal]:
        """Bytes from the row to the chunk, and on to its last byte, three cycles after a step."""
        job = self.job
        spreads = (getattr(job, f"{name}_spread", Const(0, 2)) for name in _ARRAYS)
        runs_along = Cat(spread == Spread.PER_ELEMENT for spread in spreads)
        along = stage(m, "along", stage(m, "runs_along", runs_along).bit_select(array, 1))
        upper = rotates & (chunk.second_half ^ (array == _ARRAYS.index("other")))
        skipped = Cat(stage(m, "upper", upper), stage(m, "skipped", Mux(upper, last, 0)))
        index = (Cat(1, Const(0, CHUNK_BITS), stage(m, "number", chunk.number)) + skipped)[1:-1]
        index = stage(m, "index", Mux(along, index, 0))
        last_index = stage(m, "reach", Mux(along, stage(m, "last_offset", chunk.last_index), 0))

        of_x = stage(m, "of_x", array == _ARRAYS.index("x"))
        offset = data_register(len(index) + log2(WIDEST), "offset")
        span = data_register(CHUNK_BITS + log2(WIDEST), "span")
        for format_, size in X_BYTES.items():  # the first is FLOAT, which other arrays are too
            sized = stage(m, f"size_{size}", of_x & (job.x_format == format_))
            with m.If(sized | (size == FLOAT_BYTES)):
                low = log2(size)
                m.d.sync += [offset.eq(index << low), span.eq(last_index << low | size - 1)]
        return offset, span


def _without_lowest(bits: Value) -> Value:
    return Cat(bit & bits[:index].any() for index, bit in enumerate(bits))
