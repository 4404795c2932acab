"""Seeing through subsets, concatenations and views to what a dataset reads from storage."""

from typing import Any

import numpy as np
from torch.utils.data import Subset

from hvd_data.datasets.composed.walk import fold, leaves, resolve_subsets
from hvd_data.datasets.ingredients import DatasetWrapper, OwnDataset
from hvd_data.datasets.shards import ImageShards
from hvd_data.order.blocks import BlockOrder, Layout
from hvd_data.order.keys import Indices
from hvd_data.storage.parts import Part

_USUAL_PHOTOGRAPH = 110_000  # bytes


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
    return fold(dataset, _own_layout, _chosen, _joined)


def _own_layout(dataset: Any) -> tuple[Layout, Indices | None]:
    if isinstance(dataset, DatasetWrapper):
        return _layout(dataset.dataset)
    parts = parts_of(dataset)
    return parts[0].layout() if parts else Layout.even(len(dataset), _USUAL_PHOTOGRAPH), None


def _chosen(
    beneath: tuple[Layout, Indices | None], subset: Subset[Any]
) -> tuple[Layout, Indices | None]:
    if not any(map(parts_of, leaves(subset))):
        return Layout.even(len(subset), _USUAL_PHOTOGRAPH), None
    _, chosen = resolve_subsets(subset)
    assert chosen is not None
    whole, arrangement = beneath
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
