"""Each kind of text file reads the same however it was saved or typed."""

import re

import pytest

from fiberloom.base.errors import InputError

WRITTEN_BY_PROGRAMS = {"build", "scores", "soc"}


def around_marks(text, space):
    """Outside strings, and not in the banner of a Matrix Market file."""
    return re.sub(r'("[^"\n]*")|[ ]*([=:,])[ ]*', lambda m: m[1] or space + m[2] + space, text)


def upper(text):
    """But for the literals, which TOML and JSON want in lower case, and a module's name."""
    return re.sub(r"\b(TRUE|FALSE|NULL|LM_HEAD)\b", lambda m: m[0].lower(), text.upper())


SPACINGS = {
    "no last line end": lambda text: text.rstrip(),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "indented": lambda text: "\t" + text.replace("\n", "  \n    "),
    "tabs": lambda text: re.sub(r'("[^"\n]*")| ', lambda m: m[1] or "\t", text),
    "tight": lambda text: around_marks(text, ""),
    "loose": lambda text: around_marks(text, "  "),
}


def test_line_ends_and_encodings_change_nothing(read_as, kinds, kind_name):
    sample = kinds[kind_name].sample
    expected = read_as(kind_name, sample)
    marked = ("utf-8", "utf-16-le", "utf-16-be")
    for mark, encodings in (("", ["utf-8"]), ("\ufeff", marked), ("\ufeff\ufeff", ["utf-8"])):
        for encoding in encodings:
            for ending in ("\n", "\r\n", "\r"):
                data = (mark + sample.replace("\n", ending)).encode(encoding)
                assert read_as(kind_name, data) == expected, (mark, encoding, ending)


def test_another_encoding_is_refused_by_every_reader(read_as, kinds, kind_name):
    kind = kinds[kind_name]
    data = kind.sample.encode() + "Привет".encode("cp1251")
    with pytest.raises(InputError, match=rf"{kind.name}: byte {len(data) - 6} \(0xcf"):
        read_as(kind_name, data)


def test_spacing_and_letter_case_change_nothing(read_as, kinds, kind_name):
    sample = kinds[kind_name].sample
    changes = SPACINGS | ({} if kind_name in WRITTEN_BY_PROGRAMS else {"upper case": upper})
    expected = read_as(kind_name, sample)
    for name, change in changes.items():
        changed = change(sample)
        # In the text that a model reads, they are the content.
        assert read_as(kind_name, changed) == (changed if kind_name == "text" else expected), name


@pytest.mark.parametrize("version", ['"1"', "1.0"])
@pytest.mark.parametrize("name", ["config", "grid", "energy", "recipe"])
def test_a_version_may_have_quotes_or_a_point(read_as, kinds, name, version):
    sample = kinds[name].sample
    changed, count = re.subn(r'(version = |"version": )1', rf"\g<1>{version}", sample)
    assert count == 1 and read_as(name, changed) == read_as(name, sample)


def test_what_the_variations_cannot_mean_is_named(read_as, kinds):
    scores = kinds["scores"].sample
    assert read_as("scores", scores.replace('"float"', '" Float"')) == read_as("scores", scores)
    recipe = kinds["recipe"].sample
    pointed = recipe.replace("16,", "16.0,").replace("4]", "4.0]")
    assert read_as("recipe", pointed) == read_as("recipe", recipe)
    for name, text, message in (
        ("recipe", recipe.replace('"density"', '"keep"'), "belongs in each entry"),
        ("scores", scores.replace('"float"', '"float."'), "not integer or float"),
        ("boolq", f"[\n{kinds['boolq'].sample}]", "one object a line"),
        ("llama", kinds["llama"].sample.replace("}", ",}"), "near '.*8,}'"),
        ("llama", kinds["llama"].sample.replace("}", ', "Head-Dim": 4}'), "given twice"),
        ("llama", kinds["llama"].sample.replace("}", ', "head_dim": 4}'), "appears twice"),
        ("llama", kinds["llama"].sample.replace(" ", "\xa0"), r"near '.*\\xa0"),
        ("config", "pes\xa0= 8", r"in 'pes\\xa0= 8'"),
        ("config", "pattern = “2:4”", "in 'pattern = “2:4”'"),
    ):
        with pytest.raises(InputError, match=message):
            read_as(name, text)
