"""Seeing through torch's `Subset`s."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset

from hvd_data.order.keys import Indices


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
