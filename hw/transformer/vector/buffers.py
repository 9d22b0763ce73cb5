"""The RAMs that take the inputs' beats, and give an element of each input a cycle."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from ....spec.config import Config, log2
from ....spec.vector import DROPPED_BITS, FLOAT_BYTES
from ...cells.pipeline import delay, flow, stage, strobe
from ...cells.registered_ram import RegisteredRam
from ..floats.number import STORED_BITS
from .interfaces import (
    CHUNK,
    CHUNK_BITS,
    FLOAT_INPUTS,
    SLOTS,
    WIDEST,
    arrival_layout,
    is_x,
    word_bytes,
)

X_SLOT_BYTES = 2 * CHUNK * WIDEST
"""A chunk may start anywhere in a word, so its slot is larger than it."""
_SLOT_FLOATS = 2 * CHUNK


class XBuffer(wiring.Component):
    """Holds the chunks of ``x`` as they lay in memory. ``word`` has the byte at ``position``.

    A beat can be read two cycles after it arrives, and a read takes two. Cost: a RAM of 4 KiB.
    """

    i: stream.Interface
    slot: Signal
    position: Signal
    word: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "i": In(flow(arrival_layout(config))),
                "slot": In(range(SLOTS)),
                "position": In(range(X_SLOT_BYTES)),
                "word": Out(8 * word_bytes(config)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, beat, size = self._config, self.i.payload, word_bytes(self._config)
        banks, aligned = size // config.beat_bytes, log2(config.beat_bytes)
        place = Cat(beat.number + beat.offset[aligned:], 0)[: log2(X_SLOT_BYTES) - aligned]
        address = stage(m, "address", Cat(place[log2(banks) :], beat.slot))
        data = stage(m, "data", beat.data)
        for index in range(banks):
            bank = RegisteredRam(config.bus_bits, SLOTS * X_SLOT_BYTES // size)
            m.submodules[f"bank_{index}"] = bank
            mine = self.i.valid & is_x(beat.array) & (place[: log2(banks)] == index)
            m.d.comb += [
                bank.write.eq(strobe(m, f"writes_{index}", mine)),
                bank.write_address.eq(address),
                bank.write_data.eq(data),
                bank.read_address.eq(Cat(self.position[log2(size) :], self.slot)),
                self.word.word_select(index, config.bus_bits).eq(bank.read_data),
            ]
        return m


class FloatBuffer(wiring.Component):
    """Holds the chunks of all ``FLOAT_INPUTS``, and gives element ``index`` of each at once.

    Element ``e`` of input ``i`` lies in bank ``(e + i) % banks``, so neither the floats of a beat
    nor the inputs of an element ever share a bank. What a beat holds outside its chunk falls in
    the slot's spare half. A beat can be read three cycles after it arrives, and a read takes
    three. Cost: a RAM for each float of a beat, at least four, and a rotator on either side.
    """

    i: stream.Interface
    slot: Signal
    index: Signal
    floats: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "i": In(flow(arrival_layout(config))),
                "slot": In(range(SLOTS)),
                "index": In(CHUNK_BITS),
                "floats": Out(ArrayLayout(STORED_BITS, len(FLOAT_INPUTS))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        beat, inputs = self.i.payload, len(FLOAT_INPUTS)
        lanes = self._config.beat_bytes // FLOAT_BYTES
        banks = max(lanes, inputs)
        bank_bits, input_bits, index_bits = log2(banks), log2(inputs), log2(_SLOT_FLOATS)

        skipped = beat.offset[log2(FLOAT_BYTES) :][: log2(lanes)]
        first = stage(m, "first", (Cat(Const(0, log2(lanes)), beat.number) - skipped)[:index_bits])
        turn = stage(m, "turn", (skipped - (beat.number << log2(lanes)) - beat.array)[:bank_bits])
        region = stage(m, "region", Cat(beat.array[:input_bits], beat.slot))
        arrived = strobe(m, "arrived", self.i.valid & ~is_x(beat.array))
        data = stage(m, "data", beat.data)
        floats = [data.word_select(lane % lanes, 32)[DROPPED_BITS:] for lane in range(banks)]

        words = []
        for index, value in enumerate(_rotated(floats, turn[: log2(lanes)])):
            bank = RegisteredRam(STORED_BITS, SLOTS * inputs * _SLOT_FLOATS // banks)
            m.submodules[f"bank_{index}"] = bank
            lane = (turn + index)[:bank_bits]
            row = (first + lane)[bank_bits:index_bits]
            served = (index - self.index[:input_bits])[:input_bits]
            m.d.comb += [
                bank.write.eq(strobe(m, f"writes_{index}", arrived & ~lane[log2(lanes) :].any())),
                bank.write_address.eq(stage(m, f"address_{index}", Cat(row, region))),
                bank.write_data.eq(stage(m, f"float_{index}", value)),
                bank.read_address.eq(Cat(self.index[bank_bits:], 0, served, self.slot)),
            ]
            words.append(bank.read_data)
        words = _rotated(words, delay(m, "first_bank", self.index[:bank_bits], 2))[:inputs]
        m.d.comb += self.floats.eq(stage(m, "chosen", Cat(words)))
        return m


def _rotated(values: list[Any], places: Any) -> list[Any]:
    """Entry ``i`` is ``values[(i + places) % len(values)]``."""
    for level, bit in enumerate(places):
        further = values[1 << level :] + values[: 1 << level]
        values = [Mux(bit, far, near) for near, far in zip(values, further, strict=True)]
    return values
