import re
import runpy
from pathlib import Path

import pytest

from fiberloom.base.errors import InputError
from fiberloom.spec.config import Config

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manual_holds_every_table_and_each_is_current():
    tables = runpy.run_path(str(DOCS / "tables.py"))
    pages = {path.name: path.read_text(encoding="utf-8") for path in DOCS.glob("*.md")}
    shown = {match[2] for page in pages.values() for match in tables["MARKED"].finditer(page)}
    assert shown == set(tables["TABLES"])
    stale = [name for name, page in pages.items() if tables["updated"](page) != page]
    assert not stale, "run `make docs`"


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
