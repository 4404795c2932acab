"""The two shapes of dataset: one image a sample, and a pair.

Both keep reading pixels apart from making the sample, so that the fast path can do the first part
its own way.
"""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hvd_data.arguments import checked_index
from hvd_data.datasets.encoded import EncodedImages, PartneredImages
from hvd_data.datasets.ingredients import Images, Ingredients, OwnDataset, OwnImages
from hvd_data.datasets.messages import CHANGING_SAMPLES
from hvd_data.datasets.pickling import Plain
from hvd_data.libraries import is_unpatched
from hvd_data.order.keys import Indices
from hvd_data.vision.decoding.partners import turned_with
from hvd_data.vision.decoding.pictures import ImageError
from hvd_data.vision.transforms.albumentations import apply_transform, is_albumentations

Transform = Callable[..., Any]

_READ_ONLY = {
    **dict.fromkeys(("samples", "imgs", "targets"), CHANGING_SAMPLES),
    "loader": "convert each image in the transform, or use torchvision's ImageFolder",
}


class ImageDataset(OwnDataset):
    _PRIVATE: ClassVar[tuple[str, ...]] = ("files",)
    _has_target_transform = False

    def __init__(self, files: OwnImages, transform: Transform | None) -> None:
        self.files = files
        self.transform = checked_transform("transform", transform)
        self.fingerprint = files.digest()

    def _plain_state(self) -> Plain:
        return {"images": self.files.plain()}

    def _take_plain_state(self, state: Plain) -> None:
        self.files = EncodedImages.restored(state["images"])

    def __setattr__(self, name: str, value: object) -> None:
        # Scripts written for torchvision assign these, and must not go on as if it had worked.
        field = getattr(type(self), name, None)
        if name in _READ_ONLY and isinstance(field, property) and field.fset is None:
            raise AttributeError(f"{type(self).__name__}.{name} is read-only; {_READ_ONLY[name]}")
        if not self._has_target_transform:
            _refuse_unused(self, name, value)
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Any:
        index = checked_index(index, len(self.files))
        image = self.files.load(index)
        return self.item(
            index, image if self.transform is None else apply_transform(self.transform, image)
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} images under {self.files.root})"

    def sample_path(self, index: int) -> str:
        return self.files.path(index)

    def ingredients(self) -> Ingredients | str:
        return OneImage(self)

    @abstractmethod
    def item(self, index: int, image: Any) -> Any:
        """The whole sample, around its transformed image. Reads no pixels."""

    @abstractmethod
    def columns(self, indices: NDArray[np.int64]) -> list[Any] | None:
        """What `default_collate` makes of the items' other fields; None if only `item` knows."""


class PairDataset(OwnDataset):
    """`targets` is None where the inputs stand alone; the transform then gets None for one."""

    _PRIVATE = ("inputs", "targets")
    untagged: str | None = None

    def __init__(
        self, inputs: EncodedImages, targets: EncodedImages | None, transform: Transform | None
    ) -> None:
        self.inputs = inputs
        self.targets = targets
        self.transform = checked_transform("transform", transform)
        self.fingerprint = inputs.digest()

    def _plain_state(self) -> Plain:
        return {"inputs": self.inputs.plain(), "targets": self.targets and self.targets.plain()}

    def _take_plain_state(self, state: Plain) -> None:
        kind = EncodedImages if state["targets"] is None else PartneredImages
        self.inputs = kind.restored(state["inputs"])
        self.targets = state["targets"] and kind.restored(state["targets"])

    def __setattr__(self, name: str, value: object) -> None:
        _refuse_unused(self, name, value)
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: int) -> Any:
        index = checked_index(index, len(self.inputs))
        pair = self.load(index)
        return self.item(
            index, pair if self.transform is None else apply_transform(self.transform, *pair)
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} samples under {self.inputs.root})"

    def sample_path(self, index: int) -> str:
        return self.inputs.path(index)

    def ingredients(self) -> Ingredients:
        return TwoImages(self)

    def load(self, index: int) -> tuple[Image.Image, Image.Image | None]:
        if not isinstance(self.inputs, PartneredImages):
            return self.inputs.load(index), None
        assert isinstance(self.targets, PartneredImages)
        first, first_turn = self.inputs.load_oriented(index)
        second, second_turn = self.targets.load_oriented(index)
        if first_turn == 1 != second_turn:
            first = turned_with(
                first, second.size, second_turn, self.untagged, self.inputs.path(index)
            )
        elif second_turn == 1 != first_turn:
            second = turned_with(
                second, first.size, first_turn, self.untagged, self.targets.path(index)
            )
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


class OneImage(Ingredients):
    """Of an `ImageDataset`."""

    @property
    def sources(self) -> Sequence[Images]:
        return [self.dataset.files]

    def fields(self, index: int) -> tuple[Any, ...]:
        return tuple(self.dataset.item(index, None)[1:])

    def columns(self, indices: Indices) -> list[Any] | None:
        columns: list[Any] | None = self.dataset.columns(indices)
        return columns


class TwoImages(Ingredients):
    """Of a `PairDataset`."""

    @property
    def sources(self) -> Sequence[Images]:
        return [side for side in (self.dataset.inputs, self.dataset.targets) if side is not None]

    def load(self, index: int) -> list[Any]:
        return list(self.dataset.load(index))

    def leading(self, transformed: Any) -> tuple[Any, ...]:
        return tuple(transformed)

    def fields(self, index: int) -> tuple[Any, ...]:
        return tuple(self.dataset.item(index, (None, None))[2:])


def _refuse_unused(dataset: Any, name: str, value: object) -> None:
    """For a dataset without a `target_transform`, unless a subclass may apply one itself."""
    kind = type(dataset)
    is_unused = is_unpatched(kind.__getitem__) and is_unpatched(kind.item)
    if name == "target_transform" and value is not None and is_unused:
        raise AttributeError(
            f"{kind.__name__} does not call a target_transform. Change the targets in the "
            "transform, or in the loader's batch_transform="
        )


def checked_transform(name: str, transform: Transform | None) -> Transform | None:
    if transform is not None and not callable(transform):
        raise TypeError(
            f"{name}={transform!r} cannot be called; "
            "join several transforms with torchvision.transforms.Compose"
        )
    return transform


def takes_two(transform: Transform) -> bool:
    if is_albumentations(transform):
        return True
    try:
        inspect.signature(getattr(transform, "forward", transform), follow_wrapped=False).bind(0, 0)
    except TypeError:
        return False
    except ValueError:
        pass  # compiled functions may not tell
    return True
