"""Every argument of each non-linear function, through the exported Verilog of their block."""

import ctypes
from pathlib import Path

import numpy as np

from ...base.errors import CheckError
from ...golden.transformer.vector import vector_job
from ...hw.export.verilog import convert
from ...hw.transformer.floats.functions import FloatFunction
from ...spec.vector import DROPPED_BITS, FRACTION_BITS, Function
from ..sim.verilate import memory_library
from .case import expect

FUNCTIONS = list(Function)[1:]
EXPONENTS = range(255)
"""Of float32. The unit reads exponent 255 as the largest float, and all of exponent 0 as zero."""

_SIGN = 1 << 31 - DROPPED_BITS
_SATURATED = 2 * _SIGN


def check_function(function: Function, exponents: range = EXPONENTS) -> int:
    """Compares each result, and its saturation, with the golden model's. Gives their count."""
    main = str(Path(__file__).with_suffix(".cpp"))
    library = ctypes.CDLL(str(memory_library(convert(FloatFunction(), "block"), "block", main)))
    words = np.ctypeslib.ndpointer(np.uint32)
    library.run.argtypes = [ctypes.c_uint8, words, words, ctypes.c_uint64]
    latency, checked = FloatFunction.latency, 0
    for exponent in exponents:
        positive = exponent << FRACTION_BITS | np.arange(1 << FRACTION_BITS, dtype=np.uint32)
        arguments = np.concatenate([positive, positive | _SIGN]) if exponent else positive[:1]
        given = np.pad(arguments, latency)
        library.run(function, given, shown := np.empty_like(given), len(given))
        results = shown[2 * latency :]
        outcome = vector_job((arguments << DROPPED_BITS).view("<f4"), function=function)
        wanted = outcome.y.astype("<f4").view("<u4") >> DROPPED_BITS
        if (wrong := results % _SATURATED != wanted).any():
            argument, found, right = (a[wrong.argmax()] for a in (arguments, results, wanted))
            raise CheckError(f"{function.name} of {argument:#x} is {found:#x}, and not {right:#x}")
        saturations = np.count_nonzero(results & _SATURATED)
        expect(saturations, outcome.saturations, f"the count of saturations at exponent {exponent}")
        checked += len(arguments)
    return checked
