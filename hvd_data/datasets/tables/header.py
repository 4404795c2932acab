"""Telling titles, the header and the data apart."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from hvd_data.datasets.tables.grid import Row
from hvd_data.datasets.tables.locating import has_extension
from hvd_data.datasets.tables.numerals import is_number

_TITLE_WORDS = ("image", "photo", "picture", "file")
_PATH_NAME = re.compile(
    r"(image|img|photo|picture|file|relative)?(file|path|name|filename|id)?|fname"
)


def folded(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def names_paths(name: str) -> bool:
    return bool(folded(name)) and _PATH_NAME.fullmatch(folded(name)) is not None


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def first_data_row(sample: Sequence[Row], column: int, is_image: Callable[[str], object]) -> int:
    """Its place in `sample`. `column` holds an image's name in at least one row."""
    rows = [trimmed(cells) for _, cells in sample]
    counted = int(len(rows) > 1 and _is_count(rows[0]))
    first = next(
        (
            place
            for place, cells in enumerate(rows[counted:], counted)
            if any(map(has_extension, cells))
            or (any(map(is_image, cells[column : column + 1])) and not _is_made_up(cells))
        ),
        0,
    )
    # A row whose image is missing must not pass for a header, or it would vanish silently.
    for place in reversed(range(first)):
        if len(rows[place]) > max(column, 1) and names_paths(rows[place][column]):
            return place + 1
    known = rows[first:]
    while first > counted and _resembles_data(rows[first - 1], known, column):
        first -= 1
    return first


def column_names(
    candidate: list[str], data: list[list[str]], column: int, spaced: bool
) -> list[str] | None:
    """The header in the row above the data, or None if that is a title or a count."""
    names, width = trimmed(candidate), usual_width(data)
    if _is_count(names) or names[0].lower().startswith("sep="):
        return None
    if column < len(names) and names_paths(names[column]) and len(names) > 1:
        is_title = spaced and len(names) != width and folded(names[0]) in _TITLE_WORDS
        return None if is_title else names
    if len(names) == width - 1 and not (len(names) == 1 and len(candidate) > 1):
        # CelebA gives no name to the path, and R none to its row numbers.
        firsts = [row[0] for row in data]
        numbered = all(map(str.isdecimal, firsts)) and len(set(firsts)) == len(firsts)
        path_is_named = any(map(names_paths, names[column - 1 : column]))
        gap = 0 if numbered or path_is_named else column
        return [*names[:gap], "", *names[gap:]]
    if len(names) != width and (spaced or len(names) == 1):
        return None
    return names


def _is_count(cells: list[str]) -> bool:
    return len(cells) == 1 and cells[0].isdecimal()


def _is_made_up(cells: list[str]) -> bool:
    """Whether these are the names that pandas gives to columns that have none."""
    names = list(filter(None, cells))
    return names == [str(number) for number in range(len(names))]


def _resembles_data(cells: list[str], known: list[list[str]], column: int) -> bool:
    if column >= min(len(cells), len(known[0])) or names_paths(cells[column]):
        return False
    if _is_made_up(cells):
        # Unless numbers are what the images are called.
        return cells[column].isdecimal() and known[0][column].isdecimal()
    name, model = cells[column], known[0][column]
    if re.search(r"\d", name) and (len(name) == len(model) or _shape(name) == _shape(model)):
        return True
    others = [place for place in range(len(cells)) if place != column and cells[place]]
    return bool(others) and all(
        any(_alike(cells[place], row[place]) for row in known if place < len(row))
        for place in others
    )


def _alike(first: str, second: str) -> bool:
    return first == second or (is_number(first) and is_number(second))


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", name)
