"""A real model whole on the RTL, behind LiteDRAM: the cycles of a token, by step.

    python bench/transformer.py --recipe recipe.json --text wikitext2-test.txt

Rewrites the table ``steps`` of ``docs/transformer.md``, in about a quarter of an hour. The prompt
runs on the RTL. For a decode step the golden model fills the cache, and the RTL then takes the
text's next tokens. Exits with 1 if any logit differs from the golden model's.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from _pages import DOCS, Rows, markdown, rewrite

from fiberloom.api.offload import Offload, chat_build
from fiberloom.golden.transformer.sequence import Sequence
from fiberloom.host.transformer.session import Session
from fiberloom.llm.text import read_windows

MODEL = "HuggingFaceTB/SmolLM2-135M"
PROMPT = 32
CONTEXTS = (128, 1024)
SAMPLE_CYCLES = 503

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
        totals.update({"**All**": counters.cycles, "MB read": counters.bytes_read})
    return {name: total / tokens / 1e6 for name, total in totals.items()}


def table(columns: dict[str, dict[str, float]]) -> Rows:
    yield "Million cycles a token", *columns
    for name in next(iter(columns.values())):
        yield name, *(f"{figures[name]:.2f}" for figures in columns.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=str(__doc__).splitlines()[0])
    parser.add_argument("--recipe", required=True, help=f"from `fiberloom tune {MODEL} --bits 3`")
    parser.add_argument("--text", required=True)
    parser.add_argument("--tokens", type=int, default=3, help="decode steps at each context")
    args = parser.parse_args()
    job = Offload.choose(MODEL, memory="ddr3", recipe=args.recipe, build=chat_build(args.recipe))
    [ids] = read_windows(job.checkpoint, args.text, 1, max(CONTEXTS) + args.tokens).tolist()
    loaded = job.load()
    golden, columns = Sequence(loaded.model), {}
    with job.simulating(loaded) as session:
        for context in CONTEXTS:
            golden.feed(ids[golden.position : context])
            session.resume(golden)
            runs = [[token] for token in ids[context:][: args.tokens]]
            columns[f"Decode at {context:,}"] = measure(session, golden, runs)
        session.position = golden.position = 0
        columns[f"Prompt of {PROMPT}"] = measure(session, golden, [ids[:PROMPT]])
    rewrite(DOCS / "transformer.md", "steps", markdown(table(columns)))


if __name__ == "__main__":
    main()
