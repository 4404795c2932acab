"""Hashes of the file names and labels that a dataset lists, so that a state knows its own."""

import os
import re
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from hvd_data.datasets.composed.labels import stored_labels
from hvd_data.datasets.composed.walk import leaves
from hvd_data.datasets.ingredients import OwnDataset

# How torchvision's datasets, and most others, name their lists.
_LISTS = re.compile(r"label|target|path|file|sample|img|image", re.IGNORECASE)
_FOLDERS = re.compile(r"[^\0]*/")


def listing_digests(dataset: Any) -> tuple[str, str]:
    """Of the names, and of the labels; empty where there are none. This package's datasets have
    their names in their fingerprint. Folders are left out, so the data may move."""
    digests: list[int | None] = [None, None]
    for leaf in {id(leaf): leaf for leaf in leaves(dataset)}.values():
        for is_labels, data in _columns(leaf):
            digests[is_labels] = zlib.crc32(data, digests[is_labels] or 0)
    names, labels = ("" if digest is None else f"{digest:08x}" for digest in digests)
    return names, labels


def _columns(leaf: Any) -> Iterator[tuple[bool, bytes]]:
    columns: list[Any]
    if isinstance(leaf, OwnDataset):
        columns = list(stored_labels(leaf) or ())
    elif isinstance(leaf, TensorDataset):
        columns = [one for one in leaf.tensors if one.ndim == 1 and not one.is_floating_point()]
    else:
        own = sorted(getattr(leaf, "__dict__", {}).items())
        found = {id(one): one for name, one in own if _LISTS.search(name) and _is_column(one, leaf)}
        columns = list(found.values())
    for column in columns:
        first = next(iter(column), None)
        is_rows = type(first) is tuple and all(len(row) == len(first) for row in column)
        for place in range(len(first or ())) if is_rows else [None]:
            values = column if place is None else [row[place] for row in column]
            if (found_bytes := _as_bytes(values, isinstance(leaf, OwnDataset))) is not None:
                yield found_bytes


def _is_column(value: Any, dataset: Any) -> bool:
    is_array = isinstance(value, np.ndarray | torch.Tensor) or type(value).__name__ == "Series"
    is_flat = isinstance(value, list | tuple) or (is_array and value.ndim == 1)
    return is_flat and not isinstance(value, np.memmap) and len(value) == len(dataset) > 0


def _as_bytes(values: Any, are_labels: bool) -> tuple[bool, bytes] | None:
    first = next(iter(values), None)
    if isinstance(first, str | os.PathLike):
        text = "\0".join(map(str, values))
        if not are_labels and _FOLDERS.match(str(first)):
            text = _FOLDERS.sub("", text)
        return are_labels, text.encode(errors="surrogatepass")
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().double().numpy()
    if isinstance(values, list | tuple) and not all(
        isinstance(one, int | float | np.number) for one in values
    ):
        return None
    array = np.asarray(values)
    return (True, array.astype("<f8").tobytes()) if array.dtype.kind in "biuf" else None
