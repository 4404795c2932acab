"""Wording that the datasets' errors share."""

from collections.abc import Sequence


def some(values: Sequence[object], limit: int = 8) -> str:
    """The first few values, quoted, and how many more there are."""
    if not len(values):
        return "none"
    shown = ", ".join(repr(value) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"
