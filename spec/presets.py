"""Builds worth a name, as the settings in which each differs from the default."""

from typing import Any

from ..base.errors import InputError

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "tiny": {
        "pes": 4,
        "bus_bits": 32,
        "max_burst": 16,
        "max_reads": 4,
        "accumulator_depth": 128,
        "weight_depth": 256,
        "activation_depth": 4,
        "survivor_depth": 128,
        "max_inputs": 2047,
        "max_outputs": 4096,
    },
    "llm": {"pes": 64, "act_bits": 16},
    "large": {"pes": 128},
    "nvidia": {"n": 2, "m": 4, "metadata": "index"},
    "axi3": {"bus_bits": 64, "max_burst": 16},
}


def preset_settings(name: str) -> dict[str, Any]:
    """The ``Config`` arguments of a preset, named in any letter case."""
    try:
        return dict(PRESETS[name.strip().lower()])
    except KeyError:
        raise InputError(f"--preset {name}: choose from {', '.join(PRESETS)}") from None
