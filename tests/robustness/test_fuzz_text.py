"""Whatever is typed or saved gives a value or a short message, in bounded time and memory."""

import argparse
import json
import re

import numpy as np
import pytest

from fiberloom.api.pack import pack
from fiberloom.base.bandwidth import parse_bandwidth
from fiberloom.base.errors import InputError
from fiberloom.cli.pack import _address
from fiberloom.golden.methods.plan import Method, parse_rule
from fiberloom.golden.methods.pruning import parse_sparsity
from fiberloom.host.files.recipe import read_recipe
from fiberloom.host.image.writer import check_base
from fiberloom.spec.config import Config
from fiberloom.spec.config_file import parse_settings
from fiberloom.spec.expression import parse_expression
from fiberloom.spec.keep import parse_keep
from fiberloom.spec.names import check_name


def printed_and_read_again(parse):
    def check(text):
        shown = str(parse(text))
        try:
            assert str(parse(shown)) == shown
        except InputError as error:
            raise AssertionError(f"{shown!r} does not read back") from error

    return check


def address(text):
    try:
        check_base(_address(text), Config())
    except argparse.ArgumentTypeError as error:
        raise InputError(str(error)) from None


def bandwidth(text):
    assert 1e3 <= parse_bandwidth(text) <= 1e15


WORDS = {
    "keep": (printed_and_read_again(parse_keep), "dense 8:16 threshold:12 12.5% 0.00001%"),
    "rule": (printed_and_read_again(parse_rule), "top:25% top:0.00001% top:.5% 2:4"),
    "weight sparsity": (parse_sparsity, "75% 2:4"),
    "pattern": (lambda text: Config(**parse_settings({"pattern": text})), "8:16 2:4"),
    "units": (lambda text: Config(**parse_settings({"with": text})), "algebra,sparse-weights"),
    "method": (printed_and_read_again(Method.parse), "amber+s-pts+var r-sparse:8,ls,permute"),
    "expression": (printed_and_read_again(parse_expression), "ij,j->i i-ij,j->i ab,bc ,i->"),
    "bandwidth": (bandwidth, "3.2GB/s 1,600MiB/s 10gbps 1.6e9 12"),
    "address": (address, "0x80000000 4096"),
    "name": (check_name, "engine_2"),
}


@pytest.mark.parametrize("word", WORDS)
def test_any_flag_gives_a_value_or_a_message(fuzz, mutate_text, word):
    parse, samples = WORDS[word]
    for sample in samples.split():
        parse(sample)
    fuzz(parse, lambda rng: mutate_text(rng, rng.choice(samples.split())))


def test_any_file_gives_a_value_or_a_message_with_its_name(
    fuzz, mutate_text, mutate_bytes, read_as, kinds, kind_name
):
    kind = kinds[kind_name]
    assert read_as(kind_name, kind.sample)

    def draw(rng):
        if rng.random() < 0.8:
            return mutate_text(rng, kind.sample)
        return mutate_bytes(rng, kind.sample.encode(rng.choice(["utf-8", "utf-16"])))

    refusals = fuzz(lambda content: read_as(kind_name, content), draw)
    if kind_name != "config":  # whose values are judged later, with the flags that may replace them
        assert not [message for message in refusals if kind.name not in message]


@pytest.mark.parametrize("name", ["recipe", "graded recipe"])
def test_any_numbers_in_a_recipe_give_an_image_or_a_message(fuzz, kinds, name, tmp_path):
    """Only numbers change, so most of these get past the reader, to the methods and the packer."""
    path, rng = tmp_path / "recipe.json", np.random.default_rng(0)
    path.write_text(sample := kinds[name].sample)
    layers = {
        layer: (rng.normal(size=(3, entry.shape[1])), rng.normal(size=entry.shape))
        for layer, entry in read_recipe(path).matrices.items()
    }
    numbers = list(re.finditer(r"(?<=[ \[,])-?[\d.]+", sample[: sample.rindex("]")]))

    def draw(rng):
        text, values = sample, "0 1 -1 3 32 64 65536 0.001 1e-30 1e-45 1e-320 1e9 9e29 -9e29"
        for at in sorted(rng.sample(range(len(numbers)), rng.choice([1, 1, 2])), reverse=True):
            text = (
                text[: numbers[at].start()] + rng.choice(values.split()) + text[numbers[at].end() :]
            )
        return text

    def parse(text):
        path.write_text(text)
        for layer, (x, w) in layers.items():
            assert pack(x, w, recipe=path, layer=layer, base=0, out=tmp_path / "out").files

    parse(sample)
    fuzz(parse, draw)


LONG = 200_000


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_keep, "1" * LONG),
        (parse_rule, "top:" + "1" * LONG),
        (parse_expression, "ab" * LONG),
        (Method.parse, "x" * LONG),
    ],
    ids=["keep", "rule", "expression", "method"],
)
def test_a_long_word_is_refused_briefly(bounded, parse, text):
    assert isinstance(bounded(lambda: parse(text)), InputError)


def item(**members):
    return json.dumps(members)


MATRIX = "%%MatrixMarket matrix coordinate integer general\n"
ARC = {"question": "q", "answerKey": "A"}
OPTIONS = {"option1": "a", "option2": "b"}

HARD = {
    "dotted key": ("config", "a." * 100_000 + "a = 1", "nested"),
    "dotted and inline": ("config", "pes = " + "{a.a.a.a.a = " * 200 + "1" + "}" * 200, "nested"),
    "vast integer": ("config", "pes = 0x" + "f" * 5000, "not valid TOML"),
    "key like a message": ("config", '["at line 99"]\n["at line 99"]', "twice"),
    "two presets": ("config", 'preset = "tiny"\nPreset = "large"', "both set"),
    "keys times parts": (
        "grid",
        "".join(f"k{i}=1\n" for i in range(14_000)) + "[[grid]]\n" * 14_000,
        "unknown setting 'k0'",
    ),
    "long indices, bad value": ("frostt", "12345678 " * 12 + "x\n", "line 1: expected 13 numbers"),
    "vast order": ("frostt", "1 " * LONG, "order"),
    "sum past 64 bits": ("array", MATRIX + "1 1 2\n" + f"1 1 {1 << 62}\n" * 2, "64 bits"),
    "vast sensitivity": (
        "recipe",
        ('"sensitivity": 0.25', '"sensitivity": ' + "9" * 400),
        "finite",
    ),
    "hidden label": ("boolq", item(passage="p", question="q", label=-1), "'label' must be 0 or 1"),
    "no labels": ("arc", item(**ARC, choices={"text": ["a"]}), "'choices' must"),
    "no such key": ("arc", item(**ARC, choices={"text": ["a"], "label": ["B"]}), "'answerKey'"),
    "no gap": ("winogrande", item(**OPTIONS, sentence="s", answer="1"), "must have a _"),
    "no answer": ("winogrande", item(**OPTIONS, sentence="_", answer=""), "'answer' must be"),
}


@pytest.mark.parametrize("case", HARD)
def test_a_file_that_once_did_harm(bounded, read_as, kinds, case):
    name, content, message = HARD[case]
    if isinstance(content, tuple):
        content = kinds[name].sample.replace(*content)
    outcome = bounded(lambda: read_as(name, content))
    assert isinstance(outcome, InputError) and message in str(outcome)
