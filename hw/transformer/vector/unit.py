"""The datapath of the vector job, which ``spec.vector`` defines.

::

    walker ───► fetcher ───► operands ──► affine ──► curve ──► combiner ──► formatter ──► queue
      │                          │                     │           │                        │
      │                          └───────► total ◄─────┘          peak       candidates ◄─► │
      │                                      ▼                     ▼                        ▼
      └── runs ──────────────────────────► writer ◄────────────────────────────────────────
"""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib.wiring import Out, connect, flipped

from ....spec.config import Config, log2
from ....spec.vector import (
    INTEGER_RANGES,
    VECTOR,
    X_BYTES,
    Y_BYTES,
    Combine,
    Spread,
    YFormat,
)
from ...cells.fifo import Fifo
from ...cells.port import Signals
from ...shell.interfaces import Reader, Writer, reader_signature, writer_signature
from ...shell.socket import Datapath, Socket
from .arithmetic import Affine, Combiner, Curve
from .candidates import Candidates
from .fetcher import Fetcher
from .formatter import Formatter
from .interfaces import CHUNK, WORD, VectorPart, longest_request
from .operands import Operands, operands_latency
from .statistics import Peak, Total
from .walker import Walker
from .writer import ResultWriter

_QUEUED_ELEMENTS = 512


class VectorUnit(VectorPart):
    """Runs a vector job, an element a cycle. Nothing stalls between the operands and the queue."""

    off_chip: Reader
    on_chip: Reader
    writer: Writer
    saturation: Signal

    def __init__(self, config: Config) -> None:
        reader = reader_signature(config, longest_request(config))
        members = {
            "off_chip": Out(reader),
            "on_chip": Out(reader),
            "writer": Out(writer_signature(config)),
            "saturation": Out(1),
        }
        super().__init__(config, members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self.config

        def add(name: str, block: Any) -> Any:
            m.submodules[name] = block
            connect(m, flipped(self.job), block.job)
            return block

        walker = add("walker", Walker(config))
        m.submodules.fetcher = fetcher = Fetcher(config)
        operands = add("operands", Operands(config))
        affine = add("affine", Affine(config))
        curve = add("curve", Curve(config))
        combiner = add("combiner", Combiner(config))
        formatter = add("formatter", Formatter(config))
        peak = add("peak", Peak(config))
        total = add("total", Total(config))
        candidates = add("candidates", Candidates(config))
        writer = add("writer", ResultWriter(config))
        steps = (affine, curve, combiner, formatter)
        slack = CHUNK + operands_latency(config) + sum(step.latency for step in steps) + 4
        m.submodules.queue = queue = Fifo(WORD, depth=_QUEUED_ELEMENTS, slack=slack)

        connect(m, walker.reads, fetcher.reads)
        connect(m, fetcher.off_chip, flipped(self.off_chip))
        connect(m, fetcher.on_chip, flipped(self.on_chip))
        connect(m, fetcher.beats, operands.beats)
        connect(m, fetcher.chunks, operands.chunks)
        flows = (
            (operands.o, affine.i, total.operands),
            (affine.other, combiner.other),
            (affine.o, curve.i, combiner.t),
            (curve.o, combiner.i, total.i),
            (combiner.o, formatter.i, peak.i),
            (formatter.o, queue.i),
        )
        for source, *sinks in flows:
            for sink in sinks:
                connect(m, source, sink)
        connect(m, walker.runs, writer.runs)
        connect(m, queue.o, writer.elements)
        connect(m, writer.sieve, candidates.i)
        connect(m, candidates.o, writer.candidates)
        connect(m, peak.o, writer.peaks)
        connect(m, total.o, writer.totals)
        connect(m, writer.writer, flipped(self.writer))
        m.d.comb += [
            walker.reads_room.eq(fetcher.room),
            walker.freed.eq(operands.freed),
            operands.o_room.eq(queue.room),
            formatter.place.eq(combiner.place),
            self.saturation.eq(writer.saturation),
        ]
        return m


class VectorDatapath(Datapath):
    kind = VECTOR

    def broken_rules(self, job: Signals) -> list[Value]:
        rules = [getattr(job, f.name) > max(f.values) for f in VECTOR.fields if f.values]
        for name, sizes in (("x", X_BYTES), ("y", Y_BYTES)):
            places = [f for f in VECTOR.fields if f.name.startswith(f"{name}_") and f.size == 4]
            for format_, size in sizes.items():
                unaligned = Cat(getattr(job, field.name)[: log2(size)] for field in places).any()
                rules.append(unaligned & (getattr(job, f"{name}_format") == format_))
        few = job.last_element < job.last_candidate
        return [
            *rules,
            job.x_spread == Spread.ABSENT,
            ~Cat(job.y_format, job.peak_of, job.total_of).any(),
            (job.combine == Combine.ROTATE) & ~job.last_element[0],
            (job.combine == Combine.SCATTER) & ~job.y_format.matches(*INTEGER_RANGES),
            (job.y_format == YFormat.CANDIDATES) & few,
        ]

    def attach(self, socket: Socket) -> None:
        unit = socket.add("vector", VectorUnit(self.config))
        socket.read("vector_off_chip", unit.off_chip)
        socket.read("vector_on_chip", unit.on_chip)
        connect(socket.m, unit.writer, socket.writer)
        socket.count("saturations", unit.saturation)
