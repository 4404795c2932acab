"""The labelled part of a semi-supervised dataset."""

import os
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset

from hvd_data.arguments import checked_seed
from hvd_data.datasets.composed.identity import sample_path
from hvd_data.datasets.composed.labels import labels_of
from hvd_data.datasets.composed.walk import resolve_subsets
from hvd_data.order.keys import Indices, Purpose, absorb, derive
from hvd_data.recipes.paws.subsets import read_subset
from hvd_data.recipes.user_datasets import seeded_alike
from hvd_data.runtime.progress import Progress


def labelled_part(dataset: Any, labelled: Any, split_seed: int | None) -> Any:
    """The dataset that `labelled=` describes."""
    if isinstance(labelled, Real) and not isinstance(labelled, bool):
        indices = _share_of_each_class(dataset, float(labelled), checked_split_seed(split_seed))
    elif isinstance(labelled, str | os.PathLike):
        indices = np.array(read_subset(labelled, len(dataset), lambda: _paths(dataset)))
    elif isinstance(labelled, list | tuple) and labelled and isinstance(labelled[0], tuple):
        return labelled  # of (image, label)
    elif isinstance(labelled, list | tuple | range | np.ndarray | torch.Tensor):
        indices = _checked_indices(labelled, len(dataset))
    elif hasattr(labelled, "__getitem__") and hasattr(labelled, "__len__"):
        return labelled
    else:
        raise TypeError(
            f"labelled={labelled!r} must be a fraction, a file of names or indices, "
            "a list of indices, or a dataset"
        )
    return Subset(dataset, indices.tolist())


def checked_split_seed(seed: object) -> int:
    """PAWS's scripts pass None for ImageNet, and a float from the command line."""
    if isinstance(seed, float) and seed.is_integer():
        return int(seed)
    try:
        return 0 if seed is None else checked_seed(seed)
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace("seed", "split_seed", 1)) from None


def label_source(dataset: Any) -> Any:
    """The dataset if it lists its labels, or else the labels, read from its samples."""
    try:
        labels_of(dataset)
        return dataset
    except ValueError:
        if any(hasattr(resolve_subsets(dataset)[0], name) for name in ("targets", "labels")):
            raise
    with seeded_alike(0), Progress("reading every sample for its label", "samples") as progress:
        labels = [dataset[index][1] for index in progress.counted(range(len(dataset)))]
    return np.array(labels)


def _share_of_each_class(dataset: Any, share: float, seed: int) -> Indices:
    """At least one of each. With one seed, a larger share contains every smaller one."""
    if not 0 < share <= 1:
        raise ValueError(f"labelled={share:g} must be above 0 and at most 1: 0.01 is one percent")
    labels = labels_of(label_source(dataset))
    known = np.flatnonzero(labels >= 0)
    labels = labels[known]
    by_class = known[np.lexsort((absorb(derive(Purpose.RECIPE, seed), known), labels))]
    sizes = np.bincount(labels)
    places = np.arange(len(labels)) - np.repeat(sizes.cumsum() - sizes, sizes)
    quotas = np.maximum(np.floor(sizes * share + 0.5), 1)
    return np.sort(by_class[places < np.repeat(quotas, sizes)])


def _checked_indices(listed: Any, length: int) -> Indices:
    indices = np.asarray(listed)
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or not indices.size:
        raise ValueError(
            f"labelled= holds {indices.dtype} values of shape {indices.shape}; "
            "give a flat list of at least one whole-number index"
        )
    if len(outside := indices[(indices < 0) | (indices >= length)]):
        raise ValueError(f"labelled= holds the index {outside[0]}; use 0 to {length - 1}")
    return np.unique(indices).astype(np.int64)


def _paths(dataset: Any) -> Iterator[str]:
    for index in range(len(dataset)):
        if (path := sample_path(dataset, index)) is None:
            raise ValueError(
                f"labelled= lists file names, but this {type(dataset).__name__} has no files; "
                "list indices instead"
            )
        yield path
