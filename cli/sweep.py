"""``fiberloom sweep``."""

import argparse

from ..api.sweep import DEFAULT_TIMEOUT, Row, SweepResult, View, sweep
from ..base.errors import CheckError
from .output import emit, table

_COLUMNS = {
    "luts": "LUTs",
    "gates": "gates",
    "area_ratio": "× dense",
    "fmax_mhz": "MHz",
    "cycles": "cycles",
    "gmacs": "GMAC/s",
    "tokens_per_second": "tokens/s",
}
_QUALITY_COLUMNS = {
    "layer_error": "layer error",
    "perplexity": "perplexity",
    "accuracy": "accuracy",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("grid", metavar="GRID.toml", help="build settings, each a value or a list: pes = [16, 32]")
    add("-o", "--output", required=True, metavar="DIR", help="folder for the CSV, JSON and HTML")
    add(
        "--seeds",
        type=int,
        metavar="K",
        help="place and route each build K times (default: the grid's, or 1)",
    )
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, as in tcp://HOST:8786")
    add("-j", "--jobs", type=int, metavar="N", help="local processes (default: one a core)")
    add(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT,
        metavar="S",
        help=f"seconds that one measurement may take (default {DEFAULT_TIMEOUT})",
    )
    add("--cached-only", action="store_true", help="report what is cached, and measure nothing")


def run(args: argparse.Namespace) -> None:
    result = sweep(
        args.grid,
        args.output,
        seeds=args.seeds,
        scheduler=args.scheduler,
        jobs=args.jobs,
        timeout=args.timeout,
        cached_only=args.cached_only,
    )
    views = (_view(result, view) for view in result.views)
    emit(args, result, *views, f"wrote {', '.join(map(str, result.files))}")
    for row in result.rows:
        if row.status == "mismatch":
            raise CheckError(f"{row.name} differs from the golden model: {row.message}")
    if all(row.status == "failed" for row in result.rows):
        raise CheckError(f"every point failed; the first: {result.rows[0].message}")


def _view(result: SweepResult, view: View) -> str:
    rows = result.rows_of(view)
    speedup = "speedup" if view.speed == "gmacs" else "cycle_speedup"
    columns = {**_COLUMNS, speedup: "speed-up", **_QUALITY_COLUMNS}
    if any(row.cycles_from == "estimate" for row in rows):
        columns |= {key: f"{columns[key]}, est." for key in ("cycles", "tokens_per_second")}
    shown = [key for key in columns if any(getattr(row, key) is not None for row in rows)]
    body = [(row.name, *(_cell(row, key) for key in shown), row.status) for row in rows]
    lines = [table(body, (view.title, *(columns[key] for key in shown), "status"))]
    lines += [f"{row.name}: {row.message.splitlines()[0]}" for row in rows if row.message]
    lines += [f"{name}: {why}" for name, why in view.excluded.items()]
    lines += filter(None, [view.scope])
    verb = "Run" if result.recipes else "Build"
    lines.append(f"\n{verb} {view.pick}. {view.reason}" if view.pick else f"\n{view.reason}")
    lines += [f"  {command}" for command in view.commands]
    if view.soc_command:
        lines += ["Or, for a whole SoC that chats on an ECPIX-5:", f"  {view.soc_command}"]
    return "\n".join(lines)


def _cell(row: Row, key: str) -> object:
    value = getattr(row, key)
    if value is not None and key in ("layer_error", "accuracy"):
        return f"{100 * value:.1f} %"
    return value
