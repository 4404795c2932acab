"""Turning the different labels of one column into classes."""

import unicodedata
import warnings

from hvd_data.datasets.classes import class_numbers, composed
from hvd_data.datasets.messages import some
from hvd_data.datasets.tables.numerals import is_number, with_point, without_zero_fraction


def number_labels(
    labels: list[str], given: list[str] | None, path: str
) -> tuple[list[str], list[int]]:
    """The classes, and each label's place among them. Numbers sort by value, so 9 precedes 10."""
    found = _spelled_alike(labels)
    if given is not None:
        return given, class_numbers(found, _spelled_alike(given), path)
    classes = sorted(set(found))
    if all(map(is_number, classes)):
        classes.sort(key=float)
        if not all(float(name).is_integer() for name in classes):
            warnings.warn(
                f"{path} has one label column, so its values ({some(classes, 3)}) are numbered "
                "as classes; float(dataset.classes[label]) gives a value back",
                stacklevel=5,
            )
        else:
            _warn_of_renumbering(classes, path)
    else:
        _warn_of_near_twins(classes, path)
    return classes, class_numbers(found, classes, path)


def _spelled_alike(names: list[str]) -> list[str]:
    if all(map(is_number, names)):
        return [without_zero_fraction(with_point(name)) for name in names]
    return list(map(composed, names))


def _warn_of_renumbering(classes: list[str], path: str) -> None:
    moved = next(((n, name) for n, name in enumerate(classes) if float(name) != n), None)
    if moved is not None:
        keep = f"classes=range({float(classes[-1]) + 1:.0f}) keeps the numbers as written, and "
        warnings.warn(
            f"the class numbers in {path} ({some(classes)}) do not count from 0 without gaps, so "
            f"they are renumbered: {moved[1]} becomes {moved[0]}. A file that lacks other classes "
            f"would be numbered otherwise. {keep * all(map(_is_plain, classes))}"
            "classes=train_set.classes numbers all files alike",
            stacklevel=6,
        )


def _is_plain(number: str) -> bool:
    return number.isdecimal() and (number == "0" or not number.startswith("0"))


def _warn_of_near_twins(classes: list[str], path: str) -> None:
    first_spelling: dict[str, str] = {}
    for name in classes:
        key = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        # "A" and "a" are the classes of handwriting sets.
        if len(key) > 1 and first_spelling.setdefault(key, name) != name:
            warnings.warn(
                f"{path} has the labels {first_spelling[key]!r} and {name!r}, which count as two "
                "classes; spell them alike if they are one, or list both in classes=",
                stacklevel=6,
            )
            return
