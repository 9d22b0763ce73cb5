"""Sparse tensor expressions: numpy's einsum subscripts, with ``+`` and ``-`` between products."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from numbers import Integral
from string import ascii_letters, ascii_lowercase, ascii_uppercase
from typing import Any, TypeVar

from ..base.errors import InputError

MAX_FACTORS = 64
MAX_TERMS = 64
MAX_AXES = 64

ELLIPSIS = "..."
_SUBSCRIPTS = re.compile(r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?")
_NUMBERED = ascii_uppercase + ascii_lowercase
"""The letters that numpy gives the numbers of a sublist."""

Operand = TypeVar("Operand")


@dataclass(frozen=True)
class Term:
    """A product. Each of its indices that the output lacks is summed over."""

    factors: tuple[str, ...]
    """The subscripts of each operand."""
    negative: bool = False


@dataclass(frozen=True)
class Expression:
    terms: tuple[Term, ...]
    output: str

    @property
    def subscripts(self) -> list[str]:
        """Of every operand, from left to right."""
        return [factor for term in self.terms for factor in term.factors]

    def deal(self, operands: Sequence[Operand]) -> Iterator[tuple[Term, Sequence[Operand]]]:
        """Each term with its own operands."""
        first = 0
        for term in self.terms:
            yield term, operands[first : first + len(term.factors)]
            first += len(term.factors)

    def with_subscripts(self, subscripts: Sequence[str]) -> "Expression":
        terms = (replace(term, factors=tuple(own)) for term, own in self.deal(subscripts))
        return replace(self, terms=tuple(terms))

    def spelled_out(self, orders: Sequence[int]) -> "Expression":
        """With a letter for each axis that an ellipsis stands for, in operands of these orders.

        As in numpy, the ellipses line up at their last axes.
        """
        spans = [
            max(0, order - len(subscripts) + len(ELLIPSIS)) if ELLIPSIS in subscripts else 0
            for subscripts, order in zip(self.subscripts, orders, strict=True)
        ]
        if max(spans) and ELLIPSIS not in self.output:
            raise InputError(f"{self}: an ellipsis stands for some axes, and the output has none")
        unused = (letter for letter in _letters() if letter not in "".join(self.subscripts))
        axes = "".join(next(unused) for _ in range(max(spans)))
        subscripts = [
            indices.replace(ELLIPSIS, axes[len(axes) - span :])
            for indices, span in zip(self.subscripts, spans, strict=True)
        ]
        output = self.output.replace(ELLIPSIS, axes)
        return _checked(replace(self.with_subscripts(subscripts), output=output))

    def __str__(self) -> str:
        terms = ("+-"[term.negative] + ",".join(term.factors) for term in self.terms)
        return f"{''.join(terms).removeprefix('+')}->{self.output}"


def parse_expression(text: str) -> Expression:
    """Reads ``ij,j->i``, ``ij+ij->ij`` or ``i-ij,j->i``. Without ``->``, numpy's rule applies."""

    def refuse(reason: str) -> InputError:
        return InputError(f"expression {text!r}: {reason}")

    compact = "".join(text.split()).replace("−", "-").replace("→", "->").replace("…", ELLIPSIS)
    inputs, arrow, output = compact.partition("->")
    every = [*re.split(r"[,+-]", inputs), output]
    if not all(map(_SUBSCRIPTS.fullmatch, every)):
        raise refuse("expected subscripts such as ij,j->i, with + or - between products")
    pieces = re.split(r"([+-])", "+" + inputs)[1:]
    terms = tuple(
        Term(tuple(product.split(",")), sign == "-")
        for sign, product in zip(pieces[::2], pieces[1::2], strict=True)
    )
    if len(terms) > 1 and any(term.factors == ("",) for term in terms):
        raise refuse("+ and - must stand between two terms")
    if len(terms) > MAX_TERMS or any(len(term.factors) > MAX_FACTORS for term in terms):
        raise refuse(f"the limits are {MAX_TERMS} terms, and {MAX_FACTORS} operands in a product")
    if any(len(subscripts.replace(ELLIPSIS, "")) > MAX_AXES for subscripts in every):
        raise refuse(f"a tensor has at most {MAX_AXES} axes")
    if not arrow:
        output, *others = (_free_indices(term) for term in terms)
        if any(other != output for other in others):
            raise refuse("its terms leave different indices free; name the output with ->")
    return _checked(Expression(terms, output))


def from_sublists(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands of numpy's other form, ``a, [0, 1], x, [1], [0]``."""

    def spell(sublist: Any) -> str:
        if not hasattr(sublist, "__iter__") or not all(
            axis is ... or (isinstance(axis, Integral) and axis in range(len(_NUMBERED)))
            for axis in sublist
        ):
            raise InputError(
                "give the subscripts first, as text, or follow each operand with a list of "
                f"numbers below {len(_NUMBERED)}"
            )
        return "".join(ELLIPSIS if axis is ... else _NUMBERED[axis] for axis in sublist)

    paired = len(arguments) // 2 * 2
    text = ",".join(map(spell, arguments[1:paired:2]))
    return "->".join([text, *map(spell, arguments[paired:])]), arguments[:paired:2]


def _checked(expression: Expression) -> Expression:
    output = expression.output.replace(ELLIPSIS, "")
    if len(set(output)) < len(output):
        raise InputError(f"{expression}: the output repeats an index")
    for term in expression.terms:
        if missing := [index for index in output if index not in "".join(term.factors)]:
            raise InputError(
                f"{expression}: the output index {missing[0]} is not in {','.join(term.factors)}"
            )
    return expression


def _free_indices(term: Term) -> str:
    counts = Counter("".join(term.factors))
    once = "".join(sorted(index for index, count in counts.items() if count == 1))
    return ELLIPSIS * ("." in counts) + once


def _letters() -> Iterator[str]:
    """The Latin letters, and then others from the Greek on."""
    yield from ascii_letters
    yield from filter(str.isalpha, map(chr, count(ord("α"))))
