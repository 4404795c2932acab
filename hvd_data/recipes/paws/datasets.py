"""ImageNet and CIFAR-10 where PAWS keeps them, and which of their samples are labelled."""

import os
from dataclasses import dataclass
from typing import Any

from torchvision.datasets import CIFAR10

from hvd_data.datasets.folders.image_folder import ImageFolder
from hvd_data.datasets.messages import some
from hvd_data.datasets.scanning import existing_folder, subfolders
from hvd_data.storage.cache.disk import half_of_the_disk

_CIFAR_SAMPLES = 50_000
_CIFAR_LISTED_FRAC = 0.92  # 4,000 labels


def open_dataset(family: str, folder: str, training: bool, copy_data: bool) -> Any:
    """A dataset of (Pillow image, class index)."""
    folder = existing_folder(folder)
    if family == "cifar10" and os.path.isdir(os.path.join(folder, CIFAR10.base_folder)):
        return CIFAR10(folder, training)  # which reads only files with the published checksums
    train = os.path.join(folder, "train")
    if training:
        return _image_folder(train, copy_data)
    splits = ["val", "test"] if family == "imagenet" else ["test", "val"]
    split = next((name for name in splits if name in subfolders(folder)), splits[0])
    classes = subfolders(train) if os.path.isdir(train) else None
    return _image_folder(os.path.join(folder, split), copy_data, classes=classes or None)


def _image_folder(root: str, copy_data: bool, **options: Any) -> ImageFolder:
    """`copy_data` asks for a copy on this host's disk, and changes no sample."""
    return ImageFolder(root, disk_cache=half_of_the_disk() if copy_data else None, **options)


@dataclass(frozen=True)
class Selection:
    """What `make_transforms` returns as `init_transform`: which samples a loader is for."""

    subset_path: str | os.PathLike[str] | None = None
    unlabeled_frac: float = 0.0
    split_seed: int = 0
    evaluating: bool = False

    def labelled(self, family: str, dataset: Any) -> str | float | None:
        """The `labelled=` of the training set's loaders. None is every sample."""
        if self.unlabeled_frac == 0 or (self.unlabeled_frac < 0 and family == "cifar10"):
            return None
        if (listed := self._list(family)) is not None:
            is_folder = isinstance(dataset, ImageFolder)
            is_published = listed != os.fspath(self.subset_path or "")
            if (
                family == "cifar10"
                and is_folder
                and is_published
                and len(dataset) == _CIFAR_SAMPLES
            ):
                raise ValueError(
                    f"{listed} numbers the images as {CIFAR10.base_folder} does, so in a folder "
                    "of classes it would pick others than the published split. Use those batches, "
                    "or give the file itself as subset_path= if it is meant for this folder"
                )
            return listed
        if not 0 < self.unlabeled_frac < 1:
            raise ValueError(
                f"unlabeled_frac={self.unlabeled_frac:g} chooses no labelled images: 0.9 leaves "
                "10% labelled, and -1 needs a subset_path= that holds val.txt"
            )
        return round(1 - self.unlabeled_frac, 12)

    def _list(self, family: str) -> str | None:
        if self.subset_path is None:
            return None
        if os.path.isfile(self.subset_path):
            return os.fspath(self.subset_path)
        folder, frac = existing_folder(self.subset_path), self.unlabeled_frac
        if family == "cifar10":
            name, published = f"spc.4000_split.{self.split_seed}.txt", frac == _CIFAR_LISTED_FRAC
        else:
            name = "val.txt" if frac < 0 else f"{100 * frac:g}percent.txt"
            published = frac < 0 or frac in (0.9, 0.99)
        path = os.path.join(folder, name)
        if os.path.isfile(path) and (published or family == "imagenet"):
            return path
        if published:
            raise FileNotFoundError(
                f"subset_path={folder!r} lacks {name}, and has {some(sorted(os.listdir(folder)))}; "
                "check it and split_seed, or leave it out for a random split"
            )
        if frac < 1:
            raise FileNotFoundError(
                f"subset_path={folder!r} has no list for unlabeled_frac={frac:g}; leave "
                "subset_path out to have the labelled images drawn by split_seed"
            )
        return None
