"""The firmware's tokenizer against Hugging Face's, on whole tables and on damaged ones."""

import json
import random
import sys
import unicodedata
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from tokenizers.trainers import BpeTrainer
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

from fiberloom.base.errors import InputError
from fiberloom.host.chat.tables import TABLES, TABLES_HEADER, Template, encode_tables
from fiberloom.host.image.sources import tokenizer_sources
from fiberloom.llm.chat.template import read_template
from fiberloom.llm.chat.vocabulary import read_vocabulary
from fiberloom.llm.encoder import Encoder

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PIECES = [
    *"the The loom weaves unbelievably HTTPServer x naïve Straße ſ İstanbul".split(),
    *"'s 'T 're 'RE 've 'm 'll 'Ll 'd 'ſ 'r 'l '' ' ’s".split(),
    *"0 7 42 2024 1234567 3.14 ½ ² Ⅷ ٣٤٥ १२३ 〇 𝟗".split(),
    *". ... ! ?! <b> --> {} ( _ \\ $ € — 。".split(),
    *"日本語 中文 한국어 Привет Ελλάδα مرحبا שלום हिन्दी ไทย Việt".split(),
    *"🙂 👍🏽 👨\u200d👩\u200d👧 🇩🇪 ❤\ufe0f \U000e0041 \U0010ffff \ufffd".split(),
    *"e\u0301 \u0323 \u0307 \u0345 \u0344 \u212b \u0958 \u1100 \u1161 \u11a8 가 \u1f82".split(),
    *(" ", " ", " ", "  ", "    ", "\n", "\n\n", "\r\n", "\r", "\t", " \n "),
    *"\x00\x04\x0b\x1c\x7f\x85\xa0\u180e\u2003\u2028\u200b\u3000\ufeff",
    *"<|im_start|> <|im_end|> <|endoftext|> <|im_ <|im_end|>> <tool> <tool>é é<".split(),
]


def texts(seed, count):
    """Runs of awkward pieces, with a code point from anywhere now and then."""
    draw = random.Random(seed)

    def piece():
        code = draw.randrange(draw.choice((0x300, 0x3400, 0xD800, 0x32400)))
        return draw.choice(PIECES) if draw.random() < 0.9 or 0xD800 <= code < 0xE000 else chr(code)

    return ["".join(piece() for _ in range(draw.randint(1, 24))) for _ in range(count)]


def wrapped(core, template=None):
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template)
    return Encoder(tokenizer, len(tokenizer))


def split_by(expression):
    bytewise = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(expression), "isolated"), bytewise])


@cache
def trained():
    """Merges that were learnt across the ends of words, so a wrong cut gives other ids."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    core.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = BpeTrainer(vocab_size=3000, initial_alphabet=alphabet, show_progress=False)
    core.train_from_iterator(texts(0, 1500), trainer)
    core.add_special_tokens(["<|im_start|>", "<|im_end|>", "<|im_end|>>"])
    core.add_tokens([AddedToken(text, normalized=True) for text in ("<tool>", "<tool>é", "é<|")])
    return core.to_str()


@cache
def encoder_of(family):
    if family == "smollm2":
        tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
        return Encoder(tokenizer, len(tokenizer))
    core = Tokenizer.from_str(trained())
    if family == "digits":
        bytewise = pre_tokenizers.ByteLevel(add_prefix_space=False)
        core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), bytewise])
    elif family == "llama3":
        described = json.loads(trained())
        del described["model"]["merges"][::3]
        described["model"]["ignore_merges"] = True
        core = Tokenizer.from_str(json.dumps(described))
        core.pre_tokenizer = split_by(TikTokenConverter().pattern)
    else:
        core.normalizer, core.pre_tokenizer = normalizers.NFC(), split_by(PRETOKENIZE_REGEX)
    return wrapped(core)


@cache
def tables_of(family):
    return encode_tables(read_vocabulary(encoder_of(family), ()), None)


@pytest.fixture(scope="module")
def bench(sanitized, feed):
    command = sanitized("tokenizer_bench.c", tokenizer_sources())

    def run(cases):
        """Each case is tables, or b"" to keep the last, and a text's bytes."""
        lines = feed(command, (block for case in cases for block in case))
        assert len(lines) == len(cases)
        return lines

    return run


