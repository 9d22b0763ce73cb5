"""Writes the plot, the tables and the data files on pruning. Verdicts follow from the results."""

import io
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import exp, log

import _quality_figures as study
from _pages import DOCS, Rows, markdown, rewrite, write_data
from _quality_figures import Estimate, Figures
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter

from fiberloom.base.files import write_bytes

PAGE = DOCS / "quality.md"
VERDICTS = {1: "holds", -1: "does not hold", 0: "the sample cannot tell"}


def write(figures: Figures) -> None:
    claims = list(_claims(figures))
    write_data("pruning", _settings(figures))
    write_data("tasks", _tasks(figures))
    write_data("claims", [("claim", "here", "verdict"), *claims])
    write_bytes(DOCS / "quality.png", _plot(figures))
    rewrite(PAGE, "step", markdown(_steps(figures)))
    rewrite(PAGE, "corrections", markdown(_costs(figures)))
    rewrite(PAGE, "claims", _tally(claims))


def _name(setting: str) -> str:
    first, _, rest = setting.partition(" ")
    return f"{first} {study.METHODS.get(rest, rest)}".strip()


def _settings(figures: Figures) -> Rows:
    yield "setting", "arithmetic", "perplexity", "decoder_speed_up"
    for integer, measured in ((False, figures.perplexity), (True, figures.integer)):
        for setting in measured:
            speed_up = f"{figures.speed_ups[setting]:.2f}" if setting in figures.speed_ups else ""
            perplexity = f"{figures.perplexity_of(setting, integer):.2f}"
            yield setting, "integer" if integer else "float", perplexity, speed_up


def _steps(figures: Figures) -> Rows:
    yield "Setting", "Cycles", "Speed-up", "Decoder speed-up"
    for setting, step in figures.steps.items():
        speed_ups = figures.step_speed_up(setting), figures.speed_ups[setting]
        yield _name(setting), step["cycles"], *(f"{each:.2f}×" for each in speed_ups)


def _costs(figures: Figures) -> Rows:
    yield "Method", *(f"Tokens: {tokens}" for tokens in study.LAYER_TOKENS)
    for words in study.ON_THE_LAYER[1:]:
        pairs = zip(figures.layer_cycles[words], figures.layer_cycles["act"], strict=True)
        yield f"`{words}`", *(f"{100 * (ours / act - 1):.1f}" for ours, act in pairs)


def _tasks(figures: Figures) -> Rows:
    yield "setting", *study.TASKS.values(), "drop", "paper_drop"
    for setting in study.ON_THE_TASKS:
        scores = (
            figures.score(setting, task) if setting in figures.accuracy[task] else ""
            for task in study.TASKS
        )
        drop = "" if setting == "dense" else figures.drop(setting)
        yield setting, *scores, drop, study.PAPER_DROP.get(setting)


def _tally(claims: list[Sequence[str]]) -> str:
    held, failed, unclear = ([c for c in claims if c[2] == each] for each in VERDICTS.values())
    return (
        f"Of the {len(held + failed + unclear)} claims tested, {len(held)} hold, "
        f"the sample cannot tell for {len(unclear)}, and {len(failed)} do not hold:\n\n"
    ) + "".join(f"- {claim}: {here}.\n" for claim, here, _ in failed)


def _claims(figures: Figures) -> Iterator[Sequence[str]]:
    def in_perplexity(claim: str, better: str, worse: str) -> Sequence[str]:
        if not {better, worse} <= figures.perplexity.keys():
            return claim, "–", "not tested"
        gap = figures.loss_gap(worse, better)
        change = Estimate(100 * (exp(-gap.value) - 1), 100 * exp(-gap.value) * gap.error)
        return claim, f"perplexity changes by {change} %", VERDICTS[gap.sign]

    def on_tasks(claim: str, better: str, worse: str) -> Sequence[str]:
        gap = figures.drop(worse, better)
        return f"{claim} on the tasks", f"by {gap} % of dense", VERDICTS[gap.sign]

    for small, large in pairwise(("2:4", "4:8", "8:16", "16:32", "top:50%")):
        yield in_perplexity(f"{large} beats {small}", f"{large} act", f"{small} act")
    for small, large in pairwise(("2:4", "8:16", "16:32")):
        yield on_tasks(f"{large} beats {small}", f"{large} act", f"{small} act")
    for compare in (in_perplexity, on_tasks):
        yield compare("Pruning activations beats pruning weights", "8:16 act", "8:16 wt")
    for setting, paper in study.PAPER_DROP.items():
        drop = figures.drop(setting)
        verdict = VERDICTS[Estimate(paper - drop.value, drop.error).sign]
        if len(figures.tasks) < len(study.TASKS):
            verdict = "not tested on all four tasks"
        yield f"{_name(setting)} drops no more than {paper:.2f} %", f"{drop} %", verdict
    for setting in ("2:4 act", "8:16 act"):
        paper, dense = study.PAPER_PERPLEXITY[setting], study.PAPER_PERPLEXITY["dense"]
        gap = figures.loss_gap(setting, "dense")
        yield (
            f"{_name(setting)} raises perplexity at most {paper / dense:.2f}× ({dense} → {paper})",
            f"{exp(gap.value):.2f}× here",
            VERDICTS[Estimate(log(paper / dense) - gap.value, gap.error).sign],
        )
    for method, name in study.METHODS.items():
        if method not in ("act", "wt", "norm+permute"):
            yield in_perplexity(f"{name} helps at 8:16", f"8:16 {method}", "8:16 act")
    for named in ("only up_proj", "only o_proj"):
        others = [each for each in study.ALONE if each not in ("only up_proj", "only o_proj")]
        rival = max(others, key=figures.perplexity_of)
        claim = f"{named.split()[1]} is one of the two most sensitive projections"
        _, change, verdict = in_perplexity(claim, rival, named)
        if not set(study.ALONE) <= figures.perplexity.keys():
            yield claim, "–", "not tested"
        else:
            yield claim, f"with {rival.split()[1]} pruned in its place, {change}", verdict
    speed_up = figures.step_speed_up("8:16 act")
    verdict = VERDICTS[1 if speed_up > study.PAPER_SPEED_UP else -1]
    yield (
        f"8:16 can pass the {study.PAPER_SPEED_UP}× that repays hardware",
        f"{speed_up:.2f}× for a whole step",
        verdict,
    )
    yield "Generation suffers more than prefill", "IFEval was not run", "not tested"


