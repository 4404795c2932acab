"""The lines of a text file, whatever its encoding and line ends."""

import codecs
import os
from collections.abc import Iterator
from functools import partial

MAX_LINE = 1_000_000

# UTF-32 comes first: its mark starts like UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1\x15": "a Parquet file",
}


class TableError(ValueError):
    """A label file that cannot be read without guessing."""


def line_error(path: str, line: int, problem: str) -> TableError:
    return TableError(f"{path}, line {line}: {problem}")


class TextFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.expanduser(path)
        if not os.path.isfile(self.path):
            problem = "is not a regular file" if os.path.exists(self.path) else "does not exist"
            raise FileNotFoundError(f"the label file {self.path} {problem}; check the path")
        self._encoding = _encoding_of(self.path)

    def lines(self) -> Iterator[str]:
        """Every line, with its end. Comments and code fences come out blank, to keep the count."""
        with open(self.path, encoding=self._encoding, errors="replace") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    problem = f"it has over {MAX_LINE:,} characters; give each image its own line"
                    raise line_error(self.path, number, problem)
                if "\0" in line or "\ufffd" in line:
                    problem = "it holds bytes that are not text; save the table as CSV in UTF-8"
                    raise line_error(self.path, number, problem)
                line = line.lstrip("\ufeff\x1a")  # marks left by joining files, and by DOS
                yield "\n" if line.startswith(("# ", "#\n", "```")) else line


def _encoding_of(path: str) -> str:
    with open(path, "rb") as file:
        chunk = file.read(1 << 16)
        for signature, kind in _NOT_TEXT.items():
            if chunk.startswith(signature):
                raise TableError(f"{path} is {kind}; save the table as a plain CSV file")
        for mark, encoding in _MARKS:
            if chunk.startswith(mark):
                return encoding
        even, odd = chunk[::2].count(0), chunk[1::2].count(0)
        if abs(even - odd) > len(chunk) // 8:
            return "utf-16-be" if even > odd else "utf-16-le"

        decoder = codecs.getincrementaldecoder("utf-8")()
        seen_utf8 = False
        try:
            while chunk:
                seen_utf8 |= not decoder.decode(chunk).isascii()
                chunk = file.read(1 << 16)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            # A mixture of encodings stays UTF-8, so that its first bad line is refused.
            if not seen_utf8 and error.object[: error.start].isascii():
                return "cp1252"
    return "utf-8"
