"""The files of one split and their labels, found as the library's datasets find them."""

import argparse
import os
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from hvd_data.cli.layout import Split, named_like_masks, storage_keywords, table_columns
from hvd_data.datasets.folders.pairing import find_pairs
from hvd_data.datasets.messages import some
from hvd_data.datasets.roots import Found, Root
from hvd_data.datasets.scanning import IMAGES
from hvd_data.datasets.shards.fields import Numbers, field_columns, image_columns, open_field
from hvd_data.datasets.tables.labels import read_labels
from hvd_data.storage.addresses import absolute
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.places.shards import open_shards
from hvd_data.storage.source import PartSource
from hvd_data.vision.decoding.masks import JPEG_MASKS


@dataclass
class Listing:
    """Where `paired`, the first half of `images` are the inputs and the second their targets.

    `targets` gives each file's place in `class_counts`, where each has just one class.
    """

    split: Split
    images: PartSource
    root: str = ""  # of the images, if that is not the split's path
    paired: bool = False
    class_counts: dict[str, int] = field(default_factory=dict)
    targets: NDArray[np.int64] | None = None
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._classes = list(self.class_counts)

    def path(self, index: int) -> str:
        """From where the user's PATH starts."""
        name, root = self.images.name(index), self.root or self.split.path
        whole = os.path.join(absolute(root), "")
        return os.path.join(root, name[len(whole) :]) if name.startswith(whole) else name

    @property
    def first_mask(self) -> int:
        """Past the end, where it has none."""
        has_masks = self.paired and self.split.kind == "masks"
        return len(self.images) // 2 if has_masks else len(self.images)

    def class_of(self, index: int) -> str | None:
        return None if self.targets is None else self._classes[self.targets.item(index)]


def list_split(split: Split, arguments: argparse.Namespace) -> Listing:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        if split.kind == "table":
            listing = _table(split, arguments)
        elif split.kind in ("pairs", "masks"):
            listing = _pairs(split)
        elif split.kind == "classes":
            listing = _classes(split)
        elif split.kind == "shards":
            listing = _shards(split, arguments)
        else:
            listing = Listing(split, _source(split.root, split.root.images()[0]))
    listing.warnings += dict.fromkeys(str(warning.message) for warning in caught)
    return listing


def _classes(split: Split) -> Listing:
    classes, loose = split.root.entries()
    found, sizes = split.root.images(classes)
    counts, targets = (
        dict(zip(classes, sizes, strict=True)),
        np.repeat(np.arange(len(sizes)), sizes),
    )
    listing = Listing(split, _source(split.root, found), class_counts=counts, targets=targets)
    if loose:
        listing.warnings.append(f"left out of {split.path}, being in no class: {some(loose, 3)}")
    if names := named_like_masks(classes):
        listing.warnings.append(
            f"{names[0]}/ and {names[1]}/ in {split.path} were read as two classes, since no file "
            "has the same name in both; for segmentation, name each mask as its image"
        )
    if empty := [name for name, count in counts.items() if not count]:
        listing.faults.append(
            f"{split.path} has class folders without images: {some(empty)}; "
            "fill or remove them, or give the dataset classes="
        )
    return listing


def _pairs(split: Split) -> Listing:
    try:
        sides = split.pairs()
    except FileNotFoundError as unmatched:
        return _with_lone_images(split, str(unmatched))
    paths = PackedStrings(chain(*sides))
    listing = Listing(split, _source(split.root, Found(paths)), paired=True)
    paired = set(map(os.path.normpath, paths))
    if others := [path for path in split.root.all_images() if path not in paired]:
        listing.warnings.append(
            f"{len(others):,} images under {split.path} are not among the {split.describe()}, "
            f"and were not checked: {some(others, 3)}; --pair or --masks names other folders"
        )
    if split.kind == "masks" and paths[len(paths) - 1].lower().endswith((".jpg", ".jpeg")):
        listing.warnings.append(f"{listing.path(len(paths) - 1)}: {JPEG_MASKS}")
    return listing


def _with_lone_images(split: Split, fault: str) -> Listing:
    """The images are still worth decoding, and masks must be decoded as masks."""
    if split.kind == "masks":
        with suppress(FileNotFoundError):
            paths = PackedStrings(chain(*find_pairs(split.root, *split.pair, lone="skip both")))
            return Listing(split, _source(split.root, Found(paths)), paired=True, faults=[fault])
    return Listing(split, _source(split.root, split.root.images()[0]), faults=[fault])


def _table(split: Split, arguments: argparse.Namespace) -> Listing:
    found = read_labels(
        arguments.path, arguments.root, **table_columns(arguments), **storage_keywords(arguments)
    )
    images = _source(found.place, Found(found.paths))
    if found.classes is not None:
        counts = _counts(found.classes, found.values)
        return Listing(split, images, found.place.name, class_counts=counts, targets=found.values)
    # Yes-or-no attributes have a balance too. Measurements have none.
    counts = {}
    if np.isin(found.values, (-1, 0, 1)).all():
        positives = (found.values > 0).sum(axis=0).tolist()
        counts = dict(zip(map(str, found.columns), positives, strict=True))
    return Listing(split, images, found.place.name, class_counts=counts)


def _shards(split: Split, arguments: argparse.Namespace) -> Listing:
    table = open_shards(split.shards, IMAGES.by_name, **storage_keywords(arguments))
    images = PartSource(table.part(*image_columns(table, arguments.image)), table)
    for name in field_columns(table, None):
        try:
            labels = open_field(table, name)
        except ValueError as error:
            return Listing(split, images, faults=[str(error)])
        if isinstance(labels, Numbers):
            numbers, targets = np.unique(labels.values, return_inverse=True)
            known = table.classes(name) or []
            classes = [known[n] if 0 <= n < len(known) else str(n) for n in numbers.tolist()]
            return Listing(split, images, class_counts=_counts(classes, targets), targets=targets)
    return Listing(split, images)


def _source(root: Root, found: Found) -> PartSource:
    return PartSource(root.part(found), found.paths)


def _counts(classes: list[str], targets: NDArray[np.int64]) -> dict[str, int]:
    return dict(zip(classes, np.bincount(targets, minlength=len(classes)).tolist(), strict=True))
