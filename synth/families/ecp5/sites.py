"""Where the 85F's tiles are, by Project Trellis's grid."""

import re

from ...family import Target

Site = tuple[int, int, str]

WIDTH, HEIGHT = 127, 96
_GROUPS = (*range(4, 59, 9), *range(69, 115, 9))
"""The first column of each four DSPs or block RAMs of a row."""
DSP_ROWS, _RAM_ROWS = (10, 34, 58), (22, 46, 70, 82)
DSP_SITES = [(x + z, y, f"MULT18_{z}") for y in DSP_ROWS for x in _GROUPS for z in (0, 1, 4, 5)]
RAM_SITES = [(x + 2 * z, y, f"EBR{z}") for y in _RAM_ROWS for x in _GROUPS for z in range(4)]
LOGIC_TILES = [
    (x, y)
    for y in range(2, HEIGHT - 2)
    if y not in DSP_ROWS + _RAM_ROWS
    for x in range(2, WIDTH - 2)
]


def is_85f(target: Target) -> bool:
    return bool(re.match(r"LFE5U\w*-85F", target.device))
