"""Reading a dataset's class labels without loading its samples."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Subset

from hvd_data.datasets.composed.walk import fold, resolve_subsets
from hvd_data.datasets.ingredients import OwnDataset
from hvd_data.datasets.list_views import ListView
from hvd_data.order.keys import Indices

_Labels = tuple[NDArray[Any], NDArray[np.bool_]]  # and which samples have one


def labels_of(source: Any) -> Indices:
    """Each sample's class, numbered from 0 without gaps; -1 if `target_indices` leaves it out."""
    values, listed = _raw_labels(source, lambda dataset, values: values)
    labels = np.full(len(values), -1, dtype=np.int64)
    labels[listed] = np.unique(values[listed], return_inverse=True)[1]
    return labels


def stored_labels(dataset: Any) -> list[NDArray[Any]] | None:
    """The arrays in which an innermost dataset of ours keeps its labels. It reads no data."""
    return dataset._label_arrays() or None if isinstance(dataset, OwnDataset) else None


def is_regrouped(source: Any, labels: Indices) -> bool:
    """Whether a `target_transform` joins or splits the classes that `labels_of` found."""
    numbers: dict[Any, int] = {}

    def transformed(dataset: Any, values: NDArray[Any]) -> Indices:
        transform = getattr(dataset, "target_transform", None) or (lambda label: label)
        distinct, inverse = np.unique(values, return_inverse=True)
        results = (str(np.asarray(transform(label)).tolist()) for label in distinct.tolist())
        return np.array([numbers.setdefault(text, len(numbers)) for text in results])[inverse]

    if not _has_target_transform(source):
        return False
    values, listed = _raw_labels(source, transformed)
    before, after = labels[listed], values[listed]
    pairs = np.unique(before * len(numbers) + after)
    return not len(pairs) == len(np.unique(before)) == len(np.unique(after))


def _has_target_transform(source: Any) -> bool:
    def has_own(dataset: Any) -> bool:
        return getattr(dataset, "target_transform", None) is not None

    return fold(source, has_own, lambda has, _: has, any)


def _raw_labels(source: Any, convert: Callable[[Any, NDArray[Any]], NDArray[Any]]) -> _Labels:
    """The labels, converted for each dataset that holds some."""

    def own(dataset: Any) -> _Labels:
        if (groups := getattr(dataset, "target_indices", None)) is None:
            values = convert(dataset, _label_array(dataset))
            return values, np.ones(len(values), dtype=np.bool_)
        values = np.full(len(dataset), -1, dtype=np.int64)
        for label, members in enumerate(groups.values() if isinstance(groups, dict) else groups):
            values[np.asarray(members, dtype=np.int64)] = label
        return convert(dataset, values), values >= 0

    def chosen(whole: _Labels, subset: Subset[Any]) -> _Labels:
        _, indices = resolve_subsets(subset)
        return whole[0][indices], whole[1][indices]

    def joined(parts: list[_Labels]) -> _Labels:
        values, listed = map(np.concatenate, zip(*parts, strict=True))
        return values, listed

    return fold(source, own, chosen, joined)


def _label_array(source: Any) -> NDArray[Any]:
    name = type(source).__name__
    found = [getattr(source, attribute, None) for attribute in ("targets", "labels")]
    if isinstance(source, list | tuple | range | ListView | np.ndarray | torch.Tensor):
        found.append(source)
    labels = next((labels for labels in found if labels is not None), None)
    cure = "Give the dataset a `targets` attribute with one class per sample."
    if labels is None or not hasattr(labels, "__getitem__"):
        raise ValueError(f"{name} has no `target_indices`, `targets` or `labels`. {cure}")
    try:
        values = np.asarray(labels.cpu() if isinstance(labels, torch.Tensor) else labels)
    except ValueError as error:
        raise ValueError(f"The labels of {name} are not one class per sample. {cure}") from error
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        values = values.argmax(axis=1)
    if values.shape != (len(source),):
        raise ValueError(
            f"{name} has {len(source)} samples, but its labels have shape {values.shape}. {cure}"
        )
    if values.dtype.kind == "f" and (odd := values[values != np.round(values)]).size:
        raise ValueError(f"{name} has the label {odd[0]}, which is no class. {cure}")
    return values
