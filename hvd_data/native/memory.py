"""Memory for batches and samples. Reusing it saves a page fault for every thousand floats."""

import collections
import contextlib
import math
import mmap
import weakref
from typing import Any

import numpy as np
import torch

_SMALLEST_BLOCK = 1 << 17  # malloc reuses smaller ones itself

Sizes = tuple[int, ...]


def plain_tensor(
    shape: Sizes, strides: Sizes, dtype: torch.dtype, pinned: bool = False
) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device="cpu", pin_memory=pinned)


class BatchMemory:
    """A block comes back only when nothing refers to its tensor's storage any more."""

    def __init__(self, pinned: bool = False) -> None:
        self._pinned = pinned
        self._spare: list[mmap.mmap] = []
        self._returned: collections.deque[mmap.mmap] = collections.deque()  # by any thread

    def tensor(self, shape: Sizes, strides: Sizes, dtype: torch.dtype) -> torch.Tensor:
        size = math.prod(shape) * dtype.itemsize
        if self._pinned or size < _SMALLEST_BLOCK:
            # torch's allocator of pinned memory reuses it too, once copies from it have ended.
            return plain_tensor(shape, strides, dtype, self._pinned)
        block = self._block(size)
        lease = np.frombuffer(block, np.uint8, size)
        weakref.finalize(lease, self._returned.append, block).atexit = False
        storage: Any = torch.from_numpy(lease).untyped_storage()
        # share_memory_() moves a storage elsewhere, while earlier NumPy views still point here.
        storage.hvd_data_lease = lease
        return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)

    def trim(self, most_blocks: int) -> None:
        """Free the spare blocks beyond these, oldest first."""
        self._collect()
        del self._spare[:-most_blocks]

    def _collect(self) -> None:
        while self._returned:
            self._spare.append(self._returned.popleft())

    def _block(self, size: int) -> mmap.mmap:
        self._collect()
        fitting = [block for block in self._spare if len(block) == size]
        if fitting:
            self._spare.remove(fitting[-1])
            return fitting[-1]
        del self._spare[:1]  # or blocks of ever new sizes would pile up
        block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError):
            block.madvise(mmap.MADV_HUGEPAGE)
        return block
