"""Checks a prefix's limits, and adds its terms to the descriptor behind it."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.data import StructLayout, View
from amaranth.lib.wiring import In, Out

from ....spec.descriptor import DESCRIPTOR_BYTES
from ....spec.indexing import MAX_TERMS, PREFIX, TERM_BITS, TERMS_OFFSET, Index
from ....spec.registers import Fault
from ...cells.pipeline import data_register, settled, stage
from .token_registers import INDEX_PORT, IndexPort

_WORDS = DESCRIPTOR_BYTES // 4
_WORD_OF = {field.name: field.offset // 4 for field in PREFIX}
_HEAD = StructLayout(dict.fromkeys(TERM_BITS, 8))
"""The first word of a term. The second is its stride."""


class Indexer(wiring.Component):
    """Works through the prefix and the descriptor that lie in a RAM of 32-bit words.

    ``word`` follows ``address`` by two cycles. After ``start`` either ``done`` pulses, or
    ``failed`` rises with a ``code`` and stays until reset. It takes 18 cycles, and for each term
    18 and one for each bit of the index, since it multiplies a bit at a time.
    Cost: three registers of a word, an adder and a comparator.
    """

    start: Signal
    done: Signal
    failed: Signal
    code: Signal
    address: Signal
    word: Signal
    write: Signal
    new_word: Signal
    indices: IndexPort

    def __init__(self) -> None:
        super().__init__(
            {
                "start": In(1),
                "done": Out(1),
                "failed": Out(1),
                "code": Out(Fault),
                "address": Out(range(2 * _WORDS)),
                "word": In(32),
                "write": Out(1),
                "new_word": Out(32),
                "indices": Out(INDEX_PORT),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word, choice, head = self.word, self.indices.choice, View(_HEAD, self.word)
        terms = data_register(range(MAX_TERMS + 1), "terms")
        cursor = data_register(range(_WORDS), "cursor")
        target = data_register(TERM_BITS["word"], "target")
        shift, bits = (data_register(TERM_BITS[name], name) for name in ("shift", "bits"))
        index, stride, total = (data_register(32, name) for name in ("index", "stride", "total"))

        # A word and an index take two cycles to come, and their checks one more.
        step = Signal(name="step")
        ready = settled(m, "waited", step, 3)
        past_limit = stage(m, "past_limit", self.indices.value > word)
        stray = Cat(head[name][width:] for name, width in TERM_BITS.items()).any()
        nameless = (head["index"] > Index.END) & (head["index"] < Index.TOKEN)
        bad_head = stage(m, "bad_head", stray | nameless)
        bad_count = stage(m, "bad_count", word > MAX_TERMS)
        spent = stage(m, "spent", index == 0)

        def read(address: Any, state: str) -> None:
            m.d.comb += step.eq(1)
            m.d.sync += self.address.eq(address)
            m.next = state

        def fail_if(condition: Any, code: Fault) -> None:
            with m.If(condition):
                m.d.sync += self.code.eq(code)
                m.next = "failed"

        m.d.sync += self.done.eq(0)
        with m.FSM():
            with m.State("idle"), m.If(self.start):
                read(_WORD_OF["tag"], "tag")
            with m.State("tag"), m.If(ready):
                read(_WORD_OF["terms"], "terms")
                fail_if(word[24:].any(), Fault.DESCRIPTOR)
            with m.State("terms"), m.If(ready):
                m.d.sync += [terms.eq(word), cursor.eq(TERMS_OFFSET // 4)]
                m.d.sync += choice.eq(Index.LAST_TOKEN)
                read(_WORD_OF["last_token"], "last_token")
                fail_if(bad_count, Fault.DESCRIPTOR)
            with m.State("last_token"), m.If(ready):
                m.d.sync += choice.eq(Index.END)
                read(_WORD_OF["last_position"], "last_position")
                fail_if(past_limit, Fault.CONTEXT)
                fail_if(word[4:].any(), Fault.DESCRIPTOR)
            with m.State("last_position"), m.If(ready):
                m.next = "next_term"
                fail_if(past_limit, Fault.CONTEXT)
            with m.State("next_term"):
                m.d.sync += terms.eq(terms - 1)
                with m.If(terms == 0):
                    m.d.sync += self.done.eq(1)
                    m.next = "idle"
                with m.Else():
                    read(cursor, "head")
            with m.State("head"), m.If(ready):
                m.d.sync += [target.eq(head.word), choice.eq(head["index"])]
                m.d.sync += [shift.eq(head.shift), bits.eq(head.bits)]
                read(cursor | 1, "stride")
                fail_if(bad_head, Fault.DESCRIPTOR)
            with m.State("stride"), m.If(ready):
                m.d.sync += [stride.eq(word), index.eq(self.indices.value), cursor.eq(cursor + 2)]
                with m.If(choice >= Index.TOKEN):
                    read(_WORD_OF["last_id"], "last_id")
                with m.Else():
                    read(_WORDS | target, "target")
            with m.State("last_id"), m.If(ready):
                read(_WORDS | target, "target")
                fail_if(past_limit, Fault.TOKEN)
            with m.State("target"), m.If(ready):
                m.d.sync += total.eq(word)
                m.next = "shift"
            with m.State("shift"):
                with m.If(shift == 0):
                    m.next = "multiply"
                with m.Else():
                    m.d.sync += [shift.eq(shift - 1), index.eq(index >> 1)]
            with m.State("multiply"):
                m.d.sync += [index.eq(index >> 1), stride.eq(stride << 1), bits.eq(bits - 1)]
                with m.If(index[0] & (bits != 0)):
                    m.d.sync += total.eq(total + stride)
                with m.If((bits == 0) | spent):
                    m.next = "write"
            with m.State("write"):
                m.d.comb += self.write.eq(1)
                m.next = "next_term"
            with m.State("failed"):
                m.d.comb += self.failed.eq(1)
        m.d.comb += self.new_word.eq(total)
        return m
