"""Rows that are not one value a column: comments, and labels that hold the separator."""

from collections import Counter
from collections.abc import Iterable

from hvd_data.datasets.tables.header import names_paths, trimmed, usual_width
from hvd_data.datasets.tables.locating import Locator, has_extension
from hvd_data.datasets.tables.numerals import is_number


def is_comment(cells: list[str], locator: Locator, spaced: bool) -> bool:
    """Files and labels may start with "#" too, so a row that names an image is data."""
    if not cells[0].startswith("#") or (not spaced and any(map(has_extension, cells[1:]))):
        return False
    return not any(locator.has(cell) for cell in cells if cell)


def comment_is_header(plain: list[str] | None, comment: list[str], data: list[list[str]]) -> bool:
    """Whether the comment right above the data is the header, rather than the row above it."""
    width, names = usual_width(data), trimmed(comment)
    if plain is not None and len(trimmed(plain)) >= width and any(map(names_paths, plain)):
        return False
    if len(names) >= width:
        return len(names) == width or any(map(names_paths, names))
    return len(names) == width - 1 and (plain is None or len(trimmed(plain)) != width)


def names_have_spaces(
    above: list[str] | None, data: list[list[str]], all_rows: Iterable[list[str]]
) -> bool:
    """Whether, in rows of words that start with an image, all the rest is one class's name."""
    firsts = [cells[1] for cells in data if len(cells) > 1]
    if 2 * sum(map(is_number, firsts)) >= len(firsts):
        return False
    named = above is not None and names_paths(above[0])
    if above and named and len(above) > 2 and any(len(above) == len(cells) for cells in data):
        return False
    if usual_width(data) == 2:
        return True
    # A list that is sorted by class may begin with hundreds of names of two words.
    widths = Counter(map(len, all_rows))
    if above and named and len(above) == 2:
        return len(widths) > 1
    # Among many rows of three words, one of two lacks a value.
    return max(widths.values()) < 0.9 * widths.total()


def rejoined(cells: list[str], separator: str) -> list[str]:
    """The image and one label, unless two rows seem to have run together."""
    if len(cells) == 2 or any(map(has_extension, cells[2:])):
        return cells
    return [cells[0], separator.join(cells[1:])]
