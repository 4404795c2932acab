"""The two shapes of dataset: one image a sample, and a pair.

Both keep reading pixels apart from making the sample, so that the fast path can do the first part
its own way.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import Dataset

from hvd_data.arguments import checked_index
from hvd_data.datasets.files import ImageFiles
from hvd_data.datasets.messages import CHANGING_SAMPLES
from hvd_data.images.decoding import ImageError

Transform = Callable[..., Any]

_READ_ONLY = {
    **dict.fromkeys(("samples", "imgs", "targets"), CHANGING_SAMPLES),
    "loader": "convert each image in the transform, or use torchvision's ImageFolder",
}


class ImageDataset(Dataset[Any], ABC):
    def __init__(self, files: ImageFiles, transform: Transform | None) -> None:
        self.files = files
        self.transform = checked_transform("transform", transform)
        self.fingerprint = files.paths.digest()

    def __setattr__(self, name: str, value: object) -> None:
        # Scripts written for torchvision assign these, and must not go on as if it had worked.
        field = getattr(type(self), name, None)
        if name in _READ_ONLY and isinstance(field, property) and field.fset is None:
            raise AttributeError(f"{type(self).__name__}.{name} is read-only; {_READ_ONLY[name]}")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Any:
        index = checked_index(index, len(self.files))
        image = self.files.load(index)
        return self.item(index, image if self.transform is None else self.transform(image))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} images under {self.files.root})"

    def sample_path(self, index: int) -> str:
        return self.files.path(index)

    @abstractmethod
    def item(self, index: int, image: Any) -> Any:
        """The whole sample, around its transformed image. Reads no pixels."""

    @abstractmethod
    def columns(self, indices: NDArray[np.int64]) -> list[Any] | None:
        """What `default_collate` makes of the items' other fields; None if only `item` knows."""


class PairDataset(Dataset[Any], ABC):
    """`targets` is None where the inputs stand alone; the transform then gets None for one."""

    def __init__(
        self, inputs: ImageFiles, targets: ImageFiles | None, transform: Transform | None
    ) -> None:
        self.inputs = inputs
        self.targets = targets
        self.transform = checked_transform("transform", transform)
        self.fingerprint = inputs.paths.digest()

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: int) -> Any:
        index = checked_index(index, len(self.inputs))
        pair = self.load(index)
        return self.item(index, pair if self.transform is None else self.transform(*pair))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} samples under {self.inputs.root})"

    def sample_path(self, index: int) -> str:
        return self.inputs.path(index)

    def load(self, index: int) -> tuple[Image.Image, Image.Image | None]:
        first = self.inputs.load(index)
        if self.targets is None:
            return first, None
        second = self.targets.load(index)
        if first.size != second.size:
            raise ImageError(
                f"the two images of a pair differ in size: {self.inputs.path(index)} is "
                f"{first.width} x {first.height} and {self.targets.path(index)} is "
                f"{second.width} x {second.height}; resize one, or remove both"
            )
        return first, second

    @abstractmethod
    def item(self, index: int, pair: Any) -> Any:
        """The whole sample, around what the transform made of the pair. Reads no pixels."""


def checked_transform(name: str, transform: Transform | None) -> Transform | None:
    if transform is not None and not callable(transform):
        raise TypeError(
            f"{name}={transform!r} cannot be called; "
            "join several transforms with torchvision.transforms.Compose"
        )
    return transform
