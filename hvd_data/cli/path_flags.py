"""The flags of the commands that read data, and their way to the datasets' keywords."""

import argparse
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hvd_data.cli.command import CommandError, Parser

PATH_HELP = (
    "PATH is a folder per class, a flat folder, a tree of image pairs or of images and masks, a "
    "folder of splits (train, val, test) of any of those, a label table, or tar or Parquet "
    "shards. A folder may be a zip or a tar, and any PATH a URL."
)
_TABLE_KEYWORDS = ("path_column", "label_columns", "tags", "missing", "encoding", "sheet")
_STORAGE_KEYWORDS = ("storage_options", "index", "disk_cache")
_OTHER_KEYWORDS = ("root", "image", "classes", "background", "bits", "mask_colours", "untagged")


def add_path_arguments(parser: Parser) -> None:
    parser.add_argument("path", metavar="PATH", help="a place, shards or a label table")
    add_storage_options(parser)
    parser.add_argument("--index", metavar="FILE", help="from `hvd-data index`")
    parser.add_argument("--disk-cache", metavar="SIZE", help="room for fetched bytes, as in 200GB")
    group = parser.add_argument_group("where PATH does not say enough")
    group.add_argument(
        "--pair", nargs=2, metavar=("INPUT", "TARGET"), help="the names of a pair's two folders"
    )
    group.add_argument(
        "--masks", nargs=2, metavar=("IMAGES", "MASKS"), help="the same for segmentation masks"
    )
    group.add_argument("--image", metavar="NAME", help="the shards' member or column of images")
    group.add_argument("--root", metavar="DIR", help="where a table's images are")
    group.add_argument(
        "--path-column",
        type=_position,
        metavar="NAME",
        help="a table's column of files, by name or from 0",
    )
    group.add_argument(
        "--label-columns",
        nargs="+",
        type=_position,
        metavar="NAME",
        help="a table's columns of labels",
    )
    group.add_argument("--tags", metavar="MARK", help="what parts several labels in a cell")
    group.add_argument("--missing", type=float, metavar="NUMBER", help="for a table's gaps")
    group.add_argument("--encoding", metavar="NAME", help="of a table that is not in UTF-8")
    group.add_argument("--sheet", type=_position, metavar="NAME", help="of a workbook")
    group.add_argument("--classes", nargs="+", metavar="NAME", help="in the order of their numbers")
    group.add_argument("--background", metavar="COLOUR", help="for transparent pictures")
    group.add_argument("--bits", type=int, metavar="N", help="that 16-bit pictures use")
    group.add_argument("--mask-colours", nargs="+", metavar="COLOUR", help="one for each class")
    group.add_argument(
        "--untagged", choices=("stored", "upright"), help="how a partner without EXIF lies"
    )


def add_storage_options(parser: Parser) -> None:
    def parse(text: str) -> dict[str, Any]:
        with suppress(ValueError):
            if isinstance(options := json.loads(text), dict):
                return options
        # Without the text, which may hold a key.
        raise argparse.ArgumentTypeError('give a JSON object, such as {"anon": true}')

    parser.add_argument(
        "--storage-options", type=parse, metavar="JSON", help="for the store's client"
    )


def storage_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name, None) for name in _STORAGE_KEYWORDS}


def reading_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """A dataset's `**options`."""
    return {
        **storage_keywords(arguments),
        "background": arguments.background,
        "bits": arguments.bits,
    }


def table_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _TABLE_KEYWORDS}


def in_flags(message: str) -> str:
    """One of the library's, with its keywords spelled as flags."""
    keywords = "|".join((*_TABLE_KEYWORDS, *_STORAGE_KEYWORDS, *_OTHER_KEYWORDS))
    pattern = rf"(?<![\w/])({keywords})=(?!train_set|\[)( ?)"
    return re.sub(pattern, lambda found: f"--{found[1].replace('_', '-')} ", message).strip()


@contextmanager
def mistakes_in_one_line() -> Iterator[None]:
    """Show the library's refusals as the command's own."""
    try:
        yield
    except (ValueError, OSError, ImportError) as error:
        raise CommandError(in_flags(str(error))) from error


def _position(text: str) -> str | int:
    return int(text) if text.isdecimal() else text
