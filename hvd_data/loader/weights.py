"""A loader's `weights`."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.samplers.classes import class_labels


def sample_weights(weights: Any, dataset: Any) -> NDArray[np.float64]:
    if isinstance(weights, str):
        if weights != "balanced":
            raise ValueError(f'weights={weights!r}: pass "balanced", or one weight per sample')
        labels = class_labels(dataset)
        weights = (labels >= 0) / np.bincount(labels + 1)[labels + 1]
    if isinstance(weights, torch.Tensor):
        weights = weights.detach().cpu().double().numpy()
    values = np.asarray(weights, dtype=np.float64)
    if values.shape != (len(dataset),):
        raise ValueError(
            f"weights has shape {values.shape}, but the dataset has {len(dataset)} samples. Give "
            'one weight per sample, not per class, or weights="balanced".'
        )
    if (bad := np.flatnonzero(~np.isfinite(values) | (values < 0))).size:
        raise ValueError(f"weights[{bad[0]}] is {values[bad[0]]}: use finite weights, 0 or more")
    if not values.any():
        raise ValueError("All weights are 0: give at least one sample a weight above 0")
    return values
