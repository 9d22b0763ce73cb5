"""``fiberloom evaluate``."""

import argparse

from ..api.evaluate import DEFAULT_TOKENS, evaluate
from .model_options import (
    add_model_flags,
    add_offload_flags,
    add_sparsity_flags,
    add_window_flags,
    sparsity_from,
)
from .output import emit, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add = parser.add_argument
    add("--text", metavar="F", help="measure perplexity on this text file")
    add_window_flags(
        parser, f"text windows to score (default: the first {DEFAULT_TOKENS:,} tokens)"
    )
    add("--float", action="store_true", help="floating point, not the engine's integer arithmetic")
    add(
        "--tasks",
        nargs="+",
        action="extend",
        default=[],
        metavar="A,B",
        help="measure accuracy on any of arc_easy, boolq, piqa, winogrande and ifeval",
    )
    add("--tasks-dir", metavar="DIR", help="read TASK.jsonl from here, not from the hub")
    add("--limit", type=int, metavar="N", help="score only the first N items of each task")
    add_offload_flags(parser, context=False)
    add_sparsity_flags(parser)


def run(args: argparse.Namespace) -> None:
    result = evaluate(
        args.model,
        text=args.text,
        in_float=args.float,
        windows=args.windows,
        window_tokens=args.window_tokens,
        tasks=[name for names in args.tasks for name in names.split(",")],
        tasks_dir=args.tasks_dir,
        limit=args.limit,
        offload=args.offload,
        value_threshold=args.value_threshold,
        **sparsity_from(args),
    )
    summary = [
        ("model", result.model),
        ("build", result.build),
        ("sparsity", result.sparsity),
        ("offload", result.offload),
        ("arithmetic", result.arithmetic),
        ("density", f"{result.density:.4f}"),
    ]
    if result.bits is not None:
        summary.append(("bits", f"{result.bits:.3f} read for each weight"))
    if result.perplexity is not None:
        summary.append(("perplexity", f"{result.perplexity:.2f} over {result.tokens:,} tokens"))
    if result.perplexity_stderr is not None:
        summary.append(("std. error", f"{result.perplexity_stderr:.2f}"))
    if result.dense_perplexity is not None:
        summary.append(("dense perplexity", f"{result.dense_perplexity:.2f}"))
        summary.append(("KL from dense", f"{result.kl:.4f}"))
    if result.value_share is not None:
        summary.append(("values read", f"{100 * result.value_share:.1f} % of the cache's rows"))
        summary.append(("saturations", result.saturations))
    scores = [
        (name, f"{100 * score.accuracy:.1f} %", f"{100 * score.stderr:.1f} %", score.items)
        for name, score in result.tasks.items()
    ]
    emit(args, result, table(summary), table(scores, ("task", "accuracy", "std. error", "items")))
