"""A whole label file, as packed paths and an array of labels."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvd_data.datasets.classes import given_classes
from hvd_data.datasets.messages import some
from hvd_data.datasets.scanning import existing_folder
from hvd_data.datasets.tables.class_names import number_labels
from hvd_data.datasets.tables.columns import label_columns_of
from hvd_data.datasets.tables.locating import Locator, has_extension, on_disk, tidy_path
from hvd_data.datasets.tables.numbers import NumberReader
from hvd_data.datasets.tables.sheet import Column, Sheet
from hvd_data.datasets.tables.text import TextFile
from hvd_data.storage.packed import PackedStrings


@dataclass(frozen=True)
class Labels:
    """`values` is (n,) class indices where there are `classes`, and else (n, columns) floats."""

    root: str
    paths: PackedStrings
    columns: list[Column]
    values: NDArray[Any]
    classes: list[str] | None


def read_labels(
    table: str | os.PathLike[str],
    root: str | os.PathLike[str] | None = None,
    *,
    path_column: Column | None = None,
    label_columns: Column | Iterable[Column] | None = None,
    classes: Iterable[object] | None = None,
) -> Labels:
    """Read `table` in one pass. The arguments are those of `ImageTable`."""
    text = TextFile(table)
    folder = existing_folder(root if root is not None else os.path.dirname(text.path) or ".")
    sheet = Sheet(text, Locator(folder), path_column)
    columns = label_columns_of(sheet, label_columns)
    titles = [sheet.title(column) for column in columns]
    _check_root(sheet)
    if len(columns) == 1:
        given = None if classes is None else given_classes(classes)
        paths, targets, names = _read_classes(sheet, columns[0], given)
        return Labels(folder, paths, titles, targets, names)
    if classes is not None:
        raise ValueError(
            f"classes= needs one label column, but {sheet.path} has {some(titles)}; "
            "choose one with label_columns="
        )
    paths, vectors = _read_vectors(sheet, columns)
    return Labels(folder, paths, titles, vectors, None)


def _read_vectors(sheet: Sheet, columns: list[int]) -> tuple[PackedStrings, NDArray[np.float32]]:
    reader, values = NumberReader(sheet, columns), array("f")
    paths = PackedStrings(_paths(sheet, lambda line, row: values.fromlist(reader.read(line, row))))
    reader.finish()
    return paths, np.frombuffer(values, np.float32).reshape(-1, len(columns))


def _read_classes(
    sheet: Sheet, column: int, given: list[str] | None
) -> tuple[PackedStrings, NDArray[np.int64], list[str]]:
    seen: dict[str, int] = {}
    codes = array("i")

    def take(line: int, cells: list[str]) -> None:
        name = cells[column]
        if name not in seen:
            if not name or "\n" in name:
                problem = "runs over several lines" if name else "has no value"
                raise sheet.cell_error(line, column, problem)
            seen[name] = len(seen)
        codes.append(seen[name])

    paths = PackedStrings(_paths(sheet, take))
    classes, numbers = number_labels(list(seen), given, sheet.path)
    return paths, np.array(numbers, np.int64)[np.frombuffer(codes, np.int32)], classes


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
