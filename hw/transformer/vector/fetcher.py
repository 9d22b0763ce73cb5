"""Reads the inputs of each chunk from memory and from the scratchpad."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.data import ArrayLayout, StructLayout
from amaranth.lib.wiring import In, Out

from ....spec.config import Config, log2
from ....spec.scratchpad import scratchpad
from ....spec.vector import ADDRESS_BITS
from ...cells.fifo import Fifo
from ...cells.pipeline import flow, stage, strobe
from ...shell.interfaces import Reader, reader_signature
from ..shell.scratchpad import lies_in
from .interfaces import (
    READ,
    READS,
    SLOTS,
    UNSEEN_STEPS,
    arrival_layout,
    chunk_layout,
    is_x,
    longest_request,
)

_MEMORIES = ("off_chip", "on_chip")
_SLACK = len(READS) + UNSEEN_STEPS
_COUNT_BITS = 6
"""Counts a memory's requests round and round, and tells those of all slots from a chunk's."""


class Fetcher(wiring.Component):
    """Passes reads to the read port, labels their beats, and offers each chunk that is complete.

    Each memory answers in order, but the scratchpad overtakes the bus, so each has a client of its
    own. A chunk notes how many requests each memory has had, and is complete once each has answered
    as many. It is offered two cycles after its last beat. Cost: four queues in LUTs.
    """

    reads: stream.Interface
    room: Signal
    off_chip: Reader
    on_chip: Reader
    beats: stream.Interface
    chunks: stream.Interface

    def __init__(self, config: Config) -> None:
        self._config = config
        reader = reader_signature(config, longest_request(config))
        super().__init__(
            {
                "reads": In(flow(READ)),
                "room": Out(1),
                **dict.fromkeys(_MEMORIES, Out(reader)),
                "beats": Out(flow(arrival_layout(config))),
                "chunks": Out(stream.Signature(chunk_layout(config))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, aligned = self._config, log2(self._config.beat_bytes)
        valid, read = strobe(m, "asks", self.reads.valid), stage(m, "read", self.reads.payload)
        first = self.reads.payload.address
        last_beat = stage(m, "last_beat", (first[:aligned] + self.reads.payload.span) >> aligned)
        on_chip = stage(m, "lies_on_chip", lies_in(config, scratchpad(config), first[aligned:]))
        slot, ends_chunk = Signal(range(SLOTS)), valid & is_x(read.array)
        with m.If(ends_chunk):
            m.d.sync += slot.eq(slot + 1)

        rooms, asked, answered = [self._ask(m, valid, read, last_beat, on_chip)], [], []
        label = Cat(read.address[: len(self.beats.payload.offset)], read.array, slot)
        for name, mine in zip(_MEMORIES, (~on_chip, on_chip), strict=True):
            rooms.append(self._label(m, name, valid & mine, label))
            beats = getattr(self, name).beats
            asked.append(_count(m, f"{name}_asked", valid & mine))
            answered.append(_count(m, f"{name}_answered", beats.valid & beats.payload.last))
        m.d.comb += [
            self.room.eq(Cat(rooms).all()),
            self.beats.valid.eq(self.off_chip.beats.valid | self.on_chip.beats.valid),
            self.beats.payload.data.eq(self.off_chip.beats.payload.data),  # the port has one bus
        ]

        counts = ArrayLayout(_COUNT_BITS, len(_MEMORIES))
        waiting = StructLayout({"chunk": chunk_layout(config), "asked": counts})
        m.submodules.waiting = queue = Fifo(waiting, depth=SLOTS)
        chunk = Cat(label[: len(self.beats.payload.offset)], read.last_index, read.ends_row)
        m.d.comb += [
            queue.i.valid.eq(strobe(m, "noted", ends_chunk)),
            queue.i.payload.chunk.eq(stage(m, "chunk", chunk)),
            queue.i.payload.asked.eq(Cat(asked)),
            queue.o.ready.eq(self.chunks.valid & self.chunks.ready),
            self.chunks.payload.eq(queue.o.payload.chunk),
        ]
        # The chunk before is complete, so a memory that lags does so by one chunk's reads at most.
        pairs = zip(answered, queue.o.payload.asked, strict=True)
        lags = Cat(
            (done - wanted)[len(READS).bit_length() : _COUNT_BITS].all() for done, wanted in pairs
        )
        m.d.sync += self.chunks.valid.eq(queue.o.valid & ~queue.o.ready & ~lags.any())
        return m

    def _ask(
        self, m: Module, valid: Signal, read: Any, last_beat: Signal, on_chip: Signal
    ) -> Signal:
        """Queues a request for one of the clients. Gives the queue's room."""
        aligned, ports = (
            log2(self._config.beat_bytes),
            (self.off_chip.request, self.on_chip.request),
        )
        fields = {"address": ADDRESS_BITS - aligned, "on_chip": 1}
        request = StructLayout({**fields, "last_beat": len(ports[0].payload.last_beat)})
        m.submodules.requests = queue = Fifo(request, depth=16, slack=_SLACK)
        head = queue.o.payload
        m.d.comb += [
            queue.i.valid.eq(valid),
            queue.i.payload.eq(Cat(read.address[aligned:], on_chip, last_beat)),
            queue.o.ready.eq(Mux(head.on_chip, ports[1].ready, ports[0].ready)),
        ]
        for index, port in enumerate(ports):
            m.d.comb += [
                port.valid.eq(queue.o.valid & (head.on_chip == index)),
                port.payload.address.eq(head.address),
                port.payload.last_beat.eq(head.last_beat),
            ]
        return queue.room

    def _label(self, m: Module, memory: str, asks: Any, label: Any) -> Signal:
        """Keeps the label of each request to ``memory`` for its beats. Gives the queue's room."""
        beats, arrival = getattr(self, memory).beats, self.beats.payload
        m.submodules[f"{memory}_labels"] = queue = Fifo(len(label), depth=32, slack=_SLACK)
        number = Signal(len(arrival.number), name=f"{memory}_number")
        with m.If(beats.valid):
            m.d.sync += number.eq(Mux(beats.payload.last, 0, number + 1))
        with m.If(beats.valid | Const(memory == _MEMORIES[0])):
            fields = Cat(arrival.offset, arrival.array, arrival.slot)
            m.d.comb += [arrival.number.eq(number), fields.eq(queue.o.payload)]
        m.d.comb += [
            queue.i.valid.eq(asks),
            queue.i.payload.eq(label),
            queue.o.ready.eq(beats.valid & beats.payload.last),
        ]
        return queue.room


def _count(m: Module, name: str, event: Any) -> Signal:
    count = Signal(_COUNT_BITS, name=name)
    with m.If(event):
        m.d.sync += count.eq(count + 1)
    return count
