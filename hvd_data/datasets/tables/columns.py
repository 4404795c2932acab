"""Choosing the columns that hold labels."""

import re
from collections.abc import Iterable

from hvd_data.datasets.tables.header import folded, names_paths
from hvd_data.datasets.tables.numerals import is_number
from hvd_data.datasets.tables.sheet import Column, Sheet

_INDEX_NAME = re.compile(r"index|level0|unnamed0\d*")


def label_columns_of(sheet: Sheet, wanted: Column | Iterable[Column] | None) -> list[int]:
    """The columns asked for, or else the only one there is, or else all if all are numeric."""
    if wanted is not None:
        listed = [wanted] if isinstance(wanted, str | int) else list(wanted)
        places = [sheet.column(column, "label_columns=") for column in listed]
        if not places or sheet.path_column in places:
            raise ValueError(
                f"label_columns={wanted!r} must name columns of {sheet.path} other than the "
                f"images' own; it has {sheet.describe()}"
            )
        return places
    places = value_columns(sheet)
    # A typing error in a column of numbers is reported later, with its line.
    if len(places) > 1 and not all(_mostly_numbers(sheet, place) for place in places):
        raise sheet.error(
            sheet.top_line,
            f"the label could be any of the columns {sheet.describe(places)}, which are not "
            "all numeric; choose with label_columns=",
        )
    return places


def value_columns(sheet: Sheet) -> list[int]:
    """All but the images' names, empty columns and row numbers."""
    filled = [
        place
        for place in range(len(sheet.names))
        if place != sheet.path_column and any(row[place] for row in sheet.sample)
    ]
    if not filled:
        raise sheet.error(sheet.top_line, "there are no labels; put each one after its image")
    return [place for place in filled if not _numbers_rows(sheet, place)] or filled


def _mostly_numbers(sheet: Sheet, place: int) -> bool:
    cells = [row[place] for row in sheet.sample if row[place]]
    return 2 * sum(map(is_number, cells)) > len(cells)


def _numbers_rows(sheet: Sheet, place: int) -> bool:
    name, cells = sheet.names[place], [row[place] for row in sheet.sample]
    if _INDEX_NAME.fullmatch(folded(name)):
        return True
    if not all(map(str.isdecimal, cells)):
        return False
    if any(sheet.names):
        return names_paths(name) or (not folded(name) and len(set(cells)) == len(cells))
    first = int(cells[0])
    counting = list(map(int, cells)) == list(range(first, first + len(cells)))
    return place < sheet.path_column and first <= 1 and counting
