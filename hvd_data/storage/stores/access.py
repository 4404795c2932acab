"""From an address to its store."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

from hvd_data.storage.addresses import scheme_of, shown
from hvd_data.storage.errors import MissingFile, StorageError
from hvd_data.storage.stores.contract import Info, Range, Store
from hvd_data.storage.stores.local import LocalStore

T = TypeVar("T")
U = TypeVar("U")

_LOCAL = LocalStore()
_SAME_AS = {"https": "http", "s3a": "s3", "gcs": "gs", "abfs": "az", "abfss": "az"}
_AZURE_ACCOUNT = re.compile(r"\w+://[^/:@]+@(\w+)\.")  # abfs://container@account.dfs.core...
_LEAST_AHEAD, _MOST_AHEAD = 64 << 10, 8 << 20
_AHEAD_ON_DISK = 8 << 10


class Stores:
    """One dataset's. `options` go to the first kind of store that is used, which is the data's."""

    def __init__(self, options: Mapping[str, Any] | None = None, first: str = "") -> None:
        if options is not None and not isinstance(options, Mapping):
            raise TypeError(f"storage_options must be a dict, not a {type(options).__name__}")
        self._options = dict(options or {})
        self.encoding: str | None = self._options.pop("encoding", None)  # of the names in a zip
        self._remote: dict[str, Store] = {}
        self._first = ""
        self.of(first)

    def of(self, address: str) -> Store:
        scheme = scheme_of(address)
        if not scheme:
            return _LOCAL
        scheme = _SAME_AS.get(scheme, scheme)
        named = _AZURE_ACCOUNT.match(address) if scheme == "az" else None
        key = f"{scheme} {named[1]}" if named else scheme
        if key not in self._remote:
            self._first = self._first or scheme
            options = self._options if scheme == self._first else {}
            if named:
                options = {**options, "account_name": named[1]}
            self._remote.setdefault(key, _remote_store(scheme, options))
        return self._remote[key]

    def stat(self, address: str) -> Info:
        """Of a file that a whole dataset depends on."""
        try:
            return self.of(address).stat(address)
        except FileNotFoundError:
            raise _missing(address) from None

    def read(self, address: str, span: Range, expected: Info) -> bytes:
        return self.read_pieces(address, list(span), expected)[0][0]

    def read_pieces(
        self, address: str, edges: list[int], expected: Info
    ) -> tuple[list[bytes], Info]:
        """From such a file, which must still be the one that was seen."""
        try:
            pieces, found = self.of(address).read_pieces(address, edges)
        except StorageError:
            raise
        except FileNotFoundError:
            raise _missing(address) from None
        except OSError as error:
            raise StorageError(f"cannot read {shown(address)}: {error}") from error
        check_unchanged(address, found, expected)
        return pieces, found


class OpenFile(io.RawIOBase):
    """A file of any store, for the readers of formats. It reads further ahead as they go on."""

    def __init__(self, stores: Stores, address: str, info: Info, name: str = "") -> None:
        self._stores, self._address, self._info = stores, address, info
        self.name, self.size = name or shown(address), info.size
        self._position = self._window_start = 0
        self._window = b""

    @classmethod
    def over(cls, data: bytes) -> "OpenFile":
        file = cls(Stores(), "", Info(len(data), 0), "bytes in memory")
        file._window = data
        return file

    def again(self) -> "OpenFile":
        """For another thread."""
        return OpenFile(self._stores, self._address, self._info, self.name)

    def at(self, start: int, length: int) -> bytes:
        length = min(length, self.size - start)
        offset = start - self._window_start
        if length > 0 and not 0 <= offset <= len(self._window) - length:
            ahead = _AHEAD_ON_DISK
            if scheme_of(self._address):
                goes_on = 0 <= offset < len(self._window) + _MOST_AHEAD
                ahead = min(max(4 * len(self._window) * goes_on, _LEAST_AHEAD), _MOST_AHEAD)
            span = start, min(start + max(length, ahead), self.size)
            self._window = self._stores.read(self._address, span, self._info)
            self._window_start, offset = start, 0
        return self._window[offset : offset + max(length, 0)]

    def read(self, size: int | None = -1) -> bytes:
        data = self.at(self._position, self.size if size is None or size < 0 else size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("a position before the start of the file")
        self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def change_between(expected: Info, found: Info) -> str | None:
    if found.size != expected.size:
        return f"it had {expected.size:,} bytes and now has {found.size:,}"
    if found.version and expected.version and found.version != expected.version:
        return "it has the same size and another version"
    return None


def check_unchanged(address: str, found: Info, expected: Info) -> None:
    if change := change_between(expected, found):
        raise StorageError(
            f"{shown(address)} was replaced or cut after it was indexed: {change}. Put the old "
            "file back, or build the dataset again, with a new index if it has one"
        )


def in_threads(work: Callable[[T], U], items: Iterable[T], threads: int = 16) -> Iterator[U]:
    """`map`, for work that waits on storage."""
    pool, remaining = ThreadPoolExecutor(threads), iter(items)
    try:
        while chunk := list(islice(remaining, 16 * threads)):
            yield from pool.map(work, chunk)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _remote_store(scheme: str, options: Mapping[str, Any]) -> Store:
    """Imported here, since fsspec is slow to import."""
    from hvd_data.storage.stores.hub import HubStore
    from hvd_data.storage.stores.remote_store import RemoteStore

    return (HubStore if scheme == "hf" else RemoteStore)(scheme, options)


def _missing(address: str) -> MissingFile:
    return MissingFile(f"{shown(address)} does not exist; check the name, or put the file back")
