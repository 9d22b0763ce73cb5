"""A little-endian structure with no padding, which Python encodes and C declares."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from ...spec import c_header
from ...spec.names import DEFAULT_NAME


@dataclass(frozen=True)
class Structure:
    name: str
    doc: str
    members: Mapping[str, tuple[str, str]]
    """Name to (numpy type, meaning)."""

    @property
    def dtype(self) -> np.dtype:
        return np.dtype([(name, kind) for name, (kind, _) in self.members.items()])

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    def offset(self, member: str) -> int:
        fields: Any = self.dtype.fields or {}
        return fields[member][1]

    def encode(self, values: Mapping[str, object]) -> bytes:
        """Members that are left out are zero."""
        record = np.zeros((), self.dtype)
        for name, value in values.items():
            record[name] = value
        return record.tobytes()

    def decode(self, data: bytes) -> dict[str, Any]:
        """The members of the structure that ``data`` starts with."""
        record = np.frombuffer(data, self.dtype, count=1)[0]
        return dict(zip(self.members, record.item(), strict=True))

    def declare(self) -> Iterator[str]:
        name = f"{DEFAULT_NAME}_{self.name}"
        yield from c_header.section(self.doc)
        yield f"struct {name} {{"
        for member, (kind, doc) in self.members.items():
            if doc:
                yield from c_header.comment(doc, indent="    ")
            size = np.dtype(kind).itemsize
            forms = {
                "u": f"uint{8 * size}_t {member}",
                "i": f"int{8 * size}_t {member}",
                "f": f"double {member}",
                "S": f"char {member}[{size}]",
            }
            yield f"    {forms[np.dtype(kind).kind]};"
        yield "};"
        yield from c_header.size_check(name, self.size)


def enum_constants(*kinds: type[Enum]) -> dict[str, int]:
    """Each member's value, under its enumeration's name and its own."""
    return {
        f"{kind.__name__}_{name}": member.value
        for kind in kinds
        for name, member in kind.__members__.items()
    }


def render_structures(
    name: str,
    doc: str,
    constants: Mapping[str, int],
    structures: Iterable[Structure],
    types: Iterable[str] = (),
) -> str:
    """The C header ``fiberloom_<name>.h``. ``types`` are lines to go before the structures."""
    prefix = DEFAULT_NAME.upper()
    guard = f"{prefix}_{name.upper()}_H"
    lines = [
        *c_header.comment(f"{doc} Written by `fiberloom pack`."),
        f"#ifndef {guard}",
        f"#define {guard}",
        "",
        "#include <stdint.h>",
        "",
        *(c_header.define(prefix, key, f"{value:d}u") for key, value in constants.items()),
        *types,
        *(line for structure in structures for line in structure.declare()),
        "",
        "#endif",
    ]
    return "\n".join(lines) + "\n"
