"""What every command shares: its parser, and the way it refuses."""

import argparse
import textwrap
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from hvd_data.cli.output import printable
from hvd_data.storage.addresses import without_secrets


class CommandError(Exception):
    """A fault that the user can cure. It is shown as one line, with status 2."""


class Parser(argparse.ArgumentParser):
    """Answers a mistake in one line, without the usage text."""

    def __init__(self, **options: Any) -> None:
        super().__init__(
            formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options
        )

    def error(self, message: str) -> NoReturn:
        message = printable(without_secrets(message))
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


Commands: TypeAlias = "argparse._SubParsersAction[Parser]"


def add_command(
    commands: Commands,
    name: str,
    run: Callable[[argparse.Namespace], int],
    *,
    summary: str,
    example: str,
    details: str = "",
    json: bool = True,
) -> Parser:
    """Add a command whose `run` returns the exit status."""
    parser = commands.add_parser(
        name,
        help=summary,
        description=textwrap.fill(f"{summary[0].upper()}{summary[1:]}. {details}", 79),
        epilog="example:\n" + textwrap.indent(example, "  "),
    )
    parser.set_defaults(run=run)
    if json:
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def whole_number(minimum: int) -> Callable[[str], int]:
    """An argument type for integers from `minimum` up."""

    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {minimum} up")
        return int(text)

    return parse
