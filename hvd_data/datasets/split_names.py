"""Telling folders of splits from folders of classes, by their names."""

import re
from collections.abc import Iterable

ROLES = ("train", "val", "test", None)

_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def role_of(name: str) -> str | None:
    """Which of train, val and test a folder such as `Validation` or `train2017` is."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((_NAMES[word] for word in words if word in _NAMES), None)


def is_split_name(name: str) -> bool:
    return name.lower() in _NAMES


def are_splits(folders: list[str]) -> bool:
    """One folder called train among others is a class of vehicles, not a split."""
    if len(folders) == 1:
        return is_split_name(folders[0])
    roles = [role for role in map(role_of, folders) if role]
    return len(set(roles)) > 1 and 2 * len(roles) >= len(folders)


def training_twin(name: str, neighbours: Iterable[str]) -> str | None:
    """The neighbour `seg_train` of `seg_test`, or `train.csv` of `val.csv`."""

    def rest(text: str) -> str:
        return re.sub(r"[a-z]+", lambda word: "" if word[0] in _NAMES else word[0], text.lower())

    if role_of(name) in (None, "train"):
        return None
    return next((n for n in neighbours if role_of(n) == "train" and rest(n) == rest(name)), None)
