"""A whole label file, as packed paths and an array of labels."""

import math
import os
import re
import warnings
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvd_data.datasets.classes import given_classes
from hvd_data.datasets.messages import some
from hvd_data.datasets.roots import Root, open_root
from hvd_data.datasets.tables.class_names import number_labels
from hvd_data.datasets.tables.columns import label_columns_of
from hvd_data.datasets.tables.formats import Nested
from hvd_data.datasets.tables.locating import Locator, has_extension, on_disk, tidy_path
from hvd_data.datasets.tables.numbers import NumberReader
from hvd_data.datasets.tables.sheet import Column, Sheet
from hvd_data.datasets.tables.source import TableFile
from hvd_data.datasets.tables.tags import TagVectors, likely_separator, split_tags
from hvd_data.storage.addresses import Address, normalised, parent_and_name, scheme_of
from hvd_data.storage.packed import PackedStrings


@dataclass(frozen=True)
class Labels:
    """`values` is (n,) class indices, (n, columns) floats without `classes`, or `TagVectors`."""

    place: Root
    paths: PackedStrings
    columns: list[Column]
    values: Any
    classes: list[str] | None


def read_labels(
    table: str | os.PathLike[str],
    root: str | os.PathLike[str] | None = None,
    *,
    path_column: Column | None = None,
    label_columns: Column | Iterable[Column] | None = None,
    classes: Iterable[object] | None = None,
    tags: str | None = None,
    missing: float | None = None,
    encoding: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    index: Address | None = None,
    disk_cache: str | int | None = None,
) -> Labels:
    """Read `table`. The arguments are those of `ImageTable`."""
    _check_arguments(tags, missing)
    address = normalised(table)
    own_root = parent_and_name(address)[0] if root is None else normalised(root)
    # The options are for the images' store, if they have one.
    is_alike = scheme_of(own_root) in ("", scheme_of(address))
    file = TableFile(
        address, storage_options if is_alike else None, index if root is None else None
    )
    folder = open_root(own_root, storage_options, index, disk_cache)
    sheet = Sheet(file, Locator(folder), path_column, tags=tags, encoding=encoding)
    columns = label_columns_of(sheet, label_columns, keep_blank=missing is not None)
    titles = [sheet.title(column) for column in columns]
    _check_root(sheet)
    if len(columns) == 1:
        if missing is not None:
            raise ValueError(
                f"missing= is for a vector of several label columns, but {sheet.path} has the one "
                f"column {titles[0]!r}; leave it out, or choose several with label_columns="
            )
        given = None if classes is None else given_classes(classes)
        values: Any
        if tags is None:
            paths, values, names = _read_classes(sheet, columns[0], given)
        else:
            paths, values, names = _read_tags(sheet, columns[0], given, tags)
        return Labels(folder, paths, titles, values, names)
    if classes is not None or tags is not None:
        raise ValueError(
            f"{'classes' if tags is None else 'tags'}= needs one label column, but {sheet.path} "
            f"has {some(titles)}; choose one with label_columns="
        )
    paths, vectors = _read_vectors(sheet, columns, missing)
    return Labels(folder, paths, titles, vectors, None)


def _check_arguments(tags: object, missing: object) -> None:
    if tags is not None and not (isinstance(tags, str) and tags):
        raise ValueError(f'tags={tags!r}: give what parts the labels in a cell, such as " " or "|"')
    if missing is not None and (not isinstance(missing, Real) or math.isinf(missing)):
        raise ValueError(f"missing={missing!r}: give the number that a blank stands for, such as 0")


def _read_vectors(
    sheet: Sheet, columns: list[int], missing: float | None
) -> tuple[PackedStrings, NDArray[np.float32]]:
    reader, values = NumberReader(sheet, columns, missing), array("f")
    paths = PackedStrings(_paths(sheet, lambda line, row: values.fromlist(reader.read(line, row))))
    reader.finish()
    return paths, np.frombuffer(values, np.float32).reshape(-1, len(columns))


