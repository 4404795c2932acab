"""`default_collate` in a worker, into shared memory that is used again.

torch takes new memory for each batch, and faulting it in costs as much as decoding the images.
"""

import math
import mmap
import os
import weakref
from collections.abc import Sequence
from multiprocessing import reduction
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from torchvision import tv_tensors

from hvd_data.runtime.shared_memory import create_file

_SMALLEST = 1 << 20  # bytes of a stacked tensor
_HEAD = mmap.PAGESIZE  # its first byte says whether the loop's process may still read the rest
_FREE, _LENT = 0, 1
_MOST_BLOCKS = 64
_BATCHES_KEPT = 6  # a block that is lent for longer, or was not needed, is given up

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


class _Block:
    def __init__(self, size: int) -> None:
        self.descriptor = create_file("hvd-data-batch", _HEAD + size)
        weakref.finalize(self, os.close, self.descriptor)
        os.posix_fallocate(self.descriptor, 0, _HEAD + size)  # an error now, and no SIGBUS later
        flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
        self.memory = mmap.mmap(self.descriptor, _HEAD + size, flags)
        self.size, self.last_batch = size, 0


class _Stacked:
    """Arrives as a tensor."""

    def __init__(self, block: _Block, dtype: torch.dtype, shape: tuple[int, ...]) -> None:
        self._block, self._dtype, self._shape = block, dtype, shape

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (reduction.DupFd(self._block.descriptor), self._dtype, self._shape)


class SharedBatches:
    """One worker's."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._batch = 0

    def collate(self, samples: Sequence[Any]) -> Any:
        # The other strategy is chosen to save descriptors, and is the only one of macOS.
        if torch.multiprocessing.get_sharing_strategy() != "file_descriptor":  # type: ignore[no-untyped-call]
            return default_collate(list(samples))
        self._batch += 1
        kept = [one for one in self._blocks if self._batch - one.last_batch <= _BATCHES_KEPT]
        self._blocks = kept[-_MOST_BLOCKS:]
        return self._collated(samples)

    def _collated(self, values: Any) -> Any:
        first = values[0]
        if all(type(value) is type(first) for value in values):
            if type(first) in (tuple, list) and all(len(one) == len(first) for one in values):
                return [self._collated(column) for column in zip(*values, strict=True)]
            if type(first) is dict:
                return {key: self._collated([one[key] for one in values]) for key in first}
            if isinstance(first, torch.Tensor) and _are_large_and_alike(values):
                return self._stacked(values)
        return default_collate(values)

    def _stacked(self, tensors: Sequence[torch.Tensor]) -> _Stacked:
        dtype, shape = tensors[0].dtype, (len(tensors), *tensors[0].shape)
        size = math.prod(shape) * dtype.itemsize
        free = (one for one in self._blocks if one.size == size and one.memory[0] == _FREE)
        if (block := next(free, None)) is None:
            self._blocks.append(block := _Block(size))
        batch = torch.frombuffer(block.memory, dtype=dtype, offset=_HEAD).view(shape)
        torch.stack(list(tensors), out=batch)
        block.memory[0], block.last_batch = _LENT, self._batch
        return _Stacked(block, dtype, shape)


def _are_large_and_alike(tensors: Sequence[torch.Tensor]) -> bool:
    """And plain: any other subclass decides for itself what stacking gives."""
    first = tensors[0]
    if type(first) not in (torch.Tensor, tv_tensors.Image, tv_tensors.Mask):
        return False
    if any(one.layout != torch.strided or one.is_nested or one.is_quantized for one in tensors):
        return False
    return first.nbytes * len(tensors) >= _SMALLEST and all(
        one.is_cpu
        and not one.requires_grad
        and (one.dtype, one.shape) == (first.dtype, first.shape)
        for one in tensors
    )


def _received(handle: Any, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    descriptor = handle.detach()
    try:
        memory = mmap.mmap(descriptor, 0)
    finally:
        os.close(descriptor)
    lease = np.frombuffer(memory, np.uint8, offset=_HEAD)
    weakref.finalize(lease, _give_back, memory, _forks).atexit = False
    storage: Any = torch.from_numpy(lease).untyped_storage()
    storage.hvd_data_lease = lease  # as in `BatchMemory.tensor`
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def _give_back(memory: mmap.mmap, forks: int) -> None:
    if forks == _forks:  # or another process has the batch too
        memory[0] = _FREE
