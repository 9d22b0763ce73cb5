"""Graded weights as a weight format, around the format in which the build runs its other jobs.

::

    corrections ► grader ► selector ► locator ► dispatcher ► fiber_fetcher ► memory
                                                     ▼                         ▼
                                                  feeder ► row number ►   plane_ring
                                                     └───────► joiner ◄────────┘
                                                                 └► lanes
"""

from typing import Any

from amaranth import Module, Mux, Value
from amaranth.lib import stream
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import connect

from .....spec.config import log2
from .....spec.descriptor import Operation, Packing
from .....spec.graded import PLANES, RING_SCALE, fiber_of
from ....cells.port import Signals
from ....shell.interfaces import beat_address_bits
from ....shell.socket import Socket
from ...interfaces import Stage
from ..format import OwnRing, Rows, WeightFormat
from . import joiner, ring
from .locator import Locator
from .shape import is_graded, last_fiber_row, step_bits


class GradedWeights(WeightFormat):
    """A grade sets the length of a fiber's burst, and masks the planes that it did not earn."""

    write_slack = 8
    ring_scale = RING_SCALE

    def __init__(self, plain: WeightFormat) -> None:
        config = plain.config
        super().__init__(config)
        self._plain = plain
        self.code_bits, self.lane_use = plain.code_bits, plain.lane_use
        self.latency = plain.latency + joiner.LATENCY
        self.reading_lag = plain.latency + joiner.ROW_LAG - ring.LATENCY
        longest = int(fiber_of(config, config.max_slots).beats())
        self.longest_fiber = max(plain.longest_fiber, longest)
        request = {"graded_last_beat": range(longest)}
        survivor = {"further_planes": PLANES - 1}
        place = {
            "ring_last_row": range(config.max_slots),
            "graded_strip": beat_address_bits(config),
        }
        self.request_fields = {**plain.request_fields, **request}
        self.survivor_fields = {**plain.survivor_fields, **survivor}
        self.extent = {**plain.extent, **request, **survivor, **place}

    def locate(self, socket: Socket, element: StructLayout, extent: View) -> list[Stage]:
        locator = socket.add("locator", Locator(self._plain, element, self.extent))
        socket.m.d.comb += extent.eq(locator.extent)
        return [*self._plain.locate(socket, element, locator.plain_extent), locator]

    def unpack(self, socket: Socket, beats: stream.Interface) -> stream.Interface:
        self._ring = socket.add("plane_ring", ring.PlaneRing(self))
        connect(socket.m, beats, self._ring.i)
        return self._plain.unpack(socket, self._ring.others)

    def expand(self, socket: Socket, rows: Rows, codes: View) -> Rows:
        plain = self._plain.expand(socket, rows, codes)
        block = socket.add("joiner", joiner.Joiner(self.config, self.lane_use))
        connect(socket.m, plain.multiplies, block.i)
        connect(socket.m, plain.drain, block.drain_in)
        socket.m.d.comb += block.row.eq(self._ring.row)
        return Rows(block.o, block.drain_out)

    def follow(self, socket: Socket, feeder: OwnRing) -> None:
        connect(socket.m, self._ring.landed, feeder.landed)
        socket.m.d.comb += self._ring.reading.eq(feeder.reading)

    def broken_rules(self, job: Signals) -> list[Value]:
        graded = is_graded(job)
        return [
            *self._plain.broken_rules(job),
            job.compressed_weights > max(Packing),
            graded & (job.operation != Operation.LINEAR),
            graded & job.last_strip.any() & ~job.last_slot[: step_bits(self.config)].all(),
            graded & (job.tail_last_slot > job.last_slot),
        ]

    def last_row(self, extent: View, last_slot: Value) -> Value:
        return extent.ring_last_row

    def start(self, job: Signals, fiber: View, strip: Value) -> tuple[Value, Value, Any]:
        strides, offset, sized = self._plain.start(job, fiber, strip)
        request = {name: sized[name] for name in self._plain.request_fields}
        request["graded_last_beat"] = fiber.extent.graded_last_beat
        return strides, Mux(is_graded(job), fiber.extent.graded_strip, offset), request

    def size(self, job: Signals, request: View) -> tuple[Value, Value]:
        graded, (last_row, last_beat) = is_graded(job), self._plain.size(job, request)
        return (
            Mux(graded, last_fiber_row(self.config, job), last_row),
            Mux(graded, request.graded_last_beat, last_beat),
        )

    def overfills(self, job: Signals, last_word: Value) -> Value:
        plain = self._plain.overfills(job, last_word[: -log2(RING_SCALE)])
        return Mux(is_graded(job), last_word[-1], plain)

    def last_cycle(self, m: Module, job: Signals, survivor: View) -> Value:
        return self._plain.last_cycle(m, job, survivor)

    def rests(self, survivor: View, cycles_left: Value) -> Value:
        return self._plain.rests(survivor, cycles_left)

    def slot_step(self, job: Signals) -> Value:
        return self._plain.slot_step(job)
