"""The one place where a label file's bytes are read."""

import gzip
import importlib
import io
import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, cast

from hvd_data.datasets.roots import open_listed
from hvd_data.storage.addresses import Address, normalised, parent_and_name, shown, without_secrets
from hvd_data.storage.packed import PackedStrings

MAX_LINE = 1_000_000
PARQUET, ZIP = b"PAR1\x15", b"PK\x03\x04"

_ALWAYS_ALLOWED = 32 << 20
_NOT_TEXT = {
    ZIP: "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook in the old format, or one with a password",
    PARQUET: "a Parquet file",
}
# A label file has too little text to tell these apart.
_CODE_PAGES = (
    '"cp1252" (Western), "cp1250" (Central European), "cp1251" (Cyrillic), "gbk" or "big5" '
    '(Chinese), "cp932" (Japanese) or "cp949" (Korean)'
)


class TableError(ValueError):
    """A label file that cannot be read without guessing."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))  # it may quote a cell that is a signed URL


def line_error(path: str, line: int, problem: str) -> TableError:
    return TableError(f"{path}, line {line}: {problem}")


class TableFile:
    """A label file, which its readers open several times. One in a store or an archive is held."""

    def __init__(
        self,
        path: Address,
        storage_options: Mapping[str, Any] | None = None,
        index: Address | None = None,
        encoding: str | None = None,
    ) -> None:
        """`index` is that of its own folder or archive."""
        try:
            "a".encode(encoding := "utf-8" if encoding is None else encoding)
        except (LookupError, TypeError):
            raise ValueError(f'encoding={encoding!r} is unknown; name one as in "cp1251"') from None
        address, self._encoding = normalised(path), encoding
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

    def lines(self) -> Iterator[str]:
        """Every line, with its end. Comments and code fences come out blank, to keep the count."""
        start = self.start()
        for signature, kind in _NOT_TEXT.items():
            if start.startswith(signature):
                raise TableError(f"{self.path} is {kind}; save it as plain text, such as CSV")
        marked = json.detect_encoding(start)  # by the byte order mark, or else "utf-8"
        encoding = self._encoding if marked == "utf-8" else marked
        with self.open() as data, io.TextIOWrapper(data, encoding, "replace") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    problem = f"it has over {MAX_LINE:,} characters; give each image its own line"
                    raise line_error(self.path, number, problem)
                if "\0" in line or "\ufffd" in line:
                    problem = (
                        f"it holds bytes that are not text in {encoding}. Save the file in UTF-8, "
                        f"or give ImageTable its encoding=, which for Excel is {_CODE_PAGES}"
                    )
                    raise line_error(self.path, number, problem)
                line = line.lstrip("\ufeff\x1a")  # marks left by joining files, and by DOS
                yield "\n" if line.startswith(("# ", "#\n", "```")) else line


def _fetched(address: str, options: Mapping[str, Any] | None, index: Address | None) -> bytes:
    folder, name = parent_and_name(address)
    data: bytes = open_listed(folder, options, index)(PackedStrings([name])).value(0)
    return data


def check_unpacked_size(file: TableFile, unpacked: int, most_times: int) -> None:
    """Real tables do not compress so well, and a small file must not take all the memory."""
    with file.open() as data:
        limit = _ALWAYS_ALLOWED + most_times * data.seek(0, io.SEEK_END)
    if unpacked > limit:
        raise TableError(
            f"{file.path} would unpack to {unpacked:,} bytes, and the limit for a file of its "
            f"size is {limit:,}; remove its huge cells, or save it as CSV"
        )


@contextmanager
def read_with(module: str, extra: str, file: TableFile) -> Iterator[tuple[Any, BinaryIO]]:
    """The library of a format, and the open file. The library's errors become ours."""
    try:
        library = importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"reading {file.path} needs {module.partition('.')[0]}: "
            f'pip install "hvd_data[{extra}]", or save the table as CSV'
        ) from error
    try:
        with file.open() as data:
            yield library, data
    except (TableError, MemoryError):
        raise
    except Exception as error:  # the libraries raise all kinds on damaged input
        kind = "Parquet file" if extra == "parquet" else "xlsx workbook"
        raise TableError(
            f"{file.path} is not a readable {kind} ({error}); save it again, or as CSV"
        ) from error
