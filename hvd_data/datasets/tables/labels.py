"""A whole label file, as packed paths and an array of labels. Needs no torch."""

import math
import os
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from hvd_data.datasets.classes import check_numbered_alike, given_classes
from hvd_data.datasets.messages import some
from hvd_data.datasets.options import Options
from hvd_data.datasets.refusals import collecting
from hvd_data.datasets.roots import Root
from hvd_data.datasets.split_names import role_of, training_twin
from hvd_data.datasets.tables.class_names import LabelColumn, number_names
from hvd_data.datasets.tables.columns import label_columns_of
from hvd_data.datasets.tables.grid import Nested
from hvd_data.datasets.tables.locating import Locator, has_extension, tidy_path
from hvd_data.datasets.tables.numbers import NumberReader
from hvd_data.datasets.tables.sheet import Column, Sheet
from hvd_data.datasets.tables.source import TableFile
from hvd_data.datasets.tables.tags import TagVectors, split_tags
from hvd_data.storage.addresses import Address, normalised, parent_and_name, scheme_of
from hvd_data.storage.packed import PackedStrings


@dataclass(frozen=True)
class Labels:
    """`values` is (n,) numbers, (n, columns) floats, or `TagVectors`."""

    place: Root
    paths: PackedStrings
    columns: list[Column]
    values: Any
    classes: list[str] | None = None
    classes_are_found: bool = False


@dataclass(frozen=True)
class TableReader:
    """The arguments are those of `ImageTable`."""

    path_column: Column | None = None
    label_columns: Column | Iterable[Column] | None = None
    classes: Iterable[object] | None = None
    tags: str | None = None
    missing: float | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    options: Options = field(default_factory=Options)

    def __post_init__(self) -> None:
        tags, missing = self.tags, self.missing
        if tags is not None and not (isinstance(tags, str) and tags):
            raise ValueError(f'tags={tags!r}: give what parts the labels in a cell, such as " "')
        if missing is not None and (not isinstance(missing, Real) or math.isinf(missing) or tags):
            raise ValueError(
                f"missing={missing!r}: give the number that a gap stands for, without tags="
            )

    def read(self, table: Address, root: Address | None = None) -> Labels:
        address, options = normalised(table), self.options
        own_root = parent_and_name(address)[0] if root is None else normalised(root)
        # The options are for the images' store, if they have one.
        is_alike = scheme_of(own_root) in ("", scheme_of(address))
        store, index = options.storage_options if is_alike else None, options.index
        file = TableFile(address, store, index if root is None else None, self.encoding)
        locator = Locator(options.open(own_root), is_given=root is not None)
        found = self._labels(
            Sheet(file, locator, self.path_column, tags=self.tags, sheet=self.sheet)
        )
        if found.classes and found.classes_are_found:
            self._check_against_training(file.path, found, locator)
        return found

    def _labels(self, sheet: Sheet, needs_images: bool = True) -> Labels:
        columns = label_columns_of(sheet, self.label_columns, self.missing is not None)
        titles, place = [sheet.title(column) for column in columns], sheet.locator.place
        if needs_images:
            sheet.check_root()
        if len(columns) > 1:
            if self.classes is not None or self.tags is not None:
                raise ValueError(
                    f"{'classes' if self.tags is None else 'tags'}= needs one label column, but "
                    f"{sheet.path} has {some(titles)}; choose one with label_columns="
                )
            reader, values = NumberReader(sheet, columns, self.missing), array("f")
            paths = PackedStrings(_paths(sheet, lambda *row: values.fromlist(reader.read(*row))))
            reader.finish()
            vectors = np.frombuffer(values, np.float32).reshape(-1, len(columns))
            return Labels(place, paths, titles, vectors)
        given = None if self.classes is None else given_classes(self.classes)
        paths, column = _read_column(sheet, columns[0], self.tags, needs_images)
        if self.tags is None:
            numbers, classes, are_found = column.numbered(given, self.missing)
            return Labels(place, paths, titles, numbers[column.codes], classes, are_found)
        sets = [split_tags(cell, self.tags) for cell in column.lines]
        tags = list(dict.fromkeys(tag for own in sets for tag in own))
        are_numbers = all(tag.isdecimal() and len(tag) < 6 for tag in tags)
        if given is None and tags and are_numbers:  # which are kept as written, like any others
            given = list(map(str, range(max(map(int, tags)) + 1)))
            sets = [[str(int(tag)) for tag in own] for own in sets]
            tags = list({tag for own in sets for tag in own})
        names, places = number_names(tags, given, sheet.path)
        place_of = dict(zip(tags, places, strict=True))
        ones = TagVectors.of(
            column.codes, [[place_of[tag] for tag in own] for own in sets], len(names)
        )
        return Labels(place, paths, titles, ones, names, given is None)

    def _check_against_training(self, path: str, found: Labels, locator: Locator) -> None:
        """`val.csv` must number its classes as a `train.csv` beside it does."""
        folder, name = os.path.split(path)
        if role_of(name) in (None, "train") or not os.path.isfile(path):
            return
        if (twin := training_twin(name, sorted(os.listdir(folder or ".")))) is None:
            return
        twin, theirs = os.path.join(folder, twin), None
        # Whatever is wrong with that table is its own dataset's to say.
        with suppress(OSError, ValueError), collecting():
            file = TableFile(twin, encoding=self.encoding)
            sheet = Sheet(file, locator, self.path_column, tags=self.tags, sheet=self.sheet)
            theirs = replace(self, label_columns=found.columns)._labels(sheet, False).classes
        check_numbered_alike(found.classes or [], path, theirs or [], twin)


def _read_column(
    sheet: Sheet, place: int, tags: str | None, needs_images: bool
) -> tuple[PackedStrings, LabelColumn]:
    seen: dict[str, int] = {}
    lines, codes = array("q"), array("i")

    def take(line: int, cells: list[str]) -> None:
        cell = cells[place]
        if cell not in seen:
            if isinstance(cell, Nested) and (tags is None or re.match(r"\[?\{|\[\[", cell)):
                option = ', read a list of labels with tags=","'
                raise sheet.cell_error(line, place, f"holds several values, {cell:.60}", option)
            if "\n" in cell and not (tags and (tags.isspace() or cell.startswith("["))):
                raise sheet.cell_error(line, place, "runs over several lines")
            seen[cell] = len(seen)
            lines.append(line)
        codes.append(seen[cell])

    paths = PackedStrings(_paths(sheet, take, needs_images))
    first_lines = dict(zip(seen, lines, strict=True))
    return paths, LabelColumn(sheet, place, first_lines, np.frombuffer(codes, np.int32))


def _paths(
    sheet: Sheet, take_labels: Callable[[int, list[str]], None], needs_images: bool = True
) -> Iterator[str | bytes]:
    for line, cells in sheet.rows():
        take_labels(line, cells)
        if not needs_images:
            continue
        complete = has_extension(name := cells[sheet.path_column])
        # Plain file names are not looked up, so that huge tables open quickly.
        found = None if complete and name.isascii() else sheet.locate(line, name)
        if found is None and not complete:
            problem = f"there is no image called {name!r} in {sheet.locator.root}"
            raise sheet.error(line, f"{problem}; add it or delete the row")
        yield found or tidy_path(name).encode("utf-8", "surrogateescape")
