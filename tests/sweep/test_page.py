"""The report in a real browser. The tools are mocked."""

import pytest
from playwright.sync_api import sync_playwright

QUIET = ("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking")
MARKUP = "</script><img src=x onerror=alert(1)> & {{ 7 * 7 }}"
GRID = f"""
title = "{MARKUP}"
pattern = ["2:4", "8:16"]
pes = [8, 16, 32]
target = ["ecp5-85f", "ecp5-25f"]
seeds = 3
quality = ["dense.json", "act.json"]
[workload]
tokens = [64, 1]
"""


@pytest.fixture(scope="module")
def browser(need_tool):
    with sync_playwright() as playwright:
        flags = [*QUIET, "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=need_tool("chromium").path, args=flags)


@pytest.fixture
def visit(browser):
    """``visit(result)`` opens its page, which must load nothing else and raise no error."""
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def open_page(result):
        page.goto(result.files[0].as_uri())
        return page

    yield open_page
    page.close()
    assert errors == []
    assert all(url.endswith("/sweep.html") for url in requests)


def charts(page):
    return [figure.get_attribute("id") for figure in page.locator("figure:visible").all()]


def test_the_page_says_what_to_build_and_shows_why(mock_sweep, evaluation, visit):
    evaluation("dense.json", "dense", 21.0, model=MARKUP)
    evaluation("act.json", f"8:16 {MARKUP}", 46.0, model=MARKUP)
    page = visit(mock_sweep(GRID))
    verdict = page.locator(".verdict:visible")
    assert verdict.locator("h2").inner_text() == "Build 8:16, 32 PEs"
    assert "generate --pattern 8:16 --pes 32" in verdict.inner_text()
    assert "98.0 to 110.0 over 3 seeds" in verdict.inner_text()
    assert "perplexity 46.0 (dense 21.0)" in verdict.inner_text()
    assert "for one layer (64 tokens)" in verdict.inner_text()
    assert page.locator("h1").inner_text() == MARKUP and not page.locator("img").count()
    assert charts(page) == ["pareto", "area", "fmax", "energy", "roofline", "quality"]

    def box(chart, name, part):
        return page.locator(f'#{chart} [data-name="{name}"] {part}').first.bounding_box()

    dense, sparse = (box("pareto", f"{name}, 16 PEs", ".ring") for name in ("dense", "8:16"))
    assert dense["x"] < sparse["x"] and dense["y"] > sparse["y"]
    lanes = [box("area", f"dense, {pes} PEs", ".track i")["width"] for pes in (8, 32)]
    assert lanes[1] == pytest.approx(4 * lanes[0], abs=1)
    assert page.locator("#pareto .mark").count() == 9
    assert page.locator("#quality .mark").count() == 6

    page.locator('#pareto [data-name="2:4, 16 PEs"]').click()
    assert "3.2 GMAC/s, 1.67× dense" in page.locator("#tip").inner_text()
    assert "2:4, 16 PEs" in page.locator("tr.chosen:visible").inner_text()
    page.locator("#area select").select_option("ffs")
    assert "8,800" in page.locator("#area .chosen").inner_text()
    page.locator("thead:visible").get_by_role("button", name="LUTs").click()
    assert "8:16, 32 PEs" in page.locator("tbody:visible tr").first.inner_text()

    page.get_by_role("button", name="ecp5-25f, 64 tokens").click()
    assert verdict.locator("h2").inner_text() == "Build 8:16, 16 PEs"
    assert page.locator(".tag:visible", has_text="does not fit").count() == 3
    assert page.locator("#pareto .mark").count() == 6

    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_selector('#pareto svg[width^="3"]')
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_page_shows_only_what_was_measured(mock, mock_sweep, visit):
    assert charts(visit(mock_sweep('measure = "area"\ntarget = "generic"'))) == ["area"]
    page = visit(mock_sweep('measure = "cycles"'))
    assert charts(page) == ["pareto", "energy", "roofline", "quality"]
    mock.trouble = lambda task: {"status": "failed", "message": MARKUP}
    page = visit(mock_sweep("pes = 3"))
    assert charts(page) == [] and "No build to recommend" in page.inner_text(".verdict")
    assert MARKUP in page.inner_text(".notes")


def test_a_models_page_plots_speed_against_perplexity_and_area(mock_sweep, model_files, visit):
    (model_files / "text.txt").rename(model_files / "<img src=x>.txt")
    work = 'model = "model"\ntext = "<img src=x>.txt"\nwindows = 1\nrecipes = ["dense", "2:4"]'
    result = mock_sweep(f"pes = [2, 4]\n[workload]\n{work}\n[limits]\nperplexity = 1e6")
    page = visit(result)
    verdict = page.locator(".verdict:visible")
    assert verdict.locator("h2").inner_text() == "Run 2:4 on 4 PEs"
    assert verdict.locator("pre").inner_text().splitlines() == result.views[0].commands
    assert "Tokens a second, estimated" in verdict.inner_text()
    assert "<img src=x>.txt" in page.inner_text("header") and not page.locator("img").count()
    assert charts(page) == ["quality", "pareto", "steps", "area", "fmax"]
    small, large = (
        [
            page.locator(f'#{chart} [data-name="2:4 on {pes} PEs"] .ring').bounding_box()
            for chart in ("quality", "pareto")
        ]
        for pes in (2, 4)
    )
    assert abs(small[0]["x"] - large[0]["x"]) < 2 and small[1]["x"] < large[1]["x"]
    assert small[0]["y"] > large[0]["y"] and small[1]["y"] > large[1]["y"]
