"""The linear datapath's block diagram.

::

    activation_reader ► decoder ► walker ► divider ► scorer ► selector ► locate ► dispatcher
                                                             ┌── survivors ───────────┴─ fibers ─┐
                                           encoder ◄────── switch                     fiber_fetcher
                                              │              ▼                                   ▼
                                              │            feeder ◄───── unpack ◄─────────── memory
                                              ▼              ▼
               packer ◄─────────────────── switch         expand ► lanes
                                              ▲                      ▼
                                         output_stage ◄─────────── drain

``locate``, ``unpack`` and ``expand`` are the weight format's, and the scorer and the selector are
the scoring's.
"""

from typing import cast

from amaranth import Value
from amaranth.lib import stream
from amaranth.lib.wiring import connect, flipped

from ...spec.config import Config
from ...spec.linear import LINEAR
from ..cells.port import Signals
from ..lanes.interfaces import lane_latency
from ..shell.interfaces import Reader, reader_signature
from ..shell.socket import Datapath, Socket
from . import rules
from .activations.decoder import Decoder
from .activations.divider import Divider
from .activations.encoder import Encoder
from .activations.reader import ActivationReader
from .activations.walker import Walker
from .interfaces import Priority, QueuedStage, Stage
from .results.drain import Drain
from .results.output_stage import OutputStage
from .results.packer import Packer
from .scoring import Scored, Scoring
from .switches import JobSwitch
from .weights.dispatcher import Dispatcher
from .weights.feeder import STALLS, Feeder
from .weights.fiber_fetcher import FiberFetcher
from .weights.format import OwnRing, Rows, WeightFormat


