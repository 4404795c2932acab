"""One line of the table."""

from typing import NamedTuple


class Line(NamedTuple):
    work: str
    measured: str
    target: str
    met: bool


def at_least(work: str, rate: float, reference: float, target: float) -> Line:
    measured = f"{rate / reference:.2f} ({rate:,.0f} / {reference:,.0f} images/s)"
    return Line(work, measured, f"{target:g} or more", rate / reference >= target)


def at_most(work: str, value: float, target: float, unit: str) -> Line:
    return Line(work, f"{value:,.2f}{unit}", f"{target:,g}{unit} or less", value <= target)
