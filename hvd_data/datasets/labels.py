"""Reading a dataset's class labels without loading its samples."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Subset

from hvd_data.order.keys import Indices


def labels_of(source: Any) -> Indices:
    """Each sample's class, numbered from 0 without gaps; -1 if `target_indices` leaves it out."""
    values, listed = _raw_labels(source)
    labels = np.full(len(values), -1, dtype=np.int64)
    labels[listed] = np.unique(values[listed], return_inverse=True)[1]
    return labels


def _raw_labels(source: Any) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The labels as written, and which samples have one. (n,), (n,)"""
    if isinstance(source, Subset):
        values, listed = _raw_labels(source.dataset)
        chosen = np.asarray(source.indices, dtype=np.int64)
        return values[chosen], listed[chosen]
    if isinstance(source, ConcatDataset):
        parts = [_raw_labels(part) for part in source.datasets]
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])
    if (groups := getattr(source, "target_indices", None)) is not None:
        values = np.full(len(source), -1, dtype=np.int64)
        for label, members in enumerate(groups.values() if isinstance(groups, dict) else groups):
            values[np.asarray(members, dtype=np.int64)] = label
        return values, values >= 0
    values = _label_array(source)
    return values, np.ones(len(values), dtype=np.bool_)


def _label_array(source: Any) -> NDArray[Any]:
    name = type(source).__name__
    found = [getattr(source, attribute, None) for attribute in ("targets", "labels")]
    if isinstance(source, list | tuple | range | np.ndarray | torch.Tensor):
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
