"""Seeing through a dataset to its files, its transform and its other fields.

An origin reads the dataset's attributes when asked, so it follows changes between passes.
"""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Subset, default_collate

from hvd_data.compiler.pipelines import Pipeline, recognise_deblur, recognise_pair, recognise_single
from hvd_data.compiler.translations import need
from hvd_data.datasets.files import ImageFiles
from hvd_data.datasets.views import FlatViews
from hvd_data.images.decoding import MAX_PIXELS
from hvd_data.native.request import FileList
from hvd_data.order.keys import Indices
from hvd_data.storage.packed import PackedStrings

# What `locate` and `files` raise for a sample whose error the general path should report.
BAD_INDEX = (LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class Origin(ABC):
    """All but `locate` take indices of `dataset`, the innermost one."""

    dataset: Any
    subsets: tuple[Subset[Any], ...]

    def locate(self, indices: Indices) -> Indices:
        """The core trusts its indices, so each one is checked here."""
        for subset in self.subsets:
            if isinstance(subset.indices, np.ndarray | torch.Tensor):
                picked: Any = np.asarray(subset.indices)[indices]
            else:
                picked = [subset.indices[index] for index in indices.tolist()]
            if (picked := np.asarray(picked)).dtype.kind not in "iu":
                raise TypeError(picked.dtype)
            indices = picked.astype(np.int64, casting="safe")
        length = len(self.dataset)
        if indices.ndim != 1 or not -length <= indices.min() <= indices.max() < length:
            raise IndexError(indices)
        return indices % length

    def pipeline(self) -> Pipeline:
        return recognise_single(self.dataset.transform)

    @abstractmethod
    def files(self, indices: Indices) -> list[FileList]:
        """One list for each image of a sample."""

    @abstractmethod
    def pixels(self, index: int) -> list[Image.Image]:
        """The sample's images as Pillow reads them."""

    @abstractmethod
    def other_fields(self, index: int) -> tuple[Any, ...]:
        """What follows the images in a sample. It may run the user's `target_transform`."""

    @abstractmethod
    def columns(self, indices: Indices) -> list[Any] | None:
        """The other fields, collated; None where they depend on the user's code."""

    def image_fields(self, transformed: Any) -> tuple[Any, ...]:
        return (transformed,)

    def _collated_fields(self, indices: Indices) -> list[Any]:
        return list(default_collate([self.other_fields(index) for index in indices.tolist()]))


def _file_list(files: ImageFiles, indices: Indices) -> FileList:
    root = os.fsencode(os.path.join(files.root, ""))
    return FileList(root, files.paths, indices, bool(files.exif), MAX_PIXELS, files.cache)


class OwnImages(Origin):
    def files(self, indices: Indices) -> list[FileList]:
        return [_file_list(self.dataset.files, indices)]

    def pixels(self, index: int) -> list[Image.Image]:
        return [self.dataset.files.load(index)]

    def other_fields(self, index: int) -> tuple[Any, ...]:
        return tuple(self.dataset.item(index, None)[1:])

    def columns(self, indices: Indices) -> list[Any] | None:
        columns: list[Any] | None = self.dataset.columns(indices)
        return columns


class TorchvisionImages(Origin):
    """As torchvision reads them: never turned upright, and under Pillow's own pixel limit."""

    def files(self, indices: Indices) -> list[FileList]:
        samples = (self.dataset.samples[index] for index in indices.tolist())
        paths = PackedStrings(path for path, _ in samples)
        limit = int(min(Image.MAX_IMAGE_PIXELS or MAX_PIXELS, MAX_PIXELS))
        return [FileList(b"", paths, np.arange(len(indices)), False, limit, None)]

    def pixels(self, index: int) -> list[Image.Image]:
        return [self.dataset.loader(self.dataset.samples[index][0])]

    def other_fields(self, index: int) -> tuple[Any, ...]:
        target, change = self.dataset.samples[index][1], self.dataset.target_transform
        return (target if change is None else change(target),)

    def columns(self, indices: Indices) -> list[Any] | None:
        if self.dataset.target_transform is not None:
            return None
        return self._collated_fields(indices)


class Pairs(Origin):
    def pipeline(self) -> Pipeline:
        return recognise_pair(self.dataset.transform)

    def files(self, indices: Indices) -> list[FileList]:
        sides = self.dataset.inputs, self.dataset.targets
        return [_file_list(files, indices) for files in sides if files is not None]

    def pixels(self, index: int) -> list[Image.Image]:
        return [image for image in self.dataset.load(index) if image is not None]

    def other_fields(self, index: int) -> tuple[Any, ...]:
        return ()

    def columns(self, indices: Indices) -> list[Any] | None:
        return self._collated_fields(indices)

    def image_fields(self, transformed: Any) -> tuple[Any, ...]:
        return tuple(transformed)


class DeblurPairs(Pairs):
    def pipeline(self) -> Pipeline:
        return recognise_deblur(self.dataset.transform, 1 if self.dataset.targets is None else 2)

    def other_fields(self, index: int) -> tuple[Any, ...]:
        return tuple(self.dataset.item(index, ()))


@dataclass(frozen=True)
class Views(Origin):
    """`FlatViews`, whose samples are `(*views, label)`."""

    flat: FlatViews
    inner: Origin

    def pipeline(self) -> Pipeline:
        need(self.dataset.transform is None, "the dataset has a transform besides the views")
        # On the general path it would draw before the views do.
        need(
            getattr(self.dataset, "target_transform", None) is None,
            "a target_transform comes before the views",
        )
        return recognise_single(self.flat.views)

    def files(self, indices: Indices) -> list[FileList]:
        return self.inner.files(indices)

    def pixels(self, index: int) -> list[Image.Image]:
        return self.inner.pixels(index)

    def other_fields(self, index: int) -> tuple[Any, ...]:
        return self.inner.other_fields(index)[:1]

    def columns(self, indices: Indices) -> list[Any] | None:
        columns = self.inner.columns(indices)
        return None if columns is None else columns[:1]

    def image_fields(self, transformed: Any) -> tuple[Any, ...]:
        return tuple(transformed)