def _read_classes(
    sheet: Sheet, column: int, given: list[str] | None
) -> tuple[PackedStrings, NDArray[np.int64], list[str]]:
    def check(line: int, cell: str) -> None:
        if isinstance(cell, Nested):
            option = ', read a list of labels with tags=","'
            raise sheet.cell_error(line, column, f"holds several values, {cell:.60}", option)
        if not cell or "\n" in cell:
            problem = "runs over several lines" if cell else "has no value"
            raise sheet.cell_error(line, column, problem)

    paths, codes, cells = _read_column(sheet, column, check)
    if given is None and (separator := likely_separator(cells, sheet.names[column])):
        several = [cell for cell in cells if separator in cell] or cells
        warnings.warn(
            f"{sheet.path} seems to have several labels in a cell ({some(several, 3)}), but each "
            f"different cell counts as one class; pass tags={separator!r} for a 0/1 vector, or "
            "classes= if these are the classes' names",
            stacklevel=4,
        )
    classes, numbers = number_labels(cells, given, sheet.path)
    return paths, np.array(numbers, np.int64)[codes], classes


def _read_tags(
    sheet: Sheet, column: int, given: list[str] | None, separator: str
) -> tuple[PackedStrings, TagVectors, list[str]]:
    def check(line: int, cell: str) -> None:
        if "\n" in cell and not (separator.isspace() or cell.startswith("[")):
            raise sheet.cell_error(line, column, "runs over several lines")
        if isinstance(cell, Nested) and re.match(r"\[?\{|\[\[", cell):
            raise sheet.cell_error(line, column, f"holds {cell:.60}, which is no list of labels")

    paths, codes, cells = _read_column(sheet, column, check)
    sets = [split_tags(cell, separator) for cell in cells]
    names = list(dict.fromkeys(tag for tags in sets for tag in tags))
    classes, numbers = number_labels(names, given, sheet.path)
    number_of = dict(zip(names, numbers, strict=True))
    ones = [[number_of[tag] for tag in tags] for tags in sets]
    return paths, TagVectors.of(codes, ones, len(classes)), classes


def _read_column(
    sheet: Sheet, column: int, check: Callable[[int, str], None]
) -> tuple[PackedStrings, NDArray[np.int32], list[str]]:
    """The paths, each row's place among the column's different cells, and those cells."""
    seen: dict[str, int] = {}
    codes = array("i")

    def take(line: int, cells: list[str]) -> None:
        cell = cells[column]
        if cell not in seen:
            check(line, cell)
            seen[cell] = len(seen)
        codes.append(seen[cell])

    paths = PackedStrings(_paths(sheet, take))
    return paths, np.frombuffer(codes, np.int32), list(seen)


def _paths(sheet: Sheet, take_labels: Callable[[int, list[str]], None]) -> Iterator[str]:
    for line, cells in sheet.rows():
        take_labels(line, cells)
        name = cells[sheet.path_column]
        complete = has_extension(name)
        # Plain file names are not looked up, so that huge tables open quickly.
        found = None if complete and name.isascii() else sheet.locate(line, name)
        if found is None and not complete:
            raise sheet.error(
                line,
                f"there is no image called {name!r} in {sheet.locator.root}; "
                "add it or delete the row",
            )
        yield found or on_disk(tidy_path(name))


def _check_root(sheet: Sheet) -> None:
    """A wrong `root=` should not wait for the first batch to show."""
    names = [row[sheet.path_column] for row in sheet.sample if row[sheet.path_column]]
    root = sheet.locator.root
    if names and not any(map(sheet.locator.has, names)) and not any(map(sheet.locator.find, names)):
        raise FileNotFoundError(
            f"none of the first images in {sheet.path} ({some(names, 3)}) is in {root}; "
            "give the folder that these paths start from as root="
        )
