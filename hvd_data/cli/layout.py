"""Telling what the PATH of `check`, `preview` and `bench` holds, without torch."""

import argparse
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from hvd_data.cli.command import CommandError, Parser
from hvd_data.storage.addresses import shown

if TYPE_CHECKING:
    from hvd_data.datasets.roots import Root
    from hvd_data.storage.packed import PackedStrings

Kind = Literal["classes", "flat", "masks", "pairs", "shards", "table"]
ROLES = ("train", "val", "test", None)

PATH_HELP = (
    "PATH is a folder per class, a flat folder, a tree of image pairs or of images and masks, a "
    "folder of splits (train, val, test) of any of those, a label table, or tar or Parquet "
    "shards. A folder may be a zip or a tar, and any PATH a URL."
)
_PAIR_NAMES = (
    ("blur_gamma", "sharp"),
    ("blur", "sharp"),
    ("input", "target"),
    ("input", "gt"),
    ("noisy", "clean"),
    *((f"{split}_blur", f"{split}_sharp") for split in ("train", "val", "test")),
)
_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
_MASK_FOLDERS = ("masks", "mask", "segmentationclass", "labels", "label", "annotations", "seg")
_MOST_WRAPPERS = 3
_SCENES_PROBED = 5


@dataclass(frozen=True)
class Split:
    """One dataset. `name` is empty where PATH has no splits."""

    name: str
    kind: Kind
    path: str
    pair: tuple[str, str] = ("", "")
    root: Any = field(default=None, compare=False, repr=False)  # of a tree of files
    shards: list[str] = field(default_factory=list, compare=False, repr=False)

    def describe(self) -> str:
        return {
            "classes": "a folder per class",
            "flat": "images without labels",
            "masks": "images in {}/ with masks in {}/".format(*self.pair),
            "pairs": "pairs of {}/ and {}/".format(*self.pair),
            "shards": "shards",
            "table": "a label table",
        }[self.kind]

    def pairs(self) -> "tuple[PackedStrings, PackedStrings]":
        from hvd_data.datasets.folders.pairing import find_pairs

        # Pascal VOC has masks for only some of its images.
        is_voc = self.kind == "masks" and self.pair[0] == "JPEGImages"
        return find_pairs(self.root, *self.pair, lone="skip inputs" if is_voc else "refuse")


class Folders(NamedTuple):
    """Two folders whose files belong together."""

    kind: Kind
    names: tuple[str, str]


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
        "--path-column", metavar="NAME", help="a table's column of files, by name or from 0"
    )
    group.add_argument(
        "--label-columns", nargs="+", metavar="NAME", help="a table's columns of labels"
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
    except (ValueError, OSError, ImportError) as error:
        keyword = r"(?<![\w/])(root|path_column|label_columns|image|index|disk_cache)="
        message = re.sub(keyword, lambda found: f"--{found[1].replace('_', '-')} ", str(error))
        raise CommandError(message.strip()) from error


def storage_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The storage flags, as the library's keywords."""
    names = ("storage_options", "index", "disk_cache")
    return {name: getattr(arguments, name, None) for name in names}


def find_splits(arguments: argparse.Namespace) -> list[Split]:
    """The datasets at `arguments.path`, the training one first."""
    from hvd_data.cli.places import is_table, open_place
    from hvd_data.datasets.roots import Root

    if arguments.pair and arguments.masks:
        raise CommandError("give --pair for two pictures or --masks for segmentation, not both")
    names = arguments.pair or arguments.masks
    pair = Folders("pairs" if arguments.pair else "masks", tuple(names)) if names else None
    if is_table(arguments):
        return [_table(arguments.path, pair)]
    place = open_place(arguments)
    if not isinstance(place, Root):
        if pair:
            raise CommandError(f"{shown(arguments.path)} holds shards, and {_flag(pair)}")
        return [Split(name, "shards", label, shards=files) for name, label, files in place]
    if arguments.image:
        raise CommandError(f"{place.name} holds no shards, and --image is for those")
    return _splits_in(place, pair)


def _splits_in(root: "Root", pair: Folders | None) -> list[Split]:
    from hvd_data.datasets.split_names import are_splits, role_of

    # Archives often wrap their content in a folder or two.
    inner = root
    for _ in range(_MOST_WRAPPERS + 1):
        folders = inner.image_folders()
        if are_splits(folders) and not _pair_in(inner, pair):
            folders.sort(key=lambda name: ROLES.index(role_of(name)))
            return [_dataset(name, inner.inside(name), pair) for name in folders]
        if len(folders) != 1:
            break
        inner = inner.inside(folders[0])
    found = _dataset("", inner, pair)
    return [found if found.kind in ("pairs", "masks") else _dataset("", root, pair)]


def _table(path: str, pair: Folders | None) -> Split:
    from hvd_data.datasets.scanning import EXTENSIONS

    if path.lower().endswith(EXTENSIONS):
        raise CommandError(f"{shown(path)} is one image; give its folder, or a label table")
    if pair:
        raise CommandError(f"{shown(path)} is a file, and {_flag(pair)}")
    return Split("", "table", shown(os.path.expanduser(path)))


def _dataset(name: str, root: "Root", given: Folders | None) -> Split:
    folders = root.image_folders()
    places = [root, *map(root.inside, folders[:_SCENES_PROBED])]
    if pair := given or next(filter(None, (_pair_in(place, None) for place in places)), None):
        return Split(name, pair.kind, root.name, pair.names, root)
    return Split(name, "classes" if folders else "flat", root.name, root=root)


def _pair_in(root: "Root", given: Folders | None) -> Folders | None:
    """Two folders are a pair if they share a name: blur/ and sharp/ may also be two classes."""
    for pair in [given] if given else _candidates(root):
        first, second = pair.names
        if all(map(root.is_folder, pair.names)) and _stems(root, first) & _stems(root, second):
            return pair
    return None


def _candidates(root: "Root") -> Iterator[Folders]:
    yield from (Folders("pairs", names) for names in _PAIR_NAMES)
    # Detection datasets have a labels/ too, of text files.
    if named_like_masks(root.entries()[0]) and (names := named_like_masks(root.image_folders())):
        yield Folders("masks", names)


def named_like_masks(folders: list[str]) -> tuple[str, str] | None:
    """The folders of images and of masks, to go by their names."""
    spelled = {name.lower(): name for name in folders}
    images, masks = (
        next(filter(None, map(spelled.get, known)), None)
        for known in (_IMAGE_FOLDERS, _MASK_FOLDERS)
    )
    return (images, masks) if images and masks else None


def _flag(pair: Folders) -> str:
    return f"{'--pair' if pair.kind == 'pairs' else '--masks'} is for a folder"


def _stems(root: "Root", folder: str) -> set[str]:
    folders, images = root.entries(folder)
    return {*folders, *(os.path.splitext(name)[0] for name in images)}
