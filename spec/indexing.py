"""Descriptors that count by the position, so that one chain serves every token of a model.

An indexed job is a *prefix* of 128 bytes, and right after it the job's own descriptor. The prefix
has *terms*, and each adds to one 32-bit word of that descriptor, modulo ``2**32``::

    (index >> shift) % 2**bits * stride

The indices come from the registers ``position``, ``last_token`` and ``token_ids``. The descriptor
in memory does not change, and the sum is checked as any descriptor is. A prefix also has limits,
which end the chain in a ``CONTEXT`` or ``TOKEN`` fault before the job starts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, Protocol

import numpy as np

from ..base.errors import InputError
from .config import Config
from .descriptor import DESCRIPTOR_BYTES, HEADER, Field, JobKind, Layout, Operation, pack
from .kinds import kinds_of, layout_of
from .registers import TOKEN_SLOTS

MAX_TERMS = 13
WORD_LIMIT = (1 << 32) - 1


class Index(IntEnum):
    POSITION = 0
    LAST_TOKEN = 1
    END = 2
    """The position of the last token: the sum of the two others."""
    TOKEN = TOKEN_SLOTS
    """``TOKEN + i`` is the id of token ``i``, or 0 if ``i`` is past the last token."""


TERM = np.dtype(
    [("word", "u1"), ("index", "u1"), ("shift", "u1"), ("bits", "u1"), ("stride", "<u4")]
)
"""``word`` counts the descriptor's 32-bit words."""

TERM_BITS = {"word": 5, "index": 5, "shift": 5, "bits": 6}
"""A one above these bits of a term is a ``DESCRIPTOR`` fault, as is an index with no meaning."""

PREFIX = {
    HEADER[0]: range(16),
    HEADER[1]: range(3),
    Field("terms", 0x04, 4, f"Terms that follow from byte 0x18, at most {MAX_TERMS}."): range(4),
    Field("last_position", 0x08, 4, "An `END` past this is a `CONTEXT` fault."): range(32),
    Field("last_token", 0x0C, 4, "So is a `last_token` past this."): range(4),
    Field("last_id", 0x10, 4, "An id past this, if a term uses it, is a `TOKEN` fault."): range(32),
}
"""The fields of a prefix, with the bits that may be set. Only they and its terms are read."""

TERMS_OFFSET = 0x18


def structures_of(config: Config) -> dict[str, Layout]:
    """Each layout of 128 bytes that a build reads, by its name in the C header and the JSON."""
    layouts = {kind.structure: layout_of(kind, config) for kind in kinds_of(config)}
    return layouts | ({"index_prefix": PREFIX} if config.has_transformer else {})


@dataclass(frozen=True)
class Indices:
    """What the host writes before it starts a chain of a model."""

    position: int
    token_ids: Sequence[int]

    def __post_init__(self) -> None:
        if not 1 <= len(self.token_ids) <= TOKEN_SLOTS:
            raise InputError(f"a chain takes 1 to {TOKEN_SLOTS} tokens, not {len(self.token_ids)}")
        for value in (self.position, *self.token_ids):
            if not 0 <= value <= WORD_LIMIT:
                raise InputError(f"a position or a token's id has 32 bits, so cannot be {value}")

    @property
    def last_token(self) -> int:
        return len(self.token_ids) - 1

    def __getitem__(self, index: int) -> int:
        if index < Index.TOKEN:
            return (self.position, self.last_token, self.position + self.last_token)[index]
        slot = index - Index.TOKEN
        return int(self.token_ids[slot]) if slot <= self.last_token else 0


@dataclass(frozen=True)
class Term:
    """Adds ``(index >> shift) % 2**bits * stride`` to the descriptor's ``field``."""

    field: str
    index: int
    """An ``Index``, or ``Index.TOKEN + i``."""
    stride: int = 1
    """May be negative. A field of 8 bytes is counted in its low half."""
    shift: int = 0
    bits: int = 32


@dataclass(frozen=True, kw_only=True)
class Limits:
    last_position: int = WORD_LIMIT
    last_token: int = TOKEN_SLOTS - 1
    last_id: int = WORD_LIMIT


class _KindedJob(Protocol):
    kind: ClassVar[JobKind]

    def encode(self, config: Config, next_address: int | None, /) -> bytes: ...


@dataclass(frozen=True)
class Indexed:
    """``job`` as it is when every index is zero, and how its fields grow from there."""

    job: _KindedJob
    terms: Sequence[Term]
    limits: Limits = Limits()

    def encode(self, config: Config, next_address: int | None = None) -> bytes:
        if not config.has_transformer:
            raise InputError("a job that counts by the position needs --with transformer")
        values = {"operation": Operation.INDEX, "terms": len(self.terms), **vars(self.limits)}
        prefix = pack(values, PREFIX)[:TERMS_OFFSET] + self._records().tobytes()
        return prefix.ljust(DESCRIPTOR_BYTES, b"\0") + self.job.encode(config, next_address)

    def resolve(self, config: Config, indices: Indices, next_address: int | None = None) -> bytes:
        """The descriptor that the engine makes of this job, whatever the limits."""
        words = np.frombuffer(self.job.encode(config, next_address), "<u4").tolist()
        for word, index, shift, bits, stride in self._records().tolist():
            words[word] += (indices[index] >> shift) % (1 << bits) * stride
        return np.array([word & WORD_LIMIT for word in words], "<u4").tobytes()

    def _records(self) -> np.ndarray:
        if len(self.terms) > MAX_TERMS:
            raise InputError(f"a job takes at most {MAX_TERMS} terms, not {len(self.terms)}")
        records = []
        for term in self.terms:
            word, byte = divmod(self.job.kind[term.field].offset, 4)
            stride = term.stride << 8 * byte & WORD_LIMIT
            records.append((word, term.index, term.shift, term.bits, stride))
        return np.array(records, TERM)
