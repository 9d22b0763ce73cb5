"""The plot, the table and the lists of figures in ``docs/algebra.md``."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median

from _kernels import LARGE
from _pages import DOCS, Rows, markdown, rewrite, write_data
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
    write_data("algebra", _every_run(figures))
    both = zip(figures.integers, figures.floats, strict=True)
    at_scipys_best = [
        replace(a, scipy_seconds=min(a.scipy_seconds, b.scipy_seconds)) for a, b in both
    ]
    figures = replace(figures, integers=at_scipys_best)
    write_bytes(DOCS / "algebra.png", _plot(figures.integers))
    rewrite(PAGE, "kernels", markdown(_table(figures)))
    rewrite(PAGE, "findings", "".join(f"- {line}\n" for line in _findings(figures)))


def _every_run(figures: Figures) -> Rows:
    counts = "nonzeros", "products", "jobs", "cycles", "estimated_cycles", "bytes_written"
    yield "kernel", "operand", "values", "memory", *counts, "error", "scipy_microseconds"
    for rows, *setting in (
        (figures.integers, "integers", "reference"),
        (figures.floats, "floats", "reference"),
        (figures.on_ddr3, "integers", "ddr3"),
    ):
        for row in rows:
            found = *(getattr(row, name) for name in counts), f"{row.error:.2g}"
            yield row.kernel, row.operand, *setting, *found, f"{row.scipy_seconds * 1e6:.1f}"


def _table(figures: Figures) -> Rows:
    """Each kernel on its largest operand."""
    yield "Kernel", "Operand", "Cycles", "Floats", "DDR3", "Faster"
    for kernel in STYLES:
        if not (rows := _of(figures.integers, kernel)):
            continue
        row = max(rows, key=lambda row: row.nonzeros)
        floats, ddr3 = (
            next((r.cycles for r in _of(others, kernel) if r.operand == row.operand), "")
            for others in (figures.floats, figures.on_ddr3)
        )
        ratio, winner = max((row.speed_up, "engine"), (1 / row.speed_up, "scipy"))
        yield kernel, row.operand, row.cycles, floats, ddr3, f"{winner}, {ratio:.1f}×"


def _findings(figures: Figures) -> Iterable[str]:
    def worst(*kernels: str) -> str:
        share = max(row.cycles / row.limit for row in _of(figures.integers, *kernels))
        return f"at most {100 * share:.0f} %"

    def rate(kernel: str) -> str:
        large = (row for row in _of(figures.integers, kernel) if row.nonzeros >= LARGE)
        return f"{min((row.products / row.cycles for row in large), default=0):.1f}"

    def errors(rows: list[Measured]) -> str:
        off = [100 * abs(row.estimated_cycles / row.cycles - 1) for row in rows] or [0]
        return f"{median(off):.0f} % ({max(off):.0f} % at worst)"

    yield (
        f"SpMM and TTM take {worst('SpMM', 'TTM')} of 1.25 × (products / 16 + results) + 2,000 "
        "cycles."
    )
    yield (
        f"From {LARGE:,} non-zeros, SDDMM makes {rate('SDDMM')} products a cycle and MTTKRP "
        f"{rate('MTTKRP')}. With sparse factors they take "
        f"{worst('SDDMM, sparse', 'MTTKRP, sparse')} of 4 × (useful products + all non-zeros + "
        "fibers) + 2,000 cycles."
    )
    written = max(row.bytes_written for row in _of(figures.integers, "triangles"))
    yield f"Counting triangles writes {written} bytes."
    yield "A dot product of {:,} non-zeros against {:,} takes {:,} cycles.".format(*figures.skip)
    yield (
        "A linear layer of 256 outputs, on compressed X with 99 % zeros, takes "
        f"{figures.linear_share:.2f} × (products / 16 + results) cycles."
    )
    error = 100 * max(row.error for row in figures.floats)
    yield f"The largest float error is {error:.2f} % of the terms' magnitudes, as counted above."
    yield (
        f"The planner's median error in cycles is {errors(figures.integers)}, and on DDR3 "
        f"{errors(figures.on_ddr3)}."
    )
    few, many = figures.growth[0].nonzeros
    yield (
        f"Compiling {many:,} non-zeros takes up to "
        f"{max(g.seconds[1] for g in figures.growth):.1f} s and "
        f"{max(g.peak_bytes[1] for g in figures.growth) / 1e6:,.0f} MB: at most "
        f"{max(g.seconds[1] / g.seconds[0] for g in figures.growth):.0f} and "
        f"{max(g.peak_bytes[1] / g.peak_bytes[0] for g in figures.growth):.0f} times what "
        f"{few:,} take."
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
