"""Telling a label file's format by its content, and reading JSON Lines and Parquet."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from hvd_data.datasets.tables.grid import SAMPLE_ROWS, Grid, Row, text_rows
from hvd_data.datasets.tables.locating import Locator
from hvd_data.datasets.tables.separated import choose_splitter
from hvd_data.datasets.tables.source import (
    PARQUET,
    ZIP,
    TableError,
    TableFile,
    check_unpacked_size,
    line_error,
    read_with,
)
from hvd_data.datasets.tables.workbook import workbook_grid

_JSON = re.compile(r'\s*(\[\s*)?(\{\s*(".*"\s*:|$)|\[\s*$)')
_MAX_KEYS = 10_000
_BATCH_BYTES = 64 << 20
_PARQUET_TIMES = 200  # paths with a long common start compress about half as well


def open_grid(file: TableFile, locator: Locator, sheet: str | int | None = None) -> Grid:
    if (start := file.start()).startswith(ZIP):
        return workbook_grid(file, locator, sheet)
    if sheet is not None:
        raise ValueError(f"sheet={sheet!r} is for a workbook, which {file.path} is not")
    if start.startswith(PARQUET):
        return _parquet(file)
    sample = list(islice(filter(str.strip, file.lines()), SAMPLE_ROWS))
    if any(map(_JSON.match, sample[:2])):  # a comment may come first
        return _json_lines(file)
    splitter = choose_splitter(sample, locator)
    return Grid(lambda: splitter.rows(file.lines(), file.path), splitter.separator)


def _json_lines(file: TableFile) -> Grid:
    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(file.lines(), 1):
            try:
                record = json.loads(line.strip() or "{}")
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                problem = (
                    "it is not one whole JSON object; write JSON Lines, with one for each image"
                )
                raise line_error(file.path, number, problem)
            yield number, record

    keys: dict[str, Any] = {}
    for number, record in records():
        keys.update(dict.fromkeys(record))
        if len(keys) > _MAX_KEYS:
            problem = f"there are over {_MAX_KEYS:,} keys; give every image's line the same ones"
            raise line_error(file.path, number, problem)

    def rows() -> Iterator[Row]:
        return text_rows(file.path, ((line, map(one.get, keys)) for line, one in records()))

    return Grid(rows, names=list(keys))


def _parquet(file: TableFile) -> Grid:
    with read_with("pyarrow.parquet", "parquet", file) as (parquet, data):
        # Encoded images are no labels, and can be gigabytes.
        names = [one.name for one in parquet.read_schema(data) if "binary" not in str(one.type)]
        size = 0
        for more in _unpacked_sizes(parquet, data, names):
            check_unpacked_size(file, size := size + more, _PARQUET_TIMES)
    if not names:
        raise TableError(f"{file.path} has no column of names; list the images' files in one")

    def values() -> Iterator[tuple[Any, ...]]:
        with read_with("pyarrow.parquet", "parquet", file) as (parquet, data):
            for batch in parquet.ParquetFile(data).iter_batches(4096, columns=names):
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    titles = [re.sub(r"^__index_level_\d+__$", "", name) for name in names]
    return Grid(lambda: text_rows(file.path, enumerate(values(), 1)), names=titles)


def _unpacked_sizes(parquet: Any, data: Any, names: list[str]) -> Iterator[int]:
    """Of each chunk: first as the footer has it, and then with its repeated strings written out."""
    import pyarrow.compute

    metadata = parquet.read_metadata(data)
    yield 8 * metadata.num_rows
    for number, column in enumerate(metadata.schema):
        if not any(f"{column.path}.".startswith(f"{name}.") for name in names):
            continue
        plain = parquet.ParquetFile(data, metadata=metadata)
        reader = parquet.ParquetFile(data, metadata=metadata, read_dictionary=[column.path])
        for group in range(metadata.num_row_groups):
            chunk = metadata.row_group(group).column(number)
            yield chunk.total_uncompressed_size + 8 * chunk.num_values * column.max_repetition_level
            if column.physical_type != "BYTE_ARRAY":
                continue
            if "DELTA_BYTE_ARRAY" in chunk.encodings:  # each string may repeat the one before it
                rows = max(1, _BATCH_BYTES // max(1, chunk.total_uncompressed_size))
                yield from (
                    part.nbytes for part in plain.iter_batches(rows, [group], [column.path])
                )
                continue
            if not chunk.has_dictionary_page:
                continue
            for array in reader.read_row_group(group, [column.path]).column(0).chunks:
                while array.type.num_fields:
                    array = array.field(0) if pyarrow.types.is_struct(array.type) else array.values
                if pyarrow.types.is_dictionary(array.type):
                    lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
                    yield pyarrow.compute.sum(lengths).as_py() or 0
