"""The commands and their options."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from typing import NoReturn

from runtimemeasure.cli.compare import compare
from runtimemeasure.cli.devices import devices
from runtimemeasure.cli.errors import fail
from runtimemeasure.cli.run import run
from runtimemeasure.cli.show import show
from runtimemeasure.formats.views import SORT_KEYS
from runtimemeasure.processes.autosave import save_nothing
from runtimemeasure.results.comparing import DEFAULT_LIMIT_PERCENT
from runtimemeasure.version import VERSION


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        fail(f"{message}. See '{self.prog} --help'.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Carry out a command line, by default the process's own, and return the exit status."""
    options = vars(_parser().parse_args(arguments))
    if options["command"] is not run:
        save_nothing()
    return int(options.pop("command")(**options))


def _parser() -> _Parser:
    parser = _Parser(
        prog="runtimemeasure", description="Time OpenCL, CUDA and host code.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(command: Callable[..., int], usage: str | None = None) -> _Parser:
        summary = command.__doc__
        added = commands.add_parser(
            command.__name__, help=summary, description=summary, usage=usage, allow_abbrev=False
        )
        added.set_defaults(command=command)
        return added

    def add_outputs(to: _Parser, what: str) -> None:
        formats = ".json, .csv, .html, .txt or .trace.json; may be repeated"
        to.add_argument(
            "-o",
            "--output",
            dest="outputs",
            metavar="FILE",
            action="append",
            default=[],
            help=f"{what} {formats}",
        )

    running = add(run, "%(prog)s [-o FILE]... [--no-auto] (SCRIPT | -m MODULE) [ARG ...]")
    add_outputs(running, "also save the report, as")
    running.add_argument(
        "--no-auto", dest="auto", action="store_false", help="time only the program's own timers"
    )
    running.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    running.add_argument(
        "argv", metavar="SCRIPT", nargs=argparse.REMAINDER, help="the program and its arguments"
    )

    showing = add(show)
    showing.add_argument("paths", metavar="FILE", nargs="+", help="a .json report; several are merged")
    add_outputs(showing, "save the report instead of printing it, as")
    showing.add_argument("--sort", metavar="COLUMN", help=f"order the rows by {', '.join(SORT_KEYS)}")
    showing.add_argument("--top", metavar="N", type=int, help="keep N rows under each parent; sum the rest")
    showing.add_argument("--flat", action="store_true", help="list names instead of call paths")
    showing.add_argument("--width", metavar="COLUMNS", type=int, help="default: the terminal's, or 80")

    comparing = add(compare)
    comparing.add_argument("base", metavar="BASE", help="the .json report to compare with")
    comparing.add_argument("new", metavar="NEW", help="the .json report to judge")
    comparing.add_argument(
        "--fail-above",
        dest="limit_percent",
        metavar="PERCENT",
        type=float,
        default=DEFAULT_LIMIT_PERCENT,
        help="how much slower a timer may become (default: %(default)g)",
    )

    add(devices)
    return parser
