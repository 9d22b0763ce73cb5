"""The keys of a grid file, and the other names that people give them."""

import difflib
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ..base.errors import InputError
from ..base.keys import plain_key, plain_keys
from ..spec.config import Config

OWN_KEYS = tuple(
    "version title measure route seeds workload limits quality energy_table grid".split()
)
AXES = (
    *("target", "board", "preset", "pattern", "with", "width", "keep", "weight_sparsity"),
    *("bits", "grade_by"),
    *(item.name for item in fields(Config) if item.name != "units"),
)
LAYER_KEYS = ("layer", "tokens", "storage")
MODEL_KEYS = tuple(
    "model recipe text windows window_tokens calibration context backend mhz".split()
)
WORKLOAD_KEYS = (*LAYER_KEYS, "memory", "latency", *MODEL_KEYS)

_ALIASES = {
    "unit": "with",
    "device": "target",
    "pe_count": "pes",
    "code": "metadata",
    "bus_width": "bus_bits",
    "weight_sparsities": "weight_sparsity",
    "limit": "limits",
    "memories": "memory",
    "window": "windows",
}


def with_plain_keys(table: Mapping[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    """``table`` under the names in ``known``, whatever their case, spacing or number."""

    def name(key: str) -> str:
        word = plain_key(key)
        names = (_ALIASES.get(form, form) for form in (word, word.removesuffix("s")))
        return next((name for name in names if name in known), word)

    return plain_keys(table, name)


def check_axis(key: str) -> None:
    if key in OWN_KEYS:
        raise InputError(f"{key} belongs at the top of the file, above the first [[grid]]")
    if key in WORKLOAD_KEYS:
        raise InputError(f"{key} belongs under [workload]")
    if key not in AXES:
        close = difflib.get_close_matches(key, AXES + OWN_KEYS, n=1)
        guess = f"; did you mean {close[0]!r}?" if close else "."
        raise InputError(
            f"unknown setting {key!r}{guess} A grid's own keys are {', '.join(OWN_KEYS)}; "
            f"its axes are {', '.join(AXES)}"
        )
