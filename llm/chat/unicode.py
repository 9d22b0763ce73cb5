"""What the tokenizers library takes each character to be.

The library's regular expressions, its digits and its normaliser each follow a version of Unicode
of their own, so each of them is asked.
"""

import unicodedata
from functools import cache

import numpy as np
from tokenizers import Regex, normalizers, pre_tokenizers

from ...host.chat.tables import COMBINING_SHIFT, Option, Trait, Unicode

_CODE_POINTS = 0x40000
"""No later plane holds a letter, a number, a space or a character that NFC changes."""
_SURROGATES = range(0xD800, 0xE000)
_PATTERNS = {Trait.LETTER: r"\p{L}+", Trait.NUMBER: r"\p{N}+", Trait.SPACE: r"\s+"}
_LOWEST_MARK, _HIGHEST_MARK = "\u0334", "\u0345"
"""Marks of the combining classes 1 and 240."""


@cache
def describe_characters(options: Option) -> Unicode:
    """Leaves out what a tokenizer with these options never asks."""
    text = "".join("\0" if code in _SURROGATES else chr(code) for code in range(_CODE_POINTS))
    traits = np.zeros(_CODE_POINTS, np.int64)
    for trait, pattern in _PATTERNS.items():
        matcher = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
        for _, (start, stop) in matcher.pre_tokenize_str(text):
            traits[start:stop] |= trait
    traits[[code for code, character in enumerate(text) if character.isspace()]] |= Trait.TRIMMED
    if Option.LONE_DIGITS in options:
        # The text starts with no digit, so the runs of digits are every second piece.
        for _, (start, stop) in pre_tokenizers.Digits(False).pre_tokenize_str(text)[1::2]:
            traits[start:stop] |= Trait.DIGIT
    if Option.NFC not in options:
        return Unicode(traits)
    for mark in filter(unicodedata.combining, text):
        if _is_reordered(mark):
            traits[ord(mark)] |= unicodedata.combining(mark) << COMBINING_SHIFT
    return Unicode(traits, *_canonical_pairs(text))


def _is_reordered(mark: str) -> bool:
    probe = _HIGHEST_MARK + mark + _LOWEST_MARK
    return normalizers.NFD().normalize_str(probe)[0] != _HIGHEST_MARK


def _canonical_pairs(text: str) -> tuple[list[tuple[int, int, int]], list[tuple[int, int, int]]]:
    """Decompositions and compositions. Hangul has none here, because the firmware computes it."""
    decompose, compose = normalizers.NFD().normalize_str, normalizers.NFC().normalize_str
    decompositions, compositions = [], []
    for character in filter(unicodedata.decomposition, text):
        parts = unicodedata.decomposition(character).split()
        if parts[0].startswith("<") or decompose(character) == character:
            continue
        first, second = int(parts[0], 16), int(parts[1], 16) if parts[1:] else 0
        decompositions.append((ord(character), first, second))
        if second and compose(character) == character:
            compositions.append((first, second, ord(character)))
    return decompositions, compositions
