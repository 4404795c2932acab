"""Seeing through subsets and concatenations, to the ingredients of the datasets within."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset

from hvd_data.datasets.from_torchvision import torchvision_ingredients
from hvd_data.datasets.ingredients import Ingredients, OwnDataset
from hvd_data.libraries import is_unpatched
from hvd_data.order.keys import Indices

# What finding a sample raises where the general path should report the error.
BAD_INDEX = (LookupError, TypeError, ValueError)

_READING_METHODS = ("__getitem__", "__getitems__")
_OWN_READING_METHODS = (*_READING_METHODS, "item", "columns", "load", "ingredients")


class Share(NamedTuple):
    """Those of a batch's samples that one innermost dataset has."""

    dataset: Any
    rows: Indices  # in the batch
    indices: Indices  # in that dataset


def layers(dataset: Any) -> Iterator[Any]:
    """Each `Subset`, from the outside in, and then the dataset beneath them."""
    while isinstance(dataset, Subset):
        yield dataset
        dataset = dataset.dataset
    yield dataset


def resolve_subsets(dataset: Any, indices: Indices | None = None) -> tuple[Any, Indices | None]:
    """The dataset beneath any `Subset`s, and where `indices` (by default, all) now lie in it.

    Without a `Subset`, `indices` come back as given. Negative ones stay negative.
    """
    *subsets, innermost = layers(dataset)
    for subset in subsets:
        chosen = subset.indices
        if isinstance(chosen, torch.Tensor):
            chosen = chosen.cpu().numpy()
        if indices is not None:
            is_array = isinstance(chosen, np.ndarray)
            chosen = chosen[indices] if is_array else [chosen[at] for at in indices.tolist()]
        picked = np.asarray(chosen)
        if picked.ndim != 1 or (picked.size and picked.dtype.kind not in "iu"):
            raise TypeError(
                f"A Subset has the indices {subset.indices!r:.80}: give it a list of whole numbers"
            )
        indices = picked.astype(np.int64, copy=False)
    return innermost, indices


def ingredients_of(dataset: Any) -> Ingredients | str:
    """Of an innermost dataset. A string says what keeps it off the fast path."""
    is_own, name = isinstance(dataset, OwnDataset), type(dataset).__name__
    replaced = _replaced(dataset, _OWN_READING_METHODS if is_own else _READING_METHODS)
    found = None
    if replaced is None:
        found = dataset.ingredients() if is_own else torchvision_ingredients(dataset)
    if found is None:
        return f"the dataset is a {name}, with a {replaced or '__getitem__'} of its own"
    if isinstance(getattr(type(dataset), "transform", None), property):
        return f"the transform of {name} is a property, which may change at any time"
    return found


def innermost_datasets(dataset: Any) -> Iterator[Any]:
    inner = _beneath_plain_subsets(dataset)
    if _is_plain_concatenation(inner):
        for part in inner.datasets:
            yield from innermost_datasets(part)
    else:
        yield inner


def shares(dataset: Any, indices: Indices, rows: Indices | None = None) -> Iterator[Share]:
    """Which of `innermost_datasets` has each of these samples."""
    rows = np.arange(len(indices)) if rows is None else rows
    if _beneath_plain_subsets(dataset) is not dataset:
        dataset, inner = resolve_subsets(dataset, indices)
        assert inner is not None
        indices = inner
    if not _is_plain_concatenation(dataset):
        yield Share(dataset, rows, indices)
        return
    starts = np.array([0, *dataset.cumulative_sizes])
    if not -starts[-1] <= indices.min() <= indices.max() < starts[-1]:
        raise IndexError(indices)
    indices = indices % starts[-1]
    parts = np.searchsorted(starts, indices, side="right") - 1
    for part in np.unique(parts).tolist():
        chosen = parts == part
        yield from shares(dataset.datasets[part], indices[chosen] - starts[part], rows[chosen])


def is_plain_subset(dataset: Any) -> bool:
    return isinstance(dataset, Subset) and _replaced(dataset, _READING_METHODS) is None


def _beneath_plain_subsets(dataset: Any) -> Any:
    *subsets, innermost = layers(dataset)
    return innermost if all(map(is_plain_subset, subsets)) else dataset


def _is_plain_concatenation(dataset: Any) -> bool:
    return isinstance(dataset, ConcatDataset) and _replaced(dataset, _READING_METHODS) is None


def _replaced(dataset: Any, methods: tuple[str, ...]) -> str | None:
    """The first that a subclass, or a patch, has put its own code into."""
    found = ((name, getattr(dataset, name, None)) for name in methods)
    return next((name for name, code in found if code is not None and not is_unpatched(code)), None)
