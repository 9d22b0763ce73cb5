"""nextpnr's packed netlist as the numbers that ``problem.h`` reads, and the answer as sites."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from typing import Any

from ....sdf import Pin, read_delays
from ..sites import DSP_SITES, HEIGHT, LOGIC_TILES, RAM_SITES, WIDTH

Row = tuple[int, ...]

_PLACES, _FIXED, _START, _END = 8, -1, 0, 1
_LUT, _FLIP_FLOP, _RAM_WRITER = "TRELLIS_COMB", "TRELLIS_FF", "TRELLIS_RAMW"
_BLOCKS = {"DP16KD": RAM_SITES, "MULT18X18D": DSP_SITES}
_BLOCK_NAMES = {(x, y): name for sites in _BLOCKS.values() for x, y, name in sites}
_KINDS = {_LUT: 0, _FLIP_FLOP: 0} | {name: kind for kind, name in enumerate(_BLOCKS, 1)}
_LUT_RAM = {f"DPRAM_COMB{n}": n for n in range(4)} | {"RAMW_BLOCK0": 4, "RAMW_BLOCK1": 5}
"""The places of a LUT RAM's parts, by the ends of their names. The writer goes with place 4."""
_DEDICATED = {"FCI", "F1", "FXA", "FXB", "DI", "WD", "WAD0", "WAD1", "WAD2", "WAD3"}
_WHOLE_TILE = ("CCU2", "DPRAM")
"""The modes of LUT whose groups begin at the first place of a tile."""
_FREE_PIN = f"X0/Y{HEIGHT // 2}"
"""Where a pin counts as being, if nextpnr is to choose it afterwards."""
_CLOCKS = {"CLK", "WCK"}


