"""The ``fiberloom`` command: picks a command, and turns every failure into one message.

A command is a module of this package with ``add_arguments(parser)`` and ``run(args)``, which
prints through :func:`.output.emit` and raises a ``FiberloomError`` to fail. Only the chosen
command's module is imported. Each command has a summary here and examples in :mod:`.examples`.
"""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from importlib import import_module
from typing import Any, NoReturn

from ..base.errors import FiberloomError, InputError
from ..base.progress import ProgressHandler
from .examples import EXAMPLES, FIRST_STEPS, as_help
from .streams import safe_streams

_DESCRIPTION = (
    "A generator for a sparse tensor engine. The engine keeps the N largest of every M activations "
    "of a language model's layer (N:M), and skips the multiplies and weights of the rest."
)

COMMANDS = {
    "generate": "write an engine's Verilog, C header, JSON description and FuseSoC core",
    "simulate": "run one layer on the RTL and check it against the golden model",
    "einsum": "run a sparse tensor expression on the RTL and check it",
    "synth": "report area and timing on an FPGA, or write a board's bitstream",
    "sweep": "measure a grid of builds, and write one report",
    "pack": "write the memory image of a layer or a model for firmware",
    "estimate": "project a language model's cycles, bytes and energy from its shapes",
    "capture": "save one layer of a language model, with its real inputs",
    "evaluate": "measure a language model's quality under a pattern, a method or a recipe",
    "tune": "choose a pattern and a method for each matrix of a language model",
    "run": "generate text with a language model's linear layers on the engine",
    "soc": "build an SoC that chats with a language model: simulation, SD card and bitstream",
    "chat": "chat with that SoC, in simulation or over a serial port",
    "doctor": "show which tools were found, and how to get the rest",
}


class _ShortUsage(argparse.HelpFormatter):
    """The usage line names only what a command needs. The options are listed below it."""

    def add_usage(self, usage: Any, actions: Any, groups: Any, prefix: Any = None) -> None:
        needed = [action for action in actions if action.required or not action.option_strings]
        super().add_usage(usage, [*needed, argparse.Action([], "options", nargs="?")], [], prefix)


class _Parser(argparse.ArgumentParser):
    def __init__(self, *, examples: dict[str, str], **settings: Any) -> None:
        super().__init__(**settings)
        self.examples = examples

    def format_help(self) -> str:
        return super().format_help() + as_help(self.examples)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print(f"fiberloom {version('fiberloom')}")
        parser.exit()


class _Terminated(BaseException):
    """Unwinds like Ctrl-C, so that child processes end and drafts are removed."""


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line and returns its exit code."""
    with safe_streams():
        return _exit_code(list(sys.argv[1:] if argv is None else argv))


def _exit_code(argv: list[str]) -> int:
    try:
        with _terminating_cleanly():
            _dispatch(argv)
    except FiberloomError as error:
        return _fail(error, str(error), error.exit_code)
    except KeyboardInterrupt as error:
        return _fail(error, "interrupted", 128 + signal.SIGINT)
    except _Terminated as error:
        return _fail(error, "terminated", 128 + error.args[0])
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except MemoryError as error:
        return _fail(error, "out of memory", 1)
    except OSError as error:
        return _fail(error, str(error), 1)
    except UnicodeEncodeError as error:
        text = error.object[max(0, error.start - 40) : error.end + 40]
        remedy = "" if error.encoding == "utf-8" else "; use a UTF-8 locale, or set PYTHONUTF8=1"
        return _fail(error, f"{text!r} cannot be written in {error.encoding}{remedy}", 2)
    except Exception as error:
        hint = "set FIBERLOOM_DEBUG=1 for the traceback"
        return _fail(error, f"internal error: {type(error).__name__}: {error} ({hint})", 1)
    return 0


def _dispatch(argv: list[str]) -> None:
    parser = _parser(chosen=next((word for word in argv if not word.startswith("-")), None))
    stdout = sys.stdout
    try:
        args = parser.parse_args(argv, argparse.Namespace(stdout=stdout))
        # Whatever a library prints must stay out of the result.
        with _progress(args.quiet), redirect_stdout(sys.stderr):
            args.run(args)
    finally:
        stdout.flush()


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = _Parser(prog="fiberloom", description=_DESCRIPTION, examples=FIRST_STEPS)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name,
            help=summary,
            description=description,
            examples=EXAMPLES[name],
            formatter_class=_ShortUsage,
            allow_abbrev=False,
        )
        if name == chosen:
            module = import_module(f".{name}", __package__)
            module.add_arguments(command)
            command.add_argument("--json", action="store_true", help="print the result as JSON")
            command.add_argument("-q", "--quiet", action="store_true", help="show no progress")
            command.set_defaults(run=module.run)
    return parser


@contextmanager
def _progress(quiet: bool) -> Iterator[None]:
    """Shows the package's log on standard error."""
    logger, handler = logging.getLogger("fiberloom"), ProgressHandler()
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


@contextmanager
def _terminating_cleanly() -> Iterator[None]:
    def terminate(number: int, _frame: object) -> NoReturn:
        raise _Terminated(number)

    # A signal that is ignored, as under nohup, stays so.
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _fail(error: BaseException, message: str, code: int) -> int:
    with suppress(OSError):  # If nothing reads standard error, the exit code still tells.
        if os.environ.get("FIBERLOOM_DEBUG"):
            import traceback

            traceback.print_exception(error)
        print(f"fiberloom: {message}", file=sys.stderr)
    return code
