"""The ingredients of torchvision's and timm's datasets, which keep their own meaning."""

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torchvision
from torch.utils.data import default_collate
from torchvision.datasets import CIFAR10, DatasetFolder, folder

from hvd_data.datasets.ingredients import Images, Ingredients
from hvd_data.datasets.lists.arrays import ArrayImages
from hvd_data.libraries import is_unpatched
from hvd_data.native.inputs import InFiles, Inputs
from hvd_data.order.keys import Indices
from hvd_data.storage.packed import PackedStrings
from hvd_data.vision.decoding.as_pillow import pillows_pixel_limit

_TIMMS_ATTEMPTS = 50


def torchvision_ingredients(dataset: Any) -> Ingredients | str | None:
    """By the method that reads a sample, so that it covers subclasses. None for other datasets."""
    reading = getattr(type(dataset), "__getitem__", None)
    if reading is DatasetFolder.__getitem__:
        is_known = _is_pillow(dataset.loader)
        return _Folder(dataset) if is_known else "the dataset has a loader of its own"
    if reading is CIFAR10.__getitem__:
        data = dataset.data
        is_known = isinstance(data, np.ndarray) and data.dtype == np.uint8 and data.size > 0
        return (
            _Cifar(dataset) if is_known and data.shape[3:] == (3,) else "its data is no RGB array"
        )
    return _TimmFolder(dataset) if _is_timm_folder(dataset) else None


def _is_timm_folder(dataset: Any) -> bool:
    """By name, since timm is optional."""
    readers = {
        "ImageDataset": dataset,
        "ReaderImageFolder": getattr(dataset, "__dict__", {}).get("reader"),
    }
    for name, one in readers.items():
        reading = getattr(type(one), "__getitem__", None)
        if (
            reading is None
            or not is_unpatched(reading)
            or reading.__qualname__ != f"{name}.__getitem__"
        ):
            return False
    is_plain = not dataset.load_bytes and getattr(dataset, "additional_features", None) is None
    return is_plain and dataset.input_img_mode == "RGB"


def _is_pillow(loader: Any) -> bool:
    if loader is folder.default_loader and torchvision.get_image_backend() == "PIL":
        return is_unpatched(loader) and _is_pillow(folder.pil_loader)
    return loader is folder.pil_loader and is_unpatched(loader) and loader.__name__ == "pil_loader"


class _Labelled(Ingredients):
    @abstractmethod
    def _targets(self, indices: list[int]) -> list[Any]: ...

    def fields(self, index: int) -> tuple[Any, ...]:
        (target,), change = self._targets([index]), self.dataset.target_transform
        return (target if change is None else change(target),)

    def columns(self, indices: Indices) -> list[Any] | None:
        targets: Any = tuple(self._targets(indices.tolist()))  # as `default_collate` has them
        if set(map(type, targets)) == {int}:  # which NumPy takes in far faster than torch
            return [torch.from_numpy(np.array(targets, np.int64))]
        return [default_collate(targets)]


class _Folder(_Labelled):
    @property
    def sources(self) -> Sequence[Images]:
        return [_FolderImages(self.dataset.samples, self.dataset.loader)]

    def _targets(self, indices: list[int]) -> list[Any]:
        samples = self.dataset.samples
        return [samples[index][1] for index in indices]


class _TimmFolder(_Labelled):
    @property
    def sources(self) -> Sequence[Images]:
        return [_FolderImages(self.dataset.reader.samples, folder.pil_loader)]

    def tried_after(self, index: int) -> Sequence[int]:
        return [(index + step) % len(self.dataset) for step in range(1, _TIMMS_ATTEMPTS)]

    def _targets(self, indices: list[int]) -> list[Any]:
        samples = self.dataset.reader.samples
        return [samples[index][1] for index in indices]


class _Cifar(_Labelled):
    @property
    def sources(self) -> Sequence[Images]:
        return [ArrayImages(self.dataset.data)]

    def _targets(self, indices: list[int]) -> list[Any]:
        targets = self.dataset.targets
        return [targets[index] for index in indices]


@dataclass(eq=False)
class _FolderImages:
    """Never turned upright, and under Pillow's own pixel limit."""

    samples: Sequence[tuple[Any, Any]]
    loader: Callable[[Any], Any]

    def __len__(self) -> int:
        return len(self.samples)

    def path(self, index: int) -> str:
        return os.fsdecode(self.samples[index][0])

    def load(self, index: int) -> Any:
        return self.loader(self.samples[index][0])

    def fetch(self, indices: Indices) -> Inputs:
        samples = (self.samples[index] for index in indices.tolist())
        paths = PackedStrings(path for path, _ in samples)
        return Inputs(InFiles(b"", paths, np.arange(len(indices))), "ignore", pillows_pixel_limit())
