"""The lines of a text file, whatever its encoding and line ends."""

import io
import math
import re
from collections.abc import Iterator
from functools import partial

from charset_normalizer import CharsetMatch, from_bytes

from hvd_data.datasets.tables.source import TableError, TableFile, line_error

MAX_LINE = 1_000_000

PARQUET, ZIP = b"PAR1\x15", b"PK\x03\x04"
_NOT_TEXT = {
    ZIP: "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook in the old format, or one with a password",
    PARQUET: "a Parquet file",
}
_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_SAMPLE_BYTES = 1 << 16


class TextFile:
    def __init__(self, file: TableFile, encoding: str | None = None) -> None:
        self._file, self.path = file, file.path
        start = file.start()
        for signature, kind in _NOT_TEXT.items():
            if start.startswith(signature):
                raise TableError(f"{self.path} is {kind}; save it as plain text, such as CSV")
        self._encoding = _encoding_of(file) if encoding is None else _known(encoding)

    def lines(self) -> Iterator[str]:
        """Every line, with its end. Comments and code fences come out blank, to keep the count."""
        with self._file.open() as data, io.TextIOWrapper(data, self._encoding, "replace") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    problem = f"it has over {MAX_LINE:,} characters; give each image its own line"
                    raise line_error(self.path, number, problem)
                if "\0" in line or "\ufffd" in line:
                    problem = (
                        f"it holds bytes that are not text in {self._encoding}; save the file in "
                        "UTF-8, or give ImageTable its encoding="
                    )
                    raise line_error(self.path, number, problem)
                line = line.lstrip("\ufeff\x1a")  # marks left by joining files, and by DOS
                yield "\n" if line.startswith(("# ", "#\n", "```")) else line


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError):
        raise ValueError(f'encoding={encoding!r} is unknown; name one as in "cp1251"') from None
    return encoding


def _encoding_of(file: TableFile) -> str:
    sample = _sample(file)
    allowed = _WIDE if b"\0" in sample else _NARROW
    readings = from_bytes(
        sample, cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False
    )
    return max(readings, key=_likeness_to_a_table).encoding if readings else "utf_8"


def _likeness_to_a_table(reading: CharsetMatch) -> tuple[bool, float]:
    """The library's own ranking is for prose, and misreads short tables such as "a,±1"."""
    text = str(reading)
    plain = len(re.findall("[\t-~]", text))
    return 8 * plain > len(text) and "\0" not in text, plain / max(1, len(text))


def _sample(file: TableFile) -> bytes:
    """The first piece that is not plain ASCII, since a table may be too large to hold."""
    with file.open() as data:
        while piece := data.read(_SAMPLE_BYTES):
            if b"\0" in piece or not piece.isascii():
                rest = data.read(_SAMPLE_BYTES)
                # Its first such line decides, so that a later one in another encoding is refused.
                line = re.match(rb"[^\x80-\xff]*[^\r\n]*.?", piece + rest, re.DOTALL)
                if line and b"\0" not in piece:
                    return line[0]
                # Wide characters: end after a whole one.
                whole = re.match(rb"(?:....)*?[\0-\x7f]{4}", rest, re.DOTALL)
                return piece + (whole[0] if whole else rest)
    return b""
