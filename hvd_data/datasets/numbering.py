"""Checking that concatenated datasets mean the same by their class numbers."""

import warnings
from collections.abc import Mapping
from typing import Any

from hvd_data.datasets.composition import innermost_datasets


def warn_of_differing_numbers(dataset: Any) -> None:
    """A part with a `target_transform` is left out, since that may be the cure."""
    numbers: dict[Any, Any] = {}
    names: dict[Any, Any] = {}
    for part in innermost_datasets(dataset):
        own = getattr(part, "class_to_idx", None)
        if not isinstance(own, Mapping) or getattr(part, "target_transform", None) is not None:
            continue
        for name, number in own.items():
            if numbers.get(name, number) != number:
                return _warn(f"{name!r} is {numbers[name]} in one and {number} in another")
            if number in names and name not in names[number]:
                return _warn(f"{number} is {names[number][0]!r} in one and {name!r} in another")
        numbers.update(own)
        for name, number in own.items():  # ImageNet has several names for a number
            names.setdefault(number, []).append(name)


def _warn(finding: str) -> None:
    warnings.warn(
        f"The parts of the ConcatDataset number their classes differently: {finding}. Give each "
        "hvd_data.ImageFolder the same classes=, or renumber with a target_transform.",
        stacklevel=3,
    )