def check(bench, family, samples):
    tokenizer = encoder_of(family).tokenizer.backend_tokenizer
    lines = bench([(b"" if at else tables_of(family), text) for at, text in enumerate(samples)])
    for sample, line in zip(samples, lines, strict=True):
        text = sample.decode(errors="replace")
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        (verdict, *found), printed = line.split("|")[0].split(), line.split("|")[1]
        assert list(map(int, found)) == ids, ascii(text)
        assert verdict == ("valid" if text.encode() == sample else "invalid")
        assert bytes.fromhex(printed).decode(errors="replace") == tokenizer.decode(ids)


FAMILIES = ("smollm2", "digits", "llama3", "qwen2")


@pytest.mark.parametrize("count", [1500, pytest.param(100_000, marks=pytest.mark.signoff)])
@pytest.mark.parametrize("family", FAMILIES)
def test_ids_and_text_are_hugging_faces(bench, family, count):
    prose = (Path(__file__).parents[2] / "README.md").read_text().split("\n\n")
    samples = ["", " " * 300, "a" * 300, *(text[:2000] for text in prose), *texts(1, count)]
    check(bench, family, [text.encode() for text in samples])


def test_every_character_that_nfc_touches_is_normalised_alike(bench):
    characters = [
        chr(code) for code in range(sys.maxunicode) if unicodedata.decomposition(chr(code))
    ]
    marks = [chr(code) for code in range(0x20000) if unicodedata.combining(chr(code))]
    draw = random.Random(2)
    samples = [
        f"{character}{draw.choice(marks)} {unicodedata.normalize('NFD', character)}"
        for character in characters
        if unicodedata.normalize("NFD", character) != character
    ]
    samples += [f"a{mark}\u0323{draw.choice(marks)}\u0301" for mark in marks]
    check(bench, "qwen2", [text.encode() for text in samples])


@pytest.mark.signoff
@pytest.mark.parametrize("family", FAMILIES)
def test_every_character_is_cut_alike(bench, family):
    codes = (code for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000)
    cases = ["e_e  _7_.'_".replace("_", chr(code)) for code in codes]
    joined = ("".join(cases[at : at + 100]) for at in range(0, len(cases), 100))
    check(bench, family, [text.encode() for text in joined])


def test_invalid_utf8_is_found_and_replaced_as_python_does(bench):
    edges = b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"
    draw = random.Random(3)
    check(bench, "digits", [bytes(draw.choices(edges, k=draw.randint(1, 6))) for _ in range(4000)])


def test_a_text_past_the_limit_is_refused(bench):
    words = [b"\1" * 8193, b"\1\n" * 4097, "\u0390".encode() * 3000]
    assert bench([(tables_of("qwen2"), text) for text in words]) == ["long"] * 3


