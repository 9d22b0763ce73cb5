"""The encoder and the decoder, on a tile of one band, against the codes' definitions."""

from itertools import pairwise
from math import comb
from typing import Any

from amaranth import Array, Cat, Const, Mux, Signal, signed
from amaranth.lib.wiring import connect

from ...hw.linear.activations.decoder import Decoder
from ...hw.linear.activations.encoder import Encoder
from ...hw.linear.activations.fetcher import Part
from ...hw.linear.activations.walker import Walker
from ...spec.config import Config, log2
from ...spec.descriptor import Storage
from .bench import Bench

_FAULT_LATENCY = 4
"""Cycles from the step over a block's last position to the report."""


def _header_atoms(config: Config) -> int:
    return config.record_blocks * config.code_bits // config.act_bits


class _Decoding:
    """The decoder and the walker, wired as in the engine. It ends its run after one band."""

    def __init__(self, bench: Bench, config: Config, offered: Any, *others: Any) -> None:
        m, spare = bench.m, config.m - config.n
        self.decoder = decoder = bench.add("decoder", Decoder(config))
        self.walker = walker = bench.add("walker", Walker(config))
        job = dict.fromkeys(decoder.job.signature.members, 0)
        job |= {"storage": Storage.STRUCTURED, "last_channel": config.band - 1}
        bench.any_job(decoder, walker, *others, **job | {"x_spare": spare, "y_spare": spare})
        connect(m, decoder.o, walker.i)
        self.step = decoder.o.valid & decoder.o.ready
        self.done = bench.ever("decoded", self.step & walker.ends_strip)
        self.closed = bench.ever("closed", self.done & decoder.i.valid & decoder.i.ready)
        self.taken = decoder.i.valid & decoder.i.ready & ~self.done
        m.d.comb += [
            decoder.offset.eq(walker.offset),
            decoder.ends_strip.eq(walker.ends_strip),
            decoder.stray.eq(walker.stray),
            decoder.falls.eq(0),
            decoder.closed.eq(0),
            decoder.i.valid.eq(offered & ~self.closed),
            decoder.i.payload.part.eq(Mux(self.done, Part.CLOSE, Part.DATA)),
        ]
        self.settled = bench.past(self.closed, _FAULT_LATENCY)


def _any_pruned_mask(bench: Bench, config: Config) -> Any:
    """A free mask with at most N ones a block.

    It is legal by construction, because an assumption would hide equal nodes from the solver.
    """
    wanted, mask = bench.constant("wanted", config.band), []
    for place, bit in enumerate(wanted):
        mask.append(bit & (sum(wanted[place - place % config.m : place]) < config.n))
    return bench.wire("keep", Cat(mask))


def round_trip(
    bench: Bench, config: Config, *, cycles: int, rhythm: str = "1", any_values: bool = True
) -> None:
    """Claims that the decoder gives back the band that the encoder was given.

    Without ``any_values`` the mask is still free, and each place has a fixed value of its own.
    """
    m, band = bench.m, config.band
    encoder = Encoder(config)
    bench.add("encoder", encoder)
    keep = _any_pruned_mask(bench, config)
    values = [Const(-1 - place, signed(config.act_bits)) for place in range(band)]
    if any_values:
        values = [bench.constant(f"x_{place}", values[0].shape()) for place in range(band)]

    fed = bench.count("fed", band, encoder.i.valid & encoder.i.ready)
    element = encoder.i.payload
    m.d.comb += [
        encoder.i.valid.eq(fed != band),
        encoder.room.eq(1),
        element.value.eq(Array(values)[fed[:-1]]),
        element.keep.eq(keep.bit_select(fed, 1)),
        element.ends_strip.eq(fed == band - 1),
        element.last_tile.eq(1),
    ]
    length = _header_atoms(config) + band // config.m * config.n
    written = bench.count("written", length + 1, encoder.o.valid)
    atoms = Array(Signal(config.act_bits, name=f"atom_{index}") for index in range(length))
    with m.If(encoder.o.valid):
        m.d.sync += atoms[written].eq(encoder.o.payload.value)
    bench.claim("length", encoder.o.payload.ends_job == (written == length - 1), encoder.o.valid)
    bench.claim("never_overfull", ~encoder.overfull)

    # A fixed start keeps the decoder's timing free of the data, which the solver needs.
    time = Signal(8, name="time")
    m.d.sync += time.eq(time + 1)
    start = band + 2 * config.record_blocks + length + 3
    decoding = _Decoding(bench, config, time >= start, encoder)
    read = bench.count("read", length + 1, decoding.taken)
    m.d.comb += [
        decoding.decoder.i.payload.value.eq(atoms[read]),
        decoding.walker.room.eq(bench.rhythm(rhythm)),
    ]
    bench.claim("encoded_in_time", written == length, when=time >= start)
    for place, value in enumerate(values):
        same = decoding.decoder.o.payload == Mux(keep[place], value, 0)
        bench.claim(f"place_{place}", same, decoding.step & (decoding.walker.offset == place))
    bench.claim("reads_it_all", read == length, when=decoding.done)
    bench.claim("no_fault", ~decoding.decoder.fault.valid)
    bench.claim("ends_in_time", decoding.settled, when=time == cycles)
    bench.cover("full_and_short_blocks", decoding.settled & keep[1] & ~keep[0] & values[1].any())


def _is_valid(config: Config, word: Any) -> Any:
    if config.metadata == "bitmask":
        return sum(word) == config.n
    if config.metadata == "index":
        offsets = [word.word_select(index, log2(config.m)) for index in range(config.n)]
        return Cat(low < high for low, high in pairwise(offsets)).all()
    return word < comb(config.m, config.n)


def invalid_words(bench: Bench, config: Config, *, cycles: int, rhythm: str = "1") -> None:
    """Claims that the decoder reports a fault exactly if a word of the code is invalid.

    The decoder gets all the values that it asks for, so only its check of the code can tell.
    """
    m, header_atoms = bench.m, _header_atoms(config)
    header = bench.constant("header", header_atoms * config.act_bits)
    decoding = _Decoding(bench, config, bench.rhythm(rhythm))
    decoder = decoding.decoder
    loaded = Signal(range(header_atoms + 1), name="loaded")
    loading = loaded != header_atoms
    with m.If(decoding.taken & loading):
        m.d.sync += loaded.eq(loaded + 1)
    value = bench.free("value", config.act_bits)
    m.d.comb += [
        decoder.i.payload.value.eq(Mux(loading, header.word_select(loaded, len(value)), value)),
        decoding.walker.room.eq(1),
    ]
    blocks = range(config.band // config.m)
    valid = Cat(_is_valid(config, header.word_select(block, config.code_bits)) for block in blocks)
    flagged = bench.ever("flagged", decoder.fault.valid)
    bench.claim("flags_no_valid_word", ~valid.all(), when=decoder.fault.valid)
    bench.claim("flags_each_invalid_word", flagged | valid.all(), when=decoding.settled)
    time = bench.count("time", 255, 1)
    bench.claim("ends_in_time", decoding.settled, when=time == cycles)
    bench.cover("accepted", decoding.settled & ~flagged)
    bench.cover("flagged", decoding.settled & flagged)
