"""The sheet of an xlsx workbook that holds the labels."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

from hvd_data.datasets.messages import some
from hvd_data.datasets.tables.grid import MAX_CELL, SAMPLE_ROWS, Grid, Row, text_rows
from hvd_data.datasets.tables.locating import Locator, has_extension
from hvd_data.datasets.tables.source import TableError, TableFile, check_unpacked_size, read_with

_MAX_ROWS = 1 << 20  # as in Excel
_XML_TIMES = 50


def workbook_grid(file: TableFile, locator: Locator, wanted: str | int | None) -> Grid:
    def names_images(sheet: Any) -> bool:
        cells = {cell for _, row in islice(_rows(file, sheet), SAMPLE_ROWS) for cell in row if cell}
        return any(has_extension(cell) or locator.find(cell) for cell in cells)

    _check_sizes(file)
    with _sheets(file) as sheets:
        titles = list(sheets)
        if wanted is None:
            shown = [title for title in titles if sheets[title].sheet_state == "visible"]
            chosen = [title for title in shown if names_images(sheets[title])] or titles[:1]
        else:
            chosen = [title for place, title in enumerate(titles) if wanted in (place, title)]
    if len(chosen) != 1:
        problem = "several of them name images" if chosen else f"none is {wanted!r}"
        raise TableError(
            f"{file.path} has the sheets {some(titles)}, and {problem}; choose one with sheet="
        )

    def rows() -> Iterator[Row]:
        with _sheets(file) as sheets:
            yield from _rows(file, sheets[chosen[0]])

    return Grid(rows)


@contextmanager
def _sheets(file: TableFile) -> Iterator[dict[str, Any]]:
    with read_with("openpyxl", "xlsx", file) as (openpyxl, data):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions that it leaves out
            book = openpyxl.load_workbook(data, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            yield {sheet.title: sheet for sheet in book.worksheets}


def _rows(file: TableFile, sheet: Any) -> Iterator[Row]:
    def filled() -> Iterator[tuple[int, list[Any]]]:
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            if number > _MAX_ROWS:
                raise TableError(f"{file.path} has over {_MAX_ROWS:,} rows; save it as CSV")
            # A cell that is only formatted may lie thousands of columns to the right.
            end, left = 0, len(values) - values.count(None)
            while left:
                end, left = end + 1, left - (values[end] is not None)
            yield number, [*values[:end], None]  # as in its CSV, where blanks follow a title

    sheet.reset_dimensions()  # some programs record them wrongly, which would lose rows
    return text_rows(file.path, filled())


def _check_sizes(file: TableFile) -> None:
    """openpyxl holds a whole cell, and all of a workbook's strings, before we see any."""
    with read_with("openpyxl", "xlsx", file) as (_, data), zipfile.ZipFile(data) as archive:
        parts = [one for one in archive.infolist() if not one.filename.startswith("xl/media/")]
        check_unpacked_size(file, sum(part.file_size for part in parts), _XML_TIMES)
        for part in filter(lambda part: part.filename.endswith(".xml"), parts):
            with archive.open(part) as xml:
                while len(piece := xml.read(10 * MAX_CELL)) == 10 * MAX_CELL:
                    if b"<" not in piece:
                        raise TableError(f"{file.path} has a cell of over {MAX_CELL:,} characters")