class LinearDatapath(Datapath):
    """Runs ``Y = P(X) · Wᵀ``, and the other passes over X, in one weight format and scoring."""

    kind = LINEAR

    def __init__(self, config: Config, weights: WeightFormat, scoring: Scoring) -> None:
        super().__init__(config)
        self._weights, self._scoring, self._codec = weights, scoring, config.has_codec

    def broken_rules(self, job: Signals) -> list[Value]:
        return [
            *rules.broken_shape_rules(self.config, job),
            *([] if self.config.dense_only else rules.broken_pruning_rules(self.config, job)),
            *(rules.broken_codec_rules(self.config, job) if self._codec else []),
            *self._weights.broken_rules(job),
            *self._scoring.broken_rules(job),
        ]

    def attach(self, socket: Socket) -> None:
        config, weights, scoring = self.config, self._weights, self._scoring
        dispatcher = socket.add("dispatcher", Dispatcher(weights))
        fetcher = socket.add("fiber_fetcher", FiberFetcher(weights))
        feeder = socket.add("feeder", Feeder(weights))
        latency = feeder.latency + weights.latency + lane_latency(config)
        drain = socket.add("drain", Drain(config, latency=latency))
        switch = socket.add("switch", JobSwitch(weights, scoring.branches)) if self._codec else None
        scored = scoring.attach(socket, drain, switch)

        walker, stages = self._read_activations(socket)
        stages += [*scored.scorers, *scoring.select(socket)] if scored.scorers else []
        selected = [walker, *stages][-1].o.payload.shape()
        stages += weights.locate(socket, selected, dispatcher.extent)
        _chain(socket, walker, stages, dispatcher, room=dispatcher.room & fetcher.room)
        connect(socket.m, dispatcher.fibers, fetcher.i)
        socket.reject(dispatcher.overflow)

        survivors = dispatcher.survivors
        socket.count("survivors", survivors.valid & survivors.ready)
        if switch:
            connect(socket.m, survivors, switch.survivors)
        connect(socket.m, switch.to_lanes if switch else survivors, feeder.survivors)
        self._multiply(socket, fetcher, feeder, drain)

        words = self._finish_sums(socket, drain, scored)
        packer = socket.add("packer", Packer(config))
        connect(socket.m, self._encode(socket, switch, words) if switch else words, packer.i)
        connect(socket.m, packer.o, socket.writer.beats)
        socket.write_slack += weights.write_slack

    def _read_activations(self, socket: Socket) -> tuple[Walker, list[Stage]]:
        """The walker, and the stages that finish its work."""
        m, config = socket.m, self.config
        reader = socket.add("activation_reader", ActivationReader(config))
        walker = socket.add("walker", Walker(config))
        socket.read("activations", reader.reader, Priority.ACTIVATIONS)
        socket.count("scored", walker.o.valid)
        if not self._codec:
            m.d.comb += [
                walker.i.valid.eq(reader.o.valid),
                walker.i.payload.eq(reader.o.payload.value),
                reader.o.ready.eq(walker.i.ready),
            ]
            return walker, []
        decoder = socket.add("decoder", Decoder(config))
        divider = socket.add("divider", Divider(config))
        connect(m, reader.o, decoder.i)
        connect(m, decoder.o, walker.i)
        m.d.comb += [
            decoder.position.eq(reader.position),
            decoder.falls.eq(reader.falls),
            decoder.offset.eq(walker.offset),
            decoder.ends_strip.eq(walker.ends_strip),
            decoder.stray.eq(walker.stray | divider.stray),
            decoder.closed.eq(divider.closed),
            walker.ran_out.eq(decoder.ran_out),
            divider.coordinate.eq(decoder.coordinate),
        ]
        socket.fault(decoder.fault)
        socket.count("decoded", decoder.decoded)
        return walker, [divider]

    def _multiply(
        self, socket: Socket, fetcher: FiberFetcher, feeder: Feeder, drain: Drain
    ) -> None:
        m, weights = socket.m, self._weights
        memory = Reader.loose(reader_signature(self.config, weights.longest_fiber), "weights")
        socket.read("weights", memory, Priority.WEIGHTS)
        connect(m, fetcher.request, flipped(memory.request))
        beats = cast(stream.Interface, flipped(memory.beats))
        connect(m, weights.unpack(socket, beats), feeder.beats)
        if weights.reading_lag is not None:
            weights.follow(socket, OwnRing(feeder.reading, feeder.landed))
        connect(m, feeder.strips, drain.strips)
        connect(m, drain.steps, feeder.drain_in)

        lanes = socket.use_lanes(weights.lane_use)
        rows = weights.expand(socket, Rows(feeder.o, feeder.drain_out), feeder.codes)
        connect(m, rows.multiplies, lanes.multiplies)
        connect(m, rows.drain, lanes.drain)
        m.d.comb += [
            fetcher.released.eq(feeder.released),
            feeder.drained.eq(drain.drained),
            drain.sum.eq(lanes.sum),
        ]
        for name in STALLS.members:
            socket.count(f"stall_{name}", feeder.stalls[name])

    def _finish_sums(self, socket: Socket, drain: Drain, scored: Scored) -> stream.Interface:
        m, config, total_bits = socket.m, self.config, len(scored.totals.payload.value)
        stage = OutputStage(config, total_bits=total_bits, latency=scored.latency)
        socket.add("output_stage", stage)
        connect(m, drain.cursor, stage.cursor)
        connect(m, scored.totals, stage.i)
        if not config.sums_only:
            socket.read("parameters", stage.reader, Priority.PARAMETERS)
        m.d.comb += [
            drain.room.eq(socket.writer.room),
            drain.waiting.eq(stage.waiting | scored.waiting),
        ]
        return stage.o

    def _encode(
        self, socket: Socket, switch: JobSwitch, words: stream.Interface
    ) -> stream.Interface:
        """Joins the atoms of a compress job to the ``words`` of the other jobs."""
        encoder = socket.add("encoder", Encoder(self.config))
        connect(socket.m, switch.to_encoder, encoder.i)
        connect(socket.m, encoder.o, switch.from_encoder)
        connect(socket.m, words, switch.from_lanes)
        socket.m.d.comb += encoder.room.eq(socket.writer.room)
        socket.overfull(encoder.overfull)
        return switch.results


def _chain(
    socket: Socket, walker: Walker, stages: list[Stage], dispatcher: Dispatcher, *, room: Value
) -> None:
    """Passes activations forward through ``stages``, and ``room`` back from queue to queue."""
    for source, sink in zip([walker, *stages], [*stages, dispatcher], strict=True):
        connect(socket.m, source.o, sink.i)
    for stage in reversed(stages):
        if isinstance(stage, QueuedStage):
            socket.m.d.comb += stage.room_behind.eq(room)
            room = stage.room
    socket.m.d.comb += walker.room.eq(room)
