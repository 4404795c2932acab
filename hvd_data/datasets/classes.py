"""Numbering classes."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral

from hvd_data.datasets.messages import some
from hvd_data.datasets.refusals import refuse


def given_classes(classes: Iterable[object]) -> list[str]:
    """The names in a user's `classes=`, which may be a `class_to_idx`."""
    if isinstance(classes, Mapping):
        by_number = {
            number: name for name, number in classes.items() if isinstance(number, Integral)
        }
        if by_number.keys() != set(range(len(classes))):
            raise ValueError(
                f"classes= maps names to {some([*classes.values()])}; number them from 0, without "
                "gaps or repeats, or give a list of names in order"
            )
        classes = [by_number[number] for number in sorted(by_number)]
    if isinstance(classes, str | bytes | set | frozenset) or not isinstance(classes, Iterable):
        raise TypeError(
            f"classes={classes!r} must be a list of names in order, such as train_set.classes"
        )
    names = [str(name) for name in classes]
    repeated = [name for name, count in Counter(map(composed, names)).items() if count > 1]
    if repeated:
        raise ValueError(f"classes= names {some(repeated)} more than once; list each class once")
    return names


def class_numbers(found: Sequence[str], classes: Sequence[str], source: str) -> list[int]:
    """The position in `classes` of each name that was found in `source`."""
    numbers = {composed(name): number for number, name in enumerate(classes)}
    unknown = [name for name in found if composed(name) not in numbers]
    if unknown:
        raise ValueError(
            f"{source} has classes that are not in classes=: {some(unknown)}. "
            f"Add them there or remove their images; classes= has {some(classes)}"
        )
    return [numbers[composed(name)] for name in found]


def composed(name: str) -> str:
    """One spelling for accents, which macOS stores apart from their letters."""
    if name.isascii():
        return name
    # In an ASCII locale, a folder's name arrives as escaped bytes.
    text = name.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")
    return unicodedata.normalize("NFC", text)


def check_no_twins(classes: Iterable[str], source: str) -> None:
    """Names that differ only in case or spacing are most likely one class."""
    first_spelling: dict[str, str] = {}
    for name in classes:
        words = unicodedata.normalize("NFKC", composed(name)).rstrip(".\0").split()
        # "A" and "a" are the classes of handwriting sets.
        key = " ".join(words).casefold() if len("".join(words)) > 1 else composed(name)
        if (twin := first_spelling.setdefault(key, name)) != name:
            refuse(
                ValueError(
                    f"{source} has the labels {twin!r} and {name!r}; spell them alike if they are "
                    "one class, or list both in classes="
                )
            )


def renumbered(ours: Mapping[str, int], theirs: Mapping[str, int]) -> tuple[str, int, int] | None:
    """A class that two numberings share, with its two numbers, if they differ."""
    others = {composed(str(name)): number for name, number in theirs.items()}
    for name, number in ours.items():
        if (other := others.get(composed(str(name)), number)) != number:
            return name, number, other
    return None


def check_numbered_alike(
    classes: Sequence[str], source: str, training: Sequence[str], training_source: str
) -> None:
    """For a split that found its own classes, beside its training split."""
    if found := renumbered(numbering(classes), numbering(training)):
        refuse(
            ValueError(
                f"the class {found[0]!r} is {found[1]} in {source} but {found[2]} in "
                f"{training_source}, since the two have other classes. Give both the same "
                "classes=, such as classes=train_set.classes"
            )
        )


def numbering(classes: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(classes)}
