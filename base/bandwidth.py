"""Reads a memory's bandwidth as people type it."""

import re

from .errors import InputError

_BANDWIDTH = re.compile(
    r"(?P<number>(\d{1,3}(,\d{3})+|\d+)(\.\d*)?(e[-+]?\d{1,2})?|\.\d+)\s*+"
    r"((?P<prefix>[kmgt])(?P<binary>i)?)?(?P<unit>bytes?|bits?|b)?\s*+(?P<rate>/\s*s(ec)?|ps)?",
    re.IGNORECASE,
)


def parse_bandwidth(typed: str | float) -> float:
    """Bytes a second, from ``12.8GB/s``, ``800 MiB/s``, ``10 Gbit/s``, ``1.6e9`` and the like.

    A bare number below 1,000 counts GB/s. ``Gb/s`` and ``gbps`` are bits, and ``gb/s`` is bytes.
    """
    match = _BANDWIDTH.fullmatch(str(typed).strip())
    if not match:
        raise InputError(f"--bandwidth {typed!r}: expected a rate such as 1.6GB/s or 10Gbit/s")
    rate, prefix, unit = float(match["number"].replace(",", "")), match["prefix"], match["unit"]
    if prefix:
        rate *= (1024 if match["binary"] else 1000) ** ("kmgt".index(prefix.lower()) + 1)
    elif not (unit or match["rate"]) and rate < 1e6:
        if rate >= 1000:
            raise InputError(f"--bandwidth {typed}: give the unit, as in {typed}MB/s")
        rate *= 1e9
    bits = unit == "b" and ((prefix or "").isupper() or match["rate"] == "ps")
    if bits or (unit or "").lower().startswith("bit"):
        rate /= 8
    if not 1e3 <= rate <= 1e15:
        raise InputError(f"--bandwidth {typed}: must be from 1 kB/s to 1,000 TB/s")
    return rate
