"""The cycles of the jobs in a whole model's chain, whose operands may lie in the scratchpad."""

from .bus import first_request
from .linear import linear_counters
from .lookahead import descriptor_cycles
from .values import Attending
from .vector import vector_counters

__all__ = ["Attending", "descriptor_cycles", "first_request", "linear_counters", "vector_counters"]
