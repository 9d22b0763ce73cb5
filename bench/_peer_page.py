"""Writes the plot and the table that compare the engine with llama.cpp."""

import csv
import io
import platform
from collections.abc import Iterator
from dataclasses import dataclass, fields
from math import isclose

from _pages import DOCS, markdown, rewrite, write_data
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fiberloom.base.files import write_bytes

BUILD = 9222
TEXTS = ("WikiText-2", "Python source")
THEIRS = ("IQ4_XS iq4_nl", "IQ4_XS", "Q4_0", "Q4_K_M", "Q8_0")
OURS = ("ladder 3", "ladder 3.5", "rank 3", "tuned 0.5", "8:16")
DENSE = "float"
SETTINGS = (*OURS, *THEIRS, DENSE)
CROSS_CHECKED = ("F16", "IQ4_XS")
PAGE, RECORD = DOCS / "quality.md", DOCS / "data" / "peer.csv"

LADDER, RANK, PRUNED, PEER = "graded by ladder", "graded by rank", "N:M pruning", "llama.cpp"
FAMILIES = {"ladder": LADDER, "rank": RANK}
STYLES = {
    LADDER: {"color": "#0b62b5", "marker": "o"},
    RANK: {"color": "#4aa3c7", "marker": "D"},
    PRUNED: {"color": "#6b7280", "marker": "s"},
    PEER: {"color": "#d9620f", "marker": "p"},
}
LABEL_OFFSETS = dict.fromkeys(("IQ4_XS", "8:16", "ladder 3", "ladder 3.5", "rank 3"), (-8, -4))
LABEL_OFFSETS["IQ4_XS iq4_nl"] = (-6, 14)
HIGHEST_PERPLEXITY = 1.55
"""The top of the plot, as a multiple of the dense model's."""
HIGHEST_KL = 0.27


@dataclass(frozen=True)
class Point:
    """A row of the record. A figure that was not measured is None."""

    text: str
    setting: str
    megabytes: float | None
    perplexity: float
    kl: float | None

    @property
    def family(self) -> str:
        if self.setting == DENSE:
            return "dense"
        return PEER if self.setting in THEIRS else FAMILIES.get(self.setting.split()[0], PRUNED)

    @property
    def name(self) -> str:
        kind, _, rest = self.setting.partition(" ")
        if self.family == PEER:
            return f"{kind} with a 4-bit head" if rest else kind
        return f"{rest} bits" if kind in FAMILIES else self.setting

    @property
    def figures(self) -> tuple[float | None, ...]:
        return self.megabytes, self.perplexity, self.kl

    def beats(self, other: "Point") -> bool:
        """In bytes, in perplexity and in KL."""
        pairs = zip(self.figures, other.figures, strict=True)
        return all(a is not None and b is not None and a < b for a, b in pairs)


Points = dict[str, dict[str, Point]]
"""By text, then by setting."""


def write(measured: list[Point]) -> None:
    """Puts these points in the record in place of their old rows, and draws the page from it.

    If the dense model's perplexity has changed then so has the text, and none of its rows is kept.
    """
    old, new = ({(p.text, p.setting): p for p in each} for each in (_recorded(), measured))
    same = [
        text
        for text in TEXTS
        if isclose(old[text, DENSE].perplexity, new[text, DENSE].perplexity, rel_tol=1e-3)
    ]
    known = {key: point for key, point in old.items() if point.text in same} | new
    points = {t: {s: known[t, s] for s in SETTINGS if (t, s) in known} for t in TEXTS}
    rows = (
        (text, point.setting, *(figure and round(figure, 5) for figure in point.figures))
        for text in TEXTS
        for point in points[text].values()
    )
    write_data(RECORD.stem, [[field.name for field in fields(Point)], *rows])
    write_bytes(DOCS / "peer.png", _plot(points))
    source = f"- The Python source is `shutil.py` of Python {platform.python_version()}.\n"
    rewrite(PAGE, "peer", f"{markdown(_rows(points))}\n{''.join(_verdicts(points))}{source}")


def write_checks(checks: dict[str, dict[str, float]]) -> None:
    pairs = (
        f"{found['llama.cpp']:.3f} against {found['PyTorch']:.3f} for {setting}"
        for setting, found in checks.items()
    )
    text = (
        f"On half a window, `llama-perplexity` of build {BUILD} against PyTorch gives\n"
        f"{', and '.join(pairs)}.\n"
    )
    rewrite(PAGE, "peer-checks", text)


