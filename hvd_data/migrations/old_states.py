"""Loader states that version 0.1 saved."""

import hashlib
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset


def fingerprint_in_0_1(dataset: Any) -> str | None:
    """It ignored the subsets of datasets from elsewhere."""
    if isinstance(dataset, Subset):
        inner = fingerprint_in_0_1(dataset.dataset)
        return inner and _digest(inner.encode() + np.asarray(dataset.indices, "<i8").tobytes())
    if isinstance(dataset, ConcatDataset):
        parts = [fingerprint_in_0_1(part) or "" for part in dataset.datasets]
        return _digest("+".join(parts).encode()) if any(parts) else None
    kinds = {
        kind.__name__ for kind in type(dataset).__mro__ if kind.__module__.startswith("hvd_data")
    }
    if "DatasetWrapper" in kinds:
        return fingerprint_in_0_1(dataset.dataset)
    return dataset.fingerprint if "OwnDataset" in kinds else None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
