"""What every format of label file is read as: rows of text cells."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from hvd_data.datasets.tables.source import line_error

Row = tuple[int, list[str]]  # the line's number, and its cells

SAMPLE_ROWS = 200
MAX_CELL = 131_072  # characters, as in the module csv


class Nested(str):
    """A list or an object in one cell, as Python writes it."""


@dataclass(frozen=True)
class Grid:
    """`rows()` gives the rows that hold anything, from the start."""

    rows: Callable[[], Iterator[Row]]
    separator: str | None = None  # of text; in other formats a row may leave out its last blanks
    names: list[str] | None = None  # where the format has them, and no header need be looked for


def text_rows(path: str, rows: Iterable[tuple[int, Iterable[object]]]) -> Iterator[Row]:
    """From the numbered rows of a format whose values have types."""
    for line, values in rows:
        if any(cells := list(map(_cell, values))):
            if max(map(len, cells)) > MAX_CELL:
                raise line_error(path, line, f"a cell has over {MAX_CELL:,} characters; shorten it")
            yield line, cells


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return Nested(value) if isinstance(value, list | dict) else str(value).strip()
