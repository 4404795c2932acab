"""Indexing a Parquet file.

An uncompressed image lies in the file as it is. Indexing finds where, and from then on it is read
like a tar's member. Anything else is decoded a row group at a time.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from hvd_data.storage.errors import StorageError
from hvd_data.storage.formats import parquet
from hvd_data.storage.formats.members import ABSENT, IN_GROUP
from hvd_data.storage.index.file import Index
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.settings import LARGEST_MEMBER
from hvd_data.storage.stores.access import OpenFile
from hvd_data.storage.stores.contract import Range

_MOST_ROWS = 100_000_000
# Runs of equal values take no room, so a tiny file can hold any number of them.
_CELLS_IN_ANY_FILE, _BYTES_FOR_A_CELL = 1_000_000, 8
_BYTES_FOR_A_VALUE = 8  # in memory, at the least


def index_parquet_shard(file: OpenFile, advance: Callable[[int], None]) -> Index:
    footer = parquet.footer_of(file)
    with parquet.damage_named(file.name, StorageError):
        metadata = parquet.metadata_of(footer)
        schema = metadata.schema.to_arrow_schema()
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        rows = [group.num_rows for group in groups]
        kinds = {field.name: parquet.column_kind(field.type) for field in schema}
        _check_rows(file, rows, sum(kind != "value" for kind in kinds.values()))
        facts = {"columns": kinds, "classes": _classes(schema), "without_bytes": []}
        index = Index({"format": "parquet", **facts})
        for name, kind in kinds.items():
            _index_column(index, file, metadata, name, kind)
    index.put_strings("footers", PackedStrings([footer]))
    index.put_numbers("group.rows", rows)
    index.put_numbers("file.groups", [len(rows)])
    index.put_numbers("file.rows", [sum(rows)])
    index.put_numbers("file.digest", np.frombuffer(hashlib.sha256(footer).digest()[:8], "<i8"))
    advance(file.size)
    return index


def numbers_in(
    footer: bytes, group: int, name: str, start: int, data: bytes
) -> dict[str, Any] | None:
    """What the index has of one row group's column of integers. None if `data` is damaged."""
    with suppress(StorageError), parquet.damage_named(name, StorageError):
        metadata = parquet.metadata_of(footer)
        return _numbers(parquet.read_column(metadata, group, name, "number", start, data))
    return None


def _check_rows(file: OpenFile, rows: list[int], columns: int) -> None:
    cells = max(_CELLS_IN_ANY_FILE, file.size // _BYTES_FOR_A_CELL)
    most = min(_MOST_ROWS, cells // max(columns, 1))
    if not 0 <= min(rows, default=0) <= sum(rows) <= most:
        raise StorageError(
            f"{file.name} claims {sum(rows):,} rows, and the limit for a file of its size and "
            f"columns is {most:,}. If they are real, write them to several files"
        )


def _classes(schema: Any) -> dict[str, list[str]]:
    """The names of each `ClassLabel`."""
    info = json.loads((schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {})
    return {
        name: list(map(str, feature["names"]))
        for name, feature in (info.get("features") or {}).items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and "names" in feature
    }


def _index_column(index: Index, file: OpenFile, metadata: Any, name: str, kind: str) -> None:
    leaves, nulls = parquet.leaf_numbers(metadata, parquet.leaf_of(name, kind)), 0
    spans: list[tuple[int, int, int]] = []
    per_row = defaultdict(list)
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        rows, chunks = group.num_rows, [group.column(leaf) for leaf in leaves]
        start, stop = _span(chunks) if rows else (0, 0)
        size = sum(chunk.total_uncompressed_size for chunk in chunks)
        claimed = max(size, stop - start, _BYTES_FOR_A_VALUE * sum(c.num_values for c in chunks))
        if claimed > LARGEST_MEMBER or not 0 <= start <= stop <= file.size:
            raise StorageError(
                f"{file.name} claims {claimed:,} bytes of {name!r} in one row group, past its own "
                "size or the limit of 1 GiB. Write it with a smaller row_group_size"
            )
        spans.append((start, stop - start, size))
        if kind == "value" or not rows:
            continue
        nulls += getattr(chunks[0].statistics, "null_count", None) or 0
        if kind != "number" and chunks[0].compression != "UNCOMPRESSED":
            facts = {"start": np.zeros(rows, np.int8), "length": np.full(rows, IN_GROUP, np.int8)}
        else:
            data = file.at(start, stop - start)
            column = parquet.read_column(metadata, number, name, kind, start, data)
            if len(column) != rows:
                raise ValueError(f"a row group claims {rows:,} rows, and has {len(column):,}")
            facts = _numbers(column) if kind == "number" else _places(column, start, data)
        for fact, values in facts.items():
            per_row[fact].append(values)
    for fact, values in zip(("start", "length", "size"), np.reshape(spans, (-1, 3)).T, strict=True):
        index.put_numbers(f"group.{fact}/{name}", values)
    for fact, pieces in per_row.items():
        index.put_numbers(f"row.{fact}/{name}", np.concatenate(pieces))
    if kind == "image" and nulls == metadata.num_rows > 0:
        index.facts["without_bytes"].append(name)


def _span(chunks: list[Any]) -> Range:
    starts = [
        min(chunk.data_page_offset, chunk.dictionary_page_offset or chunk.data_page_offset)
        for chunk in chunks
    ]
    stops = [start + c.total_compressed_size for start, c in zip(starts, chunks, strict=True)]
    return min(starts), max(stops)


def _numbers(column: Any) -> dict[str, Any]:
    values = column.to_pylist()
    return {
        "number": np.array([value or 0 for value in values], np.int64),
        "unread": np.array([value is None for value in values], np.int8),
    }


def _places(column: Any, start: int, data: bytes) -> dict[str, Any]:
    values = parquet.values_at(column, range(len(column)))
    offsets, lengths = np.fromiter(_searched(values, data), (np.int64, 2), len(column)).T
    return {"start": start + offsets, "length": lengths}


def _searched(values: Iterator[bytes | None], data: bytes) -> Iterator[tuple[int, int]]:
    """The offset and length at which `data` has each value, compared byte for byte."""
    seen: dict[int, int] = {}  # by hash: a dictionary page has each value once
    cursor, has_failed = 0, False
    for value in values:
        if value is None:
            yield cursor, ABSENT
            continue
        offset = seen.get(hash(value), -1)
        if not has_failed and (offset < 0 or not data.startswith(value, offset)):
            offset = data.find(value[:64], cursor)
            if offset >= 0 and not data.startswith(value, offset):
                offset = data.find(value, offset)
            has_failed = offset < 0  # another encoding: each search would cross the whole chunk
            seen[hash(value)], cursor = offset, max(cursor, offset + len(value))
        yield (0, IN_GROUP) if has_failed else (offset, len(value))
