"""Turns a grade into the length of a burst."""

from collections.abc import Mapping
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import In, Out

from .....spec.config import log2
from .....spec.graded import PLANES
from ....cells.pipeline import flow, send, stage, strobe, times
from ...interfaces import Stage, element_layout, strip_last_slot
from ...tiles import last_token_of
from ..format import WeightFormat
from .shape import is_graded, last_fiber_row, last_plane_beat, last_scale_beat


class Locator(Stage):
    """Drops the activations that earned no plane, and gives the ``extent`` of the others' fibers.

    A token that is alone in its tile fetches the planes that it earned. In a larger tile the
    first use of a fiber fetches all four, because a later token may earn more. ``plain_extent``
    is the extent in the build's other format, and passes through. One activation a cycle.
    Cost: a running sum of the address.
    """

    plain_extent: View
    extent: View

    def __init__(
        self, plain: WeightFormat, element: StructLayout, extent: Mapping[str, Any]
    ) -> None:
        self._plain, config = plain, plain.config
        super().__init__(
            config,
            {
                "i": In(flow(element)),
                "o": Out(flow(element_layout(config))),
                "plain_extent": In(StructLayout(dict(plain.extent))),
                "extent": Out(StructLayout(dict(extent))),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job, extent, arriving = self.config, self.job, self.extent, self.i.payload
        graded = stage(m, "graded", is_graded(job))
        earned = Cat(arriving.whole | arriving.passes[: rung + 1].all() for rung in range(PLANES))
        earned = stage(m, "earned", earned)
        alone = stage(m, "alone", last_token_of(job, arriving.last_tile) == 0)
        valid, element = strobe(m, "valid", self.i.valid), stage(m, "element", arriving)

        plane_beats = stage(m, "plane_beats", last_plane_beat(config, job) + 1)
        last_beat = Signal.like(extent.graded_last_beat, name="last_beat")
        for grade in range(1, PLANES + 1):
            length = last_scale_beat(config, job) + times(plane_beats, grade)
            length = stage(m, f"last_beat_at_{grade}", length)
            with m.If(earned[grade - 1] | ~alone if grade > 1 else 1):
                m.d.comb += last_beat.eq(length)

        # The bands of a strip lie end to end, so the next strip starts where their sum ends.
        band_beats = job.w_stride[log2(config.beat_bytes) :] << log2(config.band)
        band = Signal.like(extent.graded_strip, name="band")
        strip = Signal.like(extent.graded_strip, name="strip")
        ended = strobe(m, "ended", self.i.valid & arriving.ends_strip)
        with m.If(self.i.valid & arriving.ends_band):
            m.d.sync += band.eq(
                Mux(arriving.ends_strip & arriving.last_strip, 0, band + band_beats)
            )
        with m.If(ended):
            m.d.sync += strip.eq(band)

        plain = stage(m, "plain", self.plain_extent)
        last_slot = stage(m, "last_slot", strip_last_slot(job, arriving.last_strip))
        last_row = Mux(graded, last_fiber_row(config, job), self._plain.last_row(plain, last_slot))
        fields = {name: element[name] for name, _ in element_layout(config)}
        send(m, self.o, valid, **fields | {"keep": element.keep & (earned[0] | ~graded)})
        found = {
            **{name: plain[name] for name in self._plain.extent},
            "ring_last_row": last_row,
            "graded_strip": strip,
            "graded_last_beat": last_beat,
            "further_planes": earned[1:],
        }
        m.d.comb += [extent[name].eq(stage(m, f"found_{name}", v)) for name, v in found.items()]
        return m
