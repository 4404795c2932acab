"""The pool of memory for the tensors of batches and samples."""

import math
from multiprocessing import reduction
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.native.blocks import SMALLEST_BLOCK, Block, BlockPool, leased, leased_from_sender

Sizes = tuple[int, ...]


def plain_tensor(
    shape: Sizes, strides: Sizes, dtype: torch.dtype, pinned: bool = False
) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device="cpu", pin_memory=pinned)


class BatchMemory(BlockPool):
    def __init__(self, pinned: bool = False) -> None:
        super().__init__()
        self._pinned = pinned

    def tensor(self, shape: Sizes, strides: Sizes, dtype: torch.dtype) -> torch.Tensor:
        size = math.prod(shape) * dtype.itemsize
        if self._pinned or size < SMALLEST_BLOCK:
            # torch's allocator of pinned memory reuses it too, once copies from it have ended.
            return plain_tensor(shape, strides, dtype, self._pinned)
        lease = leased(self.lend(size, is_shared=False).memory)
        storage = tensor_in(lease[:size]).untyped_storage()
        return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)

    def parcel(self, size: int) -> "Parcel":
        """Bytes for a worker to fill and send."""
        return Parcel(self.lend(size, is_shared=True))


class Parcel:
    """Pickled by a worker, it arrives as an array of the bytes of its `tensor`, without a copy."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self.tensor = torch.frombuffer(block.memory, dtype=torch.uint8, count=block.size)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (reduction.DupFd(self._block.descriptor),)


def _received(handle: Any) -> NDArray[np.uint8]:
    return leased_from_sender(handle.detach())


def tensor_in(lease: NDArray[np.uint8]) -> torch.Tensor:
    tensor = torch.from_numpy(lease)
    storage: Any = tensor.untyped_storage()
    # share_memory_() moves a storage elsewhere, while earlier NumPy views still point here.
    storage.hvd_data_lease = lease
    return tensor
