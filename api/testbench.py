"""A driver and a scoreboard for cocotb tests of your own. They need the ``cocotb`` extra."""

from ..golden.graded import quantise_graded
from ..spec.corrections import Corrections
from ..spec.graded import Fixed, Ladder, Ranks
from ..spec.requantise import Requantise
from ..verif.testbench.driver import AsyncDriver
from ..verif.testbench.runtime.checks import BenchError
from ..verif.testbench.scoreboard import Scoreboard

__all__ = [
    "AsyncDriver",
    "BenchError",
    "Corrections",
    "Fixed",
    "Ladder",
    "Ranks",
    "Requantise",
    "Scoreboard",
    "quantise_graded",
]
