"""The golden model of the ``transformer`` unit, from one rounding to a whole token."""
