"""The one place where a label file's bytes are read."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast


class TableError(ValueError):
    """A label file that cannot be read without guessing."""


def line_error(path: str, line: int, problem: str) -> TableError:
    return TableError(f"{path}, line {line}: {problem}")


class TableFile:
    """A label file, which its readers open several times."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.expanduser(path)
        if not os.path.isfile(self.path):
            problem = "is not a regular file" if os.path.exists(self.path) else "does not exist"
            raise FileNotFoundError(f"the label file {self.path} {problem}; check the path")

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Its bytes, unpacked if they are gzipped. The file can seek."""
        with open(self.path, "rb") as file:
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
