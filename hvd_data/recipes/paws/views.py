"""Any dataset of (image, label), as several views of each image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hvd_data.datasets.composed.identity import fingerprint, sample_path
from hvd_data.datasets.composed.walk import ingredients_of, is_plain_subset, layers, resolve_subsets
from hvd_data.datasets.ingredients import DatasetWrapper, Images, Ingredients
from hvd_data.order.keys import Indices
from hvd_data.vision.transforms.multi_view import MultiView


class FlatViews(DatasetWrapper):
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

    def ingredients(self) -> Ingredients | str:
        *subsets, innermost = layers(self.dataset)
        inner = ingredients_of(innermost)
        if isinstance(inner, str):
            return inner
        if len(inner.sources) > 1 or not all(map(is_plain_subset, subsets)):
            return "the views are of no plain images"
        if inner.transform is not None:
            return "the dataset has a transform besides the views"
        # On the general path it would draw before the views do.
        return "a target_transform comes before the views" if inner.draws else _Views(self, inner)


@dataclass(frozen=True)
class _Views(Ingredients):
    inner: Ingredients

    @property
    def sources(self) -> Sequence[Images]:
        return self.inner.sources

    @property
    def transform(self) -> Any:
        return self.dataset.views

    def locate(self, indices: Indices) -> Indices:
        _, inner = resolve_subsets(self.dataset.dataset, indices)
        assert inner is not None
        return self.inner.locate(inner)

    def load(self, index: int) -> list[Any]:
        return self.inner.load(index)

    def leading(self, transformed: Any) -> tuple[Any, ...]:
        return tuple(transformed)

    def fields(self, index: int) -> tuple[Any, ...]:
        return self.inner.fields(index)[:1]

    def columns(self, indices: Indices) -> list[Any] | None:
        columns = self.inner.columns(indices)
        return None if columns is None else columns[:1]
