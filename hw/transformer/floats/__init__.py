"""Arithmetic on the floats of ``spec.vector``. Every cell takes an operand a cycle."""
