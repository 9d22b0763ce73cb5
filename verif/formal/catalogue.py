"""Every proof, with the sizes at which it is run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ...spec.algebra import POSITION_BITS
from ...spec.config import CODES, UNITS, Config
from . import codec, divider, engine, model_shell, ports, selector, slack, sources, streams, window
from .bench import JOB_RESET
from .plane_ring import plane_ring
from .runner import Proof

_DEFAULT = Config()
_WITH_UNITS = Config(units=UNITS)
_SMALL = Config(
    n=2,
    m=4,
    pes=2,
    bus_bits=32,
    accumulator_depth=16,
    weight_depth=32,
    activation_depth=4,
    survivor_depth=128,
    max_outputs=256,
)
_SMALL_WITH_UNITS = replace(_SMALL, units=UNITS, accumulator_depth=64, weight_depth=64)


def _bus() -> Iterator[Proof]:
    top = (
        "Whatever the datapath and the host do, the AXI4 pins keep the handshake rules, every "
        "burst starts in the window, and none outlives its chain."
    )
    yield Proof("engine", top, "default build", partial(engine.engine, config=_DEFAULT))
    yield Proof(
        "engine-with-units",
        top,
        "all units, 512-bit bus, 64-bit addresses, 3 reads in flight",
        partial(engine.engine, config=Config(units=UNITS, bus_bits=512, addr_bits=64, max_reads=3)),
    )
    yield Proof(
        "lookahead",
        "Whenever the host aborts, each descriptor that the control gets was read in this chain, "
        "whole, from the address that the control asked for.",
        "512-bit bus",
        partial(model_shell.lookahead, config=Config(units=("transformer",), bus_bits=512)),
    )
    yield Proof(
        "indexer",
        "No job starts past its prefix's limits, and a term changes only the descriptor.",
        "any prefix, position and ids",
        window.indexer,
    )
    yield Proof(
        "strided-writes",
        "At any address and stride, a vector job's write bursts have consecutive beats, and each "
        "beat goes to memory, to the scratchpad or to a fault, by its address.",
        "64-bit bus, bursts of 4",
        partial(window.strided_writes, config=replace(_WITH_UNITS, bus_bits=64, max_burst=4)),
    )
    yield Proof(
        "read-port",
        "Reads keep the handshake, burst and in-flight rules, stay in the window, and give each "
        "beat to the client at the head of the queue.",
        "default build, two clients",
        partial(ports.read_port, config=_DEFAULT),
        quick=True,
    )
    yield Proof(
        "write-port",
        "Writes keep the handshake and in-flight rules and start in the window, and the port is "
        "idle only once all are answered.",
        "default build",
        partial(ports.write_port, config=_DEFAULT),
        quick=True,
    )
    yield Proof(
        "write-bursts",
        "WLAST agrees with AWLEN, WVALID waits for no ready, and no write crosses a page.",
        "32-bit bus, bursts of 4, queues cut to 8",
        partial(ports.write_bursts, config=Config(addr_bits=16, bus_bits=32, max_burst=4), depth=8),
    )
    yield Proof(
        "registers",
        "The AXI4-Lite slave answers each request once, after it, and holds the answer; the "
        "window cannot change while a chain runs.",
        "default build",
        partial(ports.registers, config=_DEFAULT),
    )
    runs = "gives the beats of a run consecutive places in their bursts, for any job."
    yield Proof(
        "packer", f"The packer {runs}", "default build", partial(sources.packer, config=_DEFAULT)
    )
    yield Proof(
        "algebra-writer",
        f"The algebra unit's writer {runs}",
        "128-bit bus, bursts of 4",
        partial(sources.level_writer, config=replace(_WITH_UNITS, max_burst=4)),
    )
    for array, item_bits, extra_bits in (("entries", 128, POSITION_BITS), ("segments", 32, 1)):
        sizes = {"item_bits": item_bits, "extra_bits": extra_bits}
        yield Proof(
            f"algebra-{array}",
            f"A burst of {array} stays in one aligned block, and is kept until it is taken.",
            "128-bit bus",
            partial(sources.algebra_fetcher, config=_WITH_UNITS, **sizes),
        )
    yield Proof(
        "algebra-gather",
        "Each burst that the arbiter takes is queued once, in one aligned block, and is marked "
        "if it lies outside the window.",
        "128-bit bus",
        partial(sources.gather, config=_WITH_UNITS),
    )


def _streams() -> Iterator[Proof]:
    queue = "The queue holds its offer, and loses, repeats, reorders and changes nothing."
    yield Proof(
        "fifo-in-luts",
        queue,
        "16 entries of 8 bits, slack 4",
        partial(streams.fifo, width=8, depth=16, slack=4, latency=2),
        quick=True,
    )
    yield Proof(
        "fifo-in-block-ram",
        queue,
        "64 entries of 1 bit, slack 16",
        partial(streams.fifo, width=1, depth=64, slack=16, latency=3),
    )
    yield Proof("skid", queue, "a skid buffer of 8 bits", partial(streams.skid_buffer, width=8))
    yield Proof(
        "slack",
        "Once a queue's room has fallen, the blocks ahead of it send no more than its slack.",
        "all units, 2:4, 2 PEs, 32-bit bus",
        partial(slack.slack, config=_SMALL_WITH_UNITS),
    )
    yield Proof(
        "vector-slack",
        "Once its room has fallen, the vector datapath's queue of results gets at most its slack.",
        "32-bit bus",
        partial(slack.vector_slack, config=_SMALL_WITH_UNITS),
    )
    yield Proof(
        "vector-walker-slack",
        "Once its room has fallen, each queue behind the vector walker gets at most its slack.",
        "32-bit bus",
        partial(slack.vector_walker_slack, config=_SMALL_WITH_UNITS),
    )
    for pes, bus_bits in ((32, 32), (32, 128)):
        config = Config(
            units=("graded-weights",),
            pes=pes,
            bus_bits=bus_bits,
            accumulator_depth=32,
            weight_depth=256,
        )
        yield Proof(
            f"plane-ring-{bus_bits}",
            "Until its fiber is released, each weight and scale comes back from the ring of "
            "planes as it came, whatever the grades of later fibers. Unearned planes are zeros.",
            f"{pes} PEs, {bus_bits}-bit bus, strips of up to 16 slots",
            partial(plane_ring, config=config),
        )
    yield Proof(
        "scanner",
        "The scanner gives each set bit of each mask once, lowest first, under any stalls.",
        "5-bit masks",
        partial(streams.scanner, width=5),
    )
    yield Proof(
        "walker",
        "The walker passes on each activation once, and only after room.",
        "default build",
        partial(streams.walker, config=_DEFAULT),
    )
    yield Proof(
        "job-switch",
        "Each survivor goes unchanged to exactly one of the lanes, encoder and statistics.",
        "all units",
        partial(streams.job_switch, config=_WITH_UNITS),
    )
    yield Proof(
        "stalls",
        "The loop nest, activation reader, dispatcher and fiber fetcher hold what they offer.",
        "2:4, 2 PEs, 32-bit bus",
        partial(streams.linear_sources, config=_SMALL),
    )
    yield Proof(
        "stalls-in-units",
        "The directory, corrector, leader, limbs and occupancy levels hold what they offer.",
        "2:4, 2 PEs, 32-bit bus",
        partial(streams.optional_sources, config=_SMALL_WITH_UNITS),
    )
    yield Proof(
        "stalls-in-decoder",
        "The decoder holds what it offers, in every storage.",
        "2:4, index code",
        partial(streams.decoder_source, config=replace(_SMALL, metadata="index")),
    )


def _pruning() -> Iterator[Proof]:
    for m, rhythm, cycles in ((4, "1101001", 40), (8, "1", 40), (16, "1", 62)):
        yield Proof(
            f"selector-{m}",
            "Of each block the selector keeps the non-zeros among the top n, and the lower index "
            "wins a tie.",
            f"M = {m}, any n:m, any 8-bit scores" + (", with gaps" if "0" in rhythm else ""),
            partial(selector.top_n, config=Config(n=m // 2, m=m), cycles=cycles, rhythm=rhythm),
            depth=cycles + 1,
            quick=m == 4,
        )


def _codes() -> Iterator[Proof]:
    yield Proof(
        "divider",
        "Each coordinate of walked X gives its channel and its token's slot, or a fault.",
        "any coordinate, up to 8 tokens, with stalls",
        partial(divider.places, config=_SMALL, cycles=30, rhythm="1100101"),
        depth=31 + JOB_RESET,
    )
    for code, encoding, decoding in zip(CODES, (60, 82, 92), (30, 44, 47), strict=True):
        config = Config(metadata=code)
        any_values = code == "bitmask"
        yield Proof(
            f"round-trip-{code}",
            "Decoding gives back what was encoded, with no fault.",
            "8:16, one block, any mask, " + ("any values" if any_values else "16 distinct values"),
            partial(codec.round_trip, config=config, cycles=encoding, any_values=any_values),
            depth=encoding + 1,
        )
        yield Proof(
            f"round-trip-{code}-2-4",
            "Decoding gives back what was encoded, with no fault.",
            "2:4, four blocks, any mask, any values, with stalls",
            partial(codec.round_trip, config=replace(config, n=2, m=4), cycles=110, rhythm="110"),
            depth=111,
        )
        yield Proof(
            f"invalid-{code}",
            "The decoder reports a fault if, and only if, a block's word is invalid.",
            "8:16, one block, any word",
            partial(codec.invalid_words, config=config, cycles=decoding),
            depth=decoding + 5,
            quick=code == "bitmask",
        )


PROOFS = (*_bus(), *_streams(), *_pruning(), *_codes())
