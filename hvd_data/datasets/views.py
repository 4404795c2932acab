"""Any dataset of (image, label), as several views of each image."""

import hashlib
from typing import Any

import numpy as np
from torch.utils.data import Dataset, Subset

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
        dataset = self.dataset
        while isinstance(dataset, Subset):
            dataset, index = dataset.dataset, int(dataset.indices[index])
        if hasattr(dataset, "sample_path"):
            return str(dataset.sample_path(index))
        samples = getattr(dataset, "samples", None)  # torchvision's folders
        return str(samples[index][0]) if samples is not None else None


def _fingerprint(dataset: Any) -> str:
    """Covers the choice of a subset, so that another labelled split is another dataset."""
    state = hashlib.sha256()
    while isinstance(dataset, Subset):
        state.update(np.asarray(dataset.indices, "<i8").tobytes())
        dataset = dataset.dataset
    state.update(str(getattr(dataset, "fingerprint", "")).encode())
    return state.hexdigest()[:16]
