"""Any dataset of (image, label), as several views of each image."""

from typing import Any

from torch.utils.data import Dataset

from hvd_data.datasets.identity import fingerprint, sample_path
from hvd_data.images.multi_view import MultiView


class FlatViews(Dataset[Any]):
    """Items are `(*views, label)`. The wrapped dataset is only read."""

    def __init__(self, dataset: Any, views: MultiView) -> None:
        self.dataset = dataset
        self.views = views
        self.fingerprint = fingerprint(dataset)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image, label, *_ = self.dataset[index]
        return (*self.views(image), label)

    def sample_path(self, index: int) -> str | None:
        return sample_path(self.dataset, index)
