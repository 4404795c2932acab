"""What tells two readings of a stream apart, or shows that they are the same."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

_MOST_ELEMENTS = 4096  # that are looked at in one array
_MOST_ITEMS = 64  # in one list
_TELLING = 4  # so many different samples are not in the same order by chance


@dataclass
class Tally:
    samples: int = 0
    in_order: int = 0  # a hash of all of them
    in_any_order: int = 0
    firsts: tuple[int, ...] = ()  # the hashes of the first few that differ

    def add(self, sample: Any) -> None:
        digest = _digest(sample, 0)
        self.samples += 1
        self.in_order = zlib.crc32(digest.to_bytes(4, "little"), self.in_order)
        # Squared, since CRCs of similar samples cancel out in a plain sum.
        self.in_any_order = (self.in_any_order + digest * digest) % (1 << 61)
        if len(self.firsts) < _TELLING and digest not in self.firsts:
            self.firsts = (*self.firsts, digest)

    def sign(self, is_whole: bool) -> tuple[int, ...] | None:
        """Equal for two readings that repeat each other. None until that can be told."""
        if is_whole:
            return (self.samples, self.in_any_order) if len(self.firsts) > 1 else None
        return self.firsts if len(self.firsts) == _TELLING else None


def _digest(value: Any, start: int) -> int:
    if isinstance(value, int):
        value %= 1 << 128  # Python refuses to write out a very long one
    if isinstance(value, str | int | float | np.generic):
        return zlib.crc32(str(value).encode(errors="replace"), start)
    if isinstance(value, bytes | bytearray):
        return zlib.crc32(value[:: 1 + len(value) // _MOST_ELEMENTS], start)
    if isinstance(value, torch.Tensor):
        if not value.is_cpu or value.layout is not torch.strided or value.is_nested:
            return start
        value = value.dequantize() if value.is_quantized else value.detach()
        is_narrow = value.is_floating_point() and value.element_size() < 4  # unknown to NumPy
        value = (value.float() if is_narrow else value).numpy(force=True)
    if isinstance(value, Image.Image):
        if getattr(value, "tile", None):  # not decoded yet, which is for the script to do
            return _digest((*value.size, getattr(value, "filename", "")), start)
        return _digest(value.resize((16, 16), Image.Resampling.NEAREST).tobytes(), start)
    if isinstance(value, np.ndarray):
        some = value.reshape(-1)[:: 1 + value.size // _MOST_ELEMENTS]
        return (
            _digest(some.tolist(), start)
            if some.dtype.hasobject
            else zlib.crc32(some.tobytes(), start)
        )
    if not isinstance(value, list | tuple):
        fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        # WebDataset's notes of where a sample came from may differ between hosts.
        value = [one for name, one in fields.items() if name not in ("__url__", "__local_path__")]
    for item in value[:: 1 + len(value) // _MOST_ITEMS]:
        is_opaque = hasattr(item, "__dict__") and not isinstance(item, _LOOKED_INTO)
        start = start if is_opaque else _digest(item, start)
    return start


# Any other object inside a sample may lead to everything else, and in circles.
_LOOKED_INTO = (torch.Tensor, np.ndarray, Image.Image, Mapping, list, tuple)
