"""The files of one split and their labels, found by the datasets' own code."""

import argparse
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hvd_data.cli.layout import Split
from hvd_data.cli.path_flags import in_flags, reading_keywords, storage_keywords, table_keywords
from hvd_data.datasets.classes import class_numbers, given_classes
from hvd_data.datasets.folders.class_folders import found_classes, scan_classes
from hvd_data.datasets.folders.mask_signs import refuse_masks
from hvd_data.datasets.messages import some
from hvd_data.datasets.options import Options, checked_options
from hvd_data.datasets.refusals import collecting
from hvd_data.datasets.roots import Found, Root
from hvd_data.datasets.scanning import IMAGES
from hvd_data.datasets.shards.fields import Numbers, field_columns, image_columns, open_field
from hvd_data.datasets.tables.labels import TableReader
from hvd_data.storage.addresses import absolute
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.places.shards import open_shards
from hvd_data.storage.source import PartSource
from hvd_data.vision.decoding.masks import ColourTable, colour_table
from hvd_data.vision.decoding.pictures import decode_image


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
    options: Options = field(default_factory=Options)
    mask_colours: ColourTable | None = None
    untagged: str | None = None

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
    options = checked_options(split, reading_keywords(arguments))
    with warnings.catch_warnings(record=True) as caught, collecting() as refusals:
        warnings.simplefilter("always", UserWarning)
        listing = _LISTERS[split.kind](split, arguments, options)
    listing.options, listing.untagged = options, arguments.untagged
    listing.mask_colours = arguments.mask_colours and colour_table(arguments.mask_colours)
    listing.faults += dict.fromkeys(in_flags(str(error)) for error in refusals)
    listing.warnings += dict.fromkeys(str(warning.message) for warning in caught)
    return listing


def _flat(split: Split, *_: object) -> Listing:
    return Listing(split, _source(split.root, split.root.images()[0]))


def _classes(split: Split, arguments: argparse.Namespace, _: Options) -> Listing:
    given = arguments.classes and given_classes(arguments.classes)
    found, counts = scan_classes(split.root, given)
    if given is None:
        found_classes(split.root, found.paths, counts)
    else:
        class_numbers([name for name, count in counts.items() if count], given, split.path)
    targets = np.repeat(np.arange(len(counts)), list(counts.values()))
    return Listing(split, _source(split.root, found), class_counts=counts, targets=targets)


def _pairs(split: Split, arguments: argparse.Namespace, options: Options) -> Listing:
    try:
        paths = PackedStrings(chain(*split.pairs()))
    except FileNotFoundError as unmatched:  # the images are still worth decoding
        return Listing(split, _flat(split).images, faults=[str(unmatched)])
    listing, half = Listing(split, _source(split.root, Found(paths)), paired=True), len(paths) // 2

    def load(start: int, index: int) -> Image.Image:
        with listing.images.open(start + index) as file:
            return decode_image(file, "", **options.decoding)

    if split.kind == "pairs" and not arguments.pair:
        refuse_masks(half, partial(load, 0), partial(load, half), listing.path(half))
    paired = set(map(os.path.normpath, paths))
    if others := [path for path in split.root.all_images() if path not in paired]:
        listing.warnings.append(
            f"{len(others):,} images under {split.path} are not among the {split.describe()}, "
            f"and were not checked: {some(others, 3)}; --pair or --masks names other folders"
        )
    return listing


def _table(split: Split, arguments: argparse.Namespace, options: Options) -> Listing:
    reader = TableReader(**table_keywords(arguments), classes=arguments.classes, options=options)
    found = reader.read(arguments.path, arguments.root)
    listing = partial(Listing, split, _source(found.place, Found(found.paths)), found.place.name)
    values = found.values[:]
    if values.ndim == 1 and values.dtype.kind == "i":
        return listing(**_balance(values, found.classes or []))
    # Yes-or-no attributes and tags have a balance too. Measurements have none.
    if values.ndim == 1 or not np.isin(values, (-1, 0, 1)).all():
        return listing()
    names, positives = found.classes or map(str, found.columns), (values > 0).sum(axis=0).tolist()
    return listing(class_counts=dict(zip(names, positives, strict=True)))


def _shards(split: Split, arguments: argparse.Namespace, _: Options) -> Listing:
    table = open_shards(split.whole_shards(), IMAGES.by_name, **storage_keywords(arguments))
    columns = image_columns(table, arguments.image)
    images = PartSource(table.part(*columns), table)
    for name in field_columns(table, None, columns):
        try:
            labels = open_field(table, name)
        except ValueError as error:
            return Listing(split, images, faults=[str(error)])
        if isinstance(labels, Numbers):
            return Listing(split, images, **_balance(labels.values, table.classes(name) or []))
    return Listing(split, images)


def _source(root: Root, found: Found) -> PartSource:
    return PartSource(root.part(found), found.paths)


def _balance(labels: NDArray[Any], known: list[str]) -> dict[str, Any]:
    numbers, targets, counts = np.unique(labels, return_inverse=True, return_counts=True)
    names = [known[n] if 0 <= n < len(known) else str(n) for n in numbers.tolist()]
    return {"class_counts": dict(zip(names, counts.tolist(), strict=True)), "targets": targets}


_LISTERS: dict[str, Callable[[Split, argparse.Namespace, Options], Listing]] = {
    "classes": _classes,
    "flat": _flat,
    "masks": _pairs,
    "pairs": _pairs,
    "shards": _shards,
    "table": _table,
}
