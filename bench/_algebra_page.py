"""The plot, the table and the lists of figures in ``docs/algebra.md``."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from _kernels import LARGE
from _pages import DOCS, markdown, rewrite
from matplotlib.figure import Figure

from fiberloom.base.files import write_bytes

MHZ = 100
"""The clock at which cycles become a time."""

PAGE = DOCS / "algebra.md"
STYLES = {
    "SpMV": ("#6b7280", "o"),
    "add": ("#6b7280", "+"),
    "SpGEMM": ("#111827", "x"),
    "SpMM": ("#0b62b5", "o"),
    "TTM": ("#0b62b5", "D"),
    "SDDMM": ("#d9620f", "o"),
    "SDDMM, sparse": ("#d9620f", "^"),
    "MTTKRP": ("#8b3fb5", "D"),
    "MTTKRP, sparse": ("#8b3fb5", "^"),
    "triangles": ("#1b8a5a", "s"),
}


@dataclass(frozen=True, kw_only=True)
class Measured:
    kernel: str
    operand: str
    nonzeros: int
    products: int
    cycles: int
    estimated_cycles: int
    limit: float
    jobs: int
    bytes_written: int
    error: float
    """The largest difference from scipy's float64, over the sum of the terms' magnitudes."""
    scipy_seconds: float

    @property
    def speed_up(self) -> float:
        return self.scipy_seconds * MHZ * 1e6 / self.cycles


@dataclass(frozen=True, kw_only=True)
class Growth:
    """What compiling a kernel took, for each of two counts of non-zeros."""

    kernel: str
    nonzeros: Sequence[int]
    seconds: Sequence[float]
    peak_bytes: Sequence[int]


@dataclass(frozen=True, kw_only=True)
class Figures:
    integers: list[Measured]
    floats: list[Measured]
    on_ddr3: list[Measured]
    """With integers, for the large operands."""
    skip: tuple[int, int, int]
    """The non-zeros of a short vector and a long one, and the cycles of their dot product."""
    linear_share: float
    """A layer's cycles on a very sparse X, over what its products and results need."""
    growth: list[Growth]


def write(figures: Figures) -> None:
    write_bytes(DOCS / "algebra.png", _plot(figures.integers))
    rewrite(PAGE, "kernels", markdown(_table(figures)))
    rewrite(PAGE, "findings", "".join(f"- {line}\n" for line in _findings(figures)))


def _table(figures: Figures) -> Iterable[list[object]]:
    yield ["Kernel", "Operand", "Cycles", "Floats", "DDR3", "Engine, µs", "scipy, µs", "Faster"]
    for kernel in STYLES:
        if not (rows := _of(figures.integers, kernel)):
            continue
        row = max(rows, key=lambda row: row.nonzeros)
        floats, ddr3 = (
            next((r.cycles for r in _of(others, kernel) if r.operand == row.operand), "")
            for others in (figures.floats, figures.on_ddr3)
        )
        winner, ratio = max(
            ("engine", row.speed_up), ("scipy", 1 / row.speed_up), key=lambda w: w[1]
        )
        times = round(row.cycles / MHZ), round(row.scipy_seconds * 1e6)
        yield [kernel, row.operand, row.cycles, floats, ddr3, *times, f"{winner}, {ratio:.1f}×"]


def _findings(figures: Figures) -> Iterable[str]:
    both = figures.integers, figures.floats

    def worst(*kernels: str) -> str:
        shares = [max(r.cycles / r.limit for r in _of(rows, *kernels)) for rows in both]
        return "at most {:.0%} ({:.0%})".format(*shares).replace("%", " %")

    def rate(kernel: str) -> str:
        large = ([r for r in _of(rows, kernel) if r.nonzeros >= LARGE] for rows in both)
        rates = [min((r.products / r.cycles for r in rows), default=0) for rows in large]
        return "{:.1f} ({:.1f})".format(*rates)

    def errors(rows: list[Measured]) -> str:
        off = [100 * abs(row.estimated_cycles / row.cycles - 1) for row in rows] or [0]
        return f"{median(off):.0f} % at the median and {max(off):.0f} % at worst"

    yield (
        f"SpMM and TTM take {worst('SpMM', 'TTM')} of 1.25 × (products / 16 + result entries) + "
        "2,000 cycles."
    )
    yield (
        f"On {LARGE:,} non-zeros or more, SDDMM makes {rate('SDDMM')} products a cycle and MTTKRP "
        f"{rate('MTTKRP')}."
    )
    yield (
        f"With sparse factors they take {worst('SDDMM, sparse', 'MTTKRP, sparse')} of 4 × (terms "
        "that reach the result + all non-zeros + the first operand's fibers) + 2,000 cycles."
    )
    triangles = _of(figures.integers, "triangles")
    yield (
        f"Counting triangles takes {max(r.jobs for r in triangles)} job, which writes at most "
        f"{max(r.bytes_written for r in triangles)} bytes."
    )
    yield "A dot product of {:,} non-zeros against {:,} takes {:,} cycles.".format(*figures.skip)
    yield (
        f"A linear layer on compressed X with 99 % zeros takes {figures.linear_share:.2f} × "
        "(products / 16 + results) cycles."
    )
    factors = "SpMM", "TTM", "SDDMM", "MTTKRP"
    others = [row.error for row in figures.floats if row.kernel not in factors]
    yield (
        f"The largest error with floats is {max(others):.0e} of the terms' magnitudes, and with "
        f"dense factors {max(row.error for row in _of(figures.floats, *factors)):.0e}."
    ).replace("e-0", "e-")
    yield (
        f"The planner's estimate is off by {errors(figures.integers)}; on DDR3, by "
        f"{errors(figures.on_ddr3)}."
    )
    few, many = figures.growth[0].nonzeros
    slowest = max(figures.growth, key=lambda growth: growth.seconds[1])
    largest = max(figures.growth, key=lambda growth: growth.peak_bytes[1])
    yield (
        f"From {few:,} to {many:,} non-zeros, compiling takes at most "
        f"{max(g.seconds[1] / g.seconds[0] for g in figures.growth):.0f} times the time, up to "
        f"{slowest.seconds[1]:.1f} s, and "
        f"{max(g.peak_bytes[1] / g.peak_bytes[0] for g in figures.growth):.0f} times the memory, "
        f"up to {largest.peak_bytes[1] / 1e6:,.0f} MB."
    )


def _of(rows: Iterable[Measured], *kernels: str) -> list[Measured]:
    return [row for row in rows if row.kernel in kernels]


def _plot(rows: list[Measured]) -> bytes:
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    for kernel, (colour, marker) in STYLES.items():
        points = [(row.nonzeros, row.speed_up) for row in _of(rows, kernel)]
        if points:
            axes.plot(*zip(*points, strict=True), marker, color=colour, label=kernel, alpha=0.85)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", yscale="log", xlabel="Non-zeros of the sparse operand")
    axes.set_ylabel(f"scipy's time over the engine's at {MHZ} MHz")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,g}")
    for text, offset, side in (("engine faster", 4, "bottom"), ("scipy faster", -4, "top")):
        place = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
        axes.annotate(text, (0.8, 1), (0, offset), ha="center", va=side, style="italic", **place)
    axes.grid(alpha=0.2)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title("16 PEs, projected, against scipy on one core", loc="left", fontweight="bold")
    figure.legend(loc="outside right upper", frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
