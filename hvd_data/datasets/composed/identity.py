"""What a dataset and its samples are called, in states, agreement and errors."""

import hashlib
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import Subset
from torchvision.datasets import DatasetFolder

from hvd_data.datasets.composed.walk import fold, layers, resolve_subsets, shares
from hvd_data.datasets.ingredients import DatasetWrapper, OwnDataset
from hvd_data.datasets.sources import ListedFiles

_LONGEST_RANGE_LISTED = 1 << 24


def fingerprint(dataset: Any, as_signed: bool = False) -> str | None:
    """A hash of the files behind this package's datasets, and of any `Subset`'s indices now.

    With `as_signed`, URLs count with their signatures and logins, as in states of version 0.2.
    """

    def chosen(whole: str | None, subset: Subset[Any]) -> str | None:
        return _digest(f"subset of {whole}".encode() + _chosen(list(layers(subset))[:-1]))

    return fold(dataset, partial(_own_fingerprint, as_signed), chosen, _joined)


def _own_fingerprint(as_signed: bool, whole: Any) -> str | None:
    if isinstance(whole, DatasetWrapper):
        return fingerprint(whole.dataset, as_signed)
    if isinstance(whole, OwnDataset):
        source = getattr(getattr(whole, "files", None), "source", None)
        if as_signed and isinstance(source, ListedFiles):
            return source.paths.digest()
        return whole.fingerprint
    # A class that gives a split its own transform is the split.
    held = [value for value in getattr(whole, "__dict__", {}).values() if isinstance(value, Subset)]
    return _joined([fingerprint(subset, as_signed) for subset in held if len(subset) == len(whole)])


def sample_path(dataset: Any, index: int) -> str | None:
    try:
        ((dataset, _, found),) = shares(dataset, np.array([index]), only_plain=False)
        index = int(found[0])
        if isinstance(dataset, DatasetFolder):
            return str(dataset.samples[index][0])
        if isinstance(dataset, OwnDataset):
            path: str | None = dataset.sample_path(index)
            return path
    except (IndexError, TypeError, ValueError):
        pass  # a sampler gave an index outside the dataset, or a Subset holds keys
    return None


def _chosen(subsets: list[Subset[Any]]) -> bytes:
    """Which samples nested subsets pick, in their order."""
    outer = subsets[0]
    count = len(outer.indices)
    is_vast = count > _LONGEST_RANGE_LISTED and all(type(s.indices) is range for s in subsets)
    try:
        # A range of a range is a range, which its ends and its length describe.
        _, indices = resolve_subsets(outer, np.array([0, count - 1]) if is_vast else None)
    except (TypeError, ValueError, IndexError):  # keys, for a dataset that is a mapping
        return repr([key for s in subsets for key in s.indices if isinstance(key, str)]).encode()
    return np.append(np.asarray(indices), count).astype("<i8").tobytes()


def _joined(parts: list[str | None]) -> str | None:
    return _digest("+".join(part or "" for part in parts).encode()) if any(parts) else None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
