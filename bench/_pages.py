"""Measured tables, and their places in the manual."""

import argparse
import csv
import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tabulate import DataRow, TableFormat, tabulate

from fiberloom.base.files import write_text

DOCS = Path(__file__).parents[1] / "docs"

Rows = Iterable[Iterable[Any]]
"""The header first."""

_ROW = DataRow("| ", " | ", " |")
_UNPADDED = TableFormat(None, None, None, None, _ROW, _ROW, padding=0, with_header_hide=None)


def markdown(rows: Rows) -> str:
    header, *body = [[f"{c:,}" if isinstance(c, int) else str(c) for c in row] for row in rows]
    header, *body = [[cell.replace("|", "\\|") for cell in row] for row in (header, *body)]
    rule = ["---:" if cell[:1].isdigit() else "---" for cell in (body or [header])[0]]
    return (
        tabulate([header, rule, *body], (), _UNPADDED, stralign=None, disable_numparse=True) + "\n"
    )


def _place(page: Path, name: str) -> re.Match[str]:
    old = page.read_text(encoding="utf-8")
    found = re.search(rf"<!-- measured: {re.escape(name)} -->\n(.*?)<!-- end -->", old, re.DOTALL)
    if not found:
        raise SystemExit(f"{page} has no place for the table {name}")
    return found


def rewrite(page: Path, name: str, text: str) -> None:
    """Prints ``text``, and puts it between ``<!-- measured: NAME -->`` and the next end mark."""
    print(f"{name}\n{text}", flush=True)
    found = _place(page, name)
    write_text(page, found.string[: found.start(1)] + text + found.string[found.end(1) :])


def rewrite_row(page: Path, name: str, header_and_row: Rows) -> None:
    """Replaces the row of a table that has the same first cell, or else adds it at the end."""
    *head, row = markdown(header_and_row).splitlines(keepends=True)
    header, rule, *old = _place(page, name)[1].splitlines(keepends=True) or head
    rows = {line.split("|")[1]: line for line in (*old, row)}
    rewrite(page, name, header + rule + "".join(rows.values()))


def write_data(name: str, rows: Rows) -> None:
    """Writes a table that is too long for a page as ``docs/data/NAME.csv``."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    write_text(DOCS / "data" / f"{name}.csv", text.getvalue())


def rewrite_tables(page: Path, description: str, *tables: Callable[[], Rows]) -> list[str]:
    """Rewrites the tables that the command line names, or all of them, and gives their names."""
    by_name = {table.__name__: table for table in tables}
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(by_name))
    names = parser.parse_args().tables or list(by_name)
    if unknown := set(names) - set(by_name):
        parser.error(f"no table {min(unknown)}: choose from {', '.join(by_name)}")
    for name in names:
        rewrite(page, name, markdown(by_name[name]()))
    return names
