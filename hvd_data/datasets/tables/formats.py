"""A label file of any format, as rows of text cells."""

import importlib
import json
import math
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from hvd_data.datasets.messages import some
from hvd_data.datasets.tables.locating import Locator
from hvd_data.datasets.tables.source import TableError, TableFile, line_error
from hvd_data.datasets.tables.splitting import Row, choose_splitter
from hvd_data.datasets.tables.text import PARQUET, ZIP, TextFile

SAMPLE_ROWS = 200
_MAX_KEYS = 10_000
_BATCH_ROWS = 4096


class Nested(str):
    """A list or an object in one cell, as Python writes it."""


@dataclass(frozen=True)
class Grid:
    """`rows()` gives the rows that hold anything, from the start."""

    path: str
    rows: Callable[[], Iterator[Row]]
    separator: str | None = None  # of text; in other formats a row may leave out its last blanks
    names: list[str] | None = None  # where the format has them, and no header need be looked for


def open_grid(file: TableFile, locator: Locator, encoding: str | None = None) -> Grid:
    """The format is told by the content."""
    if (start := file.start()).startswith(PARQUET):
        return _parquet(file)
    if start.startswith(ZIP):
        return _workbook(file)
    text = TextFile(file, encoding)
    sample = list(islice(filter(str.strip, text.lines()), SAMPLE_ROWS))
    if sample and re.match(r'\s*(\[\s*)?(\{\s*(".*"\s*:|$)|\[\s*$)', sample[0]):
        return _json_lines(text)
    splitter = choose_splitter(sample, locator)
    return Grid(file.path, lambda: splitter.rows(text.lines(), file.path), splitter.separator)


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | dict):
        return Nested(value)
    return str(value).strip()


def _json_lines(text: TextFile) -> Grid:
    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(text.lines(), 1):
            if line.strip():
                yield number, _json_object(line, text.path, number)

    keys: dict[str, Any] = {}
    for number, record in records():
        keys.update(record)
        if len(keys) > _MAX_KEYS:
            problem = f"there are over {_MAX_KEYS:,} keys; give every image's line the same ones"
            raise line_error(text.path, number, problem)

    def rows() -> Iterator[Row]:
        for number, record in records():
            if any(cells := [_cell(record.get(key)) for key in keys]):
                yield number, cells

    return Grid(text.path, rows, names=list(keys))


def _json_object(line: str, path: str, number: int) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        problem = "it is not one whole JSON object; write JSON Lines, with an object for each image"
        raise line_error(path, number, problem)
    return record


def _parquet(file: TableFile) -> Grid:
    parquet = _library("pyarrow.parquet", "parquet", file)
    with _refusing(file, "Parquet file"), file.open() as data:
        schema = parquet.ParquetFile(data).schema_arrow
    # Encoded images are no labels, and can be gigabytes.
    names = [field.name for field in schema if "binary" not in str(field.type)]

    def rows() -> Iterator[Row]:
        with _refusing(file, "Parquet file"), file.open() as data:
            number = 0
            for batch in parquet.ParquetFile(data).iter_batches(_BATCH_ROWS, columns=names):
                for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    number += 1
                    if any(cells := list(map(_cell, values))):
                        yield number, cells

    if not names:
        raise TableError(f"{file.path} has no column of names; list the images' files in one")
    return Grid(file.path, rows, names=[re.sub(r"^__index_level_\d+__$", "", n) for n in names])


def _workbook(file: TableFile) -> Grid:
    openpyxl = _library("openpyxl", "xlsx", file)

    @contextmanager
    def worksheets() -> Iterator[list[Any]]:
        with _refusing(file, "xlsx workbook"), file.open() as data:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of styles and extensions that it leaves out
                book = openpyxl.load_workbook(data, read_only=True, data_only=True)
            with closing(book):
                shown = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
                yield [sheet for sheet in shown if any(_worksheet_rows(sheet))]

    def rows() -> Iterator[Row]:
        with worksheets() as sheets:
            for sheet in sheets[:1]:
                yield from _worksheet_rows(sheet)

    with worksheets() as sheets:
        titles = [sheet.title for sheet in sheets]
    if len(titles) > 1:
        warnings.warn(
            f"of the sheets of {file.path} ({some(titles)}) only the first is read; "
            "move the labels' sheet to the front, and hide or delete the others",
            stacklevel=5,
        )
    return Grid(file.path, rows)


def _worksheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record them wrongly, which would lose rows
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if any(cells := list(map(_cell, values))):
            yield number, [*cells, ""]  # as in its CSV, where a title is followed by blanks


def _library(module: str, extra: str, file: TableFile) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"reading {file.path} needs {module.partition('.')[0]}: "
            f'pip install "hvd_data[{extra}]", or save the table as CSV'
        ) from error


@contextmanager
def _refusing(file: TableFile, kind: str) -> Iterator[None]:
    try:
        yield
    except (TableError, MemoryError):
        raise
    except Exception as error:  # the libraries raise all kinds on damaged input
        raise TableError(
            f"{file.path} is not a readable {kind} ({error}); save it again, or as CSV"
        ) from error
