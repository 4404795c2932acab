"""Checking that a job's datasets, and the parts of each, mean the same by their labels."""

import gc
from collections.abc import Mapping
from typing import Any
from weakref import WeakValueDictionary

from hvd_data.datasets.classes import composed, renumbered
from hvd_data.datasets.composed.walk import ingredients_of, innermost_datasets, leaves

# What people call the one folder that unlabelled pictures need.
_NO_CLASS = {"0", "all", "data", "images", "img", "imgs", "train", "unlabeled", "unlabelled", "val"}

_in_use: "WeakValueDictionary[int, Any]" = WeakValueDictionary()  # by the loaders of this process


def check_parts(dataset: Any) -> None:
    """For each dataset that a loader is built over. It reads no data."""
    _check_depths(dataset)
    # A `target_transform` may be the cure.
    parts = [
        part
        for part in leaves(dataset)
        if isinstance(getattr(part, "class_to_idx", None), Mapping)
        and getattr(part, "target_transform", None) is None
    ]
    _check_joined([part.class_to_idx for part in parts if not _is_unlabelled(part)])
    # Only our datasets have a `classes=` by which a user can say that two are unrelated.
    ours = [part for part in parts if hasattr(part, "classes_are_found")]
    for part in ours:
        if part.classes_are_found and _differing(part):
            gc.collect()  # the other dataset may be gone, and only wait to be collected
            if finding := _differing(part):
                raise ValueError(
                    f"{finding}. Give both the same classes=, such as classes=train_set.classes; "
                    "if they are unrelated, give each its own"
                )
    _in_use.update({id(part): part for part in ours})


def _is_unlabelled(part: Any) -> bool:
    return len(part.class_to_idx) == 1 and str(*part.class_to_idx).lower() in _NO_CLASS


def _differing(dataset: Any) -> str | None:
    """Datasets that share only a few names, such as "cat" and "dog", are other tasks."""
    own = dataset.class_to_idx
    for other in list(_in_use.values()):
        theirs = other.class_to_idx
        is_related = 2 * len(own.keys() & theirs.keys()) > min(len(own), len(theirs))
        if is_related and other.target_transform is None and (found := renumbered(own, theirs)):
            return f"The class {found[0]!r} is {found[1]} in {dataset} but {found[2]} in {other}"
    return None


def _check_joined(numberings: list[Mapping[Any, int]]) -> None:
    numbers: dict[Any, int] = {}
    names: dict[int, list[str]] = {}  # ImageNet has several for a number
    for own in numberings:
        if found := renumbered(own, numbers):
            raise _differing_parts(f"{found[0]!r} is {found[2]} in one and {found[1]} in another")
        for name, number in own.items():
            if number in names and composed(str(name)) not in names[number]:
                raise _differing_parts(
                    f"{number} is {names[number][0]!r} in one and {name!r} in another"
                )
        for name, number in own.items():
            names.setdefault(number, []).append(composed(str(name)))
        numbers.update(own)


def _differing_parts(finding: str) -> ValueError:
    return ValueError(
        f"The parts of the ConcatDataset number their classes differently: {finding}. Give each "
        "of hvd_data's datasets the same classes=, or renumber with a target_transform"
    )


def _check_depths(dataset: Any) -> None:
    """In a worker, `default_collate` casts a batch's masks to the type of its first."""
    parts = (ingredients_of(part) for part in innermost_datasets(dataset))
    if len({part.mask_dtype for part in parts if not isinstance(part, str)} - {None}) > 1:
        raise ValueError(
            "Some parts of the ConcatDataset have masks of 8 bits and others of 16, so a mixed "
            "batch would cut numbers above 255. Give each ImageList mask_dtype=torch.int32"
        )
