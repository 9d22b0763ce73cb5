"""How the benchmarks put their figures into a page."""

import runpy
from pathlib import Path

PAGES = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "_pages.py"))


def test_a_measured_row_replaces_its_own_and_leaves_the_others(tmp_path):
    def page(*rows):
        table = "".join(f"| {row} |\n" for row in ("Build | LUTs", "--- | ---:", *rows))
        return f"Before\n<!-- measured: area -->\n{table}<!-- end -->\nAfter\n"

    file = tmp_path / "page.md"
    file.write_text(page("8:16 | 1", "8:16, index | 2"), encoding="utf-8")
    for row in ("new", 3), ("8:16", 4000):
        PAGES["rewrite_row"](file, "area", [("Build", "LUTs"), row])
    assert file.read_text(encoding="utf-8") == page("8:16 | 4,000", "8:16, index | 2", "new | 3")
