"""Images in a folder per class."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from hvd_data.datasets.base import ImageDataset, Transform, checked_transform
from hvd_data.datasets.classes import class_numbers, given_classes, numbering
from hvd_data.datasets.encoded import EncodedImages, image_files
from hvd_data.datasets.folders.class_folders import found_classes, scan_classes
from hvd_data.datasets.folders.hooks import check_numbered_folders, own_numbering
from hvd_data.datasets.list_views import IntegerView, ListView
from hvd_data.datasets.options import checked_options
from hvd_data.datasets.pickling import Plain
from hvd_data.datasets.roots import open_root
from hvd_data.storage.addresses import Address
from hvd_data.vision.decoding.pictures import read_image


class ImageFolder(ImageDataset):
    """`(image, class index)` for every image under `root/<class>/`, in torchvision's order.

    Args:
        root: A folder, zip, tar or URL with one folder per class.
        transform: Gets an upright 8-bit RGB Pillow image.
        target_transform: Gets the class index.
        classes: The names to number by. Give a validation set its training set's `classes`.
        **options: `exif`, `cache`, `reduce_to`, `background`, `bits`, `storage_options`, `index`
            and `disk_cache`, which all datasets take. docs/datasets.md explains them.
    """

    files: EncodedImages
    classes: list[str]
    class_to_idx: dict[str, int]
    _has_target_transform = True
    _PRIVATE = ("files", "_targets", "_is_folder", "_indices_by_path")

    def __init__(
        self,
        root: Address,
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        *,
        classes: Iterable[str] | None = None,
        **options: Any,
    ) -> None:
        self.target_transform = checked_transform("target_transform", target_transform)
        given = None if classes is None else given_classes(classes)
        reading = checked_options(self, options)
        place = reading.open(root)
        self.root, self._is_folder = place.name, os.path.isdir(place.name)

        own = own_numbering(self) if given is None else None
        images, counts = scan_classes(place, given, own and own[1])
        self.classes_are_found = given is None and own is None
        if own is None:
            self.classes = found_classes(place, images.paths, counts) if given is None else given
            self.class_to_idx = numbering(self.classes)
            found = [name for name, count in counts.items() if count]
            numbers = class_numbers(found, self.classes, self.root)
        else:
            self.classes, self.class_to_idx = own
            check_numbered_folders(self.class_to_idx, counts, self.root)
            numbers = [self.class_to_idx[name] for name in counts]
        self._targets = np.repeat(np.array(numbers, np.int64), list(filter(None, counts.values())))
        super().__init__(image_files(root, place, images, reading), transform)

    def _plain_state(self) -> Plain:
        return {**super()._plain_state(), "labels": self._targets, "is_folder": self._is_folder}

    def _take_plain_state(self, state: Plain) -> None:
        super()._take_plain_state(state)
        self._targets, self._is_folder = state["labels"], state["is_folder"]

    def find_classes(self, directory: Address) -> tuple[list[str], dict[str, int]]:
        """The class folders and their numbers. A subclass may override it, as in torchvision."""
        names = open_root(directory).entries()[0]
        return names, numbering(names)

    @property
    def targets(self) -> Sequence[int]:
        """Each image's class index. Read-only: choose samples with a `Subset`."""
        return IntegerView(self._targets)

    @property
    def samples(self) -> Sequence[tuple[str, int]]:
        """Each image's path and class index. Read-only: choose samples with a `Subset`."""
        return ListView(len(self._targets), self._sample)

    imgs = samples  # torchvision has both names

    @property
    def loader(self) -> Callable[[str], Image.Image]:
        """From a path to its image, for subclasses that read `samples` as torchvision's do."""
        if not self._is_folder:
            return self._load_by_path
        return partial(read_image, **self.files.options.decoding)

    def item(self, index: int, image: Any) -> tuple[Any, Any]:
        target = self._targets.item(index)
        return image, target if self.target_transform is None else self.target_transform(target)

    def columns(self, indices: NDArray[np.int64]) -> list[Any] | None:
        if self.target_transform is not None:
            return None
        return [torch.from_numpy(self._targets[indices])]

    def _load_by_path(self, path: str) -> Image.Image:
        return self.files.decode(self._indices_by_path[path])

    @cached_property
    def _indices_by_path(self) -> dict[str, int]:
        return {path: index for index, (path, _) in enumerate(self.samples)}

    def _sample(self, index: int) -> tuple[str, int]:
        return os.path.join(self.root, self.files.paths[index]), self._targets.item(index)