class Problem:
    """``cells`` are those of nextpnr's JSON after packing, and ``sdf`` has their delays."""

    def __init__(self, cells: dict[str, Any], sdf: str) -> None:
        self._cells, self._sdf = cells, sdf
        self._drivers = {
            bit: name
            for name, cell in cells.items()
            for port, bits in cell["connections"].items()
            for bit in bits
            if cell["port_directions"][port] == "output"
        }
        self._writers = {
            name: name.replace("$RAMW_SLICE", "$RAMW_BLOCK0")
            for name, cell in cells.items()
            if cell["type"] == _RAM_WRITER
        }
        self._index = {n: i for i, n in enumerate(n for n in cells if n not in self._writers)}
        self._index |= {writer: self._index[block] for writer, block in self._writers.items()}
        self._anchors = self._find_anchors()
        roots = dict.fromkeys(root for root, _ in self._anchors.values())
        self._groups = {root: index for index, root in enumerate(roots)}

    def text(self) -> str:
        sites = (LOGIC_TILES, *_BLOCKS.values())
        tiles = [[(x, y, 0) for x, y, *_ in kind] for kind in sites]
        wires, arcs, pins = self._wires_and_arcs()
        tables = (*tiles, [*self._group_rows()], [*self._cell_rows()], wires, arcs)
        rows = (row for table in tables for row in ((len(table),), *table))
        return "".join(
            " ".join(map(str, row)) + "\n" for row in ((WIDTH, HEIGHT, pins, len(sites)), *rows)
        )

    def sites(self, spots: Sequence[Row]) -> dict[str, str]:
        """nextpnr's name for the site of each cell that had none. ``spots`` are the groups'."""
        sites = {}
        for name, (root, offset) in self._anchors.items():
            (x, y, z), kind = spots[self._groups[root]], self._cells[name]["type"]
            if kind in _BLOCKS:
                sites[name] = f"X{x}/Y{y}/{_BLOCK_NAMES[x, y]}"
            elif kind in _KINDS:
                tiles, place = divmod(z + offset, _PLACES)
                part = f"{'K' if kind == _LUT else 'FF'}{place % 2}"
                sites[name] = f"X{x + tiles}/Y{y}/SLICE{'ABCD'[place // 2]}.{part}"
        writers = self._writers.items()
        return sites | {writer: sites[block].replace(".K0", ".RAMW") for writer, block in writers}

    def _driver(self, name: str, port: str) -> str | None:
        bits = self._cells[name]["connections"].get(port)
        return self._drivers.get(bits[0]) if bits else None

    def _find_anchors(self) -> dict[str, tuple[str, int]]:
        """Each cell's group, by the name of its first cell, and its places from there."""
        after: dict[str, tuple[str, int]] = {}
        for name, cell in self._cells.items():
            stem, _, part = name.rpartition("$")
            if cell["type"] == _FLIP_FLOP and (lut := self._driver(name, "DI")):
                after[name] = lut, 0
            elif cell["type"] != _LUT:
                continue
            elif _LUT_RAM.get(part):
                after[name] = f"{stem}$DPRAM_COMB0", _LUT_RAM[part]
            elif carry := self._driver(name, "FCI"):
                after[name] = carry, 1
            elif second := self._driver(name, "F1"):
                after[second] = name, 1
        # A wider multiplexer joins two equal halves, and that which feeds FXB comes first.
        joins = [(self._driver(n, "FXB"), self._driver(n, "FXA")) for n in self._cells]
        joins = [(low, high) for low, high in joins if low and high]

        def anchor(name: str) -> tuple[str, int]:
            offset = 0
            while name in after:
                name, step = after[name]
                offset += step
            return name, offset

        def width(mux: str) -> int:
            half = self._driver(mux, "FXB")
            return 2 * width(half) if half else 2

        for low, high in sorted(joins, key=lambda join: width(join[0])):
            after[anchor(high)[0]] = anchor(low)[0], width(low)
        return {name: anchor(name) for name in self._cells if name not in self._writers}

    def _group_rows(self) -> Iterator[Row]:
        lengths: dict[str, int] = defaultdict(int)
        for root, offset in self._anchors.values():
            lengths[root] = max(lengths[root], offset + 1)
        for root in self._groups:
            cell = self._cells[root]
            if cell["type"] not in _KINDS:
                site = cell["attributes"].get("BEL") or cell["attributes"].get(
                    "NEXTPNR_BEL", _FREE_PIN
                )
                x, y = map(int, re.findall(r"\d+", site)[:2])
                yield _FIXED, 1, x, y, 0
            else:
                whole = cell["type"] in _BLOCKS or cell["parameters"].get("MODE") in _WHOLE_TILE
                yield _KINDS[cell["type"]], _PLACES if whole else lengths[root], 0, 0, 0

    def _cell_rows(self) -> Iterator[Row]:
        sets: dict[object, int] = {}

        def shared(cell: dict[str, Any], *names: str) -> int:
            key = repr([(cell["connections"].get(n), cell["parameters"].get(n)) for n in names])
            return sets.setdefault(key, len(sets))

        for name, (root, offset) in self._anchors.items():
            cell = self._cells[name]
            used = {port for port, bits in cell["connections"].items() if bits}
            inputs = {port for port in used if cell["port_directions"][port] == "input"}
            yield (
                *(self._groups[root], offset, int(cell["type"] == _FLIP_FLOP), int("M" in used)),
                shared(cell, "CLK", "LSR", "CLKMUX", "LSRMUX", "SRMODE"),
                shared(cell, "CE", "CEMUX", "GSR"),
                len(inputs & set("ABCDM")),
            )

    def _wires_and_arcs(self) -> tuple[list[Row], list[Row], int]:
        """Clocks and constants have no wires here: the first cost nothing, the second no time."""
        arcs, setups = read_delays(self._sdf, {})
        sources = {pin: [arc.source for arc in into if arc.source] for pin, into in arcs.items()}
        order = TopologicalSorter(sources).static_order()
        pins: dict[Any, int] = {pin: index for index, pin in enumerate(order, 2)}

        def is_wire(source: Pin, pin: Pin) -> bool:
            free = self._cells[source[0]]["type"] == "DCCA" or source[0].startswith("$PACKER_")
            return not free and pin[1] not in _DEDICATED | _CLOCKS

        routed = [(a.source, p) for p in pins for a in arcs.get(p, ()) if a.kind == "routing"]
        ends = [(source, pin) for source, pin in routed if source and is_wire(source, pin)]
        loads, wire_to = Counter(s for s, _ in ends), {p: i for i, (_, p) in enumerate(ends)}
        wires = [(self._index[s[0]], self._index[p[0]], loads[s]) for s, p in ends]
        rows = [
            (pins.get(arc.source, _START), index, round(1000 * arc.ns), wire_to.get(pin, -1))
            for pin, index in pins.items()
            for arc in arcs.get(pin, ())
        ]
        rows += [(pins[p], _END, round(1000 * ns), -1) for p, ns in setups.items() if p in pins]
        return wires, rows, len(pins) + 2
