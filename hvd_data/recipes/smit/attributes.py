"""The lists of 0/1 labels that SMIT's datasets come with."""

import os
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hvd_data.advice import advise
from hvd_data.datasets.messages import some
from hvd_data.datasets.tables.columns import value_columns
from hvd_data.datasets.tables.locating import Locator, tidy_path
from hvd_data.datasets.tables.numbers import NumberReader
from hvd_data.datasets.tables.sheet import Sheet
from hvd_data.datasets.tables.source import TableFile
from hvd_data.storage.packed import PackedStrings

_BINARY = frozenset((-1.0, 0.0, 1.0))


class MissingImagesError(FileNotFoundError):
    """None of the listed images exists."""


@dataclass(frozen=True)
class Attributes:
    """Images under `root` with (n, k) labels of 0 or 1, which may have `names`."""

    root: str
    paths: PackedStrings
    values: NDArray[np.float32]
    names: list[str] | None


def read_attributes(
    table: str,
    root: str,
    *,
    wanted: Sequence[str] | None = None,
    rename: Callable[[str], str | None] = str,
    skip_missing: bool = False,
) -> Attributes:
    """The listed images. `rename` may change a path, or drop its row with None."""
    sheet = Sheet(TableFile(table), Locator(root), fixed=True)
    if wanted is None:
        columns = value_columns(sheet)
    else:
        columns = [sheet.column(name, "an attribute of this dataset") for name in wanted]
    reader, values = NumberReader(sheet, columns), array("f")
    missing: list[str] = []

    def paths() -> Iterator[str]:
        for line, cells in sheet.rows():
            name = rename(tidy_path(cells[sheet.path_column]))
            if name is None:
                continue
            labels = reader.read(line, cells)
            if not _BINARY.issuperset(labels):
                odd = next(label for label in labels if label not in _BINARY)
                raise sheet.error(line, f"the label {odd:g} is none of 1, 0 and -1; correct it")
            if (path := sheet.locate(line, name)) is None:
                missing.append(name)
            else:
                values.fromlist(labels)
                yield path

    found = PackedStrings(paths())
    if missing:
        problem = (
            f"{len(missing):,} of the {len(missing) + len(found):,} images listed in "
            f"{sheet.path} are missing from {root}"
        )
        if not len(found):
            raise MissingImagesError(f"{problem}: {some(missing, 3)}; check root=")
        _leave_out(f"{problem}: {some(missing, 3)}", skip_missing)
    names = list(wanted or (sheet.names[column] for column in columns))
    labels = np.frombuffer(values, np.float32).reshape(-1, len(columns)).clip(min=0)
    return Attributes(root, found, labels, names if all(names) else None)


def _leave_out(finding: str, skip_missing: bool) -> None:
    if not skip_missing:
        raise FileNotFoundError(f"{finding}. Complete the data, or pass skip_missing=True")
    advise(f"{finding}. They are left out.")


def read_celeba(
    root: str, *, train: bool, wanted: Sequence[str] | None, skip_missing: bool
) -> Attributes:
    images = os.path.join(root, "img_align_celeba")
    if os.path.isdir(nested := os.path.join(images, "img_align_celeba")):  # as Kaggle packs it
        images = nested
    table = _first_file(root, "list_attr_celeba")
    split_file = _first_file(root, "list_eval_partition", "train_val_test")
    partitions = _read_partitions(split_file, images)
    unmatched = set(partitions)

    def in_split(name: str) -> str | None:
        key = _image_id(name)
        if key in partitions:
            unmatched.discard(key)
            return name if (partitions[key] < 2) == train else None
        unmatched.add(key)
        return None

    attributes = read_attributes(
        table, images, wanted=wanted, rename=in_split, skip_missing=skip_missing
    )
    if not len(attributes.paths):
        raise ValueError(
            f"{split_file} puts none of the images of {table} in partition "
            f"{'0 or 1' if train else '2'}; check that both files are whole"
        )
    if unmatched:
        finding = f"{len(unmatched):,} images are in only one of {table} and {split_file}"
        _leave_out(f"{finding}: {some(sorted(unmatched), 3)}", skip_missing)
    return attributes


def _read_partitions(table: str, images: str) -> dict[str, float]:
    sheet = Sheet(TableFile(table), Locator(images), fixed=True)
    columns = value_columns(sheet)
    if len(columns) > 1:
        columns = [sheet.column("partition", "the column of partitions")]
    reader = NumberReader(sheet, columns)
    partitions: dict[str, float] = {}
    for line, cells in sheet.rows():
        (partition,), name = reader.read(line, cells), cells[sheet.path_column]
        if partition not in (0, 1, 2):
            raise sheet.error(line, f"the partition {partition:g} is none of 0, 1 and 2")
        if partitions.setdefault(_image_id(name), partition) != partition:
            raise sheet.error(line, f"{name!r} is in another partition above; keep one row")
    return partitions


def _image_id(name: str) -> str:
    """CelebA's own lists disagree on the extension."""
    return tidy_path(name).rpartition("/")[2].partition(".")[0]


def _first_file(root: str, *stems: str) -> str:
    present = {name.lower(): name for name in sorted(os.listdir(root))}
    choices = [stem + extension for stem in stems for extension in (".txt", ".csv")]
    for choice in choices:
        if choice in present:
            return os.path.join(root, present[choice])
    raise FileNotFoundError(f"{root} has none of {some(choices)}; add one, or check root=")
