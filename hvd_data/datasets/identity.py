"""What a dataset and its samples are called, in states, agreement and errors."""

import hashlib
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset
from torchvision.datasets import DatasetFolder


def fingerprint(dataset: Any) -> str | None:
    """A hash of the files behind this package's datasets, through subsets and concatenations."""
    if isinstance(dataset, Subset):
        whole = fingerprint(dataset.dataset)
        return whole and _digest(whole.encode() + np.asarray(dataset.indices, "<i8").tobytes())
    if isinstance(dataset, ConcatDataset):
        parts = [fingerprint(part) or "" for part in dataset.datasets]
        return _digest("+".join(parts).encode()) if any(parts) else None
    return getattr(dataset, "fingerprint", None) if _is_ours(dataset) else None


def sample_path(dataset: Any, index: int) -> str | None:
    try:
        if isinstance(dataset, Subset):
            return sample_path(dataset.dataset, int(dataset.indices[index]))
        if isinstance(dataset, ConcatDataset):
            part = int(np.searchsorted(dataset.cumulative_sizes, index, side="right"))
            before = dataset.cumulative_sizes[part - 1] if part else 0
            return sample_path(dataset.datasets[part], index - before)
        if isinstance(dataset, DatasetFolder):
            return str(dataset.samples[index][0])
        if _is_ours(dataset):
            path: str | None = dataset.sample_path(index)
            return path
    except IndexError:
        pass  # a sampler gave an index outside the dataset
    return None


def _is_ours(dataset: Any) -> bool:
    return any(kind.__module__.startswith("hvd_data.") for kind in type(dataset).__mro__)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
