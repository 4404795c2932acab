"""hvd-data check: decode every image, and say what would spoil or stop a job."""

import argparse

from hvd_data.cli.command import Commands, add_command, whole_number
from hvd_data.cli.output import print_json
from hvd_data.cli.path_flags import PATH_HELP, add_path_arguments, mistakes_in_one_line


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "check",
        run,
        summary="decode every image and report what is wrong",
        details=f"{PATH_HELP} It reports unreadable files, sizes, modes, class balance, exact "
        "duplicates, and classes or images that differ or leak between splits. The status is 1 "
        "if a job could not read the data.",
        example="hvd-data check data/cifar10\nhvd-data check labels.csv --root images --json",
    )
    add_path_arguments(parser)
    parser.add_argument(
        "--workers", type=whole_number(1), metavar="N", help="processes (default: one a core)"
    )


def run(arguments: argparse.Namespace) -> int:
    from hvd_data.cli.check.findings import findings
    from hvd_data.cli.check.inspection import inspect
    from hvd_data.cli.check.listing import list_split
    from hvd_data.cli.check.report import print_report
    from hvd_data.cli.layout import find_splits
    from hvd_data.datasets.refusals import collecting
    from hvd_data.runtime.resources import usable_cores

    with mistakes_in_one_line():
        with collecting():  # each split's listing meets its own refusals again
            splits = find_splits(arguments)
        listings = [list_split(split, arguments) for split in splits]
    result = findings(listings, inspect(listings, arguments.workers or usable_cores()))
    (print_json if arguments.json else print_report)(result)
    return 0 if result["ok"] else 1
