"""Results on standard output: a table for people, or one JSON object for scripts."""

import argparse
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..api.results import plain


def emit(args: argparse.Namespace, result: Any, *paragraphs: str) -> None:
    """Prints ``result`` (a dataclass or a mapping) under ``--json``, else the paragraphs."""
    if args.json:
        print(json.dumps(plain(result), indent=2), file=args.stdout)
    else:
        print("\n\n".join(filter(None, paragraphs)), file=args.stdout)


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """Aligned columns. Whole numbers get separators, and a column of numbers aligns right."""
    body = [[_cell(value) for value in row] for row in rows]
    numeric = [all(map(_is_number, column)) for column in zip(*body, strict=True)]
    lines = [list(header), *body] if header and body else body
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(line, widths, numeric, strict=True)
        ).rstrip()
        for line in lines
    )


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.2f}"
    return str(value)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"-?[\d,.]* ?[%×]?", cell))
