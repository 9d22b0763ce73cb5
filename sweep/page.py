"""The report as one HTML file that needs no network. Its script only draws the charts."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ..api.results import plain
from ..synth.targets import TARGETS
from .advice import TIE
from .loss import MOST_LAYER_ERROR, MOST_PERPLEXITY_RATIO, percent
from .model import advice as model_advice
from .result import SweepResult
from .rows import GROUPS

_ASSETS = Path(__file__).parent / "assets"

_AREAS = {
    "luts": "LUTs",
    "gates": "gates",
    "ffs": "flip-flops",
    "dsps": "DSPs",
    "brams": "block RAMs",
    "ram_bits": "RAM bits",
}
_COLUMNS = {
    "gmacs": "GMAC/s",
    "speedup": "Speed-up",
    "cycle_speedup": "Speed-up in cycles",
    "layer_error": "Layer error",
    "perplexity": "Perplexity",
    "kl": "KL",
    "accuracy": "Accuracy",
    "cycles": "Cycles",
    "fmax_mhz": "MHz",
    **_AREAS,
    "area_ratio": "Area over dense",
    "energy_j": "Energy, est.",
    "energy_delay_gain": "Energy-delay gain, est.",
}


def render_page(result: SweepResult) -> str:
    environment = Environment(
        loader=FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # keys keep their order
    environment.filters["figure"] = _figure
    views = [(view, result.rows_of(view)) for view in result.views]
    kind = "model" if result.recipes else "layer"
    estimated = any(row.cycles_from == "estimate" for row in result.rows)
    speed = "tokens a second" + ", estimated" * estimated
    columns = {"tokens_per_second": speed, **_COLUMNS}
    if result.recipes:
        columns |= {"cycles": "Cycles" + ", est." * estimated, "cycle_speedup": "Speed-up, est."}
    return environment.get_template(f"{kind}.html").render(
        result=result,
        views=views,
        columns=columns,
        speed_title=speed,
        most_model_ratio=model_advice.MOST_PERPLEXITY_RATIO,
        devices={name: target.device for name, target in TARGETS.items()},
        groups=GROUPS,
        tie=TIE,
        default_limits=(MOST_PERPLEXITY_RATIO, MOST_LAYER_ERROR),
        data={
            "views": [{**plain(view), "rows": plain(rows)} for view, rows in views],
            "groups": list(GROUPS),
            "headings": _AREAS,
            "speedTitle": speed,
            "densePerplexity": result.scored and result.scored.dense_perplexity,
        },
        style=_asset("page.css"),
        script=_asset("charts.js") + _asset(f"{kind}.js") + _asset("page.js"),
    )


def _asset(name: str) -> Markup:
    return Markup((_ASSETS / name).read_text(encoding="utf-8"))


def _figure(value: float | None, key: str = "") -> str:
    if value is None:
        return "–"
    if isinstance(value, int):
        return f"{value:,}"
    if key.endswith(("speedup", "ratio", "gain")):
        return f"{value:.2f}×"
    if key in ("layer_error", "accuracy"):
        return percent(value)
    if key == "kl":
        return f"{value:.3f}"
    if key.endswith("_j"):
        units = (1, "J"), (1e-3, "mJ"), (1e-6, "µJ")
        scale, unit = next((pair for pair in units if value >= pair[0]), (1e-9, "nJ"))
        return f"{_figure(value / scale)} {unit}"
    return f"{value:,.2f}" if value < 10 else f"{value:,.1f}"
