"""Cells that hold several labels."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hvd_data.datasets.tables.header import folded
from hvd_data.datasets.tables.numerals import is_number

_PLURAL_NAME = re.compile(r".*(tags|labels|genres|classes|categories|attributes|ids)")


@dataclass(eq=False)
class TagVectors:
    """Indexes like an (n, classes) array of zeros and ones, but holds only where the ones are."""

    codes: NDArray[np.int32]  # each row's set of tags
    starts: NDArray[np.int64]  # where each set begins in `ones`
    ones: NDArray[np.int32]
    classes: int

    ndim = 2

    @classmethod
    def of(cls, codes: NDArray[np.int32], sets: Sequence[list[int]], classes: int) -> "TagVectors":
        ones = np.array([number for numbers in sets for number in numbers], np.int32)
        return cls(codes, np.cumsum([0, *map(len, sets)]), ones, classes)

    def __getitem__(self, rows: int | slice | NDArray[np.int64]) -> NDArray[np.float32]:
        codes = np.asarray(self.codes[rows])
        vectors = np.zeros((codes.size, self.classes), np.float32)
        for vector, code in zip(vectors, codes.ravel().tolist(), strict=True):
            vector[self.ones[self.starts[code] : self.starts[code + 1]]] = 1
        return vectors.reshape(*codes.shape, self.classes)


def split_tags(cell: str, separator: str) -> list[str]:
    """A list, as JSON, Parquet and pandas have them, needs no separator."""
    listed = _as_list(cell)
    parts = cell.split(None if separator == " " else separator) if listed is None else listed
    return list(filter(None, map(str.strip, parts)))


def likely_separator(cells: list[str], column: str) -> str | None:
    """What parts these different labels, if they look like tags rather than names."""
    if all(_as_list(cell) is not None for cell in cells):
        return ","
    for separator in "|;, ":
        if not any(separator in cell for cell in cells) or all(map(is_number, cells)):
            continue
        sets = [frozenset(split_tags(cell, separator)) for cell in cells]
        uses = Counter(tag for tags in sets for tag in tags)
        alone = {tag for tags in sets if len(tags) == 1 for tag in tags}
        expected = separator in "|;" or _PLURAL_NAME.fullmatch(folded(column))
        if (
            len(uses) < len(sets)
            or all(map(str.isdecimal, uses))
            or any(len(tags) > 1 and tags <= alone for tags in sets)
            or (expected and max(uses.values()) > 1)
        ):
            return separator
    return None


def _as_list(cell: str) -> list[str] | None:
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    try:
        # NumPy writes no commas, and Python would join the strings.
        values = ast.literal_eval(re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", cell))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return re.split(r"," if "," in cell else r"\s", cell[1:-1])
    return [str(value) for value in values if value is not None]
