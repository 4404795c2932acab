"""The ways in which a number is written."""

import re

TRUTH = {"true": 1.0, "false": 0.0}
# What R, pandas, databases and spreadsheets write for a value that is missing.
GAPS = frozenset(
    [
        "NA",
        "N/A",
        "n/a",
        "#N/A",
        "<NA>",
        "NaN",
        "nan",
        "NULL",
        "null",
        "\\N",
        "?",
        "#VALUE!",
        "#REF!",
        "#DIV/0!",
        "#NAME?",
    ]
)
_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def with_point(cell: str) -> str:
    return cell.replace(",", ".").replace("\u2212", "-")


def without_zero_fraction(cell: str) -> str:
    """pandas writes 12 as 12.0 once a column has had a gap in it."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)
