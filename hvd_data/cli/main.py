"""The entry point: one module per command, each of which registers its own parser."""

import os
import signal
import sys
from collections.abc import Sequence

import hvd_data
from hvd_data.cli import bench, check, doctor, index, install_horovod, preview, serve
from hvd_data.cli.command import CommandError, Parser
from hvd_data.cli.output import note

COMMANDS = (install_horovod, doctor, check, preview, bench, index, serve)


def build_parser() -> Parser:
    parser = Parser(
        prog="hvd-data",
        description="Set up, inspect and measure the data of a Horovod job.",
        epilog="example:\n  hvd-data doctor",
    )
    parser.add_argument("--version", action="version", version=hvd_data.__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (CommandError, OSError) as error:
        note("hvd-data: error: " + " ".join(str(error).splitlines()))
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status
