"""Shifts and scores activations ahead of the selector."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import stream
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out, connect, flipped

from ....spec.config import Config
from ....spec.corrections import GAIN_FRACTION_BITS
from ....spec.descriptor import Correction, Operation
from ...cells import multiplier
from ...cells.fifo import Fifo
from ...cells.pipeline import delay, flow, saturated, send, stage, strobe
from ...shell.interfaces import Reader
from ..activations.selector import magnitude, scored_layout
from ..channel_table import ChannelTable, table_reader_signature
from ..interfaces import QueuedStage, element_layout, is_walked
from .token_table import TokenTable, asks_for, token_layout, token_reader_signature

CHANNEL = StructLayout({"factor": 16, "shift": signed(16)})


def _lent_fields(config: Config) -> dict[str, Any]:
    return {"gain": 16, "whole": 1} if config.has_graded_weights else {}


def corrected_layout(config: Config) -> StructLayout:
    """A scored activation, with the fields of its token's record that later stages need."""
    return StructLayout({**scored_layout(config).members, **_lent_fields(config)})


class Corrector(QueuedStage):
    """Subtracts each activation's shifts, and scores the result with its channel's factor.

    Each token's record is needed again where its results leave, so ``records`` gives it once for
    each strip. One activation a cycle. Cost: two multipliers, and the buffers of two tables.
    """

    channel_reader: Reader
    token_reader: Reader
    records: stream.Interface

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            {
                "i": In(flow(element_layout(config))),
                "o": Out(flow(corrected_layout(config))),
                "room": Out(1),
                "room_behind": In(1),
                "channel_reader": Out(table_reader_signature(config, CHANNEL.size)),
                "token_reader": Out(token_reader_signature(config)),
                "records": Out(stream.Signature(token_layout(config))),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, job = self.config, self.job
        m.submodules.queue = queue = Fifo(element_layout(config), depth=16, slack=4)
        m.submodules.tokens = tokens = TokenTable(config)
        m.submodules.channels = channels = ChannelTable(
            config, entry_bits=CHANNEL.size, by_strip=False
        )
        # A strip's records are all queued before its first result leaves.
        m.submodules.records = records = Fifo(
            token_layout(config), depth=2 * config.tile_slots, slack=2
        )
        for table, reader in ((tokens, self.token_reader), (channels, self.channel_reader)):
            connect(m, flipped(job), table.job)
            connect(m, table.reader, flipped(reader))
        connect(m, flipped(self.i), queue.i)
        connect(m, records.o, flipped(self.records))

        head = queue.o.payload
        step = Signal()
        # Walked X skips tokens. All its records are neutral, so their queue is simply kept full.
        walked = is_walked(m, config, job)
        go = strobe(m, "go", self.room_behind & (records.room | walked))
        token = stage(m, "token", tokens.o.payload)
        recorded = stage(m, "recorded", job.operation != Operation.COMPRESS)
        recording = Mux(walked, records.room, tokens.o.ready & head.last_band & recorded)
        m.d.comb += [
            self.room.eq(queue.room),
            step.eq(queue.o.valid & go & channels.ready & tokens.o.valid),
            queue.o.ready.eq(go & channels.ready & tokens.o.valid),
            tokens.o.ready.eq(step & head.ends_token),
            channels.enabled.eq(asks_for(job, Correction.CHANNELS)),
            channels.address.eq(job.channel_address),
            channels.element.eq(head),
            channels.step.eq(step),
            records.i.valid.eq(strobe(m, "recording", recording)),
            records.i.payload.eq(token),
        ]

        latency = channels.latency + 1
        neutral = CHANNEL.const({"factor": 1}).as_value()
        channel = CHANNEL(stage(m, "channel", Mux(channels.enabled, channels.entry, neutral)))
        token = delay(m, "token", token, latency - 1)
        scaled = multiplier.multiply(m, "channel_shift", channel.shift, token.gain)
        latency += multiplier.LATENCY
        element = delay(m, "element", head, latency)
        rounded = (scaled >> GAIN_FRACTION_BITS) + scaled[GAIN_FRACTION_BITS - 1]
        centred = element.value - delay(m, "token_shift", token.shift, multiplier.LATENCY)
        shifted = stage(m, "shifted", stage(m, "centred", centred) - stage(m, "rounded", rounded))
        element = delay(m, "unshifted", element, 2)
        narrow = saturated(shifted, config.act_bits, negative=shifted[-1])
        value = stage(m, "value", Mux(element.keep, narrow, 0))
        factor = delay(m, "factor", channel.factor, multiplier.LATENCY + 4)
        size = stage(m, "magnitude", magnitude(value))
        score = multiplier.multiply(m, "score", size, factor)
        after = 1 + multiplier.LATENCY
        element = delay(m, "flags", element, 1 + after)
        result = Cat(delay(m, "corrected", value, after), element.as_value()[len(value) :])
        lag = multiplier.LATENCY + 3 + after
        lent = {name: delay(m, f"lent_{name}", token[name], lag) for name in _lent_fields(config)}
        valid = strobe(m, "valid", step, latency + 3 + after)
        send(m, self.o, valid, element=result, score=score, **lent)
        return m
