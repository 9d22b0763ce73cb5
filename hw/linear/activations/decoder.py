"""Turns packed X back into activations."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ....spec.config import Config, log2
from ....spec.descriptor import Storage
from ....spec.registers import Fault
from ....spec.tiling import COORDINATE_LIMIT
from ...cells.pipeline import stage, strobe
from ...shell.interfaces import fault_signature
from ..interfaces import Block, is_walked
from .fetcher import Part, atom_layout
from .positions import (
    CoordinatePositions,
    EnumerativePositions,
    IndexPositions,
    MaskPositions,
)

_CODE_READERS = {"index": IndexPositions, "enumerative": EnumerativePositions}


class Decoder(Block):
    """Expands packed X by putting zeros between its values, and checks its metadata.

    Dense X passes through. An element takes one cycle with a bitmask and two with any other
    metadata, and each atom of metadata takes one more. The walker says where each element
    belongs. A block that stores a wrong number of positions, a run that ``falls`` or is too
    short or too long for its tile, and a value past the last channel are all ``METADATA`` faults.

    Walked X gets no zeros but one, which follows ``ran_out`` and ends the strip. Each value's
    ``coordinate`` stands until the cycle after its step. The next strip waits for ``closed``.
    Cost: a header register for each way of giving positions.
    """

    i: stream.Interface
    position: Signal
    falls: Signal
    o: stream.Interface
    offset: Signal
    ends_strip: Signal
    stray: Signal
    coordinate: Signal
    ran_out: Signal
    closed: Signal
    decoded: Signal
    fault: stream.Interface

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "i": In(stream.Signature(atom_layout(config))),
                "position": In(config.addr_bits),
                "falls": In(1),
                "o": Out(stream.Signature(signed(config.act_bits))),
                "offset": In(range(config.band)),
                "ends_strip": In(1),
                "stray": In(1),
                "coordinate": Out(range(COORDINATE_LIMIT)),
                "ran_out": Out(1),
                "closed": In(1),
                "decoded": Out(1),
                "fault": Out(fault_signature(config)),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job = self.config, self.job
        dense, structured, bitmask, compressed = (
            stage(m, f"is_{storage.name.lower()}", job.storage == storage) for storage in Storage
        )
        walked, coordinates = is_walked(m, config, job), CoordinatePositions(config)
        readers: dict[str, tuple[Any, Any]] = {"coordinates": (coordinates, compressed)}
        if config.metadata in _CODE_READERS:
            readers["masks"] = MaskPositions(config), bitmask
            readers["codes"] = _CODE_READERS[config.metadata](config), structured
        else:
            readers["masks"] = MaskPositions(config), stage(m, "is_masked", bitmask | structured)

        def chosen(attribute: str) -> Any:
            return Cat(use & getattr(one, attribute) for one, use in readers.values()).any()

        loading = Signal()
        running = Signal()
        resting = Signal()
        closing = Signal()
        exhausted = Signal()
        loaded = Signal(range(max(one.header_atoms for one, _ in readers.values())))
        header_done = Cat(
            use & (loaded == one.header_atoms - 1) for one, use in readers.values()
        ).any()
        is_close = self.i.payload.part == Part.CLOSE
        present = dense | chosen("present") & ~exhausted
        slow = chosen("slow")
        load = loading & self.i.valid & ~is_close
        step = self.o.valid & self.o.ready

        for name, (reader, _) in readers.items():
            m.submodules[name] = reader
            m.d.comb += [
                reader.load.eq(load),
                reader.atom.eq(self.i.payload.value),
                reader.step.eq(step),
                reader.offset.eq(self.offset),
                reader.restart.eq(closing),
            ]
        m.d.comb += [
            coordinates.walked.eq(walked),
            self.coordinate.eq(coordinates.coordinate),
            self.ran_out.eq(exhausted),
            self.o.valid.eq(running & (self.i.valid | ~present)),
            self.o.payload.eq(Mux(present, self.i.payload.value, 0)),
            self.i.ready.eq(loading & ~is_close | running & present & self.o.ready | closing),
            self.decoded.eq(strobe(m, "took", self.i.valid & self.i.ready & ~is_close) & ~dense),
        ]

        def resume() -> None:
            m.d.sync += [running.eq(~slow), resting.eq(slow)]

        # A list of coordinates may end before its tile does; all else is zeros then.
        runs_out = loading & self.i.valid & is_close
        may_run_out = compressed & (loaded == 0)
        with m.If(~strobe(m, "started", 1)):
            m.d.sync += [running.eq(dense), loading.eq(~dense)]
        with m.If(resting):
            m.d.sync += [resting.eq(0), running.eq(1)]
        with m.If(load):
            m.d.sync += loaded.eq(Mux(header_done, 0, loaded + 1))
            with m.If(header_done):
                m.d.sync += loading.eq(0)
                resume()
        with m.If(runs_out & may_run_out):
            m.d.sync += [loading.eq(0), running.eq(~walked), resting.eq(walked), exhausted.eq(1)]
        with m.If(step & ~dense):
            with m.If(self.ends_strip):
                m.d.sync += [running.eq(0), closing.eq(~walked)]
            with m.Elif(chosen("ends_header") & ~exhausted):
                m.d.sync += [running.eq(0), loading.eq(1)]
            with m.Elif(~exhausted):
                resume()
        with m.If(self.closed):
            m.d.sync += closing.eq(1)
        with m.If(closing & self.i.valid):
            m.d.sync += [closing.eq(0), loading.eq(1), exhausted.eq(0)]

        invalid = Cat(
            runs_out & ~may_run_out,
            step & present & is_close,
            step & (self.ends_strip & compressed | walked) & ~present & ~exhausted,
            closing & self.i.valid & ~is_close,
            self.stray & ~dense,
            self.falls,
            structured & self._miscounted(m, step, present),
        )
        m.d.comb += [
            self.fault.valid.eq(strobe(m, "invalid", stage(m, "causes", invalid).any())),
            self.fault.payload.code.eq(Fault.METADATA),
            self.fault.payload.address.eq(self.position),
        ]
        return m

    def _miscounted(self, m: Module, step: Any, present: Any) -> Any:
        """Pulses after a block that did not skip exactly ``x_spare`` positions."""
        ends_block = self.offset[: log2(self.config.m)].all()
        skipped = strobe(m, "skipped", step & ~present)
        ended = strobe(m, "ended", step & ends_block)
        skips = Signal(range(self.config.m + 1))
        checking = strobe(m, "checking", ended)
        m.d.sync += skips.eq(Mux(checking, 0, skips) + skipped)
        return checking & (skips != self.job.x_spare)
