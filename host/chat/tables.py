"""The firmware's tokenizer tables: a byte-level BPE vocabulary, Unicode data and a chat template.

A header locates each table. All tables but ``text`` are rows of little-endian 32-bit words, and
those that the firmware searches are sorted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ...base.errors import InputError
from ...spec.config import round_up
from ..image.structure import Structure, enum_constants, render_structures

TABLES_MAGIC = int.from_bytes(b"FLTK", "little")
TABLES_VERSION = 1
NO_TOKEN = 0xFFFF_FFFF
MAX_TEMPLATE_BYTES = 3072
"""The most text that a template may put around one turn."""
COMBINING_SHIFT = 8
"""A character's traits hold its canonical combining class from this bit on."""


class Pattern(IntEnum):
    """The regular expression that cuts text into words."""

    GPT2 = 0
    LLAMA3 = 1
    QWEN2 = 2


class Option(IntFlag):
    LONE_DIGITS = 1
    """Each digit is cut out before the pattern sees the text."""
    NFC = 2
    TRIM = 4
    """The template strips white space from the ends of a turn."""
    TEMPLATE = 8


class Trait(IntFlag):
    """What the tokenizer asks of a character."""

    LETTER = 1
    NUMBER = 2
    SPACE = 4
    DIGIT = 8
    """``Option.LONE_DIGITS`` cuts it out."""
    TRIMMED = 16
    """``Option.TRIM`` strips it."""


class AddedToken(NamedTuple):
    """A token that is found in the text before the text is cut into words."""

    id: int
    content: str
    normalised: bool
    """It is looked for after normalisation."""


@dataclass(frozen=True, eq=False)
class Unicode:
    traits: np.ndarray
    """Of each code point from 0 on. Those past the end have none."""
    decompositions: Sequence[tuple[int, int, int]] = ()
    """A character, and its one or two canonical parts. An absent part is 0."""
    compositions: Sequence[tuple[int, int, int]] = ()
    """Two parts, and the character that NFC makes of them."""


@dataclass(frozen=True, eq=False)
class Vocabulary:
    pattern: Pattern
    options: Option
    unicode: Unicode
    texts: Sequence[bytes]
    """What each of the model's tokens prints. A special token prints nothing."""
    byte_ids: Sequence[int]
    merges: Mapping[tuple[int, int], tuple[int, int]]
    """Two neighbours, to the rank of their merge and the token that it makes."""
    whole_words: Sequence[int]
    """Tokens that stand for a word of the same text, whatever the merges say."""
    added: Sequence[AddedToken]
    start: Sequence[int]
    """What goes before a text that has no template."""
    ends: Sequence[int]
    """Tokens that end any reply."""


@dataclass(frozen=True)
class Template:
    """A conversation is ``opening``, a turn, ``closing``, a reply, ``between``, a turn, and on."""

    opening: str
    closing: str
    between: str
    trim: bool
    ends: tuple[int, ...]
    """Tokens that end a reply in a chat."""


TABLES = {
    "traits": (2, "The first code point of a run, and its traits."),
    "decompositions": (3, "A character and its canonical parts. An absent part is 0."),
    "compositions": (3, "Two parts, and the character that they make."),
    "byte_ids": (1, "The token of each byte, or FIBERLOOM_NO_TOKEN."),
    "merges": (4, "Two neighbours, the rank of their merge, and the token that it makes."),
    "whole_words": (1, "Tokens that stand for a word of the same text, in the order of the text."),
    "added": (5, "First character, length, id, place in added_text, and whether normalised."),
    "added_text": (1, "Code points."),
    "text_starts": (1, "Where each token's bytes start in text, and where the last ones end."),
    "text": (1, "The bytes that the tokens print, padded to a word."),
    "start": (1, "Tokens before a text that has no template."),
    "ends": (1, "Tokens that end any reply."),
    "chat_ends": (1, "Tokens that end a reply in a chat."),
    "opening": (1, "Code points before the first turn."),
    "closing": (1, "Code points between a turn and its reply."),
    "between": (1, "Code points between a reply and the next turn."),
}
"""Name to (words in a row, meaning)."""

