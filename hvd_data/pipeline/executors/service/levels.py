"""Sending a picture of floats as bytes, without loss.

After `ToTensor` and `Normalize`, whoever's they are, each channel has at most 256 evenly spaced
values. So it can travel as their numbers, with a table.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.native import core

_LEVELS, _MOST_CHANNELS = 256, 4
_SMALLEST, _SAMPLED = 1 << 14, 1 << 14  # elements


def as_levels(tensor: torch.Tensor) -> tuple[NDArray[np.uint8], NDArray[np.float32]] | None:
    """Levels of (pictures, channels, height, width), and a table for each channel."""
    if tensor.dtype is not torch.float32 or tensor.ndim not in (3, 4) or tensor.numel() < _SMALLEST:
        return None
    if tensor.shape[-3] > _MOST_CHANNELS:
        return None
    pictures = _pictures(tensor)
    levels = np.empty(pictures.shape, np.uint8)
    tables = np.zeros((pictures.shape[1], _LEVELS), np.float32)
    for channel, table in enumerate(tables):
        with np.errstate(all="ignore"):
            if not _find_levels(pictures[:, channel], levels[:, channel], table):
                return None
    return levels, tables


def fill_from_levels(tensor: torch.Tensor, levels: Any, tables: Any) -> None:
    for picture, own in zip(_pictures(tensor), levels, strict=True):
        for plane, numbers, table in zip(picture, own, tables, strict=True):
            _fill_plane(plane, numbers, table)


def _fill_plane(plane: Any, levels: Any, table: Any) -> None:
    """The core takes a third of NumPy's time, where the rows follow each other."""
    row_bytes, pixel_bytes = plane.strides
    if core.problem() is None and row_bytes == pixel_bytes * plane.shape[1]:
        source, step = levels.ctypes.data, pixel_bytes // plane.itemsize
        core.library().hvd_widen(source, plane.size, table.ctypes.data, plane.ctypes.data, step)
    else:
        plane[...] = table[levels]


def _pictures(tensor: torch.Tensor) -> Any:
    return tensor.numpy() if tensor.ndim == 4 else tensor.numpy()[None]


def _find_levels(planes: Any, levels: Any, table: Any) -> bool:
    seen = np.unique(planes.flat[:: max(planes.size // _SAMPLED, 1) | 1])
    if len(seen) > _LEVELS:
        return False
    lowest, highest = planes.min(), planes.max()
    gaps = np.diff(np.unique([*seen, lowest, highest]))
    steps = np.rint((highest - lowest) / gaps.min()) if len(gaps) else 0
    if not steps < _LEVELS:
        return False
    scale = np.float32(steps / (highest - lowest) if steps else 0)
    bits, known = table.view(np.uint32), planes.view(np.uint32)

    def is_in_table(place: int) -> bool:
        return np.array_equal(bits.take(levels[place], mode="wrap"), known[place])

    last_change = 0
    for place, plane in enumerate(planes):
        levels[place] = (plane - lowest) * scale + np.float32(0.5)
        if not is_in_table(place):
            bits[levels[place]], last_change = known[place], place
    # The table is a guess until every value has come back from it, bit for bit.
    return all(map(is_in_table, range(last_change + 1)))
