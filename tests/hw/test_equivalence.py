"""The exported Verilog against Amaranth's own output, by proof."""

import re
from dataclasses import replace
from functools import partial

import pytest
from amaranth import Array, Cat, Const, Module, Mux, ResetInserter, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from fiberloom.base.errors import CheckError
from fiberloom.hw.cells.fifo import Fifo
from fiberloom.hw.engine import Engine
from fiberloom.hw.export.design import Design
from fiberloom.hw.export.verilog import convert
from fiberloom.verif.signoff.builds import NAMED
from fiberloom.verif.signoff.equivalence import prove

RECORD = data.StructLayout({"low": 3, "spare": 2, "high": signed(3)})


class Probe(wiring.Component):
    """Shows on ``y`` what ``results`` makes of inputs of several widths and signs."""

    a: In(signed(4))
    b: In(signed(6))
    c: In(5)
    p: In(signed(1))
    q: In(signed(1))
    r: In(1)
    wide: In(12)
    y: Out(400)
    z: Out(32)

    def elaborate(self, platform):
        m = Module()
        results = Cat(self.results(m))
        assert len(results) <= len(self.y)
        m.d.comb += self.y.eq(results)
        return m


class Arithmetic(Probe):
    """Forms whose meaning in Verilog would change with the width or the sign around them."""

    def results(self, m):
        a, b, c, p, q, r, wide = self.a, self.b, self.c, self.p, self.q, self.r, self.wide
        values = [
            *(
                a + b,
                a - c,
                a * b,
                a >> c[:2],
                c << r,
                -a,
                ~c,
                c // wide[:3],
                Mux(r, a, b >> c[:2]),
            ),
            *(p & q, p ^ r, ~p | ~r, p < q, p.as_unsigned() < q.as_unsigned(), (a < b) == ~r),
            *(~(p & q).any() + c, (a == 3) ^ c.xor() & r, Cat(r.replicate(3), ~r, c.all())),
            *(
                (c ^ wide[:5]) * (c + r),
                a * c + b,
                (a * b)[3:],
                (b - c)[-1],
                c - (wide - c),
                c % wide[:3],
            ),
            *(c >= 0, c <= 31, a > -9, a >= -7, Cat(c, 1) > 40, c == 77, Const(-3) * a, c & 0),
            *(wide.word_select(c[:2], 3)[1:], wide.word_select(c, 5), wide.bit_select(c, 4)),
            *((b >> wide)[:3], (wide >> wide)[2:5], (a >> c)[3], Array([a, c, b, Const(9)])[c[:2]]),
            *(Array([a, c, b])[c[:2]], c.matches("1--0-", 3), Mux(p, 0, r), Mux(q, r, 1)),
        ]
        long = [Signal(7, name=f"long_{index}") for index in range(len(values))]
        narrow = [Signal(3, name=f"narrow_{index}", reset_less=True) for index in range(9)]
        for register, value in zip(long + narrow, values + values, strict=False):
            with m.If(value[0] ^ r):
                m.d.sync += register.eq(value)
        return [*long, *narrow]


