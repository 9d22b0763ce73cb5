"""The values of a grid file's keys, checked."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from .keys import with_plain_keys


def whole(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, str) and re.fullmatch(r"\s*\d{1,9}\s*", value):
        value = int(value)
    if type(value) is not int or not low <= value <= high:
        raise InputError(f"{name} {value!r}: must be a whole number from {low} to {high:,}")
    return value


def file_in(folder: Path, name: str, value: Any) -> Path:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise InputError(f"{name} must be the path of a file, not {value!r}")
    return folder / os.path.expanduser(value.strip())


def table_of(name: str, value: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a table, [{name}], not {value!r}")
    table = with_plain_keys(value, keys)
    for key in table:
        if key not in keys:
            raise InputError(
                f"[{name}] has no {key!r}; choose from {', '.join(keys)}. "
                "Other settings go above the first table"
            )
    return table


def listed(name: str, value: Any) -> list[Any]:
    if value == []:
        raise InputError(f"{name} is an empty list; give it a value or leave it out")
    return value if isinstance(value, list) else [value]


def each(name: str, value: Any, parse: Callable[[Any], Any]) -> list[Any]:
    return list(dict.fromkeys(map(parse, listed(name, value))))


def one_of(name: str, choices: tuple[str, ...]) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if (word := str(value).strip().lower()) not in choices:
            raise InputError(f"{name} {value!r}: choose from {', '.join(choices)}")
        return word

    return parse
