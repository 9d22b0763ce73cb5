"""The steps of a chain: jobs that have a name, and whose sizes may count by the indices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...spec.config import log2
from ...spec.indexing import Index, Indexed, Indices, Limits, Term
from ...spec.job import LinearJob
from ...spec.vector import FLOAT_BYTES, Array, VectorJob
from ..program import Buffer, Locate


@dataclass(frozen=True, eq=False)
class Temporary(Buffer):
    """Lives from the first step of a chain that uses it to the last, on chip if there is room."""

    passes: int = 2
    """How often its bytes are written or read, which is what they would cost in memory."""


class View(NamedTuple):
    """An operand of a vector job. The offset and the strides count bytes."""

    buffer: Buffer
    offset: int = 0
    row: int = 0
    token: int = 0
    per_row: bool = False
    moves: tuple[int, int] | None = None
    """An index, and the bytes that the operand moves by for each unit of it."""

    def at(self, offset: int) -> "View":
        return self._replace(offset=self.offset + offset)

    def rows(self, stride: int) -> "View":
        return self._replace(row=stride)

    @property
    def repeated(self) -> "View":
        """Its one element a row stands for all of them."""
        return self._replace(per_row=True)


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    block: int | None
    make: Callable[[Locate], VectorJob | LinearJob]
    """The job as it is when every index is zero."""
    terms: tuple[Term, ...] = ()
    limits: Limits | None = None
    shares: tuple[float, ...] | None = None
    """Of a job on weights: the activations that are expected to read each plane, or to survive."""

    @property
    def is_indexed(self) -> bool:
        return bool(self.terms or self.limits)

    def job(self, at: Locate) -> VectorJob | LinearJob | Indexed:
        job = self.make(at)
        return Indexed(job, self.terms, self.limits or Limits()) if self.is_indexed else job

    def resolved(self, at: Locate, indices: Indices) -> VectorJob | LinearJob:
        """The plain job that the engine runs under ``indices``."""
        job, tokens, end = self.make(at), indices.last_token + 1, indices[Index.END] + 1
        fields = {term.field for term in self.terms}
        if isinstance(job, LinearJob):
            x = replace(
                job.x,
                tokens=job.x.tokens * (tokens if "last_tile" in fields else 1),
                inputs=end if "last_channel" in fields else job.x.inputs,
            )
            return replace(job, x=x, outputs=end if "last_strip" in fields else job.outputs)
        changes: dict[str, Any] = {"tokens": tokens} if "last_token" in fields else {}
        for term in self.terms:
            if term.field == "last_element":
                changes["elements"] = indices[term.index] + 1
            elif (name := term.field.removesuffix("_address")) != term.field:
                array = getattr(job, name)
                moved = array.address + indices[term.index] * term.stride
                changes[name] = replace(array, address=moved)
        return replace(job, **changes)


class Tile:
    """Collects the steps for the tokens that a chain has, which are at most ``tokens``.

    A tile of one token is the chain's last token, however many the chain has.
    """

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens
        self.position = Index.END if tokens == 1 else Index.POSITION
        """The index that is its first token's position."""
        self.block: int | None = None
        """The block that new steps belong to."""
        self.steps: list[Step] = []

    def temporary(self, name: str, token_bytes: int, passes: int = 2) -> View:
        return View(Temporary(name, self.tokens * token_bytes, passes), token=token_bytes)

    def floats(self, name: str, count: int = 1) -> View:
        return self.temporary(name, count * FLOAT_BYTES)

    def fetched(self, name: str, table: Buffer, room: int) -> View:
        """A table of floats that every token reads. If it fits ``room``, they share one fetch."""
        if self.tokens == 1 or table.size > room:
            return View(table)
        copy = View(Temporary(table.name, table.size, self.tokens))
        self.vector(name, table.size // FLOAT_BYTES, each_token=False, x=View(table), y=copy)
        return copy

    def by_position(self, buffer: Buffer, stride: int, offset: int = 0, row: int = 0) -> View:
        """Each token's entry of a table that has one for each position."""
        return View(buffer, offset, row, stride, moves=(self.position, stride))

    def vector(
        self, name: str, elements: int | Index, *, each_token: bool = True, **fields: Any
    ) -> None:
        """Adds a vector job whose operands are views. An ``Index`` is a row's last element."""
        views = {key: value for key, value in fields.items() if isinstance(value, View)}
        terms = [Term(f"{key}_address", *view.moves) for key, view in views.items() if view.moves]
        if isinstance(elements, Index):
            terms.append(Term("last_element", elements))
            elements = 1
        terms += [Term("last_token", Index.LAST_TOKEN)] * (each_token and self.tokens > 1)

        def make(at: Locate) -> VectorJob:
            arrays: dict[str, Any] = {
                key: Array(at(view.buffer) + view.offset, view.row, view.token, view.per_row)
                for key, view in views.items()
            }
            return VectorJob(elements=elements, **fields | arrays)

        self.steps.append(Step(name, self.block, make, tuple(terms)))

    def linear(
        self,
        name: str,
        make: Callable[[Locate], LinearJob],
        *terms: Term,
        shares: tuple[float, ...] | None = None,
    ) -> None:
        """Adds a job that ``make`` gives for one token, which may be several rows of its X.

        Its tiling must take a power of two tokens at a time.
        """
        if self.tokens > 1:
            job = make(lambda _: 0)
            rows, bits = job.x.tokens, log2(job.tiling.tile_tokens // job.x.tokens)
            terms += (Term("last_tile", Index.LAST_TOKEN, shift=bits),)
            terms += (Term("tail_last_token", Index.LAST_TOKEN, rows, bits=bits),) * (bits > 0)
        self.steps.append(Step(name, self.block, make, terms, shares=shares))
