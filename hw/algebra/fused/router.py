"""Sends the steps to the block that makes their terms."""

from typing import Any

from amaranth import Module, Mux
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out, connect, flipped

from ....spec.config import Config
from ...cells.pipeline import skid, stage
from ..interfaces import ENDS, STEP, Part, has_rows, skips


class Router(Part):
    """Gives the steps on dense rows to ``rows``, and all others to ``merger``.

    With buckets, the merger gets a copy of a step for each item of ``lasts``, up to the first that
    is set. Only that copy ends the result's fiber.

    Rate: a step a cycle. Cost: a skid buffer.
    """

    i: stream.Interface
    lasts: stream.Interface
    merger: stream.Interface
    rows: stream.Interface

    def __init__(self, config: Config) -> None:
        steps = stream.Signature(STEP)
        super().__init__(
            config,
            {
                "i": In(steps),
                "lasts": In(stream.Signature(1)),
                "merger": Out(steps),
                "rows": Out(steps),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        step, dense = self.i.payload, stage(m, "dense", has_rows(self.job))
        lasts = skid(m, "last", self.lasts)
        repeats = stage(m, "skips", skips(self.job)) & ~step.empty
        known, final = ~repeats | lasts.valid, ~repeats | lasts.payload
        copies: Any = stream.Signature(STEP).create(path=("copies",))
        connect(m, skid(m, "copy", copies), flipped(self.merger))
        m.d.comb += [
            copies.valid.eq(self.i.valid & ~dense & known),
            copies.payload.eq(step),
            *(copies.payload[name].eq(step[name] & final) for name in ENDS),
            lasts.ready.eq(self.i.valid & repeats & copies.ready),
            self.rows.valid.eq(self.i.valid & dense),
            self.rows.payload.eq(step),
            self.i.ready.eq(Mux(dense, self.rows.ready, copies.ready & known & final)),
        ]
        return m
