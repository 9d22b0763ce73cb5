"""The engine as a core for a LiteX SoC of your own."""

from typing import Any

from .build import Build, resolve_build

__all__ = ["add_engine"]


def add_engine(soc: Any, build: Build | None = None, name: str = "engine") -> Any:
    """Adds the engine to a LiteX SoC that has LiteDRAM, and returns the core.

    The core gets its own crossbar port, and a region and an interrupt that are called ``name``.
    """
    from ..soc.gateware import core

    return core.add_engine(soc, build or resolve_build(), name)
