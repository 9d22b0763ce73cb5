"""Rewrites the tables of the manual from the data in ``spec/``: ``make docs``.

A table stands between ``<!-- table: NAME -->`` and ``<!-- end table -->`` on any page. The tables
of fields are too long for a page, and are CSV files in ``docs/data``.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tabulate import DataRow, TableFormat, tabulate

from fiberloom.base.files import write_text
from fiberloom.spec.config import Config
from fiberloom.spec.descriptor import JobKind
from fiberloom.spec.kinds import KINDS, layout_of
from fiberloom.spec.presets import PRESETS
from fiberloom.spec.registers import FAULT_MEANINGS, REGISTERS

DOCS = Path(__file__).parent

# With no padding, a long cell does not widen every line of its page.
_ROW = DataRow("| ", " | ", " |")
_UNPADDED = TableFormat(
    None, lambda _, aligns: "| --- " * len(aligns) + "|", None, None, _ROW, _ROW, 0, None
)


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[cell.replace("|", "\\|") for cell in row] for row in (header, *rows)]
    return tabulate(cells, "firstrow", _UNPADDED, stralign=None, disable_numparse=True) + "\n"


def comma_separated(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    plain = ([cell.replace("`", "") for cell in row] for row in (header, *rows))
    csv.writer(text, lineterminator="\n").writerows(plain)
    return text.getvalue()


def span(bits: range) -> str:
    if len(bits) > 1:
        return f"{bits[-1]}:{bits[0]}"
    return str(bits[0]) if bits else "none"


def registers() -> str:
    rows = (
        (f"`0x{r.offset:02X}`", f"`{r.name}`", str(32 * r.words), r.access, r.doc)
        for r in REGISTERS.values()
    )
    return markdown(("Offset", "Register", "Bits", "Access", "Meaning"), rows)


def register_fields() -> str:
    rows = (
        (register.name, span(range(f.low, f.low + f.width)), f.name, f.doc)
        for register in REGISTERS.values()
        for f in register.fields
    )
    return comma_separated(("Register", "Bits", "Field", "Meaning"), rows)


def faults() -> str:
    rows = (
        (str(fault.value), f"`{fault.name}`", f"{meaning[0].upper()}{meaning[1:]}.")
        for fault, meaning in FAULT_MEANINGS.items()
    )
    return markdown(("Code", "Fault", "Meaning"), rows)


def descriptor(kind: JobKind) -> str:
    config, rows = Config(units=(kind.unit,) if kind.unit else ()), []
    for f, bits in layout_of(kind, config).items():
        values = ", ".join(f"{value.value} {value.name}" for value in f.values or ())
        meaning = f"{f.doc} {values}." if values else f.doc
        rows.append((f"0x{f.offset:02X}", str(f.size), f.name, span(bits), meaning))
    build = f"with --with {kind.unit}" if kind.unit else "in the default build"
    return comma_separated(("Offset", "Bytes", "Field", f"Bits {build}", "Meaning"), rows)


def flags(settings: dict[str, Any]) -> Iterator[str]:
    """The command line that gives these settings of a ``Config``."""
    for key, value in settings.items():
        if key == "m":
            yield f"--pattern {settings['n']}:{value}"
        elif key == "units":
            yield f"--with {','.join(value)}"
        elif key != "n":
            yield f"--{key.replace('_', '-')}" + ("" if value is True else f" {value}")


def presets() -> str:
    rows = ((f"`{name}`", f"`{' '.join(flags(new))}`") for name, new in PRESETS.items() if new)
    return markdown(("Preset", "Stands for"), rows)


TABLES = {table.__name__: table for table in (registers, faults, presets)}
MARKED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end table -->)", re.DOTALL)


def updated(page: str) -> str:
    return MARKED.sub(lambda match: match[1] + TABLES[match[2]]() + match[3], page)


def stale_files() -> dict[Path, str]:
    """Each file that differs from ``spec/``, with the text that it should have."""
    texts = {path: updated(path.read_text(encoding="utf-8")) for path in DOCS.glob("*.md")}
    texts[DOCS / "data" / "register-fields.csv"] = register_fields()
    texts |= {DOCS / "data" / f"descriptor-{kind.name}.csv": descriptor(kind) for kind in KINDS}
    return {
        path: text
        for path, text in texts.items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    }


if __name__ == "__main__":
    for path, text in stale_files().items():
        write_text(path, text)
        print(f"updated {path.name}")
