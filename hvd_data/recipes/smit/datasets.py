"""SMIT's built-in datasets."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.datasets.base import ImageDataset, Transform
from hvd_data.datasets.encoded import image_files
from hvd_data.datasets.folders.image_folder import ImageFolder
from hvd_data.datasets.list_views import ListView
from hvd_data.datasets.options import checked_options
from hvd_data.datasets.scanning import existing_folder, list_images
from hvd_data.recipes.smit.attributes import (
    Attributes,
    MissingImagesError,
    read_attributes,
    read_celeba,
)
from hvd_data.storage.packed import PackedStrings

EMOTIONS = (
    *("neutral", "angry", "contemptuous", "disgusted"),
    *("fearful", "happy", "sad", "surprised"),
)
CELEBA_ATTRIBUTES = (
    *("Eyeglasses", "Bangs", "Black_Hair", "Blond_Hair", "Brown_Hair"),
    *("Gray_Hair", "Male", "Pale_Skin", "Smiling", "Young"),
)
_RAFD_NAME = re.compile(
    rf"Rafd(\d+)_([^_]+)_(?:.*_)?({'|'.join(EMOTIONS)})_[^_]+\.\w+", re.IGNORECASE
)


class AttributeDataset(ImageDataset):
    """Items are `(image, float 0/1 vector, the image's path)`."""

    def __init__(self, found: Attributes, transform: Transform, **options: Any) -> None:
        reading = checked_options(self, options)
        files = image_files(found.root, reading.open(found.root), found.paths, reading)
        super().__init__(files, transform)
        self.labels = found.values
        if found.names is not None:
            self.selected_attrs = found.names
            self.attr2idx = {name: place for place, name in enumerate(found.names)}

    @property
    def filenames(self) -> Sequence[str]:
        return ListView(len(self), self.files.path)

    def shuffle(self, seed: int) -> None:
        """Does nothing: the loader shuffles each epoch."""

    def item(self, index: int, image: Any) -> tuple[Any, torch.Tensor, str]:
        return image, torch.tensor(self.labels[index]), self.files.path(index)

    def columns(self, indices: NDArray[np.int64]) -> list[Any]:
        paths = tuple(map(self.files.path, indices.tolist()))
        return [torch.from_numpy(self.labels[indices]), paths]


class SmitFolder(ImageFolder):
    """An `ImageFolder` for loops that call `shuffle` on their dataset."""

    def shuffle(self, seed: int) -> None:
        """Does nothing: the loader shuffles each epoch."""


def _bp4d(
    root: str, mode_data: str, mode: str, image_size: int, skip_missing: bool = False, **_: Any
) -> Attributes:
    frames = "Sequences_400" if image_size == 256 else "Sequences"
    folder = "Faces" if mode_data == "faces" else frames
    table = os.path.join(root, mode_data, "fold_0", f"{mode}.txt")
    read = partial(
        read_attributes,
        table,
        rename=lambda path: path.replace("Faces", folder),
        skip_missing=skip_missing,
    )
    try:
        return read(root)
    except MissingImagesError:
        # SMIT opens each path as it is written, so its lists may start at the working directory.
        with suppress(MissingImagesError):
            return read(".")
        raise


def _emotion_net(
    root: str,
    mode_data: str,
    mode: str,
    image_root: str | None = None,
    skip_missing: bool = False,
    **_: Any,
) -> Attributes:
    table = os.path.join(root, mode_data, f"{mode}.txt")
    return read_attributes(table, existing_folder(image_root or root), skip_missing=skip_missing)


def _celeba(
    root: str, mode: str, all_attr: int = 0, skip_missing: bool = False, **_: Any
) -> Attributes:
    wanted = None if all_attr == 1 else CELEBA_ATTRIBUTES
    return read_celeba(root, train=mode == "train", wanted=wanted, skip_missing=skip_missing)


def _rafd(root: str, mode_data: str, mode: str, **_: Any) -> Attributes:
    folder = os.path.join(root, "faces" if mode_data == "faces" else "data")
    photos = []
    for path in list_images(folder):
        if "/" in path:
            continue
        if (match := _RAFD_NAME.fullmatch(path)) is None:
            raise ValueError(
                f"{os.path.join(folder, path)} is not named like "
                "Rafd090_01_Caucasian_female_happy_frontal.jpg; rename or move it"
            )
        if int(match[1]) not in (0, 180):
            photos.append((path, match[2], EMOTIONS.index(match[3].lower())))
    subjects = sorted({subject for _path, subject, _emotion in photos})
    cut = len(subjects) * 9 // 10
    chosen = set(subjects[:cut] if mode == "train" else subjects[cut:])
    if not chosen:
        raise ValueError(f"{folder} has {len(subjects)} subjects, which leaves none for {mode!r}")
    paths, _subjects, emotions = zip(*(p for p in photos if p[1] in chosen), strict=True)
    one_hot = np.eye(len(EMOTIONS), dtype=np.float32)[list(emotions)]
    return Attributes(folder, PackedStrings(paths), one_hot, list(EMOTIONS))


# SMIT's scripts hand every dataset the same keywords, so each ignores those that are not its own.
READERS: dict[str, Callable[..., Attributes]] = {
    "BP4D": _bp4d,
    "CelebA": _celeba,
    "EmotionNet": _emotion_net,
    "RafD": _rafd,
}
