"""``fiberloom run``."""

import argparse
from dataclasses import astuple

from ..api.run import DEFAULT_TOKENS
from ..api.run import run as generate_text
from .model_options import add_model_flags, add_offload_flags, add_sparsity_flags, sparsity_from
from .options import add_memory_flag
from .output import emit, share_rows, table

_COSTS = ("token", "cycles", "without LM head", "multiplies", "bytes read", "bytes written")
_STOPS = {"eos": "the model ended its text", "length": "at the limit of --tokens {tokens}"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add = parser.add_argument
    add("--prompt", required=True, metavar="TEXT", help="the text to continue")
    add("--chat", action="store_true", help="answer the prompt, through the model's chat template")
    add(
        "--tokens",
        type=int,
        default=DEFAULT_TOKENS,
        metavar="T",
        help=f"the most tokens to generate (default {DEFAULT_TOKENS})",
    )
    add(
        "--backend",
        default="golden",
        metavar="B",
        help="golden (default) is the engine's integers in numpy, rtl is the simulated design "
        "with its cycles, and float is the model's own arithmetic",
    )
    add_memory_flag(add)
    add_offload_flags(parser)
    add("--logits", metavar="F.npy", help="save each step's logits")
    add_sparsity_flags(parser)


def run(args: argparse.Namespace) -> None:
    result = generate_text(
        args.model,
        prompt=args.prompt,
        tokens=args.tokens,
        chat=args.chat,
        backend=args.backend,
        memory=args.memory,
        offload=args.offload,
        context=args.context,
        value_threshold=args.value_threshold,
        logits=args.logits,
        **sparsity_from(args),
    )
    summary = [
        ("model", result.model),
        ("build", result.build),
        ("back end", result.backend),
        ("offload", result.offload),
        ("sparsity", result.sparsity),
        ("density", f"{result.density:.4f}"),
        *share_rows(result.peak_share),
        ("bits", result.bits),
        *[("saturations", result.saturations)] * (result.saturations is not None),
        ("stopped", _STOPS[result.stop_reason].format(tokens=args.tokens)),
    ]
    costs = [(repr(step.text), *astuple(step.cost)) for step in result.steps if step.cost]
    note = ""
    if result.cost:
        costs.append(("total", *astuple(result.cost)))
        note = (
            "A row is a whole step on the engine, LM head included, without the host's work.\n"
            f"The first token's figures include the prompt's {result.prompt_tokens} tokens."
        )
    text = result.text if args.chat else args.prompt + result.text
    emit(args, result, text, table(summary), table(costs, _COSTS), note)