class Statements(Probe):
    """Assignments to parts, choices, and stores of which only some columns are read."""

    def results(self, m):
        a, b, c, p, r = self.a, self.b, self.c, self.p, self.r
        halves = Signal(6, init=9)
        choice = Signal(3)
        other = Signal(3)
        level = Signal(6, init=33)
        still = Signal(2, init=2)
        with m.If(r):
            m.d.sync += [halves[:2].eq(c), still.eq(2)]
            m.d.comb += level[1:4].eq(c)
        with m.Elif(p.any()):
            m.d.sync += halves[3:].eq(halves[3:] + 1)
        with m.Switch(c):
            with m.Case(0):
                m.d.sync += [choice.eq(5), other.eq(a)]
            with m.Case(1, 4):
                m.d.sync += [choice.eq(2), other.eq(Cat(r, b[4:]))]
                m.d.comb += level.word_select(a[:2], 2).eq(b)
            with m.Case(7), m.If(~r):
                m.d.sync += choice.eq(choice + still)
            with m.Default():
                m.d.sync += Cat(other[1:], halves[2]).eq(c)
        with m.FSM() as machine:
            with m.State("idle"), m.If(r):
                m.next = "busy"
            with m.State("busy"):
                m.next = "done"
            with m.State("done"), m.If(p.any()):
                m.next = "idle"
        copy = Signal(name="copy", reset_less=True, attrs={"keep": 1})
        m.d.sync += [copy.eq(r), self.z[:8].word_select(c[:2], 2).eq(a)]
        m.d.comb += self.z[8:].eq(b)
        return [halves, choice, other, level, copy, machine.ongoing("busy"), *self.stores(m)]

    def stores(self, m):
        m.submodules.queue = queue = ResetInserter(self.c == 9)(Fifo(RECORD, depth=4))
        m.submodules.rom = rom = Memory(shape=4, depth=4, init=[0, 9, 14, 3])
        word = rom.read_port()
        m.d.comb += [
            queue.i.payload.eq(self.wide),
            queue.i.valid.eq(self.r),
            queue.o.ready.eq(self.p),
            word.addr.eq(self.c),
        ]
        return [queue.o.payload.low, queue.o.payload.high, word.data[0], word.data[2:]]


@pytest.fixture(scope="module")
def provers(need_tool):
    return need_tool("yosys"), need_tool("yosys-abc")


@pytest.fixture(scope="module")
def awkward():
    return convert(Statements(), "awkward")


@pytest.mark.parametrize("probe", [Arithmetic, Statements])
def test_awkward_forms_keep_their_meaning_and_pass_every_lint(probe, provers, need_tool, tmp_path):
    text = convert(probe(), "awkward")
    prove(probe, text, "awkward")
    (tmp_path / "awkward.v").write_text(text)
    need_tool("verilator").run("--lint-only", "-Wall", "awkward.v", cwd=tmp_path, timeout=300)


def test_the_source_shows_in_the_text(awkward):
    assert "case (c)" in awkward
    assert "halves[5:3] <= halves[5:3] + 3'd1;" in awkward
    assert "BUSY: fsm_state <= DONE;" in awkward
    assert re.search(r"\(\* keep \*\) always @\(posedge clk\) begin\n +copy <= r;\n +end", awkward)


def test_what_nothing_reads_or_changes_is_left_out(awkward):
    assert "spare" not in awkward
    assert "still" not in awkward
    assert "reg [5:0] words [0:3];" in awkward


FAULTS = {
    "an initial value": ("halves = 6'd9;", "halves = 6'd8;"),
    "a reset": ("halves <= 6'd9;", ""),
    "a write": ("if (write) words[", "if (!write) words["),
    "a RAM's contents": ("words[words_word] = 6'd0", "words[words_word] = 6'd1"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_proof_fails_on_a_fault_of_the_export(awkward, fault, provers):
    assert FAULTS[fault][0] in awkward
    with pytest.raises(CheckError, match="not proved equivalent"):
        prove(Statements, awkward.replace(*FAULTS[fault]), "awkward")


def prove_build(config, change=lambda text: text):
    prove(partial(Engine, config), change(Design(config).verilog()), "fiberloom")


SMALLEST = replace(NAMED["tiny"], pes=1, accumulator_depth=8, weight_depth=32, dense_only=True)


@pytest.mark.signoff
def test_a_small_engine_is_the_hardware_that_amaranth_describes(provers):
    prove_build(SMALLEST)


@pytest.mark.signoff
@pytest.mark.parametrize("build", ["default", "all-units", "narrow-bus"])
def test_a_whole_engine_is_the_hardware_that_amaranth_describes(build, provers):
    prove_build(NAMED[build])


@pytest.mark.signoff
def test_the_proof_of_an_engine_fails_on_an_unsigned_product(provers):
    with pytest.raises(CheckError, match="not proved equivalent"):
        prove_build(SMALLEST, lambda text: text.replace("$signed(b_in)", "b_in"))
