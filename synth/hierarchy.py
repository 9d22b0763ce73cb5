"""What a design looks like before synthesis flattens it: its ports, blocks and signals."""

from dataclasses import dataclass, field
from typing import Any

Scope = tuple[str, ...]
"""Instance names from the design's top module down."""


@dataclass
class Hierarchy:
    top: str
    inputs: dict[str, int] = field(default_factory=dict)
    outputs: dict[str, int] = field(default_factory=dict)
    """Ports and their widths."""
    modules: dict[Scope, str] = field(default_factory=dict)
    origins: dict[tuple[str, int], Scope] = field(default_factory=dict)
    """For a bit of a signal, by its flattened name, the module whose own logic computes it.

    A signal that a module only passes on is absent.
    """

    @property
    def blocks(self) -> dict[str, str]:
        """The top module's instances, each with its module."""
        return {scope[0]: module for scope, module in self.modules.items() if len(scope) == 1}


def read_hierarchy(netlist: dict[str, Any], top: str) -> Hierarchy:
    """From Yosys's JSON of the elaborated design."""
    modules = netlist["modules"]
    hierarchy = Hierarchy(top)
    for name, port in modules[top]["ports"].items():
        side = hierarchy.inputs if port["direction"] == "input" else hierarchy.outputs
        side[name] = len(port["bits"])

    def visit(module_name: str, scope: Scope) -> None:
        hierarchy.modules[scope] = module_name
        module = modules[module_name]
        computed: set[int] = set()
        for name, cell in module["cells"].items():
            if cell["type"] in modules:
                visit(cell["type"], (*scope, name))
            else:
                computed.update(pins(cell, "output"))
        for name, net in module["netnames"].items():
            for index, bit in enumerate(net["bits"]):
                if bit in computed and not net["hide_name"]:
                    hierarchy.origins[".".join((*scope, name)), index] = scope

    visit(top, ())
    return hierarchy


def pins(cell: dict[str, Any], direction: str) -> list[int]:
    """The nets on a JSON cell's inputs or outputs, without constants."""
    directions = cell.get("port_directions", {})
    return [
        bit
        for port, bits in cell["connections"].items()
        if directions.get(port) == direction
        for bit in bits
        if isinstance(bit, int)
    ]