def _recorded() -> Iterator[Point]:
    _, *rows = csv.reader(RECORD.read_text(encoding="utf-8").splitlines())
    for text, setting, *figures in rows:
        yield Point(text, setting, *(float(figure) if figure else None for figure in figures))


def _rows(points: Points) -> Iterator[list[str]]:
    yield ["Setting", *(c for text in TEXTS for c in (f"{text}: MB", "Perplexity", "KL"))]
    for setting, point in points[TEXTS[0]].items():
        cells = (cell for text in TEXTS for cell in _cells(points[text].get(setting)))
        yield [f"{point.family}, {point.name}", *cells]


def _cells(point: Point | None) -> Iterator[str]:
    for digits, figure in enumerate(point.figures if point else (None,) * 3, start=1):
        yield "–" if figure is None else f"{figure:.{digits}f}"


def _verdicts(points: Points) -> Iterator[str]:
    for text, found in points.items():
        ours, theirs = ([found[s] for s in side if s in found] for side in (OURS, THEIRS))
        ahead = [each.name for each in theirs if not any(point.beats(each) for point in ours)]
        yield (
            f"- On {text}, our settings beat {len(theirs) - len(ahead)} of llama.cpp's "
            f"{len(theirs)} in bytes, perplexity and KL at once."
            + (f" **None beats {' or '.join(ahead)}.**\n" if ahead else "\n")
        )


def _plot(by_text: Points) -> bytes:
    figure = Figure(figsize=(11, 7.4), layout="constrained")
    grid = figure.subplots(2, len(TEXTS), sharex=True)
    for (above, below), text in zip(grid.T, TEXTS, strict=True):
        dense, points = by_text[text][DENSE].perplexity, list(by_text[text].values())
        above.set_title(text, loc="left", fontweight="bold")
        above.set_ylim(0.96 * dense, HIGHEST_PERPLEXITY * dense)
        above.axhline(dense, color="black", linewidth=0.8, linestyle=":")
        _label(above, f"dense, {dense:.2f}", (36, dense), (0, -8), "black")
        _draw(above, points, "perplexity")
        below.set(ylim=(0, HIGHEST_KL), xlim=(35, 155), xlabel="MB read for a token")
        _draw(below, points, "kl")
    grid[0, 0].set_ylabel("Perplexity")
    grid[1, 0].set_ylabel("KL from the dense model, nats")
    for axes in grid.flat:
        axes.grid(alpha=0.2)
        axes.spines[["top", "right"]].set_visible(False)
    handles = grid[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=len(STYLES), frameon=False)
    figure.suptitle("SmolLM2-135M: quality against bytes. Lower and further left is better")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()


def _draw(axes: Axes, points: list[Point], measure: str) -> None:
    """A value above the plot is an arrowhead at its top. A line joins a family's best points."""
    top = axes.get_ylim()[1]
    for family, style in STYLES.items():
        places, colour = [], style["color"]
        for point in points:
            if point.family != family or (value := getattr(point, measure)) is None:
                continue
            offset = LABEL_OFFSETS.get(point.setting, (7, 7))
            if value > top:
                axes.plot(*(edge := (point.megabytes, top)), "^", color=colour, clip_on=False)
                _label(axes, f"{point.name}, at {value:.3g}", edge, (offset[0], -4), colour)
            else:
                places.append(place := (point.megabytes, value))
                _label(axes, point.name.replace(" with ", " with\n"), place, offset, colour)
        if places:
            best = sorted(a for a in places if not any(b[0] < a[0] and b[1] < a[1] for b in places))
            label = family if family == PEER else f"fiberloom, {family}"
            axes.plot(*zip(*best, strict=True), color=colour, alpha=0.4)
            axes.scatter(*zip(*places, strict=True), s=55, label=label, clip_on=False, **style)


def _label(
    axes: Axes, text: str, place: tuple[float, float], offset: tuple[int, int], colour: str
) -> None:
    side = "right" if offset[0] < 0 else "left"
    where = {"xytext": offset, "textcoords": "offset points", "ha": side, "va": "center"}
    axes.annotate(text, place, color=colour, fontsize=9, **where)
