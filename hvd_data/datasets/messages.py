"""Wording that the datasets' errors share."""

from collections.abc import Sequence

CHANGING_SAMPLES = (
    "choose samples with torch.utils.data.Subset, and change labels with a target_transform "
    "or in the table of an ImageTable"
)


def some(values: Sequence[object], limit: int = 8) -> str:
    """The first few values, quoted, and how many more there are."""
    if not len(values):
        return "none"
    shown = ", ".join(repr(value) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"
