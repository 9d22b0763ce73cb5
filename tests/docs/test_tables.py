import runpy
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manual_holds_every_table_and_each_is_current():
    tables = runpy.run_path(str(DOCS / "tables.py"))
    pages = {path.name: path.read_text(encoding="utf-8") for path in DOCS.glob("*.md")}
    shown = {match[2] for page in pages.values() for match in tables["MARKED"].finditer(page)}
    assert shown == set(tables["TABLES"])
    stale = [name for name, page in pages.items() if tables["updated"](page) != page]
    assert not stale, "run `make docs`"
