"""The contents of the functions' ROM, worked out in decimal so that no libm has a say."""

from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from functools import cache
from itertools import pairwise

from amaranth import signed
from amaranth.lib.data import StructLayout

from ....spec.vector import TABLE_POINT

SEGMENT = StructLayout({"start": TABLE_POINT + 1, "rise": signed(15)})
"""``start`` is one less than the function's value, modulo its width."""

_CURVES: tuple[tuple[int, Callable[[Decimal], Decimal]], ...] = (
    (128, lambda z: 2**z),
    (128, lambda z: 1 / (1 + z)),
    (128, lambda z: 1 / (1 + z).sqrt()),
    (128, lambda z: 1 / (2 + 2 * z).sqrt()),
    (512, lambda z: 1 / (1 + (16 * z).exp())),
)
"""The segments and the curve of each table, in the order of their addresses."""


@cache
def segments() -> tuple[int, ...]:
    words = []
    with localcontext(Context(prec=20)):
        for count, curve in _CURVES:
            values = (round(curve(Decimal(k) / count) * 2**TABLE_POINT) for k in range(count + 1))
            for low, high in pairwise(values):
                words.append(SEGMENT.const({"start": low - 1, "rise": high - low}).as_bits())
    return tuple(words)