@pytest.mark.parametrize("count", [150, pytest.param(5000, marks=pytest.mark.signoff)])
@pytest.mark.parametrize("family", ["digits", "llama3", "qwen2"])
def test_damaged_tables_are_refused_or_stay_in_bounds(bench, family, count):
    draw, whole = np.random.default_rng(4), np.frombuffer(tables_of(family), "<u4")
    header = TABLES_HEADER.size // 4 + 2 * len(TABLES)
    places = [(0, header), *whole[TABLES_HEADER.size // 4 : header].reshape(-1, 2).tolist()]
    places, cases = [place for place in places if place[1]], []
    for text in texts(5, count):
        words, (start, size) = whole.copy(), places[draw.integers(len(places))]
        hit = start + draw.integers(size, size=1 if start == 0 else draw.integers(size) + 1)
        odd = [0, 1, 7, size, len(whole), 2**30, 2**31, 2**32 - 1, draw.integers(2**32)]
        words[hit] = draw.choice(odd, len(hit))
        cut = draw.integers(1, words.nbytes) if draw.random() < 0.05 else None
        cases.append((words.tobytes()[:cut], f"{text}<tool><|im_end|>".encode()))
    verdicts = {line.split()[0].strip("|") for line in bench(cases)}
    assert {"refused", "valid"} <= verdicts


def test_tables_of_another_version_or_cut_short_are_refused(bench):
    tables = tables_of("digits")
    cases = [tables[:4] + b"\2" + tables[5:], b"X" + tables[1:], tables[:-4], tables[:20]]
    assert bench([(case, b"a") for case in cases]) == ["refused"] * 4


@pytest.mark.parametrize(
    ("part", "value", "named"),
    [
        ("model", models.WordLevel({"a": 0}, "a"), "WordLevel"),
        ("model", models.BPE({"a": 0}, [], byte_fallback=True), "byte_fallback"),
        ("model", models.BPE({"a": 0}, [], unk_token="a"), "unk_token"),
        ("normalizer", normalizers.Lowercase(), "Lowercase"),
        ("pre_tokenizer", pre_tokenizers.Metaspace(), "Metaspace"),
        ("pre_tokenizer", pre_tokenizers.ByteLevel(add_prefix_space=True), "add_prefix_space"),
        ("pre_tokenizer", split_by("[a-z]+"), "a-z"),
        ("decoder", decoders.WordPiece(), "WordPiece"),
        (None, AddedToken("<mask>", lstrip=True), "'<mask>' has lstrip"),
    ],
)
def test_another_kind_of_tokenizer_is_refused_by_name(part, value, named):
    core = Tokenizer(models.BPE({"a": 0}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    setattr(core, part, value) if part else core.add_tokens([value])
    with pytest.raises(InputError, match=named):
        read_vocabulary(wrapped(core), ())


def template_of(turn):
    """``turn`` is the template of one message, ``m``."""
    text = "{% for m in messages %}" + turn + "{% endfor %}"
    text += "{{ 'assistant:' if add_generation_prompt }}"
    return read_template(wrapped(Tokenizer.from_str(trained()), text))


def test_a_template_becomes_the_text_around_each_turn():
    template = read_template(encoder_of("smollm2"))
    assert template.opening.endswith("Hugging Face<|im_end|>\n<|im_start|>user\n")
    assert template.closing == "<|im_end|>\n<|im_start|>assistant\n"
    assert (template.between, template.ends) == ("<|im_end|>\n<|im_start|>user\n", (2,))
    assert not template.trim and read_template(encoder_of("digits")) is None
    trimming = template_of("{{ m.role }}:{{ m.content | trim }}<|im_end|>")
    ends = (Tokenizer.from_str(trained()).token_to_id("<|im_end|>"),)
    assert trimming == Template("user:", "<|im_end|>assistant:", "<|im_end|>user:", True, ends)


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        ("{{ m.role }}:{{ m.content | tojson }}", "rewrites the turn"),
        ("{{ m.role }}:{{ m.content[:500] }}", "rewrites earlier turns"),
        ("{{ m.role }}:{{ m.content }}({{ loop.index }})", "rewrites earlier turns"),
        ("{{ raise_exception('no') }}", "template fails: no"),
    ],
)
def test_a_template_that_does_more_is_refused(turn, message):
    with pytest.raises(InputError, match=message):
        template_of(turn)


def test_a_template_that_is_too_long_is_refused():
    vocabulary = read_vocabulary(encoder_of("digits"), ())
    with pytest.raises(InputError, match="4,000 bytes around a turn"):
        encode_tables(vocabulary, Template("é" * 2000, "", "", False, ()))
