"""Seeing through subsets, concatenations and views to what a dataset reads from storage."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from hvd_data.datasets.composed.walk import innermost_datasets, resolve_subsets, shares
from hvd_data.datasets.ingredients import DatasetWrapper, OwnDataset
from hvd_data.datasets.shards import ImageShards
from hvd_data.order.blocks import BlockOrder, Layout
from hvd_data.order.keys import Indices
from hvd_data.storage.parts import Part

_USUAL_PHOTOGRAPH = 110_000  # bytes


def leaves(dataset: Any) -> Iterator[Any]:
    for inner in innermost_datasets(dataset):
        yield from leaves(inner.dataset) if isinstance(inner, DatasetWrapper) else [inner]


def leaf_indices(dataset: Any, indices: Indices) -> Iterator[tuple[Any, Indices]]:
    """Which of `leaves` has each of these samples."""
    for inner, _, own in shares(dataset, indices):
        if isinstance(inner, DatasetWrapper):
            yield from leaf_indices(inner.dataset, own)
        else:
            yield inner, own


def parts_of(leaf: Any) -> list[Part]:
    """The images first. A subclass with a `__getitem__` of its own has them too."""
    ingredients = leaf.ingredients() if isinstance(leaf, OwnDataset) else ""
    if isinstance(ingredients, str):
        return []
    parts = [getattr(images, "part", None) for images in ingredients.sources]
    return [*filter(None, parts), *(leaf.field_parts if isinstance(leaf, ImageShards) else ())]


def prefers_blocks(dataset: Any) -> bool:
    return all(isinstance(leaf, ImageShards) for leaf in leaves(dataset))


def block_order(dataset: Any, seed: int) -> BlockOrder:
    layout, arrangement = _layout(dataset)
    return BlockOrder(layout, seed, arrangement)


def _layout(dataset: Any) -> tuple[Layout, Indices | None]:
    """Of the samples as they are stored; and their indices in that order, if it is another."""
    if isinstance(dataset, DatasetWrapper):
        return _layout(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        return _joined([_layout(part) for part in dataset.datasets])
    if not any(map(parts_of, leaves(dataset))):
        return Layout.even(len(dataset), _USUAL_PHOTOGRAPH), None
    if not isinstance(dataset, Subset):
        return parts_of(dataset)[0].layout(), None
    inner, chosen = resolve_subsets(dataset)
    assert chosen is not None
    whole, arrangement = _layout(inner)
    places = chosen % max(whole.length, 1)
    if arrangement is not None:
        places = np.argsort(arrangement)[places]
    arrangement = np.argsort(places, kind="stable")
    bounds = np.searchsorted(places[arrangement], whole.bounds)
    return Layout.given(bounds, whole.block_bytes), arrangement


def _joined(parts: list[tuple[Layout, Indices | None]]) -> tuple[Layout, Indices | None]:
    starts = np.cumsum([0, *(layout.length for layout, _ in parts)])
    bounds = [start + layout.bounds for start, (layout, _) in zip(starts, parts, strict=False)]
    joined = Layout.given(np.concatenate(bounds), max(layout.block_bytes for layout, _ in parts))
    if all(arrangement is None for _, arrangement in parts):
        return joined, None
    own = (np.arange(layout.length) if order is None else order for layout, order in parts)
    return joined, np.concatenate(
        [start + order for start, order in zip(starts, own, strict=False)]
    )
