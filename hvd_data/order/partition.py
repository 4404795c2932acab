"""Cutting samples into disjoint parts. People's held-out sets depend on it, so it never changes."""

from collections.abc import Sequence

import numpy as np

from hvd_data.order.keys import Indices, Purpose, absorb, derive


def partition(sizes: Sequence[int], seed: int, labels: Indices | None = None) -> list[Indices]:
    """Each part's samples, ascending. With `labels`, each class is shared out in proportion."""
    length = sum(sizes)
    order = np.argsort(
        absorb(derive(Purpose.SPLIT, seed), np.arange(length)), kind="stable"
    )  # (n,)
    if labels is not None:
        # Spread each class evenly along the order.
        _, classes, counts = np.unique(labels[order], return_inverse=True, return_counts=True)
        ranks = np.empty(length)
        starts = np.repeat(np.cumsum(counts) - counts, counts)
        ranks[np.argsort(classes, kind="stable")] = np.arange(length) - starts
        order = order[np.argsort((ranks + 0.5) / counts[classes], kind="stable")]
    return [np.sort(part).astype(np.int64) for part in np.split(order, np.cumsum(sizes)[:-1])]
