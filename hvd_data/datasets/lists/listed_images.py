"""From a column of paths or bytes to a source."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image

from hvd_data.datasets.lists.arrays import ArrayImages
from hvd_data.datasets.messages import quoted
from hvd_data.datasets.options import Options
from hvd_data.datasets.sources import ListedFiles
from hvd_data.storage.buffers import Buffers
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.parts import Part
from hvd_data.storage.source import Source

_BYTES = (bytes, bytearray, memoryview)
_PATHS = (str, os.PathLike)


def picture_array(values: Any) -> ArrayImages | None:
    """None for a column of anything else."""
    if not isinstance(values, np.ndarray | torch.Tensor) or values.ndim < 3:
        return None
    pictures = np.asarray(values)
    pictures = pictures[..., None] if pictures.ndim == 3 else pictures
    if pictures.ndim == 4 and pictures.shape[3] not in (1, 3) and pictures.shape[1] in (1, 3):
        pictures = pictures.transpose(0, 2, 3, 1)
    if pictures.dtype != np.uint8 or pictures.shape[3:] not in ((1,), (3,)) or not pictures.size:
        raise ValueError(
            f"images is an array of {values.dtype} with the shape {tuple(values.shape)}; give "
            "uint8, as (pictures, height, width, 3), or without the 3 for grey"
        )
    return ArrayImages(pictures)


def source_of(
    name: str, column: Any, root: str, part_of: Callable[[PackedStrings], Part], options: Options
) -> Source:
    entries = [_content(entry) for entry in column]
    kind = _BYTES if isinstance(entries[0], _BYTES) else _PATHS
    for row, entry in enumerate(entries):
        if not isinstance(entry, kind) or (isinstance(entry, str) and not entry):
            cure = (
                "Stack decoded pictures of one size into one uint8 array"
                if isinstance(entry, Image.Image | np.ndarray | torch.Tensor)
                else "Drop the rows that have none (df.dropna())"
            )
            raise TypeError(
                f"{name} has {quoted(entry)} in row {row:,}; every row needs a path or URL, or "
                f"every row the bytes of an image file. {cure}"
            )
    if kind is _BYTES:
        return Buffers(entries, name, options.cache is not None)
    paths = PackedStrings(map(os.path.expanduser, entries))
    return ListedFiles(root, paths, options, part_of(paths))


def _content(entry: Any) -> Any:
    """Hugging Face keeps an undecoded image as a dict."""
    is_undecoded = isinstance(entry, dict) and entry.keys() == {"bytes", "path"}
    return entry["bytes"] or entry["path"] if is_undecoded else entry
