"""Looks up where each channel's compressed fiber lies, and how long it is."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import In, Out, connect, flipped

from .....spec.config import log2
from .....spec.registers import Fault
from .....spec.sparse_weights import REST_BITS, ROW_BITS, beats_per_code_beat
from ....cells.fifo import Fifo
from ....cells.pipeline import delay, flow, send, stage, strobe
from ....shell.interfaces import Reader, fault_signature, report
from ...channel_table import ChannelTable, table_reader_signature
from ...interfaces import QueuedStage, last_weight_beat, strip_last_slot
from ..dispatcher import front_slack
from ..format import WeightFormat

ENTRY = StructLayout({"rows": ROW_BITS, "rest": REST_BITS})


class Directory(QueuedStage):
    """Passes each activation on with the ``extent`` of its fiber, one a cycle.

    Fibers lie end to end, so a running sum of their lengths finds them. An activation whose fiber
    is empty is dropped. A dense fiber's extent is its strip. Cost: a queue, a table's buffer, and
    a 32-bit running sum.
    """

    extent: View
    reader: Reader
    fault: stream.Interface

    def __init__(self, weights: WeightFormat, element: StructLayout) -> None:
        config = weights.config
        super().__init__(
            config,
            {
                "i": In(flow(element)),
                "o": Out(flow(element)),
                "extent": Out(StructLayout(dict(weights.extent))),
                "room": Out(1),
                "room_behind": In(1),
                "reader": Out(table_reader_signature(config, ENTRY.size)),
                "fault": Out(fault_signature(config)),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job, extent = self.config, self.job, self.extent
        m.submodules.queue = queue = Fifo(
            self.i.payload.shape(), depth=128, slack=front_slack(config)
        )
        m.submodules.table = table = ChannelTable(config, entry_bits=ENTRY.size, by_strip=True)
        connect(m, flipped(job), table.job)
        connect(m, table.reader, flipped(self.reader))
        connect(m, flipped(self.i), queue.i)
        compressed = job.compressed_weights[0]
        m.d.comb += [
            self.room.eq(queue.room),
            queue.o.ready.eq(strobe(m, "go", self.room_behind) & table.ready),
            table.enabled.eq(compressed),
            table.address.eq(job.directory_address),
            table.element.eq(queue.o.payload),
            table.step.eq(queue.o.valid & queue.o.ready),
        ]

        entry = ENTRY(table.entry)
        element = delay(m, "looked_up", queue.o.payload, table.latency)
        valid = strobe(m, "looking_up", table.step, table.latency)
        too_long = valid & compressed & (entry.rows > config.max_slots)
        report(m, self.fault, too_long, Fault.METADATA, job.directory_address)
        last_row = Mux(compressed, entry.rows - 1, strip_last_slot(job, element.last_strip))
        last_row = stage(m, "last_row", last_row[: len(extent.last_row)])
        weight_beat = stage(m, "weight_beat", last_weight_beat(config, last_row))
        code_beats = (weight_beat >> log2(beats_per_code_beat(config))) + 1
        last_beat = stage(m, "last_beat", weight_beat + Mux(compressed, code_beats, 0))
        empty = delay(m, "empty", compressed & (entry.rows == 0), 3)
        element, valid = delay(m, "element", element, 3), strobe(m, "valid", valid, 3)

        offset = Signal.like(extent.offset)
        band_offset = Signal.like(extent.offset)
        following = offset + Mux(empty, 0, last_beat) + ~empty
        with m.If(valid & element.ends_strip & element.last_strip):
            m.d.sync += [offset.eq(0), band_offset.eq(0)]
        with m.Elif(valid):
            m.d.sync += offset.eq(
                Mux(element.ends_token & ~element.ends_band, band_offset, following)
            )
            with m.If(element.ends_band):
                m.d.sync += band_offset.eq(following)

        fields = {name: element[name] for name, _ in element.shape()}
        send(m, self.o, valid, **fields | {"keep": element.keep & ~empty})
        m.d.comb += [
            extent.offset.eq(stage(m, "fiber_offset", offset)),
            extent.last_beat.eq(stage(m, "fiber_last_beat", last_beat)),
            extent.last_row.eq(delay(m, "fiber_last_row", last_row, 3)),
            extent.rest.eq(delay(m, "fiber_rest", Mux(compressed, entry.rest, 0), 4)),
        ]
        return m
