"""What subclasses written for torchvision's `ImageFolder` override."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

from hvd_data.datasets.messages import CHANGING_SAMPLES, some
from hvd_data.libraries import is_unpatched


def own_numbering(dataset: Any) -> tuple[list[str], dict[str, int]] | None:
    """What the subclass's `find_classes` says, if it has one."""
    name = type(dataset).__name__
    if hasattr(dataset, "make_dataset"):
        raise TypeError(
            f"{name}.make_dataset would not be called, since hvd_data's ImageFolder lists its "
            f"files itself. Derive from torchvision's, which is as fast in a Loader, or "
            + CHANGING_SAMPLES
        )
    find_classes: Callable[[str], Any] = dataset.find_classes
    if is_unpatched(find_classes):
        return None
    classes, numbers = find_classes(dataset.root)
    if not isinstance(numbers, Mapping) or not all(
        isinstance(n, Integral) for n in numbers.values()
    ):
        raise TypeError(
            f"{name}.find_classes gave {numbers!r:.80}; it must return the class names, and a dict "
            "from each to a whole number"
        )
    return list(classes), dict(numbers)


def check_numbered_folders(numbers: Mapping[str, int], found: Mapping[str, int], root: str) -> None:
    """As in torchvision, each class that `find_classes` names needs an image."""
    if empty := [name for name in numbers if not found.get(name)]:
        raise FileNotFoundError(
            f"find_classes names {some(empty)}, of which {root} has no images. Leave them out"
        )
