"""Telling folders of splits from folders of classes, by their names."""

import re

_ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def role_of(name: str) -> str | None:
    """Which of train, val and test a folder such as `Validation` or `train2017` is."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((_ROLES[word] for word in words if word in _ROLES), None)


def is_split_name(name: str) -> bool:
    return name.lower() in _ROLES


def are_splits(folders: list[str]) -> bool:
    """One folder called train among others is a class of vehicles, not a split."""
    if len(folders) == 1:
        return is_split_name(folders[0])
    roles = [role for role in map(role_of, folders) if role]
    return len(set(roles)) > 1 and 2 * len(roles) >= len(folders)