TABLES_HEADER = Structure(
    "tables",
    "The start of the tokenizer's tables. Each table's offset and length follow, in words.",
    {
        "magic": ("<u4", "The letters FLTK."),
        "version": ("<u4", "Version of this layout."),
        "pattern": ("<u4", "A FIBERLOOM_PATTERN_ value."),
        "options": ("<u4", "The sum of FIBERLOOM_OPTION_ values."),
    },
)


def render_tables() -> str:
    """The C header of the above."""
    constants = {
        "tables_magic": TABLES_MAGIC,
        "tables_version": TABLES_VERSION,
        "no_token": NO_TOKEN,
        "combining_shift": COMBINING_SHIFT,
        **enum_constants(Pattern, Option, Trait),
        "table_count": len(TABLES),
        **{f"table_{name}": index for index, name in enumerate(TABLES)},
        **{f"table_{name}_width": width for name, (width, _) in TABLES.items() if width > 1},
    }
    return render_structures(
        "tables", "Layout of the tokenizer's tables.", constants, [TABLES_HEADER]
    )


def encode_tables(vocabulary: Vocabulary, template: Template | None) -> bytes:
    options = vocabulary.options
    rows = _vocabulary_rows(vocabulary) | _unicode_rows(vocabulary.unicode)
    if template:
        options |= Option.TEMPLATE | Option.TRIM * template.trim
        rows |= _template_rows(template)
    tables = [np.asarray(rows.get(name, ()), "<u4").ravel() for name in TABLES]
    first = TABLES_HEADER.size // 4 + 2 * len(TABLES)
    starts = accumulate((len(table) for table in tables), initial=first)
    places = [(start, len(table)) for start, table in zip(starts, tables, strict=False)]
    header = {"magic": TABLES_MAGIC, "version": TABLES_VERSION}
    header |= {"pattern": vocabulary.pattern, "options": options}
    words = np.concatenate([np.array(places, "<u4").ravel(), *tables])
    return TABLES_HEADER.encode(header) + words.tobytes()


def _vocabulary_rows(vocabulary: Vocabulary) -> dict[str, Any]:
    texts, added = vocabulary.texts, vocabulary.added
    text = b"".join(texts)
    places = accumulate((len(token.content) for token in added), initial=0)
    return {
        "byte_ids": vocabulary.byte_ids,
        "merges": sorted((*pair, *made) for pair, made in vocabulary.merges.items()),
        "whole_words": sorted(vocabulary.whole_words, key=texts.__getitem__),
        "added": sorted(
            (ord(token.content[0]), len(token.content), token.id, place, token.normalised)
            for token, place in zip(added, places, strict=False)
        ),
        "added_text": _code_points("".join(token.content for token in added)),
        "text_starts": list(accumulate(map(len, texts), initial=0)),
        "text": np.frombuffer(text.ljust(round_up(len(text), 4), b"\0"), "<u4"),
        "start": vocabulary.start,
        "ends": vocabulary.ends,
    }


def _unicode_rows(unicode: Unicode) -> dict[str, Any]:
    traits = np.append(unicode.traits, 0)
    firsts = np.flatnonzero(np.diff(traits, prepend=-1))
    return {
        "traits": np.stack([firsts, traits[firsts]], axis=1),
        "decompositions": sorted(unicode.decompositions),
        "compositions": sorted(unicode.compositions),
    }


def _template_rows(template: Template) -> dict[str, Any]:
    size = max(
        len((text + template.closing).encode()) for text in (template.opening, template.between)
    )
    if size > MAX_TEMPLATE_BYTES:
        raise InputError(
            f"the chat template puts {size:,} bytes around a turn, and the firmware has room for "
            f"{MAX_TEMPLATE_BYTES:,}"
        )
    texts = {name: getattr(template, name) for name in ("opening", "closing", "between")}
    return {"chat_ends": template.ends} | {name: _code_points(text) for name, text in texts.items()}


def _code_points(text: str) -> list[int]:
    return list(map(ord, text))
