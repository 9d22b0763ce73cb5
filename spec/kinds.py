"""The kinds of job. The RTL, the C header, the JSON, the datasheet and the sign-off walk them."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from ..base.errors import InputError
from .algebra import ALGEBRA
from .config import PLUGGED_UNITS, UNITS, Config
from .descriptor import JobKind, Layout, Operation, header_layout
from .fused import FUSED
from .linear import LINEAR
from .vector import VECTOR

KINDS = [LINEAR, ALGEBRA, FUSED, VECTOR]


def kinds_of(config: Config) -> list[JobKind]:
    """The kinds of job that a build runs."""
    return [kind for kind in KINDS if kind.unit in (None, *config.units)]


def operations_of(config: Config) -> list[IntEnum]:
    return sorted(code for kind in kinds_of(config) for code in kind.operations(config))


def header_of(config: Config) -> Layout:
    return header_layout(config, max(operations_of(config)))


def layout_of(kind: JobKind, config: Config) -> Layout:
    """The whole descriptor of ``kind``, as a build implements it."""
    return kind.layout(config, header_of(config))


@contextmanager
def plugged_kind(kind: JobKind) -> Iterator[None]:
    """Within this, ``kind.unit`` is an optional unit that a ``Config`` may name."""
    if kind.unit is None or kind.unit in (*UNITS, *PLUGGED_UNITS):
        raise InputError(f"{kind.name} jobs need a unit with a new name, not {kind.unit}")
    taken = {*Operation, *operations_of(Config(units=tuple(PLUGGED_UNITS)))}
    KINDS.append(kind)
    PLUGGED_UNITS.append(kind.unit)
    try:
        for code in kind.operations(Config(units=(kind.unit,))):
            if code in taken or not 0 <= code < 256:
                raise InputError(f"{kind.name} jobs need a free operation below 256, not {code}")
        yield
    finally:
        KINDS.remove(kind)
        PLUGGED_UNITS.remove(kind.unit)
