"""Reading Parquet files, as Hugging Face writes them, through pyarrow."""

import functools
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hvd_data.storage.errors import StorageError
from hvd_data.storage.stores.access import OpenFile

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise ImportError("Parquet shards need pyarrow: pip install 'hvd_data[parquet]'") from None

_LARGEST_FOOTER = 64 << 20


def has_bytes(file: OpenFile) -> bool:
    """Whether it could hold images, and not just their names."""
    with damage_named(file.name, StorageError):
        schema = metadata_of(footer_of(file)).schema.to_arrow_schema()
    return any(column_kind(field.type) in ("image", "binary") for field in schema)


def metadata_of(footer: bytes) -> Any:
    return pq.read_metadata(pa.BufferReader(b"PAR1" + footer))


def read_column(metadata: Any, group: int, name: str, kind: str, start: int, data: bytes) -> Any:
    """One row group's, from `data`, which is the part of the file that holds it."""
    leaf, chunks = leaf_of(name, kind), metadata.row_group(group)
    # Written out, a dictionary's few values could fill any memory.
    own = (chunks.column(number) for number in leaf_numbers(metadata, leaf))
    coded = [
        c.path_in_schema for c in own if c.has_dictionary_page and c.physical_type == "BYTE_ARRAY"
    ]
    reader = pq.ParquetFile(
        _Excerpt(start, data), metadata=metadata, pre_buffer=False, read_dictionary=coded
    )
    table = reader.read_row_group(group, [leaf], use_threads=False)
    return (table.flatten() if kind == "image" else table).column(0)


def values_at(column: Any, rows: Iterable[int]) -> Iterator[Any]:
    """Rows that share a dictionary's entry get the same object."""
    if not pa.types.is_dictionary(column.type):
        yield from (column[row].as_py() for row in rows)
        return
    ends = np.cumsum([len(chunk) for chunk in column.chunks])
    entry = functools.cache(lambda chunk, code: column.chunk(chunk).dictionary[code].as_py())
    for row in rows:
        code = column[row].index.as_py()
        yield None if code is None else entry(int(ends.searchsorted(row, "right")), code)


def leaf_numbers(metadata: Any, leaf: str) -> list[int]:
    paths = [metadata.schema.column(number).path for number in range(metadata.num_columns)]
    exact = [number for number, path in enumerate(paths) if path == leaf]
    return exact or [number for number, path in enumerate(paths) if path.startswith(f"{leaf}.")]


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


def footer_of(file: OpenFile) -> bytes:
    end = file.at(max(file.size - 8, 0), 8)
    size = int.from_bytes(end[:4], "little") + 8
    if end[4:] != b"PAR1":
        fault = "is cut short, encrypted or no Parquet: it has no footer"
    elif size > min(_LARGEST_FOOTER, file.size):
        fault = f"claims a footer of {size:,} bytes, past its own size or the limit of 64 MiB"
    else:
        return file.at(file.size - size, size)
    raise StorageError(f"{file.name} {fault}. Copy or write it again")


def column_kind(column_type: Any) -> str:
    def is_binary(leaf: Any) -> bool:
        plain = leaf.value_type if pa.types.is_dictionary(leaf) else leaf
        return str(plain) in ("binary", "large_binary", "binary_view")

    if pa.types.is_struct(column_type) and {f.name for f in column_type} == {"bytes", "path"}:
        return "image" if is_binary(column_type.field("bytes").type) else "value"
    if pa.types.is_integer(column_type) and column_type != pa.uint64():
        return "number"
    return "binary" if is_binary(column_type) else "value"


def leaf_of(name: str, kind: str) -> str:
    return f"{name}.bytes" if kind == "image" else name
