"""The register map and the descriptor of one build, as a freestanding C99 header."""

import textwrap
from collections.abc import Iterator

from . import descriptor, registers
from .config import UNITS, Config
from .description import derived_values, named_values
from .indexing import structures_of


def render_header(config: Config, name: str) -> str:
    """Macros start with ``name`` in capitals, so that headers of several builds can meet."""
    prefix = name.upper()
    lines = [
        *comment(f"Registers and job descriptor of {name}. Written by fiberloom."),
        f"#ifndef {prefix}_H",
        f"#define {prefix}_H",
        "",
        "#include <stdint.h>",
        *_build(config, f"{prefix}_BUILD"),
        *_registers(config, prefix),
        *_faults(prefix),
        *_descriptors(config, name),
        "",
        "#endif",
    ]
    return "\n".join(lines) + "\n"


def _build(config: Config, prefix: str) -> Iterator[str]:
    yield from section("The parameters of this build, and the sizes that follow from them.")
    units = {f"has_{unit}": unit in config.units for unit in (*UNITS, *config.units)}
    for key, value in {**config.as_dict(), **units, **derived_values(config)}.items():
        if isinstance(value, int):
            yield define(prefix, key, f"{value:d}u")


def _registers(config: Config, prefix: str) -> Iterator[str]:
    constants = registers.build_registers(config)
    for register in registers.REGISTERS.values():
        yield from section(f"{register.name} ({register.access}): {register.doc}")
        stem = f"{prefix}_REG_{register.name}"
        for index, half in enumerate(("lo", "hi") if register.words == 2 else ("",)):
            yield define(stem, half, f"0x{register.offset + 4 * index:03X}u")
        if register.name in constants:
            yield define(stem, "value", _word(constants[register.name]))
        for bits in register.fields:
            yield from comment(bits.doc)
            yield define(stem, f"{bits.name}_shift", f"{bits.low}u")
            yield define(stem, f"{bits.name}_mask", _word((1 << bits.width) - 1 << bits.low))


def _faults(prefix: str) -> Iterator[str]:
    yield from section("Values of the fault field of the status register.")
    for fault, meaning in registers.FAULT_MEANINGS.items():
        yield from comment(f"{meaning[0].upper()}{meaning[1:]}.")
        yield define(f"{prefix}_FAULT", fault.name, f"{fault.value}u")


def _descriptors(config: Config, name: str) -> Iterator[str]:
    prefix = name.upper()
    layouts = structures_of(config)
    yield from section("A job is little-endian, and its address is a multiple of its size.")
    yield define(prefix, "descriptor_bytes", f"{descriptor.DESCRIPTOR_BYTES}u")
    yield define(prefix, "descriptor_tag", f"0x{descriptor.DESCRIPTOR_TAG:04X}u")
    for field in dict.fromkeys(field for layout in layouts.values() for field in layout):
        if values := named_values(field, config):
            yield from section(f"Values of {field.name}.")
            for value in values:
                yield define(f"{prefix}_{field.name}", value.name, f"{value.value}u")
    for kind, layout in layouts.items():
        yield from _structure(f"{name}_{kind}", layout)


def _structure(name: str, layout: descriptor.Layout) -> Iterator[str]:
    size, end = descriptor.DESCRIPTOR_BYTES, 0
    yield ""
    yield f"struct {name} {{"
    for field in layout:
        yield from _reserved(end, field.offset)
        yield from comment(field.doc, indent="    ")
        yield f"    uint{8 * field.size}_t {field.name};"
        end = field.offset + field.size
    yield from _reserved(end, size)
    yield "};"
    yield from size_check(name, size)
    yield from section("The bits of each field that this build implements. Others must be zero.")
    for field, bits in layout.items():
        mask = (1 << len(bits)) - 1 << bits.start
        yield define(name, f"{field.name}_mask", f"UINT64_C(0x{mask:X})")


def _reserved(start: int, stop: int) -> Iterator[str]:
    if start < stop:
        yield f"    uint8_t reserved_{start:02x}[{stop - start}];"


def _word(value: int) -> str:
    return f"UINT32_C(0x{value:08X})"


def size_check(name: str, size: int) -> Iterator[str]:
    yield from section("Fails to compile if the structure has been padded.")
    yield f"typedef char {name}_size_check[sizeof(struct {name}) == {size} ? 1 : -1];"


def define(prefix: str, suffix: str, value: str) -> str:
    macro = (f"{prefix}_{suffix}" if suffix else prefix).upper().replace("-", "_")
    return f"#define {macro:<55} {value}"


def section(text: str) -> list[str]:
    return ["", *comment(text)]


def comment(text: str, indent: str = "") -> list[str]:
    """In ASCII, which every compiler takes."""
    text = text.replace("−", "-").replace("×", "x").replace("*/", "* /")
    text = text.encode("ascii", "backslashreplace").decode()
    return textwrap.wrap(
        f"/* {text} */", 100, initial_indent=indent, subsequent_indent=f"{indent}   "
    )
