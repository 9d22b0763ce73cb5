"""Dense weights: every fiber is as long as its strip, and lies at ``channel * w_stride``."""

from amaranth import Const, Module, Value
from amaranth.lib import stream
from amaranth.lib.data import StructLayout, View

from ....spec.config import Config
from ...cells.port import Signals
from ...lanes.interfaces import LaneUse
from ...shell.socket import Socket
from ..interfaces import Stage, last_weight_beat, strip_last_slot
from .format import Rows, WeightFormat


def longest_dense_fiber(config: Config) -> int:
    """In beats."""
    return config.max_slots // config.rows_per_word * config.beats_per_word


class DenseWeights(WeightFormat):
    """Adds no block: beats go into the ring, and rows to the lanes, as they are."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.code_bits, self.latency, self.lane_use = 0, 0, LaneUse()
        self.longest_fiber = longest_dense_fiber(config)
        self.extent, self.request_fields, self.survivor_fields = {}, {"last_strip": 1}, {}

    def locate(self, socket: Socket, element: StructLayout, extent: View) -> list[Stage]:
        return []

    def unpack(self, socket: Socket, beats: stream.Interface) -> stream.Interface:
        return beats

    def expand(self, socket: Socket, rows: Rows, codes: View) -> Rows:
        return rows

    def broken_rules(self, job: Signals) -> list[Value]:
        return []

    def last_row(self, extent: View, last_slot: Value) -> Value:
        return last_slot

    def start(self, job: Signals, fiber: View, strip: Value) -> tuple[Value, Value, View]:
        return fiber.channel, strip, fiber

    def size(self, job: Signals, request: View) -> tuple[Value, Value]:
        last_row = strip_last_slot(job, request.last_strip)
        return last_row, last_weight_beat(self.config, last_row)

    def last_cycle(self, m: Module, job: Signals, survivor: View) -> Value:
        return strip_last_slot(job, survivor.last_strip)

    def rests(self, survivor: View, cycles_left: Value) -> Value:
        return Const(0)

    def slot_step(self, job: Signals) -> Value:
        return Const(1)
