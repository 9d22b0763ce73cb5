"""Random prefixes: a descriptor is stored less its terms, so the engine must add them back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...spec.descriptor import DESCRIPTOR_BYTES, Operation, pack
from ...spec.indexing import (
    MAX_TERMS,
    PREFIX,
    TERM,
    TERM_BITS,
    TERMS_OFFSET,
    WORD_LIMIT,
    Index,
    Indices,
    Limits,
)
from ...spec.registers import TOKEN_SLOTS, Fault
from .draw import Draw

_COUNTS = (Index.POSITION, Index.LAST_TOKEN, Index.END)
_OFFSETS = {field.name: field.offset for field in PREFIX}


@dataclass(frozen=True)
class Prefix:
    indices: Indices
    terms: list[tuple[int, int, int, int, int]]
    """Each has the fields of ``TERM``."""
    limits: Limits
    unread: bytes
    """Garbage for the bytes after the terms."""

    def ahead_of(self, descriptor: bytes) -> bytes:
        """The prefix, and the bytes of which the engine makes ``descriptor``."""
        words = np.frombuffer(descriptor, "<u4").tolist()
        for word, index, shift, bits, stride in self.terms:
            words[word] -= (self.indices[index] >> shift) % (1 << bits) * stride
        values = {"operation": Operation.INDEX, "terms": len(self.terms), **vars(self.limits)}
        head = pack(values, PREFIX)[:TERMS_OFFSET] + np.array(self.terms, TERM).tobytes()
        stored = np.array([word & WORD_LIMIT for word in words], "<u4").tobytes()
        return head + self.unread[len(head) :] + stored

    @property
    def used_ids(self) -> list[int]:
        return [self.indices[term[1]] for term in self.terms if term[1] >= Index.TOKEN]

    def exceeded(self, draw: Draw) -> list[tuple["Prefix", Fault]]:
        """For each limit that can be, this prefix with that limit too low, and its fault."""
        reached = {
            "last_position": (self.indices[Index.END], Fault.CONTEXT),
            "last_token": (self.indices.last_token, Fault.CONTEXT),
            "last_id": (max(self.used_ids, default=0), Fault.TOKEN),
        }
        return [
            (replace(self, limits=replace(self.limits, **{name: _below(draw, value)})), fault)
            for name, (value, fault) in reached.items()
            if value
        ]

    def invalid_bytes(self) -> Iterator[tuple[int, int]]:
        """Offsets in the prefix, each with a byte that is a ``DESCRIPTOR`` fault there."""
        yield from ((3, 1 << bit) for bit in range(8))
        yield from ((_OFFSETS["terms"], count) for count in (MAX_TERMS + 1, MAX_TERMS + 2))
        for name in ("terms", "last_token"):
            yield from ((_OFFSETS[name] + bit // 8, 1 << bit % 8) for bit in range(4, 32))
        if self.terms:
            last = TERMS_OFFSET + (len(self.terms) - 1) * TERM.itemsize
            for byte, width in enumerate(TERM_BITS.values()):
                yield from ((last + byte, 1 << bit) for bit in range(width, 8))
            yield from ((last + 1, index) for index in range(Index.END + 1, Index.TOKEN))


def _below(draw: Draw, value: int) -> int:
    """One less, or less by just one of its bits."""
    ones = [1 << bit for bit in range(value.bit_length()) if value >> bit & 1]
    return value - draw.among(1, draw.choice(ones))


def _word(draw: Draw) -> int:
    return draw.among(draw.scale(WORD_LIMIT), draw.getrandbits(32), draw.carrying(WORD_LIMIT))


def draw_indices(draw: Draw) -> Indices:
    ids = [_word(draw) for _ in range(draw.count(1, TOKEN_SLOTS))]
    return Indices(min(_word(draw), WORD_LIMIT + 1 - len(ids)), ids)


def draw_prefix(draw: Draw, indices: Indices) -> Prefix:
    """Its terms go to any word, the link and the tag too. Its limits are often only just met."""
    terms = [
        (
            draw.randrange(1 << TERM_BITS["word"]),
            draw.among(draw.choice(_COUNTS), Index.TOKEN + draw.randrange(TOKEN_SLOTS)),
            draw.among(0, draw.randrange(1 << TERM_BITS["shift"])),
            draw.among(32, draw.randrange(1 << TERM_BITS["bits"])),
            _word(draw),
        )
        for _ in range(draw.among(1, 2, draw.count(0, MAX_TERMS)))
    ]
    prefix = Prefix(indices, terms, Limits(), draw.randbytes(DESCRIPTOR_BYTES))
    limits = Limits(
        last_position=draw.count(indices[Index.END], WORD_LIMIT),
        last_token=draw.count(indices.last_token, TOKEN_SLOTS - 1),
        last_id=draw.count(max(prefix.used_ids, default=0), WORD_LIMIT),
    )
    return replace(prefix, limits=limits)
