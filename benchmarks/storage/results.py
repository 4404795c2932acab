"""One line of the table."""

from typing import NamedTuple

COLUMNS = ("Work", "Measured", "Share of the baseline")


class Line(NamedTuple):
    work: str
    measured: str
    share: str = ""


def baseline(work: str, rate: float) -> Line:
    """The lines after it are shares of this one."""
    return Line(f"**{work}**", f"{rate:,.0f} images/s")


def compared(work: str, rate: float, reference: float) -> Line:
    return Line(work, f"{rate:,.0f} images/s", f"{rate / reference:.2f}")
