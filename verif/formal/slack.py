"""Every queue of the engine gets no more than its slack once its ``room`` has fallen."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from amaranth import Cat, Fragment, Mux, Signal

from ...hw.cells.fifo import Fifo
from ...hw.engine import Engine
from ...hw.lanes.lanes import Lanes
from ...hw.shell.control import Control
from ...hw.shell.counters import Counters
from ...hw.shell.read_port import ReadPort
from ...hw.shell.registers import Registers
from ...hw.shell.write_port import SPARE_SLACK
from ...hw.transformer.vector.unit import VectorUnit
from ...spec.config import Config
from .bench import Bench, free_outputs


def _queues(fragment: Any, path: str = "") -> Iterator[tuple[str, Fifo]]:
    for inner, name, _ in fragment.subfragments:
        if inner.origins and isinstance(inner.origins[0], Fifo):
            yield f"{path}{name}", inner.origins[0]
        else:
            yield from _queues(inner, f"{path}{name}_")


def _claim_in_time(bench: Bench, name: str, queue: Fifo, cycles: int) -> Signal:
    """Claims that each entry comes within ``cycles`` of room. Gives the history of the room."""
    recent = Signal(cycles - 1, name=f"{name}_recent_room")
    bench.m.d.sync += recent.eq(Cat(queue.room, recent))
    bench.claim(name, queue.room | recent.any(), when=queue.i.valid)
    return recent


def slack(bench: Bench, config: Config) -> None:
    """Claims that no queue is written later than its slack allows after ``room`` has fallen.

    The queues' insides are left out, so each may drop ``room`` and offer anything at any time.
    """
    bench.from_power_up()
    bench.forgets_rams = True
    for kind in (Fifo, Control, Registers, ReadPort, Lanes, Counters):
        bench.changes.enter_context(patch.object(kind, "elaborate", free_outputs))
    engine = Engine(config)
    fragment = Fragment.get(engine, None)
    bench.add("engine", engine, fragment)
    for name, queue in _queues(fragment):
        # A queue with less slack is kept from overflowing by a count of its entries.
        if queue._slack > 2 and not name.startswith("vector_"):
            cycles = queue._slack - SPARE_SLACK * (name == "write_port_beats")
            recent = _claim_in_time(bench, name, queue, cycles)
            if name in (
                "write_port_beats",
                "algebra_operands_gather_queue",
                "algebra_writer_queue",
            ):
                bench.cover(name, queue.i.valid & ~queue.room & ~recent[:3].any())


def _vector_queues(bench: Bench, config: Config) -> dict[str, Fifo]:
    bench.from_power_up()
    bench.forgets_rams = True
    bench.changes.enter_context(patch.object(Fifo, "elaborate", free_outputs))
    unit = VectorUnit(config)
    fragment = Fragment.get(unit, None)
    bench.add("unit", unit, fragment)
    return dict(_queues(fragment))


def vector_slack(bench: Bench, config: Config) -> None:
    """The same for the vector datapath's results. An induction spans their long pipeline."""
    queue = _vector_queues(bench, config)["queue"]
    bench.induction = queue._slack + 4
    recent = _claim_in_time(bench, "queue", queue, queue._slack)
    bench.cover("queue", queue.i.valid & ~queue.room & ~recent[:3].any())


def vector_walker_slack(bench: Bench, config: Config) -> None:
    """The same for the queues behind its walker, which is slow, so their entries are counted."""
    for name, queue in _vector_queues(bench, config).items():
        if name != "queue" and queue._slack > 2:
            since = Signal(range(queue._slack + 1), name=f"{name}_since_room")
            bench.m.d.sync += since.eq(Mux(queue.room, 0, since) + queue.i.valid)
            bench.claim(name, queue.room | (since < queue._slack), when=queue.i.valid)
            bench.cover(name, queue.i.valid & (since == 3))
