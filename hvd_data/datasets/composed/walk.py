"""The one walk through `Subset` and `ConcatDataset`.

`fold` goes up, from the innermost datasets to a result for the whole. `shares` goes down, from
some samples to the datasets that hold them.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset

from hvd_data.datasets.from_torchvision import torchvision_ingredients
from hvd_data.datasets.ingredients import DatasetWrapper, Ingredients, OwnDataset
from hvd_data.libraries import is_unpatched
from hvd_data.order.keys import Indices

T = TypeVar("T")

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
        name = f"{type(dataset).__module__}.{name}"
        return f"the dataset is a {name}, with a {replaced or '__getitem__'} of its own"
    if isinstance(getattr(type(dataset), "transform", None), property):
        return f"the transform of {name} is a property, which may change at any time"
    return found


def fold(
    dataset: Any,
    innermost: Callable[[Any], T],
    chosen: Callable[[T, Subset[Any]], T],
    joined: Callable[[list[T]], T],
    only_plain: bool = False,
) -> T:
    """`chosen` gets the outermost of a run of `Subset`s, and the result for what lies beneath it.

    With `only_plain`, a subclass that reads samples its own way counts as innermost.
    """

    def result(inner: Any) -> T:
        if _opens(inner, Subset, only_plain):
            *_, beneath = layers(inner)
            return chosen(result(beneath), inner)
        if _opens(inner, ConcatDataset, only_plain):
            return joined([result(part) for part in inner.datasets])
        return innermost(inner)

    return result(dataset)


def innermost_datasets(dataset: Any) -> Iterator[Any]:
    found: list[Any] = []
    fold(dataset, found.append, lambda *_: None, lambda _: None, only_plain=True)
    return iter(found)


def leaves(dataset: Any) -> Iterator[Any]:
    """`innermost_datasets`, also through this package's wrappers."""
    for inner in innermost_datasets(dataset):
        yield from leaves(inner.dataset) if isinstance(inner, DatasetWrapper) else [inner]


def leaf_indices(dataset: Any, indices: Indices) -> Iterator[tuple[Any, Indices]]:
    """Which of `leaves` has each of these samples."""
    for inner, _, own in shares(dataset, indices):
        if isinstance(inner, DatasetWrapper):
            yield from leaf_indices(inner.dataset, own)
        else:
            yield inner, own


def shares(
    dataset: Any, indices: Indices, rows: Indices | None = None, only_plain: bool = True
) -> Iterator[Share]:
    """Which of `innermost_datasets` has each of these samples."""
    rows = np.arange(len(indices)) if rows is None else rows
    if _opens(dataset, Subset, only_plain):
        dataset, inner = resolve_subsets(dataset, indices)
        assert inner is not None
        indices = inner
    if not _opens(dataset, ConcatDataset, only_plain):
        yield Share(dataset, rows, indices)
        return
    starts = np.array([0, *dataset.cumulative_sizes])
    if not -starts[-1] <= indices.min() <= indices.max() < starts[-1]:
        raise IndexError(indices)
    indices = indices % starts[-1]
    parts = np.searchsorted(starts, indices, side="right") - 1
    for part in np.unique(parts).tolist():
        chosen = parts == part
        own = indices[chosen] - starts[part]
        yield from shares(dataset.datasets[part], own, rows[chosen], only_plain)


def is_plain_subset(dataset: Any) -> bool:
    return isinstance(dataset, Subset) and _replaced(dataset, _READING_METHODS) is None


def _opens(dataset: Any, kind: type, only_plain: bool) -> bool:
    if not isinstance(dataset, kind) or not only_plain:
        return isinstance(dataset, kind)
    run = list(layers(dataset))[:-1] or [dataset]
    return all(_replaced(layer, _READING_METHODS) is None for layer in run)


def _replaced(dataset: Any, methods: tuple[str, ...]) -> str | None:
    """The first that a subclass, or a patch, has put its own code into."""
    found = ((name, getattr(dataset, name, None)) for name in methods)
    return next((name for name, code in found if code is not None and not is_unpatched(code)), None)
