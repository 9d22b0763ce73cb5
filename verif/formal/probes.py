"""Views into a part, for the lemmas that make a claim inductive.

A lemma is a claim like any other, so a wrong one fails and cannot make a proof pass.
"""

import sys
from contextlib import suppress
from types import FrameType
from typing import Any

from amaranth import Const, Fragment, Mux, Signal, Value
from amaranth.lib import wiring

from ... import hw
from .bench import Bench


class Probe:
    """What a part's ``elaborate`` calls its signals, and its submodules."""

    def __init__(self, fragment: Any, variables: dict[int, dict[str, Any]]) -> None:
        self.fragment, self._variables = fragment, variables

    @property
    def part(self) -> Any:
        return next(one for one in self.fragment.origins if isinstance(one, wiring.Component))

    def __getitem__(self, name: str) -> Any:
        driven = (block._lhs_signals() for block in self.fragment.statements.values())
        named = [signal for signals in driven for signal in signals if signal.name == name]
        return named[0] if named else self._variables[id(self.part)][name]

    def in_state(self, *names: str) -> Any:
        state = self["fsm_state"]
        codes = {}
        for code in range(1 << len(state)):
            with suppress(KeyError):
                codes[state.decoder(code).split("/")[0]] = code
        return state.matches(*(codes[name] for name in names))

    def inside(self, name: str) -> "Probe":
        return Probe(self.fragment.find_subfragment(name), self._variables)


def add_probed(bench: Bench, name: str, part: Any) -> Probe:
    """Like ``bench.add``, and gives a probe of the part.

    The probe also sees the local variables of each part's methods, which a profiler hook records.
    """
    variables: dict[int, dict[str, Any]] = {}

    def on_event(frame: FrameType, event: str, _: Any) -> None:
        if event == "return" and frame.f_globals.get("__name__", "").startswith(hw.__name__):
            variables.setdefault(id(frame.f_locals.get("self")), {}).update(frame.f_locals)

    before = sys.getprofile()
    sys.setprofile(on_event)
    try:
        fragment = Fragment.get(part, None)
    finally:
        sys.setprofile(before)
    bench.add(name, part, fragment)
    return Probe(fragment, variables)


class QueueProbe:
    """A ``Fifo`` as the list that it stands for. Claims that its counts agree."""

    def __init__(self, bench: Bench, name: str, inner: Probe) -> None:
        self._bench, self._name, self._inner = bench, name, inner
        self.queue = queue = inner.part
        self.level, self.depth = inner["level"], inner["depth"]
        self._head, self._fetched = inner["head"], inner["fetched"]
        self._shown = queue.o.valid if queue._block else Const(0)
        stored = (self.level - inner["popped"])[: len(self.level)]
        self.held = bench.wire(f"{name}_held", stored + self._fetched + self._shown)
        surplus = (inner["tail"] - self._head - stored)[: len(self._head)]
        bench.claim(f"{name}_popped", self._fetched & (self.level != 0), when=inner["popped"])
        bench.claim(f"{name}_stored", (inner["stored"] == (stored != 0)) & (surplus == 0))
        bench.claim(f"{name}_never_overflows", self.level <= self.depth)

    def entry(self, place: Any) -> Any:
        """The payload that has ``place`` others ahead of it."""
        storage, payload = self._inner.inside("storage"), self.queue.o.payload
        memory = (storage.inside("ram") if self.queue._block else storage).inside("words").fragment
        behind = place - self._shown - self._fetched
        address = self._bench.wire("address", (self._head + behind)[: len(self._head)])
        word = Signal(len(Value.cast(payload)), name=f"{self._name}_word")
        memory.read_port(domain="comb", addr=address, data=word, en=Const(1), transparent_for=())
        registered = Mux(self._shown & (place == 0), payload, memory._read_ports[0]._data)
        entry = Signal.like(payload, name=f"{self._name}_entry")
        self._bench.m.d.comb += Value.cast(entry).eq(Mux(behind < 0, registered, word))
        return entry
