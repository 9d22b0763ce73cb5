"""The SoC with SmolLM2-135M-Instruct at 3 bits: its route, and a reply on its simulation.

    python bench/soc.py DATA [--no-route]

DATA holds text/wikitext2-valid.txt, which the recipe is tuned on. Rewrites the tables of
``docs/chat.md``, and exits with 1 if the SoC's tokens are not the golden model's. It takes about
half an hour, and keeps its recipe and its SoC in build/soc.
"""

import argparse
import logging
from pathlib import Path
from statistics import fmean

from _pages import DOCS, Rows, markdown, rewrite

from fiberloom.api.run import run
from fiberloom.api.soc import SocResult, soc
from fiberloom.api.tune import tune
from fiberloom.host.chat.link import ChatLink, Reply, Token
from fiberloom.soc.simulator import preloaded
from fiberloom.spec.memory import DDR3_PEAK

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Hi!"
"""With the chat template, it has 32 tokens."""
CONTEXT, MOST_TOKENS = 128, 16
FOLDER = Path("build/soc")


def converse(folder: Path) -> tuple[Reply, list[int]]:
    """The reply, and the engine's own cycles up to each of its tokens."""
    with preloaded(folder) as simulator:
        link, busy = ChatLink(simulator), []

        def on_token(token: Token) -> None:
            busy.append(simulator.engine_cycles)
            print(f"{token}, and the engine has run for {busy[-1]} cycles", flush=True)

        reply = link.ask(PROMPT, tokens=MOST_TOKENS, fresh=True, on_token=on_token)
    return reply, busy


def rate(reply: Reply, busy: list[int], mhz: float) -> Rows:
    first, *later = reply.step_cycles
    tokens_a_second = mhz * 1e6 / fmean(later)
    yield "Measure", "Result"
    yield "Cycles of a token", round(fmean(later))
    yield f"Tokens a second at {mhz:g} MHz", f"{tokens_a_second:.1f}"
    yield "The same for each GB/s of the DRAM's peak", f"{1e9 / DDR3_PEAK / fmean(later):.1f}"
    idle = 1 - (busy[-1] - busy[0]) / sum(later)
    yield "The processor's share of a token", f"{100 * idle:.2f} %"
    yield f"First token of the {len(reply.prompt_ids)}-token prompt", f"{first / mhz / 1e6:.2f} s"


def route(made: SocResult) -> Rows:
    yield "LUTs", "Flip-flops", "Block RAMs", "DSPs", "Fmax, plain speed 8", "Fmax, UM5G"
    clocks = (f"{mhz:.1f} MHz" for mhz in (made.fmax_mhz, made.board_fmax_mhz))
    yield made.luts, made.ffs, made.brams, made.dsps, *clocks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", metavar="DATA", nargs="?", type=Path)
    parser.add_argument("--no-route", action="store_true", help="measure the reply alone")
    args = parser.parse_args()
    if not (data := args.data):
        return print("left out: the recipe needs DATA")
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("fiberloom").setLevel(logging.INFO)
    if not (recipe := FOLDER / "recipe.json").exists():
        tune(MODEL, text=data / "text/wikitext2-valid.txt", bits=3, out=recipe)
    made = soc(MODEL, recipe=recipe, context=CONTEXT, out=FOLDER, route=not args.no_route)
    if made.bitstream:
        rewrite(DOCS / "chat.md", "route", markdown(route(made)))
    reply, busy = converse(FOLDER)
    print(reply)
    options = {"recipe": recipe, "build": made.build, "context": CONTEXT}
    golden = run(MODEL, prompt=PROMPT, tokens=MOST_TOKENS, chat=True, offload="all", **options)
    if reply.token_ids != golden.token_ids:
        raise SystemExit(f"the SoC gave {reply.token_ids}, and the golden model {golden.token_ids}")
    said = f'Asked "{PROMPT}", the SoC answers "{reply.text}"\n\n'
    rewrite(DOCS / "chat.md", "rate", said + markdown(rate(reply, busy, made.clock_mhz)))


if __name__ == "__main__":
    main()
