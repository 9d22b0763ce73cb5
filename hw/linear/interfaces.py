"""The signals that pass between the blocks of the linear datapath."""

from enum import IntEnum
from typing import Any

from amaranth import Const, Module, Mux, Signal, Value, signed
from amaranth.lib import stream
from amaranth.lib.data import StructLayout

from ...spec.config import Config, log2
from ...spec.descriptor import Operation, Rule, Storage
from ...spec.linear import LINEAR
from ..cells.pipeline import stage, times
from ..cells.port import Signals
from ..shell.interfaces import JobPart


class Block(JobPart):
    """A block of the linear datapath."""

    kind = LINEAR


class Stage(Block):
    """A block that activations pass on their way from the walker to the dispatcher."""

    i: stream.Interface
    o: stream.Interface


class QueuedStage(Stage):
    """A stage that waits for memory, and so has a queue of its own.

    It sends only while the blocks behind it have ``room_behind``, and gives ``room`` in turn.
    """

    room: Signal
    room_behind: Signal


class Priority(IntEnum):
    """The order of the readers at the read port. Short, rare reads go ahead of the long streams."""

    PARAMETERS = 0
    TABLES = 1
    ACTIVATIONS = 2
    WEIGHTS = 3


PLACE_FLAGS = ("ends_band", "ends_strip", "last_band", "last_strip", "last_tile")


def element_layout(config: Config) -> StructLayout:
    """One activation on its way to the lanes, in the order tile, strip, band, token, offset.

    Walked X leaves activations out, so in a build that has it each names its own place.
    """
    place = {
        "channel": range(config.max_inputs),
        "slot": range(2 * config.tile_slots),  # of its token's first sum, in walked X alone
    }
    return StructLayout(
        {
            "value": signed(config.act_bits),
            "keep": 1,  # cleared for the padding of the last band, and by the selector
            "ends_token": 1,  # the last offset of the band
            **dict.fromkeys(PLACE_FLAGS, 1),
            **(place if config.has_codec else {}),
        }
    )


def is_walked(m: Module, config: Config, job: Signals) -> Value:
    """Whether only the stored activations pass, and then an entry that ends the strip.

    Every other job needs the zeros too: to rank, shift, multiply or store them, or to add up the
    lengths of their fibers.
    """
    if not config.has_codec:
        return Const(0)
    plain = (job.operation == Operation.LINEAR) & (job.rule == Rule.THRESHOLD)
    untabled = (job.corrections == 0) & (job.compressed_weights == 0)
    return stage(m, "walked", (job.storage == Storage.COMPRESSED) & plain & untabled)


def kept_layout(config: Config) -> StructLayout:
    """An activation as it leaves the survivor queue, for a job that multiplies nothing."""
    flags = ("keep", "ends_strip", "last_tile")
    return StructLayout({"value": signed(config.act_bits), **dict.fromkeys(flags, 1)})


STRIP = StructLayout({"last_strip": 1, "last_tile": 1})
"""A strip whose sums are complete."""

RESULT_FLAGS = ("ends_run", "ends_strip", "last_strip", "ends_job")
"""A run is one token's outputs in one strip."""


def result_layout(width: int) -> StructLayout:
    return StructLayout({"value": signed(width), **dict.fromkeys(RESULT_FLAGS, 1)})


def word_bits(config: Config) -> int:
    """The most that the packer takes in one cycle."""
    return min(8 * config.sum_bytes, config.bus_bits)


def strip_last_slot(job: Signals, last_strip: Value) -> Value:
    return Mux(last_strip, job.tail_last_slot, job.last_slot)


def last_weight_beat(config: Config, last_row: Any) -> Any:
    """The last beat of a fiber's weights, given its last row."""
    last_word = last_row[log2(config.rows_per_word) :]
    return times(last_word, config.beats_per_word) + (config.beats_per_word - 1)
