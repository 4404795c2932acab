"""The files of one split and their labels, found as the library's datasets find them."""

import argparse
import os
import warnings
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from hvd_data.cli.layout import Split, table_columns
from hvd_data.datasets.messages import some
from hvd_data.datasets.pairing import find_pairs
from hvd_data.datasets.scanning import list_images, subfolders
from hvd_data.datasets.tables.labels import read_labels
from hvd_data.storage.packed import PackedStrings


@dataclass
class Listing:
    """Where `paired`, the first half of `paths` are the inputs and the second their targets.

    `targets` gives each file's place in `class_counts`, where each has just one class.
    """

    split: Split
    root: str
    paths: PackedStrings
    paired: bool = False
    class_counts: dict[str, int] = field(default_factory=dict)
    targets: NDArray[np.int64] | None = None
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._classes = list(self.class_counts)

    def path(self, index: int) -> str:
        return os.path.join(self.root, self.paths[index])

    def class_of(self, index: int) -> str | None:
        return None if self.targets is None else self._classes[self.targets.item(index)]


def list_split(split: Split, arguments: argparse.Namespace) -> Listing:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        if split.kind == "table":
            listing = _table(split, arguments)
        elif split.kind == "pairs":
            listing = _pairs(split)
        elif split.kind == "classes":
            listing = _classes(split)
        else:
            listing = Listing(split, split.path, list_images(split.path))
    listing.warnings += dict.fromkeys(str(warning.message) for warning in caught)
    return listing


def _classes(split: Split) -> Listing:
    found = list_images(split.path)
    paths = PackedStrings(path for path in found if os.sep in path)
    numbers = {name: number for number, name in enumerate(subfolders(split.path))}
    targets = np.fromiter((numbers[path.partition(os.sep)[0]] for path in paths), np.int64)
    counts = _counts(list(numbers), targets)
    listing = Listing(split, split.path, paths, class_counts=counts, targets=targets)
    if loose := [path for path in found if os.sep not in path]:
        listing.warnings.append(f"left out of {split.path}, being in no class: {some(loose, 3)}")
    if empty := [name for name, count in counts.items() if not count]:
        listing.faults.append(
            f"{split.path} has class folders without images: {some(empty)}; "
            "fill or remove them, or give the dataset classes="
        )
    return listing


def _pairs(split: Split) -> Listing:
    try:
        sides = find_pairs(split.path, *split.pair)
    except FileNotFoundError as unmatched:
        # The images are still worth decoding.
        return Listing(split, split.path, list_images(split.path), faults=[str(unmatched)])
    listing = Listing(split, split.path, PackedStrings(chain(*sides)), paired=True)
    paired = set(map(os.path.normpath, listing.paths))
    if others := [path for path in list_images(split.path) if path not in paired]:
        listing.warnings.append(
            f"{len(others):,} images under {split.path} are not among the {split.describe()}, "
            f"and were not checked: {some(others, 3)}; --pair names other folders"
        )
    return listing


def _table(split: Split, arguments: argparse.Namespace) -> Listing:
    found = read_labels(split.path, arguments.root, **table_columns(arguments))
    if found.classes is not None:
        counts = _counts(found.classes, found.values)
        return Listing(split, found.root, found.paths, class_counts=counts, targets=found.values)
    # Yes-or-no attributes have a balance too. Measurements have none.
    counts = {}
    if np.isin(found.values, (-1, 0, 1)).all():
        positives = (found.values > 0).sum(axis=0).tolist()
        counts = dict(zip(map(str, found.columns), positives, strict=True))
    return Listing(split, found.root, found.paths, class_counts=counts)


def _counts(classes: list[str], targets: NDArray[np.int64]) -> dict[str, int]:
    return dict(zip(classes, np.bincount(targets, minlength=len(classes)).tolist(), strict=True))
