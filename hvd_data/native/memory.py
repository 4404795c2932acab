"""The pool of memory for batches and samples.

Reusing memory saves a page fault for every thousand floats, which costs as much as decoding.
"""

import contextlib
import math
import mmap
import os
import weakref
from multiprocessing import reduction
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.runtime.shared_memory import create_file

Sizes = tuple[int, ...]

_SMALLEST_BLOCK = 1 << 17  # malloc reuses smaller ones itself
_MOST_SLACK = 4  # how many times its size a block may be, where pictures differ in size
_MOST_BLOCKS = 128  # older ones are forgotten, and go with their tensors
_FREE, _LENT = 0, 1  # a block's last byte, which another process can set too

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


def plain_tensor(
    shape: Sizes, strides: Sizes, dtype: torch.dtype, pinned: bool = False
) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device="cpu", pin_memory=pinned)


class BatchMemory:
    """A block is used again only when nothing, in any process, refers to its tensor."""

    def __init__(self, pinned: bool = False) -> None:
        self._pinned = pinned
        self._blocks: list[_Block] = []  # the latest last

    def tensor(self, shape: Sizes, strides: Sizes, dtype: torch.dtype) -> torch.Tensor:
        size = math.prod(shape) * dtype.itemsize
        if self._pinned or size < _SMALLEST_BLOCK:
            # torch's allocator of pinned memory reuses it too, once copies from it have ended.
            return plain_tensor(shape, strides, dtype, self._pinned)
        lease = _leased(self._lend(size, is_shared=False).memory, None)
        storage = tensor_in(lease[:size]).untyped_storage()
        return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)

    def parcel(self, size: int) -> "Parcel":
        """Bytes for a worker to fill and send."""
        return Parcel(self._lend(size, is_shared=True))

    def trim(self, most_spare: int) -> None:
        """Give up the free blocks beyond these, the oldest first."""
        for block in [block for block in self._blocks if block.is_free][:-most_spare]:
            self._blocks.remove(block)

    def _lend(self, size: int, is_shared: bool) -> "_Block":
        free = [block for block in self._blocks if block.is_free]
        alike = [block for block in free if block.is_shared == is_shared]
        fitting = [block for block in alike if size <= block.size <= _MOST_SLACK * size]
        if fitting:  # the smallest, and of those the latest
            self._blocks.remove(block := min(reversed(fitting), key=lambda block: block.size))
        else:
            if free:  # one goes, or blocks of ever new sizes would pile up
                self._blocks.remove(min(free, key=lambda block: block.size))
            block = _Block(size, is_shared)
        block.memory[-1] = _LENT
        self._blocks = [*self._blocks[1 - _MOST_BLOCKS :], block]
        return block


class _Block:
    def __init__(self, size: int, is_shared: bool) -> None:
        self.size, self.is_shared = size, is_shared
        if is_shared:
            self.descriptor = create_file("hvd-data-batch", size + 1)
            weakref.finalize(self, os.close, self.descriptor)
            os.posix_fallocate(self.descriptor, 0, size + 1)  # an error now, and no SIGBUS later
            self.memory = mmap.mmap(self.descriptor, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        else:
            self.memory = mmap.mmap(-1, size + 1, flags=mmap.MAP_PRIVATE)
            with contextlib.suppress(OSError):
                self.memory.madvise(mmap.MADV_HUGEPAGE)

    @property
    def is_free(self) -> bool:
        return self.memory[-1] == _FREE


class Parcel:
    """Pickled by a worker, it arrives as an array of the bytes of its `tensor`, without a copy."""

    def __init__(self, block: _Block) -> None:
        self._block = block
        self.tensor = torch.frombuffer(block.memory, dtype=torch.uint8, count=block.size)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (reduction.DupFd(self._block.descriptor),)


def _received(handle: Any) -> NDArray[np.uint8]:
    descriptor = handle.detach()
    try:
        return _leased(mmap.mmap(descriptor, 0), _forks)
    finally:
        os.close(descriptor)


def _leased(memory: mmap.mmap, forks: int | None) -> NDArray[np.uint8]:
    """The block is free again once this array and all its slices have gone."""
    lease = np.frombuffer(memory, np.uint8, len(memory) - 1)
    weakref.finalize(lease, _give_back, memory, forks).atexit = False
    return lease


def tensor_in(lease: NDArray[np.uint8]) -> torch.Tensor:
    tensor = torch.from_numpy(lease)
    storage: Any = tensor.untyped_storage()
    # share_memory_() moves a storage elsewhere, while earlier NumPy views still point here.
    storage.hvd_data_lease = lease
    return tensor


def _give_back(memory: mmap.mmap, forks: int | None) -> None:
    if forks in (None, _forks):  # after a fork, another process has a shared block's batch too
        memory[-1] = _FREE
