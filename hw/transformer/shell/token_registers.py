"""The registers that say which tokens a chain takes, and the count of saturations."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ....spec.config import log2
from ....spec.indexing import TERM_BITS, Index
from ....spec.registers import REGISTERS, TOKEN_SLOTS
from ...cells.pipeline import flow, stage, strobe
from ...cells.port import Port, Signals
from ...cells.ram import Ram
from ...shell.registers import REGISTER_WRITE, shown_signature

SHOWN = ("position", "last_token", "saturations")

LATENCY = 2


class IndexPort(Port):
    """``value`` is the ``Index`` that ``choice`` named ``LATENCY`` cycles before."""

    choice: Signal
    value: Signal


INDEX_PORT = IndexPort.of({"choice": Out(TERM_BITS["index"]), "value": In(33)})


class TokenRegisters(wiring.Component):
    """Keeps ``position``, ``last_token`` and ``token_ids``, and counts ``saturated``.

    Each has all its 32 bits, so that no value out of range passes for one within it.
    Cost: three registers, and a small RAM for the ids.
    """

    writes: stream.Interface
    locked: Signal
    restart: Signal
    saturated: Signal
    shown: Signals
    indices: IndexPort

    def __init__(self) -> None:
        super().__init__(
            {
                "writes": In(flow(REGISTER_WRITE)),
                "locked": In(1),
                "restart": In(1),
                "saturated": In(1),
                "shown": Out(shown_signature(SHOWN)),
                "indices": In(INDEX_PORT),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        write, shown, choice = self.writes.payload, self.shown, self.indices.choice
        slot_bits = log2(TOKEN_SLOTS)

        def written(name: str, byte: int) -> Any:
            low = log2(REGISTERS[name].words)
            hit = write.word[low:] == REGISTERS[name].offset // 4 >> low
            return self.writes.valid & ~self.locked & hit & write.strobes[byte]

        token_id = []
        for byte in range(4):
            data = write.data.word_select(byte, 8)
            for name in ("position", "last_token"):
                with m.If(written(name, byte)):
                    m.d.sync += getattr(shown, name).word_select(byte, 8).eq(data)
            m.submodules[f"ids_{byte}"] = ids = Ram(8, TOKEN_SLOTS)
            m.d.comb += [
                ids.write.eq(written("token_ids", byte)),
                ids.write_address.eq(write.word[:slot_bits]),
                ids.write_data.eq(data),
                ids.read_address.eq(choice[:slot_bits]),
            ]
            token_id.append(ids.read_data)

        # A larger `last_token` is past every limit, so its low bits serve for the rest.
        last_slot = shown.last_token[:slot_bits]
        end = stage(m, "end", shown.position + last_slot)
        chosen = stage(m, "chosen", choice)
        absent = stage(m, "absent", choice[:slot_bits] > last_slot)
        counts = Mux(
            chosen[:2] == Index.END,
            end,
            Mux(chosen[:2] == Index.LAST_TOKEN, shown.last_token, shown.position),
        )
        value = Mux(chosen[slot_bits], Mux(absent, 0, Cat(token_id)), counts)
        m.d.comb += self.indices.value.eq(stage(m, "index", value))

        count = shown.saturations
        upper_full = stage(m, "upper_full", count[2:].all())
        clipped = strobe(m, "clipped", self.saturated)
        with m.If(strobe(m, "restarted", self.restart)):
            m.d.sync += count.eq(0)
        with m.Elif(clipped & ~(upper_full & count[:2].all())):
            m.d.sync += count.eq(count + 1)
        return m
