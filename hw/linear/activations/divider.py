"""Finds the channel and the token of each coordinate of walked X."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from ....spec.config import Config, ceil_div, log2
from ....spec.tiling import COORDINATE_LIMIT, RECURRENCE
from ...cells import multiplier
from ...cells.pipeline import data_register, delay, flow, stage, strobe
from ..interfaces import QueuedStage, element_layout, is_walked, strip_last_slot
from ..tiles import last_token_of

_RING = 3
"""Stages of the long division. It has no factor in common with the cycles between coordinates."""
_STEPS = _RING * RECURRENCE
assert 1 << _STEPS >= ceil_div(COORDINATE_LIMIT, 16), "the quotient has a bit for each step"


class Divider(QueuedStage):
    """Gives each activation of walked X its channel and its token's first slot.

    Matches ``band, token = divmod(coordinate // config.band, tokens of the tile)``. It gives the
    walker ``room`` once in four cycles, which is as fast as the lanes take survivors, and takes
    ``coordinate`` with the activation that then comes. ``stray`` pulses for a coordinate past the
    tile, or a non-zero past the last channel. The entry that ends a strip gets the last token's
    slot, so that the dispatcher checks the whole tile, and ``closed`` pulses as it leaves. The
    next strip must not begin before that.

    The activations of other jobs pass in their own cycle.
    Cost: three subtractors, a comparator, a multiplier, and a multiplexer for an activation.
    """

    coordinate: Signal
    stray: Signal
    closed: Signal

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "i": In(flow(element_layout(config))),
                "coordinate": In(range(COORDINATE_LIMIT)),
                "o": Out(flow(element_layout(config))),
                "room": Out(1),
                "room_behind": In(1),
                "stray": Out(1),
                "closed": Out(1),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job, arriving, leaving = self.config, self.job, self.i.payload, self.o.payload
        walked, low = is_walked(m, config, job), log2(config.band)

        # Everything moves in turns of four cycles. The walker answers `room` in a turn's second.
        turn = Signal(RECURRENCE)
        begins = walked & self.room_behind & ~turn[:-1].any()
        m.d.sync += turn.eq(Cat(begins, turn))
        moving, enters = strobe(m, "moving", begins | turn[:-1].any()), turn[1]
        present = Signal(_RING + 1)
        with m.If(enters):
            m.d.sync += present.eq(Cat(self.i.valid, present))

        last_token = stage(m, "last_token", last_token_of(job, arriving.last_tile), self.i.valid)
        last_strip = stage(m, "last_strip", arriving.last_strip, self.i.valid)
        last_tile = stage(m, "last_tile", arriving.last_tile, self.i.valid)
        band, token = _divide(m, self.coordinate[low:], last_token, moving=moving, enters=enters)
        value = delay(m, "value", arriving.value, len(present), enters)
        closes = delay(m, "closes", arriving.ends_strip, len(present), enters)
        # A stored zero may lie in the padding of the last band, so it takes its band's first place.
        offset = Mux(arriving.value.any(), self.coordinate[:low], 0)
        channel = Cat(delay(m, "offset", offset, len(present), enters), band)

        slots = stage(m, "slots", strip_last_slot(job, last_strip) + 1)
        slot = multiplier.multiply(m, "first_slot", Mux(closes, last_token, token), slots)
        outside = stage(m, "outside", channel > job.last_channel)
        valid = turn[0] & present[-1]  # the multiplier has had the rest of the turn before
        room_bits = log2(config.tile_slots)
        m.d.comb += [
            self.room.eq(Mux(walked, begins, self.room_behind)),
            self.stray.eq(valid & outside & ~closes),
            self.closed.eq(valid & closes),
            self.o.valid.eq(Mux(walked, valid, self.i.valid)),
            leaving.eq(arriving),
            leaving.slot.eq(Cat(slot[:room_bits], slot[room_bits:].any())),
        ]
        with m.If(walked):
            m.d.comb += [
                leaving.value.eq(value),
                leaving.channel.eq(channel),
                leaving.keep.eq(~outside),
                leaving.last_strip.eq(last_strip),
                leaving.last_tile.eq(last_tile),
                *(leaving[name].eq(closes) for name in ("ends_token", "ends_band", "ends_strip")),
            ]
        return m


def _divide(
    m: Module, dividend: Value, last: Value, *, moving: Value, enters: Value
) -> tuple[Value, Value]:
    """``divmod(dividend, last + 1)``, from the third ``enters`` after the dividend's own.

    Each stage of a ring finds a bit of the quotient. Three divisions go round it four times each,
    and one leaves as the next enters.
    """
    remainders = [data_register(len(last), f"remainder_{index}") for index in range(_RING)]
    digits = [data_register(_STEPS, f"digits_{index}") for index in range(_RING)]
    stepped = []
    for remainder, bits in zip(remainders, digits, strict=True):
        trial = Cat(bits[-1], remainder)
        difference = trial + ~Cat(last, 0)
        fits = difference[-1]
        stepped.append((Cat(fits, bits[:-1]), Mux(fits, difference, trial)[: len(last)]))
    with m.If(moving):
        for index in range(_RING):
            bits, remainder = stepped[index - 1]
            m.d.sync += [digits[index].eq(bits), remainders[index].eq(remainder)]
    with m.If(enters):
        m.d.sync += [digits[0].eq(dividend), remainders[0].eq(0)]
    quotient, remainder = stepped[-1]
    return stage(m, "band", quotient, enters), stage(m, "token", remainder, enters)
