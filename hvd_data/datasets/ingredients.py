"""The protocol that puts a dataset on the fast path: its sources, its transform and its fields."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset, default_collate

from hvd_data.datasets.list_views import IntegerView
from hvd_data.datasets.pickling import Picklable, Plain
from hvd_data.native.inputs import Inputs
from hvd_data.order.keys import Indices
from hvd_data.vision.transforms.albumentations import apply_transform


class Images(Protocol):
    """One picture for each sample."""

    def __len__(self) -> int: ...

    def path(self, index: int) -> str: ...

    def load(self, index: int) -> Any:
        """As the transform gets it."""

    def fetch(self, indices: Indices) -> Inputs:
        """The same for the core. It neither waits nor touches a file."""


class OwnImages(Images, Protocol):
    root: str  # for people

    def digest(self) -> str:
        """The dataset's fingerprint."""

    def plain(self) -> Plain:
        """For pickles."""


@dataclass(frozen=True)
class Ingredients(ABC):
    """A sample is `(*leading(transform(*load(i))), *fields(i))`, for an `i` that `locate` gave.

    It reads the dataset's attributes when asked, so it follows changes between passes.
    """

    dataset: Any

    @property
    @abstractmethod
    def sources(self) -> Sequence[Images]: ...

    @property
    def transform(self) -> Any:
        return self.dataset.transform

    @property
    def mask_dtype(self) -> torch.dtype | None:
        """If the second source holds masks."""
        return None

    @property
    def draws(self) -> bool:
        """Whether `fields` runs the user's code, which then needs the sample's generators."""
        return getattr(self.dataset, "target_transform", None) is not None

    def locate(self, indices: Indices) -> Indices:
        """The core trusts its indices, so each one is checked here."""
        length = len(self.sources[0])
        if not -length <= indices.min() <= indices.max() < length:
            raise IndexError(indices)
        return indices % length

    def load(self, index: int) -> list[Any]:
        return [source.load(index) for source in self.sources]

    def transformed(self, *images: Any) -> Any:
        return apply_transform(self.transform, *images)

    def tried_after(self, index: int) -> Sequence[int]:
        """The samples that the dataset itself goes on to, if this one's file cannot be read."""
        return ()

    def leading(self, transformed: Any) -> tuple[Any, ...]:
        return (transformed,)

    @abstractmethod
    def fields(self, index: int) -> tuple[Any, ...]:
        """What follows the images. The loop's thread calls it, so it touches no file."""

    def columns(self, indices: Indices) -> list[Any] | None:
        """The collated fields, where they do not draw; None if only `fields` knows."""
        return list(default_collate([self.fields(index) for index in indices.tolist()]))

    def sample(self, index: int, transformed: Any) -> tuple[Any, ...]:
        return (*self.leading(transformed), *self.fields(index))


class OwnDataset(Picklable, Dataset[Any], ABC):
    """A dataset of this package."""

    fingerprint: str | None

    @abstractmethod
    def sample_path(self, index: int) -> str | None: ...

    @abstractmethod
    def ingredients(self) -> Ingredients | str:
        """A string says what keeps it off the fast path."""

    def _label_arrays(self) -> list[NDArray[Any]]:
        """For `stored_labels`. By default its `labels` or `targets`, if they are numbers."""
        labels = vars(self).get("labels", getattr(self, "targets", None))
        return [np.asarray(labels)] if isinstance(labels, np.ndarray | IntegerView) else []


class DatasetWrapper(OwnDataset):
    """Has the samples of `dataset`, in their order, in another form."""

    dataset: Any
