"""One column of labels: numbers as they are written, or the names of classes."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hvd_data.datasets.classes import check_no_twins, class_numbers, composed
from hvd_data.datasets.messages import quoted, some
from hvd_data.datasets.refusals import refuse
from hvd_data.datasets.tables.header import folded
from hvd_data.datasets.tables.numbers import NumberReader
from hvd_data.datasets.tables.numerals import GAPS, is_number, with_point, without_zero_fraction
from hvd_data.datasets.tables.sheet import Sheet
from hvd_data.datasets.tables.tags import likely_separator

_TEXT_NAME = re.compile(r".*(caption|text|prompt|sentence|description|transcript(ion)?)s?\d*")
# With thousands marks, a currency or percent sign, or an accountant's minus.
_NEARLY_A_NUMBER = re.compile(
    r"[-+($€£]*\d{1,3}([.,'\s]\d{3})+([.,]\d+)?\)?|[($€£]\s?[\d.,]+\)?|-?[\d.,]+\s?[-%€]|-?inf"
    r"|[\uff0d-\uff19]+"
)
_MOST_UNUSED = 100_000  # class numbers that `classes` lists although no row has them
_CONFIRM = "classes= if these are the classes' names"


class Numbered(NamedTuple):
    values: NDArray[Any]  # one for each different cell
    classes: list[str] | None
    are_found: bool  # whether another file's labels could be numbered otherwise


@dataclass(frozen=True)
class LabelColumn:
    sheet: Sheet
    place: int
    lines: dict[str, int]  # each different cell, and the line that has it first
    codes: NDArray[np.int32]  # each row's place among those

    def error(self, cell: str, problem: str, option: str = "") -> ValueError:
        return self.sheet.cell_error(self.lines[cell], self.place, problem, option)

    def numbered(self, given: list[str] | None, missing: float | None) -> Numbered:
        gaps = {
            cell for cell in self.lines if not cell or (cell in GAPS and cell not in (given or ()))
        }
        if gaps and missing is None:
            cell = min(gaps, key=self.lines.__getitem__)
            option = ", give the number that a gap stands for as missing="
            if cell:
                raise self.error(
                    cell, f"holds {cell!r}, which looks like a gap", f"{option}, pass {_CONFIRM}"
                )
            raise self.error(cell, "has no value", option)
        cells = [cell for cell in self.lines if cell not in gaps]
        if given is None and all(map(is_number, cells)):
            numbers, classes, are_found = *self._as_written(cells), False
        else:
            if given is None:
                self._check_are_names(cells)
            (classes, numbers), are_found = number_names(cells, given, self.sheet.path), not given
        gap = int(missing) if missing is not None and float(missing).is_integer() else missing
        by_cell = dict(zip(cells, numbers, strict=True))
        return Numbered(
            np.array([by_cell.get(cell, gap) for cell in self.lines]), classes, are_found
        )

    def _as_written(self, cells: list[str]) -> tuple[list[Any], list[str] | None]:
        """With names such that `classes[target]` is the cell, where the numbers allow that."""
        reader = NumberReader(self.sheet, [self.place])
        numbers: list[Any] = [reader.read_texts(self.lines[cell], [cell])[0] for cell in cells]
        reader.finish()
        if not all(number.is_integer() for number in numbers):
            return numbers, None
        if max(map(abs, numbers), default=0) >= 2**53:  # where floats skip whole numbers
            cell = max(cells, key=len)
            raise self.error(cell, f"holds {cell}, too long for a label", f", pass {_CONFIRM}")
        numbers = list(map(int, numbers))
        if not 0 <= max(numbers, default=-1) < len(numbers) + _MOST_UNUSED:
            return numbers, None
        width = max((len(cell) for cell in cells if re.fullmatch(r"0\d+", cell)), default=1)
        return numbers, [f"{number:0{width}}" for number in range(max(numbers) + 1)]

    def _check_are_names(self, cells: list[str]) -> None:
        name, rows = self.sheet.names[self.place], len(self.codes)
        counts = dict(zip(self.lines, np.bincount(self.codes).tolist(), strict=True))
        words = sum(len(cell.split()) for cell in cells) / len(cells)
        strays = [cell for cell in cells if not is_number(cell)]
        odd = [cell for cell in strays if _NEARLY_A_NUMBER.fullmatch(cell)]
        stray_rows = sum(map(counts.__getitem__, strays))
        is_text = 10 * len(cells) >= 9 * rows and (words >= 6 or (words >= 3 and rows >= 20))
        if is_text or (_TEXT_NAME.fullmatch(folded(name)) and 2 * len(cells) > rows > 2):
            cure = f", read it as text with ImageList(paths, texts), pass {_CONFIRM}"
            refuse(self.error(cells[0], f"holds free text, such as {quoted(cells[0])}", cure))
        elif separator := likely_separator(cells, name):
            cell = next((cell for cell in cells if separator in cell), cells[0])
            cure = f", pass tags={separator!r} for a 0/1 vector, pass {_CONFIRM}"
            refuse(self.error(cell, f"seems to hold several labels, {quoted(cell)}", cure))
        elif odd:
            problem = f"holds {odd[0]!r}, which is not written as a plain number like -1234.5"
            refuse(self.error(odd[0], problem, f", pass {_CONFIRM}"))
        elif len(strays) <= 2 and (
            4 * stray_rows <= rows or (strays == ["None"] and cells != strays)
        ):
            problem = f"holds {some(strays)} among numbers"
            refuse(self.error(strays[0], problem, f", pass {_CONFIRM}"))


def number_names(
    names: list[str], given: list[str] | None, path: str
) -> tuple[list[str], list[int]]:
    """The classes, and each name's place among them. Numbers sort by value, so 9 precedes 10."""
    found = _spelled_alike(names)
    if given is not None:
        return given, class_numbers(found, _spelled_alike(given), path)
    classes = sorted(set(found), key=float if all(map(is_number, found)) else None)
    check_no_twins(classes, path)
    return classes, class_numbers(found, classes, path)


def _spelled_alike(names: list[str]) -> list[str]:
    if all(map(is_number, names)):
        return [without_zero_fraction(with_point(name)) for name in names]
    return list(map(composed, names))
