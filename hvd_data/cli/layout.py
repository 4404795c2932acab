"""Telling what the PATH of `check`, `preview` and `bench` holds, without torch."""

import argparse
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from hvd_data.cli.command import CommandError
from hvd_data.cli.places import is_table, open_place
from hvd_data.datasets.folders.pairing import find_pairs, named_like_masks
from hvd_data.datasets.refusals import refuse
from hvd_data.datasets.roots import Root
from hvd_data.datasets.scanning import EXTENSIONS
from hvd_data.datasets.shards.sets import check_set
from hvd_data.datasets.split_names import ROLES, are_splits, role_of
from hvd_data.storage.addresses import shown
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.places.patterns import Sweep

Kind = Literal["classes", "flat", "masks", "pairs", "shards", "table"]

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
    root: Any = field(default=None, compare=False, repr=False)  # of a tree of files
    shards: list[str] = field(default_factory=list, compare=False, repr=False)
    sweeps: list[Sweep] = field(default_factory=list, compare=False, repr=False)

    def describe(self) -> str:
        return {
            "classes": "a folder per class",
            "flat": "images without labels",
            "masks": "images in {}/ with masks in {}/".format(*self.pair),
            "pairs": "pairs of {}/ and {}/".format(*self.pair),
            "shards": "shards",
            "table": "a label table",
        }[self.kind]

    def whole_shards(self) -> list[str]:
        """As a list, which a dataset does not question. So its checks of a folder are made here."""
        for sweep in self.sweeps:
            try:
                check_set(sweep)
            except ValueError as error:
                refuse(error)
        return self.shards

    def pairs(self) -> tuple[PackedStrings, PackedStrings]:
        # Pascal VOC has masks for only some of its images.
        is_voc = self.kind == "masks" and self.pair[0] == "JPEGImages"
        return find_pairs(self.root, *self.pair, skip_lone_inputs=is_voc)


class Folders(NamedTuple):
    """Two folders whose files belong together."""

    kind: Kind
    names: tuple[str, str]


def find_splits(arguments: argparse.Namespace) -> list[Split]:
    """The datasets at `arguments.path`, the training one first."""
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
        return [
            Split(name, "shards", label, shards=files, sweeps=sweeps)
            for name, label, files, sweeps in place
        ]
    if arguments.image:
        raise CommandError(f"{place.name} holds no shards, and --image is for those")
    return _splits_in(place, pair)


def _splits_in(root: Root, pair: Folders | None) -> list[Split]:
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
    if path.lower().endswith(EXTENSIONS):
        raise CommandError(f"{shown(path)} is one image; give its folder, or a label table")
    if pair:
        raise CommandError(f"{shown(path)} is a file, and {_flag(pair)}")
    return Split("", "table", shown(os.path.expanduser(path)))


def _dataset(name: str, root: Root, given: Folders | None) -> Split:
    folders = root.image_folders()
    places = [root, *map(root.inside, folders[:_SCENES_PROBED])]
    if pair := given or next(filter(None, (_pair_in(place, None) for place in places)), None):
        return Split(name, pair.kind, root.name, pair.names, root)
    return Split(name, "classes" if folders else "flat", root.name, root=root)


def _pair_in(root: Root, given: Folders | None) -> Folders | None:
    """Two folders are a pair if they share a name: blur/ and sharp/ may also be two classes."""
    for pair in [given] if given else _candidates(root):
        first, second = pair.names
        if all(map(root.is_folder, pair.names)) and _stems(root, first) & _stems(root, second):
            return pair
    return None


def _candidates(root: Root) -> Iterator[Folders]:
    yield from (Folders("pairs", names) for names in _PAIR_NAMES)
    # Detection datasets have a labels/ too, of text files.
    if named_like_masks(root.entries()[0]) and (names := named_like_masks(root.image_folders())):
        yield Folders("masks", names)


def _flag(pair: Folders) -> str:
    return f"{'--pair' if pair.kind == 'pairs' else '--masks'} is for a folder"


def _stems(root: Root, folder: str) -> set[str]:
    folders, images = root.entries(folder)
    return {*folders, *(os.path.splitext(name)[0] for name in images)}
