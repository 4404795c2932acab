"""The numeric labels of each row."""

import re

from hvd_data.datasets.tables.numerals import GAPS, TRUTH, is_number, with_point
from hvd_data.datasets.tables.sheet import Sheet

_MAYBE_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_LARGEST = 3.4e38  # of float32


class NumberReader:
    """Reads decimal points or decimal commas. Call `finish` after the last row."""

    def __init__(self, sheet: Sheet, columns: list[int], missing: float | None = None) -> None:
        self._sheet, self._columns, self._missing = sheet, columns, missing
        self._first_with: dict[str, tuple[int, str]] = {}
        # Semicolons are what spreadsheets use where the comma is the decimal mark.
        self._comma_is_decimal = sheet.separator == ";"
        self._point_is_decimal = sheet.separator != ";"

    def read(self, line: int, cells: list[str]) -> list[float]:
        return self.read_texts(line, [cells[column] for column in self._columns])

    def read_texts(self, line: int, texts: list[str]) -> list[float]:
        joined = " ".join(texts)
        for mark in ".,":
            if mark in joined and mark not in self._first_with:
                self._first_with[mark] = line, next(text for text in texts if mark in text)
        if not self._point_is_decimal and "." in joined:
            pointed = (text for text in texts if "." in text)
            self._point_is_decimal = not all(map(_MAYBE_THOUSANDS.fullmatch, pointed))
        try:
            values = list(map(float, texts))
            # `float` also takes "nan", "inf" and "1_0".
            if abs(sum(values)) < _LARGEST and "_" not in joined:
                return values
        except ValueError:
            pass
        return [self._read_cell(line, *cell) for cell in zip(self._columns, texts, strict=True)]

    def finish(self) -> None:
        point, comma = map(self._first_with.get, ".,")
        if point and comma:
            problem = f"{comma[1]!r} has a comma, but {point[1]!r} in line {point[0]} has a point"
            raise self._sheet.error(comma[0], f"{problem}; write numbers as 1234.5")
        first = point or comma
        if first and not (self._point_is_decimal if point else self._comma_is_decimal):
            problem = f"the mark in {first[1]!r} could be for decimals or thousands"
            raise self._sheet.error(first[0], f"{problem}; write numbers as 1234.5")

    def _read_cell(self, line: int, column: int, text: str) -> float:
        if not text or text in GAPS:
            if self._missing is None:
                option = ", give the number that a gap stands for as missing="
                problem = f"holds {text!r}" if text else "has no value"
                raise self._sheet.cell_error(line, column, problem, option)
            return self._missing
        if text.lower() in TRUTH:
            return TRUTH[text.lower()]
        if is_number(text) and abs(value := float(with_point(text))) < _LARGEST:
            if "," in text and not _MAYBE_THOUSANDS.fullmatch(text):
                self._comma_is_decimal = True
            return value
        raise self._sheet.cell_error(line, column, f"holds {text!r}, which is not a finite number")
