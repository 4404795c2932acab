"""Images in a folder per class."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from hvd_data.datasets.base import ImageDataset, Transform, checked_transform
from hvd_data.datasets.classes import class_numbers, given_classes
from hvd_data.datasets.files import ImageFiles, cache_for
from hvd_data.datasets.list_views import IntegerView, ListView
from hvd_data.datasets.messages import some
from hvd_data.datasets.scanning import existing_folder, images_under, read_folder
from hvd_data.datasets.splits import are_splits
from hvd_data.images.decoding import read_image
from hvd_data.runtime.progress import Progress
from hvd_data.storage.packed import PackedStrings


class ImageFolder(ImageDataset):
    """`(image, class index)` for every image under `root/<class>/`, in torchvision's order.

    Args:
        root: A folder with one folder per class.
        transform: Gets an upright 8-bit RGB Pillow image.
        target_transform: Gets the class index.
        classes: The names to number by. Give a validation set its training set's `classes`.
        exif: Whether to turn photographs upright.
        cache: Memory for decoded pixels, such as "8GB", shared by this host's ranks and workers.
    """

    files: ImageFiles

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Transform | None = None,
        target_transform: Transform | None = None,
        *,
        classes: Iterable[str] | None = None,
        exif: bool = True,
        cache: str | int | None = None,
    ) -> None:
        self.root = existing_folder(root)
        self.target_transform = checked_transform("target_transform", target_transform)
        given = None if classes is None else given_classes(classes)
        pixel_cache = cache_for(self.root, cache)

        paths, counts = _scan(self.root)
        empty = [name for name, count in counts.items() if not count]
        if len(empty) == len(counts) or (empty and given is None):
            raise FileNotFoundError(
                f"{self.root} has class folders without images: {some(empty)}. Fill or remove "
                "them, or fix the numbering with classes="
            )
        found = [name for name, count in counts.items() if count]
        if given is None and len(found) > 1 and are_splits(found):
            warnings.warn(
                f"the classes of {self.root} are {some(found)}, which look like splits; "
                f"give one of them, such as {os.path.join(self.root, found[0])}, or confirm them "
                "with classes=",
                stacklevel=2,
            )
        self.classes = found if given is None else given
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        numbers = class_numbers(found, self.classes, self.root)
        self._targets = np.repeat(np.array(numbers, np.int64), [counts[name] for name in found])
        super().__init__(ImageFiles(self.root, paths, exif, pixel_cache), transform)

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
        return partial(read_image, exif=self.files.exif)

    def item(self, index: int, image: Any) -> tuple[Any, Any]:
        target = self._targets.item(index)
        return image, target if self.target_transform is None else self.target_transform(target)

    def columns(self, indices: NDArray[np.int64]) -> list[Any] | None:
        if self.target_transform is not None:
            return None
        return [torch.from_numpy(self._targets[indices])]

    def _sample(self, index: int) -> tuple[str, int]:
        return os.path.join(self.root, self.files.paths[index]), self._targets.item(index)


def _scan(root: str) -> tuple[PackedStrings, dict[str, int]]:
    """Every image's path, class by class, and the number in each class folder."""
    top = os.fsencode(root)
    counts: dict[str, int] = {}

    def paths(folders: list[bytes], progress: Progress) -> Iterator[bytes]:
        for folder in folders:
            count = 0
            for path in images_under(top, folder, progress):
                count += 1
                yield path
            counts[os.fsdecode(folder)] = count

    with Progress(f"scanning {root}", "files") as progress:
        folders, loose = read_folder(top, progress)
        if not folders:
            holds = f"{len(loose):,} images but no class folders" if loose else "no images"
            raise FileNotFoundError(
                f"{root} holds {holds}. Put each image in {os.path.join(root, '<class>', '')}, "
                "or list the labels in a file for ImageTable"
            )
        if loose:
            names = some([os.fsdecode(name) for name in loose], 3)
            warnings.warn(f"left out of {root}, being in no class folder: {names}", stacklevel=3)
        return PackedStrings(paths(folders, progress)), counts
