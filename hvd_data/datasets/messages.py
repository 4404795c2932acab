"""Wording that the datasets' errors share."""

from collections.abc import Sequence

from hvd_data.storage.addresses import without_secrets

CHANGING_SAMPLES = (
    "choose samples with torch.utils.data.Subset, and change labels with a target_transform "
    "or in the table of an ImageTable"
)


def quoted(value: object, length: int = 60) -> str:
    """The start of a user's value, which may be a signed URL."""
    return without_secrets(repr(value))[:length]


def some(values: Sequence[object], limit: int = 8) -> str:
    """The first few values, quoted, and how many more there are."""
    if not len(values):
        return "none"
    shown = ", ".join(without_secrets(repr(value)) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"
