"""``fiberloom chat``."""

import argparse
import logging
import sys
from typing import Any

from ..api.chat import ChatResult, chat, check_turn, open_chat
from ..api.results import plain
from ..base.errors import InputError
from .output import emit

_STOPS = {
    "eos": "",
    "length": ", to the limit of --tokens",
    "context": ", until the context was full",
}

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "With no --prompt, each line of standard input is a turn of one conversation. "
        "Ctrl-C stops a reply, and Ctrl-D ends the conversation."
    )
    add = parser.add_argument
    add("folder", metavar="DIR", help="the folder that soc wrote")
    where = parser.add_mutually_exclusive_group(required=True).add_argument
    where("--simulate", action="store_true", help="run the SoC under Verilator")
    where("--port", metavar="TTY", help="the board's serial port")
    add("--prompt", metavar="TEXT", help="answer this, and end")
    add("--tokens", type=int, metavar="N", help="the most tokens of a reply (default: no limit)")
    add("--raw", action="store_true", help="continue the text, with no chat template")
    add(
        "--temperature",
        type=float,
        default=0.0,
        metavar="T",
        help="0 (default) takes the best token",
    )
    add("--top-k", type=int, metavar="K", help="draw from the K best tokens")
    add("--seed", type=int, default=0, metavar="I", help="the seed of the draws")


def run(args: argparse.Namespace) -> None:
    def show(text: str) -> None:
        if not args.json:
            print(text, end="", flush=True, file=args.stdout)

    sampling = {name: getattr(args, name) for name in ("tokens", "temperature", "top_k", "seed")}
    turn = {**sampling, "raw": args.raw, "on_text": show}
    if args.prompt is not None:
        result = chat(args.folder, args.prompt, port=args.port, **turn)
        _close_reply(args, result)
        document = plain(result)
    else:
        check_turn("?", **sampling)
        turns = plain(_converse(args, turn))
        document = {**(turns[-1] if turns else {}), "turns": turns}
    if args.json:
        emit(args, document)


def _converse(args: argparse.Namespace, turn: dict[str, Any]) -> list[ChatResult]:
    results = []
    with open_chat(args.folder, args.port) as conversation:
        while line := _next_line():
            if not (prompt := line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")):
                continue
            try:
                results.append(conversation.ask(prompt, **turn))
            except InputError as error:
                log.warning("%s", error)
            except KeyboardInterrupt:
                turn["on_text"]("\n")
                log.warning("the reply was stopped")
            else:
                _close_reply(args, results[-1])
    return results


def _next_line() -> bytes:
    if sys.stdin.isatty():
        print("> ", end="", flush=True, file=sys.stderr)
    return sys.stdin.buffer.readline()


def _close_reply(args: argparse.Namespace, result: ChatResult) -> None:
    if not args.json:
        print(flush=True, file=args.stdout)
    if result.restarted:
        log.warning("the context was full, so that turn began a new conversation")
    times = [f"{len(result.token_ids)} tokens{_STOPS.get(result.stop_reason, '')}"]
    if result.step_cycles:
        times.append(f"the first after {result.step_cycles[0] / result.clock_mhz / 1e6:.3g} s")
    if result.tokens_per_second:
        times.append(f"then {result.tokens_per_second:,.1f} a second")
    log.info(
        "%s, at %g MHz%s", "; ".join(times), result.clock_mhz, " (simulated)" * result.simulated
    )
