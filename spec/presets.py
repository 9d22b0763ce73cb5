"""Builds worth a name, as the settings in which each differs from the default."""

from typing import Any

from ..base.errors import InputError
from .boards import BOARDS, board_named

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "tiny": {
        "pes": 4,
        "bus_bits": 32,
        "metadata": "none",
        "sums_only": True,
        "addr_bits": 17,
        "max_burst": 16,
        "max_reads": 4,
        "accumulator_depth": 128,
        "weight_depth": 256,
        "activation_depth": 4,
        "survivor_depth": 128,
        "max_inputs": 2047,
        "max_outputs": 4096,
    },
    "small": {"pes": 8, "bus_bits": 64},
    "medium": {"pes": 64},
    "llm": {"pes": 64, "act_bits": 16},
    "graded": {"pes": 32, "act_bits": 16, "units": ("graded-weights",), "max_inputs": 8191},
    "chat": {
        "pes": 32,
        "act_bits": 16,
        "units": ("graded-weights", "transformer"),
        "max_inputs": 8191,
    },
    "large": {"pes": 128},
    "nvidia": {"n": 2, "m": 4, "metadata": "index"},
    "axi3": {"bus_bits": 64, "max_burst": 16},
}


def preset_settings(name: str) -> dict[str, Any]:
    """The ``Config`` arguments of a preset or of a board's preset, named in any letter case."""
    board = board_named(name)
    try:
        return dict(PRESETS[board.preset if board else name.strip().lower()])
    except KeyError:
        raise InputError(f"--preset {name}: choose from {', '.join([*PRESETS, *BOARDS])}") from None
