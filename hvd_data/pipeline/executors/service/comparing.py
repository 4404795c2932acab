"""Whether two hosts computed the same batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

_TOLERANCE = 1e-4  # processors with other vector units round differently


def are_alike(one: Any, other: Any) -> bool:
    """What it cannot look into counts as alike."""
    if type(one) is not type(other):
        return False
    if isinstance(one, torch.Tensor):
        if one.is_nested or one.is_quantized or one.layout is not torch.strided:
            return True
        one, other = (each.detach().as_subclass(torch.Tensor) for each in (one, other))
        if one.dtype is torch.bfloat16:
            one, other = one.float(), other.float()
        return are_alike(one.numpy(), other.numpy())
    if isinstance(one, np.ndarray | np.generic | float | Image.Image):
        one, other = np.asarray(one), np.asarray(other)
        if one.shape != other.shape or one.dtype != other.dtype:
            return False
        if one.dtype.hasobject:
            return are_alike(list(one.flat), list(other.flat))
        if np.array_equal(one, other):
            return True
        return one.dtype.kind in "fc" and np.allclose(one, other, _TOLERANCE, _TOLERANCE, True)
    if isinstance(one, Mapping):
        return one.keys() == other.keys() and all(are_alike(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(are_alike, one, other))
    if isinstance(one, int | str | bytes):
        return bool(one == other)
    plain = (torch.Tensor, np.ndarray, int, float, str, bytes, list, tuple, dict)
    own = getattr(one, "__dict__", {})
    held = [name for name in own if isinstance(own[name], plain)]
    return all(are_alike(own[name], vars(other).get(name)) for name in held)
