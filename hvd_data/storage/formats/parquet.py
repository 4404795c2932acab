"""Parquet files, as Hugging Face writes them, through pyarrow.

An uncompressed image lies in the file as it is. Indexing finds where, and from then on it is read
like a tar's member. Anything else is decoded a row group at a time.
"""

import hashlib
import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hvd_data.storage.errors import StorageError
from hvd_data.storage.formats.members import ABSENT, IN_GROUP
from hvd_data.storage.index.file import Index
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.settings import LARGEST_MEMBER
from hvd_data.storage.stores.access import OpenFile
from hvd_data.storage.stores.contract import Range

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise ImportError("Parquet shards need pyarrow: pip install 'hvd_data[parquet]'") from None

_LARGEST_FOOTER = 64 << 20
_MOST_ROWS = 100_000_000


def index_parquet_shard(file: OpenFile, advance: Callable[[int], None]) -> Index:
    footer = _footer(file)
    with damage_named(file.name, StorageError):
        metadata = metadata_of(footer)
        schema = metadata.schema.to_arrow_schema()
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        rows = [group.num_rows for group in groups]
        if not 0 <= min(rows, default=0) <= sum(rows) <= _MOST_ROWS:
            raise ValueError(f"it claims {sum(rows):,} rows, and the limit is {_MOST_ROWS:,}")
        kinds = {field.name: _kind(field.type) for field in schema}
        index = Index({"format": "parquet", "columns": kinds, "classes": _classes(schema)})
        for name, kind in kinds.items():
            _index_column(index, file, metadata, name, kind)
    index.put_strings("footers", PackedStrings([footer]))
    index.put_numbers("group.rows", rows)
    index.put_numbers("file.groups", [len(rows)])
    index.put_numbers("file.rows", [sum(rows)])
    index.put_numbers("file.digest", np.frombuffer(hashlib.sha256(footer).digest()[:8], "<i8"))
    advance(file.size)
    return index


def has_bytes(file: OpenFile) -> bool:
    """Whether it could hold images, and not just their names."""
    with damage_named(file.name, StorageError):
        schema = metadata_of(_footer(file)).schema.to_arrow_schema()
    return any(_kind(field.type) in ("image", "binary") for field in schema)


def metadata_of(footer: bytes) -> Any:
    return pq.read_metadata(pa.BufferReader(b"PAR1" + footer))


def read_column(metadata: Any, group: int, name: str, kind: str, start: int, data: bytes) -> Any:
    """One row group's, from `data`, which is the part of the file that holds it."""
    reader = pq.ParquetFile(_Excerpt(start, data), metadata=metadata, pre_buffer=False)
    table = reader.read_row_group(group, [_leaf(name, kind)], use_threads=False)
    return (table.flatten() if kind == "image" else table).column(0)


@contextmanager
def damage_named(name: str, kind: type[OSError]) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise kind(f"cannot read {name}: {str(error).strip()}. Copy or write it again") from None


class _Excerpt(io.RawIOBase):
    """Looks like the whole file to a reader that asks only for the part that we have."""

    def __init__(self, start: int, data: bytes) -> None:
        self._start, self._data, self._position = start, memoryview(data), 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._start + len(self._data))[whence]
        return self._position

    def read(self, size: int = -1) -> Any:
        offset = self._position - self._start
        data = self._data[offset : offset + size] if offset >= 0 else b""
        self._position += len(data)
        return data

    def readable(self) -> bool:
        return True


def _footer(file: OpenFile) -> bytes:
    end = file.at(max(file.size - 8, 0), 8)
    size = int.from_bytes(end[:4], "little") + 8
    if end[4:] != b"PAR1":
        fault = "is cut short, encrypted or no Parquet: it has no footer"
    elif size > min(_LARGEST_FOOTER, file.size):
        fault = f"claims a footer of {size:,} bytes, past its own size or the limit of 64 MiB"
    else:
        return file.at(file.size - size, size)
    raise StorageError(f"{file.name} {fault}. Copy or write it again")


def _kind(column_type: Any) -> str:
    def is_binary(leaf: Any) -> bool:
        return bool(pa.types.is_binary(leaf) or pa.types.is_large_binary(leaf))

    if pa.types.is_struct(column_type) and {f.name for f in column_type} == {"bytes", "path"}:
        return "image" if is_binary(column_type.field("bytes").type) else "value"
    if pa.types.is_integer(column_type) and column_type != pa.uint64():
        return "number"
    return "binary" if is_binary(column_type) else "value"


def _leaf(name: str, kind: str) -> str:
    return f"{name}.bytes" if kind == "image" else name


def _classes(schema: Any) -> dict[str, list[str]]:
    """The names of each `ClassLabel`."""
    info = json.loads((schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {})
    return {
        name: list(map(str, feature["names"]))
        for name, feature in (info.get("features") or {}).items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and "names" in feature
    }


def _index_column(index: Index, file: OpenFile, metadata: Any, name: str, kind: str) -> None:
    leaf, schema = _leaf(name, kind), metadata.schema
    paths = [schema.column(number).path for number in range(metadata.num_columns)]
    leaves = [n for n, path in enumerate(paths) if path == leaf]
    leaves = leaves or [n for n, path in enumerate(paths) if path.startswith(f"{leaf}.")]
    found: dict[str, list[Any]] = {"group.start": [], "group.length": [], "group.size": []}

    def note(**arrays: Any) -> None:
        for array_name, values in arrays.items():
            found.setdefault(f"row.{array_name}", []).append(np.asarray(values, np.int64))

    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        chunks = [group.column(n) for n in leaves]
        start, stop = _span(chunks) if group.num_rows else (0, 0)
        size = sum(chunk.total_uncompressed_size for chunk in chunks)
        if max(size, stop - start) > LARGEST_MEMBER or not 0 <= start <= stop <= file.size:
            raise StorageError(
                f"{file.name} claims {max(size, stop - start):,} bytes of {name!r} in one row "
                "group, past its own size or the limit of 1 GiB. Write it with a smaller "
                "row_group_size"
            )
        for fact, value in zip(found, (start, stop - start, size), strict=False):
            found[fact].append([value])
        if kind == "value" or not group.num_rows:
            continue
        if kind != "number" and chunks[0].compression != "UNCOMPRESSED":
            note(start=np.zeros(group.num_rows), length=np.full(group.num_rows, IN_GROUP))
            continue
        data = file.at(start, stop - start)
        column = read_column(metadata, number, name, kind, start, data)
        if len(column) != group.num_rows:
            raise ValueError(f"a row group claims {group.num_rows:,} rows, and has {len(column):,}")
        if kind == "number":
            numbers = column.to_pylist()
            note(number=[n or 0 for n in numbers], unread=[n is None for n in numbers])
        else:
            offsets, lengths = np.array(list(_places(column, data))).T
            note(start=start + offsets, length=lengths)
    for fact, pieces in found.items():
        index.put_numbers(f"{fact}/{name}", np.concatenate(pieces) if pieces else [])


def _span(chunks: list[Any]) -> Range:
    starts = [
        min(chunk.data_page_offset, chunk.dictionary_page_offset or chunk.data_page_offset)
        for chunk in chunks
    ]
    stops = [start + c.total_compressed_size for start, c in zip(starts, chunks, strict=True)]
    return min(starts), max(stops)


def _places(column: Any, data: bytes) -> Iterator[tuple[int, int]]:
    """The offset and length at which `data` has each value, compared byte for byte."""
    seen: dict[int, int] = {}  # by hash: a dictionary page has each value once
    cursor, has_failed = 0, False
    for scalar in column:
        if (value := scalar.as_py()) is None:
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
