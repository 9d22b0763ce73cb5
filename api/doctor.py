"""Which tools and optional packages are here, and how to get the rest."""

import platform
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from ..base.cache import cache_root
from ..base.errors import MissingToolError
from ..base.tools import REQUIREMENTS, require
from ..verif.sim.verilate import COCOTB_VERILATOR

__all__ = ["DoctorResult", "Finding", "doctor"]

_PACKAGES = {
    "amaranth": ("generate, --sim amaranth", "."),
    "cocotb": ("--sim verilator and icarus", ".[cocotb]"),
    "cocotbext-axi": ("--sim verilator and icarus", ".[cocotb]"),
    "litedram": ("--memory ddr3", ".[ddr3]"),
    "distributed": ("sweep --scheduler", ".[dask]"),
    "torch": ("language models", ".[llm]"),
    "transformers": ("language models", ".[llm]"),
    "litex-boards": ("soc", ".[soc]"),
    "lm-eval": ("evaluate --tasks", ".[tasks]"),
}


@dataclass(frozen=True)
class Finding:
    name: str
    purpose: str
    version: str | None = None
    """None if it is missing or too old."""
    location: str | None = None
    remedy: str | None = None


@dataclass(frozen=True)
class DoctorResult:
    version: str
    python: str
    cache: Path
    tools: list[Finding]
    packages: list[Finding]


def doctor() -> DoctorResult:
    """Looks for everything that some command can use. A missing tool is a finding, not an error."""
    tools = [_tool(name, requirement.purpose) for name, requirement in REQUIREMENTS.items()]
    tools.insert(1, _tool("verilator", "--sim verilator", COCOTB_VERILATOR))
    packages = [_package(name, *uses) for name, uses in _PACKAGES.items()]
    version = metadata.version("fiberloom")
    return DoctorResult(version, platform.python_version(), cache_root(), tools, packages)


def _tool(name: str, purpose: str, minimum: str | None = None) -> Finding:
    try:
        tool = require(name, minimum=minimum)
    except MissingToolError as error:
        return Finding(name, purpose, remedy=str(error))
    return Finding(name, purpose, tool.version, "YoWASP" if tool.yowasp else str(tool.path))


def _package(name: str, purpose: str, extra: str) -> Finding:
    try:
        return Finding(name, purpose, metadata.version(name), "pip")
    except metadata.PackageNotFoundError:
        remedy = f'For {purpose}, run `pip install "{extra}"` in a clone of fiberloom'
        return Finding(name, purpose, remedy=remedy)
