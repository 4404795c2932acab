"""Any dataset of (image, label), as several views of each image."""

import hashlib
from typing import Any

import numpy as np
from torch.utils.data import Dataset, Subset
from torchvision.datasets import DatasetFolder

from hvd_data.transforms.multi_view import MultiView


class FlatViews(Dataset[Any]):
    """Items are `(*views, label)`. The wrapped dataset is only read."""

    def __init__(self, dataset: Any, views: MultiView) -> None:
        self.dataset = dataset
        self.views = views
        self.fingerprint = _fingerprint(dataset)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image, label, *_ = self.dataset[index]
        return (*self.views(image), label)

    def sample_path(self, index: int) -> str | None:
        return path_of(self.dataset, index)


def unwrapped(dataset: Any, index: int) -> tuple[Any, int]:
    """The dataset beneath any `Subset`s, and the sample's index in it."""
    while isinstance(dataset, Subset):
        dataset, index = dataset.dataset, int(dataset.indices[index])
    return dataset, index


def path_of(dataset: Any, index: int) -> str | None:
    """A sample's file, in this package's datasets and in torchvision's folders."""
    dataset, index = unwrapped(dataset, index)
    if hasattr(dataset, "sample_path"):
        path: str | None = dataset.sample_path(index)
        return path
    return str(dataset.samples[index][0]) if isinstance(dataset, DatasetFolder) else None


def _fingerprint(dataset: Any) -> str:
    """Covers the choice of a subset, so that another labelled split is another dataset."""
    state = hashlib.sha256()
    while isinstance(dataset, Subset):
        state.update(np.asarray(dataset.indices, "<i8").tobytes())
        dataset = dataset.dataset
    state.update(str(getattr(dataset, "fingerprint", "")).encode())
    return state.hexdigest()[:16]
