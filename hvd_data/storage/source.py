"""A source: numbered runs of bytes, wherever they lie. It is how data reaches both paths."""

import os
import stat
import time
from concurrent.futures import Future
from dataclasses import dataclass
from typing import BinaryIO, Protocol

from hvd_data.native.inputs import InFiles, InMemory, Integers
from hvd_data.storage.packed import PackedStrings

# Five words that change whenever the bytes may have. The core makes the same ones, in io/file.cpp.
Version = tuple[int, ...]

_WORD = 1 << 64


class Source(Protocol):
    def __len__(self) -> int: ...

    def name(self, index: int) -> str:
        """For messages: a path, or its like."""

    def digest(self) -> str:
        """A hash of the entries' relative names, in order. Saved states hold it."""

    def open(self, index: int) -> BinaryIO:
        """For the general path, and for any entry that the core leaves to Python."""

    def version(self, index: int) -> Version | None:
        """None where nothing vouches for the bytes, which are then not cached."""

    def fetch(self, indices: Integers) -> InFiles | InMemory | Future[InFiles | InMemory]:
        """For the core. The loop's thread calls it, so it neither waits nor touches a file.

        An error in the future ends the pass, and is not counted as a bad sample.
        """


def file_version(path: str, start: int | None = None) -> Version | None:
    """Of a local file, or of the stretch of it that begins at `start`."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    # A second change within one tick of the file system's clock would leave no trace.
    tick = 20_000_000 if status.st_ctime_ns % 1_000_000_000 else 2_000_000_000
    if abs(time.time_ns() - status.st_ctime_ns) < tick:
        return None
    part = status.st_size if start is None else _WORD // 2 | start
    words = status.st_dev, status.st_ino, part, status.st_mtime_ns, status.st_ctime_ns
    return tuple(word % _WORD for word in words)


def memory_version(first: int, second: int) -> Version:
    """Of a row of `InMemory.versions`."""
    return _WORD - 1, first, second, 0, 0


def open_file(path: str) -> BinaryIO:
    # Without O_NONBLOCK, opening a named pipe would wait for ever.
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(f"cannot read {path}: it is not a regular file")
    return file


@dataclass(frozen=True, eq=False)
class LocalFiles:
    """`paths` are relative to `root`, unless they are absolute."""

    root: str
    paths: PackedStrings

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, index: int) -> str:
        return os.path.join(self.root, self.paths[index])

    def digest(self) -> str:
        return self.paths.digest()

    def open(self, index: int) -> BinaryIO:
        return open_file(self.name(index))

    def version(self, index: int) -> Version | None:
        return file_version(self.name(index))

    def fetch(self, indices: Integers) -> InFiles:
        return InFiles(os.fsencode(os.path.join(self.root, "")), self.paths, indices)
