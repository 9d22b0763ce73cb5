"""``fiberloom run``."""

import argparse
from dataclasses import astuple

from ..api.run import DEFAULT_TOKENS
from ..api.run import run as generate_text
from .model_options import add_model_flags, add_sparsity_flags, sparsity_from
from .output import emit, table

_COSTS = ("token", "cycles", "decoder cycles", "multiplies", "bytes read", "bytes written")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add = parser.add_argument
    add("--prompt", required=True, metavar="TEXT", help="the text to continue")
    add(
        "--tokens",
        type=int,
        default=DEFAULT_TOKENS,
        metavar="T",
        help=f"new tokens (default {DEFAULT_TOKENS})",
    )
    add("--backend", default="golden", metavar="B", help="golden (default), rtl or float")
    add("--logits", metavar="F.npy", help="save each step's logits")
    add_sparsity_flags(parser)


def run(args: argparse.Namespace) -> None:
    result = generate_text(
        args.model,
        prompt=args.prompt,
        tokens=args.tokens,
        backend=args.backend,
        logits=args.logits,
        **sparsity_from(args),
    )
    summary = [
        ("model", result.model),
        ("build", result.build),
        ("back end", result.backend),
        ("sparsity", result.sparsity),
        ("density", f"{result.density:.4f}"),
    ]
    costs = [(repr(step.text), *astuple(step.cost)) for step in result.steps if step.cost]
    note = ""
    if result.cost:
        costs.append(("total", *astuple(result.cost)))
        note = f"The first token's figures include the prompt's {result.prompt_tokens} tokens."
    emit(args, result, args.prompt + result.text, table(summary), table(costs, _COSTS), note)
