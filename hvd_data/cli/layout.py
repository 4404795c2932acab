"""Telling what the PATH of `check`, `preview` and `bench` holds, without torch."""

import argparse
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from hvd_data.cli.command import CommandError, Parser

Kind = Literal["classes", "flat", "pairs", "table"]

PATH_HELP = (
    "PATH is a folder per class, a flat folder, a tree of image pairs, a folder of splits "
    "(train, val, test) of any of those, or a label table."
)
_PAIR_NAMES = (
    ("blur_gamma", "sharp"),
    ("blur", "sharp"),
    ("input", "target"),
    ("input", "gt"),
    ("noisy", "clean"),
    *((f"{split}_blur", f"{split}_sharp") for split in ("train", "val", "test")),
)
_MOST_WRAPPERS = 3
_SCENES_PROBED = 5


@dataclass(frozen=True)
class Split:
    """One dataset. `name` is empty where PATH has no splits."""

    name: str
    kind: Kind
    path: str
    pair: tuple[str, str] = ("", "")

    def describe(self) -> str:
        return {
            "classes": "a folder per class",
            "flat": "images without labels",
            "pairs": "pairs of {}/ and {}/".format(*self.pair),
            "table": "a label table",
        }[self.kind]


def add_path_arguments(parser: Parser) -> None:
    parser.add_argument("path", metavar="PATH", help="a folder or a label table")
    group = parser.add_argument_group("where PATH does not say enough")
    group.add_argument(
        "--pair", nargs=2, metavar=("INPUT", "TARGET"), help="the names of a pair's two folders"
    )
    group.add_argument("--root", metavar="DIR", help="where a table's images are")
    group.add_argument(
        "--path-column", metavar="NAME", help="a table's column of files, by name or from 0"
    )
    group.add_argument(
        "--label-columns", nargs="+", metavar="NAME", help="a table's columns of labels"
    )


def table_columns(arguments: argparse.Namespace) -> dict[str, Any]:
    """The column flags, as the library's keywords."""

    def column(text: str) -> str | int:
        return int(text) if text.isdecimal() else text

    return {
        "path_column": arguments.path_column and column(arguments.path_column),
        "label_columns": arguments.label_columns and list(map(column, arguments.label_columns)),
    }


@contextmanager
def mistakes_in_one_line() -> Iterator[None]:
    """Show the library's refusals as the command's own, with its keywords spelled as flags."""
    try:
        yield
    except (ValueError, OSError) as error:
        keyword = r"(?<![\w/])(root|path_column|label_columns)="
        message = re.sub(keyword, lambda found: f"--{found[1].replace('_', '-')} ", str(error))
        raise CommandError(message.strip()) from error


def find_splits(arguments: argparse.Namespace) -> list[Split]:
    """The datasets at `arguments.path`, the training one first."""
    from hvd_data.datasets.scanning import image_folders
    from hvd_data.datasets.splits import are_splits, role_of

    path = os.path.expanduser(arguments.path)
    pair = (arguments.pair[0], arguments.pair[1]) if arguments.pair else None
    if not os.path.exists(path):
        raise CommandError(f"{path!r} does not exist; give a folder of images or a label table")
    if not os.path.isdir(path):
        return [_table(path, pair)]
    if arguments.root or arguments.path_column or arguments.label_columns:
        raise CommandError(
            f"{path} is a folder, and --root, --path-column and --label-columns are for a table; "
            "give the table as PATH"
        )
    if not _entries(path)[1] and not image_folders(path):
        raise CommandError(f"{path} holds no images; give a folder of images or a label table")
    # Archives often wrap their content in a folder or two.
    inner = path
    for _ in range(_MOST_WRAPPERS + 1):
        folders = image_folders(inner)
        if are_splits(folders) and not _pair_in(inner, pair):
            folders.sort(key=lambda name: ["train", "val", "test", None].index(role_of(name)))
            return [_dataset(name, os.path.join(inner, name), pair) for name in folders]
        if len(folders) != 1:
            break
        inner = os.path.join(inner, folders[0])
    found = _dataset("", inner, pair)
    return [found if found.kind == "pairs" else _dataset("", path, pair)]


def _table(path: str, pair: tuple[str, str] | None) -> Split:
    from hvd_data.datasets.scanning import EXTENSIONS

    if path.lower().endswith(EXTENSIONS):
        raise CommandError(f"{path} is one image; give its folder, or a label table")
    if pair:
        raise CommandError(f"{path} is a file, and --pair is for a folder")
    return Split("", "table", path)


def _dataset(name: str, path: str, given: tuple[str, str] | None) -> Split:
    from hvd_data.datasets.scanning import image_folders

    folders = image_folders(path)
    places = [path, *(os.path.join(path, scene) for scene in folders[:_SCENES_PROBED])]
    if pair := given or next(filter(None, (_pair_in(place, None) for place in places)), None):
        return Split(name, "pairs", path, pair)
    return Split(name, "classes" if folders else "flat", path)


def _pair_in(path: str, given: tuple[str, str] | None) -> tuple[str, str] | None:
    """Two folders are a pair if they share a name: blur/ and sharp/ may also be two classes."""
    for pair in [given] if given else _PAIR_NAMES:
        first, second = (os.path.join(path, name) for name in pair)
        if os.path.isdir(first) and os.path.isdir(second) and _stems(first) & _stems(second):
            return pair
    return None


def _stems(path: str) -> set[str]:
    folders, images = _entries(path)
    return {*folders, *(os.path.splitext(name)[0] for name in images)}


def _entries(path: str) -> tuple[list[str], list[str]]:
    from hvd_data.datasets.scanning import read_folder
    from hvd_data.runtime.progress import Progress

    with Progress(f"scanning {path}", "files") as progress:
        folders, images = read_folder(os.fsencode(path), progress)
    return [os.fsdecode(name) for name in folders], [os.fsdecode(name) for name in images]
