"""A real model whole on the RTL, behind LiteDRAM: a token's cycles by step, and its quality.

    python bench/transformer.py DATA [--table NAME]

DATA holds text/wikitext2-valid.txt and text/wikitext2-test.txt. Rewrites the tables of
``docs/transformer.md``, in about half an hour, and shares its recipe with ``bench/peer.py``. The
prompt runs on the RTL. For a decode step the golden model fills the cache, and the RTL then takes
the text's next tokens. Exits with 1 if any logit differs from the golden model's.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from _pages import DOCS, Rows, markdown, rewrite

from fiberloom.api.offload import Loaded, Offload, chat_build
from fiberloom.api.tune import tune
from fiberloom.golden.transformer.model import VALUE_THRESHOLD
from fiberloom.golden.transformer.sequence import Sequence
from fiberloom.host.transformer.session import Session
from fiberloom.llm.perplexity import perplexity
from fiberloom.llm.text import read_windows
from fiberloom.llm.whole import compare_whole

MODEL = "HuggingFaceTB/SmolLM2-135M"
RECIPE = Path("build/quality/recipe-ladder-3.json")
PROMPT = 32
CONTEXTS = (128, 1024)
STEPS = 3
"""Tokens that are decoded at each context."""
WINDOWS = 4
THRESHOLDS = (Fraction(VALUE_THRESHOLD), Fraction(0))
SAMPLE_CYCLES = 503

ALL = "**All**"
GROUPS = {
    "q, k, v and o": ("q_proj", "k_proj", "v_proj", "o_proj"),
    "Gate, up and down": ("gate_proj", "up_proj", "down_proj"),
    "LM head and candidates": ("lm_head", "candidates"),
    "RoPE and the cache's append": ("rope", "cache"),
    "Scores, softmax and values": ("scores", "softmax", "values"),
    "Norms and quantising": ("norm", "quantise"),
    "SiLU, residuals and embedding": ("silu", "residual", "embed"),
}


@contextmanager
def sampling(session: Session) -> Iterator[Counter[str]]:
    """Counts cycles for each step, by reading ``jobs_done`` as the chains run."""
    device: Any = session.driver.device
    controller, spent, usual = session.driver.controller, Counter[str](), device.stride
    chains = session.compiled.chains
    steps = {chain.descriptor: chains[name].steps for name, chain in session.linked.chains.items()}
    last = device.cycles

    def sample(_: int) -> None:
        nonlocal last
        running = steps[controller.read("descriptor")]
        step = running[min(controller.read("jobs_done"), len(running) - 1)]
        spent[step.name] += device.cycles - last
        last = device.cycles

    device.stride, device.on_progress = SAMPLE_CYCLES, sample
    try:
        yield spent
    finally:
        device.stride, device.on_progress = usual, None


def measure(session: Session, golden: Sequence, runs: list[list[int]]) -> dict[str, float]:
    """Feeds each run of tokens, and gives the figures of the mean token."""
    totals, tokens = Counter[str](), sum(map(len, runs))
    for ids in runs:
        with sampling(session) as spent:
            _, counters = session.feed(ids)
        if not np.array_equal(session.logits(), golden.feed(ids)):
            raise SystemExit(f"the logits at position {golden.position} are not the golden model's")
        print(f"position {golden.position}: {counters}\n{dict(spent)}", flush=True)
        totals.update(
            {group: sum(spent[name] for name in names) for group, names in GROUPS.items()}
        )
        totals[ALL] += counters.cycles
        totals["Of which the lanes multiply"] += counters.lane_rows
        totals["MB read"] += counters.bytes_read
    return {name: total / tokens / 1e6 for name, total in totals.items()}


def steps(job: Offload, loaded: Loaded, text: Path) -> Rows:
    [ids] = read_windows(job.checkpoint, text, 1, max(CONTEXTS) + STEPS).tolist()
    golden, columns = Sequence(loaded.model), {}
    with job.simulating(loaded) as session:
        for context in CONTEXTS:
            golden.feed(ids[golden.position : context])
            session.resume(golden)
            runs = [[token] for token in ids[context:][:STEPS]]
            columns[f"Decode at {context:,}"] = measure(session, golden, runs)
        session.position = golden.position = 0
        columns[f"Prompt of {PROMPT}"] = measure(session, golden, [ids[:PROMPT]])
    yield "Million cycles a token", *columns
    for name in next(iter(columns.values())):
        yield name, *(f"{figures[name]:.2f}" for figures in columns.values())


def thresholds(job: Offload, loaded: Loaded, text: Path) -> Rows:
    """The RTL takes the last token of the last text window again."""
    windows = read_windows(job.checkpoint, text, WINDOWS, None)
    last = windows.shape[1] - 1
    yield "`--value-threshold`", "Perplexity", "KL", "Values read", f"Million cycles at {last}"
    for threshold in THRESHOLDS:
        loaded = loaded._replace(model=replace(loaded.model, value_threshold=float(threshold)))
        golden = Sequence(loaded.model)
        scored = compare_whole(golden, loaded.torch_model, windows)
        quality = f"{perplexity(scored.losses):.2f}", f"{scored.divergences.mean():.3f}"
        share, golden.position = f"{100 * golden.value_share:.0f} %", last
        print(threshold, *quality, share, f"{golden.saturations} saturations", flush=True)
        with job.simulating(loaded) as session:
            session.resume(golden)
            cycles = measure(session, golden, [windows[-1, last:].tolist()])[ALL]
        yield str(threshold), *quality, share, f"{cycles:.2f}"


def main() -> None:
    tables = {table.__name__: table for table in (steps, thresholds)}
    parser = argparse.ArgumentParser(description=str(__doc__).splitlines()[0])
    parser.add_argument("data", metavar="DATA", nargs="?", type=Path)
    parser.add_argument("--table", choices=tables, help="rewrite only this one")
    args = parser.parse_args()
    if not (data := args.data):
        return print("left out: the recipe and the scores need DATA")
    if not RECIPE.exists():
        tune(MODEL, text=data / "text/wikitext2-valid.txt", bits=3, out=RECIPE)
    job = Offload.choose(MODEL, memory="ddr3", recipe=RECIPE, build=chat_build(RECIPE))
    loaded, text = job.load(), data / "text/wikitext2-test.txt"
    for name in [args.table] if args.table else tables:
        rewrite(DOCS / "transformer.md", name, markdown(tables[name](job, loaded, text)))


if __name__ == "__main__":
    main()
