"""Reads a byte-level BPE tokenizer for the firmware, and refuses every other kind by name."""

import json
from collections.abc import Collection
from typing import Any

from tokenizers import normalizers

from ...base.errors import InputError
from ...host.chat.tables import NO_TOKEN, AddedToken, Option, Pattern, Vocabulary
from ..encoder import Encoder
from .unicode import describe_characters

_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|NUMBER"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_EXPRESSIONS = {
    Pattern.LLAMA3: _WORDS.replace("NUMBER", r"\p{N}{1,3}"),
    Pattern.QWEN2: _WORDS.replace("NUMBER", r"\p{N}"),
}

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]
_BYTES = {chr(byte): byte for byte in _VISIBLE}
"""The letter that stands for each byte in a byte-level vocabulary."""
_BYTES |= {chr(0x100 + index): byte for index, byte in enumerate(_HIDDEN)}


def read_vocabulary(encoder: Encoder, ends: Collection[int]) -> Vocabulary:
    """The tokenizer as transformers has set it up, which is how ``run`` uses it."""
    backend = getattr(encoder.tokenizer, "backend_tokenizer", None)
    if backend is None:
        raise _refusal(f"a {type(encoder.tokenizer).__name__}, which has no tokenizer.json")
    described = json.loads(backend.to_str())
    model, added = described["model"], described["added_tokens"]
    _check_model(model)
    pattern, options = _words(described["pre_tokenizer"])
    options |= _normalisation(described["normalizer"])
    if (decoders := [step["type"] for step in _steps(described["decoder"])]) != ["ByteLevel"]:
        raise _refusal(f"one with the decoder {' + '.join(decoders) or 'left out'}")

    ids: dict[str, int] = model["vocab"]
    encoder.checked(ids.values())
    special = {token["id"] for token in added if token["special"]}
    symbols = {id: symbol for symbol, id in ids.items()}
    symbols |= {token["id"]: token["content"] for token in added}
    whole = [id for symbol, id in ids.items() if id not in special and set(symbol) <= _BYTES.keys()]
    return Vocabulary(
        pattern=pattern,
        options=options,
        unicode=describe_characters(options),
        texts=[b"" if id in special else _text(symbols.get(id, "")) for id in range(encoder.rows)],
        byte_ids=[ids.get(letter, NO_TOKEN) for letter in sorted(_BYTES, key=_BYTES.__getitem__)],
        merges={
            (ids[left], ids[right]): (rank, ids[left + right])
            for rank, (left, right) in enumerate(model["merges"])
        },
        whole_words=whole if model["ignore_merges"] else (),
        added=[_added(token, options) for token in added],
        start=encoder.start,
        ends=sorted(ends),
    )


def _refusal(what: str) -> InputError:
    return InputError(
        "the firmware's tokenizer is byte-level BPE with the word patterns of GPT-2, SmolLM2, "
        f"Llama 3 and Qwen2, and this model's is {what}; --offload linear needs no tokenizer"
    )


def _check_model(model: dict[str, Any]) -> None:
    if model["type"] != "BPE":
        raise _refusal(model["type"])
    for setting in ("byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix"):
        if model[setting]:
            raise _refusal(f"BPE with {setting}")
    if model["unk_token"] and not _BYTES.keys() <= model["vocab"].keys():
        raise _refusal("BPE with an unk_token for some bytes")


def _steps(stage: dict[str, Any] | None) -> list[dict[str, Any]]:
    """A stage of the pipeline, with its sequences undone."""
    if stage is None or stage["type"] != "Sequence":
        return [stage] if stage else []
    [inner] = (value for value in stage.values() if isinstance(value, list))
    return [step for each in inner for step in _steps(each)]


def _words(stage: dict[str, Any] | None) -> tuple[Pattern, Option]:
    match steps := _steps(stage):
        case [*first, {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}]:
            if not first:
                return Pattern.GPT2, Option(0)
            if first == [{"type": "Digits", "individual_digits": True}]:
                return Pattern.GPT2, Option.LONE_DIGITS
        case [
            {"type": "Split", "pattern": {"Regex": text}, "behavior": "Isolated", "invert": False},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
        ]:
            for pattern, expression in _EXPRESSIONS.items():
                if text == expression:
                    return pattern, Option(0)
    raise _refusal(f"one with the pre-tokenizer {json.dumps(steps)}")


def _normalisation(stage: dict[str, Any] | None) -> Option:
    names = [step["type"] for step in _steps(stage)]
    if names not in ([], ["NFC"]):
        raise _refusal(f"one with the normalizer {' + '.join(names)}")
    return Option.NFC if names else Option(0)


def _added(token: dict[str, Any], options: Option) -> AddedToken:
    content = token["content"]
    for setting in ("single_word", "lstrip", "rstrip"):
        if token[setting]:
            raise _refusal(f"one whose added token {content!r} has {setting}")
    if token["normalized"] and Option.NFC in options:
        content = normalizers.NFC().normalize_str(content)
    return AddedToken(token["id"], content, token["normalized"])


def _text(symbol: str) -> bytes:
    """An added token may have letters that stand for no byte, and is then its own text."""
    try:
        return bytes(map(_BYTES.__getitem__, symbol))
    except KeyError:
        return symbol.encode()
