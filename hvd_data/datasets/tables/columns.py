"""Choosing the columns that hold labels."""

import re
from collections.abc import Callable, Iterable

from hvd_data.datasets.tables.header import folded, names_paths
from hvd_data.datasets.tables.numerals import TRUTH, is_number, with_point
from hvd_data.datasets.tables.sheet import Column, Sheet

_FEW_COLUMNS = 8
_QUOTE_NAMES = ", or put quotes around class names that hold spaces"
_INDEX_NAME = re.compile(r"index|level0|unnamed0\d*")
_COUNTER_NAME = re.compile(r"idx|nr|(s|sl|sr|serial)?no|row(id|no|num|number)?")
_LABEL_NAME = re.compile(r"(label|class|target|category|diagnosis)(id|idx|index|no|number)?")
_BOOKKEEPING_NAME = re.compile(
    r"(k|cv)?fold|split|partition|(is)?(train|training|val|valid|validation|test)(img|image|set)?"
    r"|(image|img)?(width|height)|filesize|timestamp|(patient|subject|user|study)(id)?"
)


def label_columns_of(
    sheet: Sheet, wanted: Column | Iterable[Column] | None, keep_blank: bool = False
) -> list[int]:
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
    places = value_columns(sheet, keep_blank)
    # A typing error in a column of numbers is reported later, with its line.
    if len(places) > 1 and not any(
        all(_mostly(fits, sheet, place) for place in places) for fits in (is_number, _is_truth)
    ):
        raise sheet.error(
            sheet.top_line,
            f"the label could be any of the columns {sheet.describe(places)}, which are not "
            "all numeric; choose with label_columns=" + _QUOTE_NAMES * (sheet.separator == " "),
        )
    if len(places) > 1 and (odd := _unlike_the_rest(sheet, places)):
        raise sheet.error(
            sheet.top_line,
            f"the numeric columns {sheet.describe(places)} are not plainly one vector, since "
            f"{sheet.describe(odd)} may not belong in it; name the label's in label_columns=",
        )
    return places


def _unlike_the_rest(sheet: Sheet, places: list[int]) -> list[int]:
    """Columns that are named as the label or as no label, or counts beside yes-or-no ones."""
    named = [
        place
        for place in places
        if _LABEL_NAME.fullmatch(name := folded(sheet.names[place]))
        or _BOOKKEEPING_NAME.fullmatch(name)
        or re.search(r"(?i)(^|[\W_])id$", sheet.names[place])
    ]
    values = {
        place: {float(with_point(row[place])) for row in sheet.sample if is_number(row[place])}
        for place in places
    }
    counts = [place for place in places if max(values[place], default=0) > 1]
    has_flags = any(len(own) > 1 and own <= {-1, 0, 1} for own in values.values())
    # VOC's class "train" is no split: among many columns of zeros and ones, names say little.
    if len(places) > _FEW_COLUMNS:
        named = [place for place in named if place in counts]
    return named or (counts if has_flags else [])


def value_columns(sheet: Sheet, keep_blank: bool = False) -> list[int]:
    """All but the images' names, row numbers and empty columns, of which named ones may be kept."""
    others = [place for place in range(len(sheet.names)) if place != sheet.path_column]
    filled = [place for place in others if any(row[place] for row in sheet.sample)]
    if keep_blank:
        filled = [place for place in others if place in filled or sheet.names[place]]
    if not filled:
        raise sheet.error(sheet.top_line, "there are no labels; put each one after its image")
    candidates = [place for place in others if not _numbers_rows(sheet, place)]
    sheet.expect_empty([place for place in candidates if place not in filled])
    return [place for place in candidates if place in filled] or filled


def _is_truth(cell: str) -> bool:
    return cell.lower() in TRUTH


def _mostly(fits: Callable[[str], bool], sheet: Sheet, place: int) -> bool:
    cells = [row[place] for row in sheet.sample if row[place]]
    return not cells or 2 * sum(map(fits, cells)) > len(cells)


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
