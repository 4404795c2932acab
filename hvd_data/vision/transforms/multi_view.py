"""Several views of one image."""

from collections.abc import Callable
from typing import Any


class MultiView:
    """A transform that makes several views of one image, which is decoded only once.

    `MultiView(first, second)(image)` is `[first(image), second(image)]`.

    Args:
        *transforms: One transform for each view. The same one may come several times.
    """

    def __init__(self, *transforms: Callable[[Any], Any]) -> None:
        if not transforms or not all(map(callable, transforms)):
            raise TypeError(
                f"MultiView got {transforms!r}; give it one transform per view, "
                "as in MultiView(large, large, *[small] * 6)"
            )
        self.transforms = list(transforms)

    def __call__(self, image: Any) -> list[Any]:
        return [transform(image) for transform in self.transforms]

    def __repr__(self) -> str:
        return f"MultiView({', '.join(map(repr, self.transforms))})"