def _plot(figures: Figures) -> bytes:
    figure = Figure(figsize=(11, 9), layout="constrained")
    axes = figure.subplot_mosaic([["all", "half"], ["tasks", "tasks"]], height_ratios=(3, 2))
    markers = dict(zip(study.PATTERNS, "sDo^Xv", strict=True))
    colours = {method: f"C{index}" for index, method in enumerate(study.METHODS)}

    def label(text: str, point: tuple[float, float], rise: int, side: str) -> None:
        place = {"xytext": (0, rise), "textcoords": "offset points", "ha": side}
        axes["all"].annotate(text, point, fontsize="small", **place)

    for setting in study.GRID:
        if setting not in figures.perplexity or setting not in figures.speed_ups:
            continue
        pattern, method = setting.split()
        point = figures.speed_ups[setting], figures.perplexity_of(setting)
        axes["all"].scatter(*point, marker=markers[pattern], color=colours[method], s=28)
        if pattern != "30%" and method != "wt":
            row = list(study.METHODS).index(method)
            axes["half"].scatter(point[1], row, marker=markers[pattern], color=colours[method])
    for setting in ("dense", *study.TUNED):
        point = figures.speed_ups[setting], figures.perplexity_of(setting)
        axes["all"].scatter(*point, marker="*", color="black", s=90)
        label(setting, point, -14, "right" if setting == "dense" else "center")
    if "30% wt" in figures.perplexity:
        for setting in ("4:8 wt", "30% wt"):
            label("WT", (figures.speed_ups[setting], figures.perplexity_of(setting)), 5, "right")
    axes["all"].set(
        xlabel="Decoder speed-up on the RTL",
        ylabel="Perplexity",
        yscale="log",
        title="All settings",
    )
    axes["all"].set_xmargin(0.2)
    axes["all"].set_ylim(bottom=10)
    legend = [Line2D([], [], marker=m, color="grey", linestyle="") for m in markers.values()]
    axes["all"].legend(legend, study.PATTERNS.values(), loc="lower right", fontsize="small")

    half, names = axes["half"], [name for key, name in study.METHODS.items() if key != "wt"]
    for setting, style in (("dense", ":"), ("tuned 0.5", "--")):
        half.axvline(figures.perplexity_of(setting), color="black", linestyle=style, label=setting)
    half.set(xscale="log", xlabel="Perplexity", title="Half of the activations kept")
    half.set_xticks(ticks := [20, 30, 50, 70, 100, 150], map(str, ticks))
    half.xaxis.set_minor_formatter(NullFormatter())
    half.set_yticks(range(len(names)), names)
    for tick, colour in zip(half.get_yticklabels(), colours.values(), strict=False):
        tick.set_color(colour)
    half.set_ylim(len(names) - 0.5, -0.5)
    half.legend(loc="lower right", fontsize="small")

    tasks, width = axes["tasks"], 0.8 / len(study.ON_THE_TASKS)
    for index, setting in enumerate(study.ON_THE_TASKS):
        scores = [figures.score(setting, task) for task in figures.tasks]
        places = [task - 0.4 + (index + 0.5) * width for task in range(len(scores))]
        values, errors = [each.value for each in scores], [each.error for each in scores]
        tasks.errorbar(places, values, errors, fmt="o", capsize=3, label=_name(setting))
    tasks.set_xticks(range(len(figures.tasks)), [study.TASKS[task] for task in figures.tasks])
    tasks.set(ylabel="Accuracy, %", title=f"{study.ITEMS} items a task, ± one standard error")
    tasks.legend(ncols=2, loc="lower right", fontsize="small")
    for each in axes.values():
        each.grid(alpha=0.25)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()
