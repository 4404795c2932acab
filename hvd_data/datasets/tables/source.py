"""The one place where a label file's bytes are read."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, cast

from hvd_data.datasets.roots import open_listed
from hvd_data.storage.addresses import Address, normalised, parent_and_name, shown
from hvd_data.storage.packed import PackedStrings


class TableError(ValueError):
    """A label file that cannot be read without guessing."""


def line_error(path: str, line: int, problem: str) -> TableError:
    return TableError(f"{path}, line {line}: {problem}")


class TableFile:
    """A label file, which its readers open several times. One in a store or an archive is held."""

    def __init__(
        self,
        path: Address,
        storage_options: Mapping[str, Any] | None = None,
        index: Address | None = None,
    ) -> None:
        """`index` is that of its own folder or archive."""
        address = normalised(path)
        self.path, self._data = shown(address), None
        if not os.path.exists(address):
            with suppress(FileNotFoundError):
                self._data = _fetched(address, storage_options, index)
        if self._data is None and not os.path.isfile(self.path):
            problem = "is not a regular file" if os.path.exists(self.path) else "does not exist"
            raise FileNotFoundError(f"the label file {self.path} {problem}; check the path")

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Its bytes, unpacked if they are gzipped. The file can seek."""
        with open(self.path, "rb") if self._data is None else io.BytesIO(self._data) as file:
            packed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            try:
                yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if packed else file
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise TableError(f"{self.path} is damaged ({error}); fetch it again") from error

    def start(self) -> bytes:
        """The first few bytes, which tell its format."""
        with self.open() as file:
            return file.read(8)


def _fetched(address: str, options: Mapping[str, Any] | None, index: Address | None) -> bytes:
    folder, name = parent_and_name(address)
    data: bytes = open_listed(folder, options, index)(PackedStrings([name])).value(0)
    return data
