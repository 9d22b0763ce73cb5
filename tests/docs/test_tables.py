import re
import runpy
from pathlib import Path

import pytest

from fiberloom.base.errors import InputError
from fiberloom.cli.main import _parser
from fiberloom.cli.options import build_from
from fiberloom.spec.config import Config
from fiberloom.spec.presets import PRESETS

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manual_holds_every_table_and_each_is_current():
    tables = runpy.run_path(str(DOCS / "tables.py"))
    pages = [path.read_text(encoding="utf-8") for path in DOCS.glob("*.md")]
    shown = {match[2] for page in pages for match in tables["MARKED"].finditer(page)}
    assert shown == set(tables["TABLES"])
    assert not [path.name for path in tables["stale_files"]()], "run `make docs`"


def test_each_preset_is_the_build_of_the_flags_that_stand_for_it():
    page = (DOCS / "builds.md").read_text(encoding="utf-8")
    rows = dict(re.findall(r"^\| `(\w+)` \| `(--.*)` \|$", page, re.MULTILINE))
    assert rows.keys() == PRESETS.keys() - {"default"}
    for name, flags in rows.items():
        arguments = _parser("generate").parse_args(["generate", "-o", "rtl", *flags.split()])
        assert build_from(arguments).config == Config(**PRESETS[name])


def test_the_ranges_and_defaults_of_the_build_flags_are_the_real_ones():
    page = (DOCS / "builds.md").read_text(encoding="utf-8")
    rows = re.findall(r"\| `--([\w-]+)` \| (\d+) \| (\d+) to (\d+)", page)
    defaults = {name: value for name, value in Config().as_dict().items() if type(value) is int}
    for flag, *numbers in rows:
        name, (default, low, high) = flag.replace("-", "_"), map(int, numbers)
        assert defaults.pop(name) == default
        with pytest.raises(InputError, match=f" from {low} to {high}$"):
            Config(**{name: 0})
    assert defaults.keys() == {"n", "m"}
