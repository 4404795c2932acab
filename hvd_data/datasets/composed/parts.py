"""Checking that concatenated datasets mean the same by their class numbers."""

import warnings
from collections.abc import Mapping
from typing import Any

from hvd_data.datasets.composed.walk import ingredients_of, innermost_datasets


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


def warn_of_differing_depths(dataset: Any) -> None:
    """In a worker, `default_collate` casts a batch's masks to the type of its first."""
    parts = (ingredients_of(part) for part in innermost_datasets(dataset))
    if len({part.mask_dtype for part in parts if not isinstance(part, str)} - {None}) > 1:
        warnings.warn(
            "Some parts of the ConcatDataset have masks of 8 bits and others of 16. Unless their "
            "transforms convert them to one type, a mixed batch may cut numbers above 255: add "
            'v2.ToDtype({tv_tensors.Mask: torch.int64, "others": None}), or save all with 16 bits.',
            stacklevel=2,
        )


def _warn(finding: str) -> None:
    warnings.warn(
        f"The parts of the ConcatDataset number their classes differently: {finding}. Give each "
        "hvd_data.ImageFolder the same classes=, or renumber with a target_transform.",
        stacklevel=3,
    )
