"""Choosing the columns that hold labels."""

import re
from collections.abc import Callable, Iterable

from hvd_data.datasets.tables.header import folded, names_paths
from hvd_data.datasets.tables.numerals import TRUTH, is_number
from hvd_data.datasets.tables.sheet import Column, Sheet

_INDEX_NAME = re.compile(r"index|level0|unnamed0\d*")
_COUNTER_NAME = re.compile(r"idx|nr|(s|sl|sr|serial)?no|row(id|no|num|number)?")


def label_columns_of(sheet: Sheet, wanted: Column | Iterable[Column] | None) -> list[int]:
    """The columns asked for, or else the only one there is, or else all if all are numeric."""
    if wanted is not None:
        listed = (
            [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else [*wanted]
        )
        places = [sheet.column(column, "label_columns=") for column in listed]
        if not places or sheet.path_column in places:
            raise ValueError(
                f"label_columns={wanted!r} must name columns of {sheet.path} other than the "
                f"images' own; it has {sheet.describe()}"
            )
        return places
    places = value_columns(sheet)
    # A typing error in a column of numbers is reported later, with its line.
    if len(places) > 1 and not any(
        all(_mostly(fits, sheet, place) for place in places) for fits in (is_number, _is_truth)
    ):
        raise sheet.error(
            sheet.top_line,
            f"the label could be any of the columns {sheet.describe(places)}, which are not "
            "all numeric; choose with label_columns=",
        )
    return places


def value_columns(sheet: Sheet) -> list[int]:
    """All but the images' names, empty columns and row numbers."""
    others = [place for place in range(len(sheet.names)) if place != sheet.path_column]
    filled = [place for place in others if any(row[place] for row in sheet.sample)]
    if not filled:
        raise sheet.error(sheet.top_line, "there are no labels; put each one after its image")
    candidates = [place for place in others if not _numbers_rows(sheet, place)]
    sheet.expect_empty([place for place in candidates if place not in filled])
    return [place for place in candidates if place in filled] or filled


def _is_truth(cell: str) -> bool:
    return cell.lower() in TRUTH


def _mostly(fits: Callable[[str], bool], sheet: Sheet, place: int) -> bool:
    cells = [row[place] for row in sheet.sample if row[place]]
    return 2 * sum(map(fits, cells)) > len(cells)


def _numbers_rows(sheet: Sheet, place: int) -> bool:
    name, cells = folded(sheet.names[place]), [row[place] for row in sheet.sample]
    leads = place < sheet.path_column
    is_index = _INDEX_NAME.fullmatch(name) is not None
    if is_index and (leads or not all(cells)):
        return True
    if not all(map(str.isdecimal, cells)):
        return False
    first = int(cells[0])
    counts = leads and first <= 1 and list(map(int, cells)) == [*range(first, first + len(cells))]
    # A number that two images share, such as a person's id, says something about them.
    images = (row[sheet.path_column] for row in sheet.sample)
    unshared = len(set(zip(cells, images, strict=True))) == len(set(cells))
    if not any(sheet.names):
        # A shuffled index, where the labels follow the image's name.
        followed = sheet.path_column + 1 < len(sheet.names)
        return counts or (leads and followed and unshared and len(cells) > 2)
    if not name:
        return leads or unshared  # pandas repeats its index after `concat`
    if is_index or names_paths(name):
        return unshared
    return counts and _COUNTER_NAME.fullmatch(name) is not None
