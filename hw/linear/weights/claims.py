"""What the dispatcher remembers of a band: which fibers have ring space, and where."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ....spec.config import Config, log2
from ...cells.pipeline import data_register, flow, stage, strobe
from ...cells.ram import Ram
from ..interfaces import element_layout


class Claims(wiring.Component):
    """A cycle after an activation, says if a token before it has claimed its channel's fiber.

    If so it is ``known``, and ``position`` is that fiber's. If not, ``position`` is ``free``,
    which a survivor claims. ``band_used`` says that the band has had a survivor. One a cycle.
    """

    i: stream.Interface
    free: Signal
    channel: Signal
    known: Signal
    position: Signal
    band_used: Signal

    def __init__(self, config: Config, position_bits: int) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(flow(element_layout(config))),
                "free": In(position_bits),
                "channel": Out(range(config.max_inputs)),
                "known": Out(1),
                "position": Out(position_bits),
                "band_used": Out(1),
            }
        )

    def _follow(self, m: Module) -> tuple[Any, Any]:
        """The activation that the outputs describe, and whether there is one."""
        valid, element = strobe(m, "valid", self.i.valid), stage(m, "element", self.i.payload)
        with m.If(valid):
            m.d.sync += self.band_used.eq((self.band_used | element.keep) & ~element.ends_band)
        return valid, element


class RotatingClaims(Claims):
    """For a build in which every channel passes in turn. Cost: flip-flops, and two counters."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        band, bits = self.config.band, len(self.free)
        valid, element = self._follow(m)
        # Each activation rotates both registers, so entry 0 is its own channel's.
        claimed = data_register(band, "claimed")
        positions = data_register(band * bits, "positions")
        first_token = Signal(init=1)
        offset, bands = self.channel[: log2(band)], self.channel[log2(band) :]
        m.d.comb += [
            self.known.eq(claimed[0] & ~first_token),
            self.position.eq(Mux(self.known, positions[:bits], self.free)),
        ]
        with m.If(valid):
            m.d.sync += [
                claimed.eq(Cat(claimed[1:], self.known | element.keep)),
                positions.eq(Cat(positions[bits:], self.position)),
                offset.eq(offset + 1),
            ]
            with m.If(element.ends_token):
                m.d.sync += first_token.eq(element.ends_band)
            with m.If(element.ends_band):
                m.d.sync += bands.eq(Mux(element.ends_strip, 0, bands + 1))
        return m


class AddressedClaims(Claims):
    """For a build whose activations name their channels, and may skip some.

    Two activations of one channel are at least two cycles apart. Cost: a small RAM.
    """

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        band, arriving = self.config.band, self.i.payload.channel
        low = log2(band)
        valid, element = self._follow(m)
        m.submodules.positions = positions = Ram(len(self.free), band)
        claimed = data_register(band, "claimed")
        offset, kept = self.channel[:low], valid & element.keep
        m.d.sync += claimed.eq(Mux(self.band_used, claimed, 0) | kept << offset)
        with m.If(self.i.valid):
            m.d.sync += self.channel.eq(arriving)
            with m.If(arriving[low:] != self.channel[low:]):
                m.d.sync += self.band_used.eq(0)
        found = stage(m, "found", claimed.bit_select(arriving[:low], 1) & self.band_used)
        m.d.comb += [
            self.known.eq(found & self.band_used),
            self.position.eq(Mux(self.known, positions.read_data, self.free)),
            positions.read_address.eq(arriving[:low]),
            positions.write.eq(kept & ~self.known),
            positions.write_address.eq(offset),
            positions.write_data.eq(self.free),
        ]
        return m
