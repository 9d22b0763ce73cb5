"""Compressed weights as a weight format. A build that has it still runs jobs of dense weights."""

from amaranth import Module, Mux, Value
from amaranth.lib import stream
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import connect

from .....spec.config import Config, log2
from .....spec.descriptor import Operation
from .....spec.sparse_weights import CODE_BITS, REST_BITS
from ....cells.pipeline import stage
from ....cells.port import Signals
from ....lanes.interfaces import LaneUse
from ....shell.socket import Socket
from ...interfaces import Priority, Stage
from ..dense import longest_dense_fiber
from ..format import Rows, WeightFormat
from .directory import Directory
from .interleaver import Interleaver
from .scatter import LATENCY, Scatter


class CompressedWeights(WeightFormat):
    """A directory finds each fiber, and a code beside each weight gives its lane a slot."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.code_bits, self.latency = CODE_BITS, LATENCY
        self.lane_use = LaneUse(per_lane_slots=True)
        self.longest_fiber = 2 * longest_dense_fiber(config)
        last_row, last_beat = range(config.max_slots), range(self.longest_fiber)
        self.request_fields = {"last_row": last_row, "last_beat": last_beat}
        self.survivor_fields = {"last_row": last_row, "rest": REST_BITS}
        offset = {"offset": 32 - log2(config.beat_bytes)}
        self.extent = offset | self.request_fields | self.survivor_fields

    def locate(self, socket: Socket, element: StructLayout, extent: View) -> list[Stage]:
        directory = socket.add("directory", Directory(self, element))
        socket.read("directory", directory.reader, Priority.TABLES)
        socket.fault(directory.fault)
        socket.m.d.comb += extent.eq(directory.extent)
        return [directory]

    def unpack(self, socket: Socket, beats: stream.Interface) -> stream.Interface:
        interleaver = socket.add("interleaver", Interleaver(self))
        connect(socket.m, beats, interleaver.i)
        return interleaver.o

    def expand(self, socket: Socket, rows: Rows, codes: View) -> Rows:
        scatter = socket.add("scatter", Scatter(self))
        connect(socket.m, rows.multiplies, scatter.i)
        connect(socket.m, rows.drain, scatter.drain_in)
        socket.m.d.comb += scatter.codes.eq(codes)
        socket.fault(scatter.fault)
        return Rows(scatter.o, scatter.drain_out)

    def broken_rules(self, job: Signals) -> list[Value]:
        return [(job.operation != Operation.LINEAR) & job.compressed_weights[0]]

    def last_row(self, extent: View, last_slot: Value) -> Value:
        return extent.last_row

    def start(self, job: Signals, fiber: View, strip: Value) -> tuple[Value, Value, View]:
        compressed, extent = job.compressed_weights[0], fiber.extent
        return Mux(compressed, 0, fiber.channel), Mux(compressed, extent.offset, strip), extent

    def size(self, job: Signals, request: View) -> tuple[Value, Value]:
        return request.last_row, request.last_beat

    def last_cycle(self, m: Module, job: Signals, survivor: View) -> Value:
        return stage(m, "last_cycle", survivor.last_row + survivor.rest)

    def rests(self, survivor: View, cycles_left: Value) -> Value:
        return cycles_left < survivor.rest

    def slot_step(self, job: Signals) -> Value:
        return ~job.compressed_weights[0]
